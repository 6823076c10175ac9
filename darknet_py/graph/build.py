"""Making nodes: the small vocabulary in which layers, resizing and decoding are written."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from darknet_py.graph.formula import C, Formula, Operand, X, Y, exp, literal, read, substitute, to_int
from darknet_py.graph.ops import Concat, Constant, Map, Node, Op, Reduce, Shape, Slice

_layer: ContextVar[int | None] = ContextVar("layer", default=None)


@contextmanager
def for_layer(index: int | None) -> Iterator[None]:
    """Mark the nodes made inside the block as part of a cfg layer."""
    token = _layer.set(index)
    try:
        yield
    finally:
        _layer.reset(token)


def node(op: Op, inputs: Sequence[Node], shape: Shape) -> Node:
    return Node(op, tuple(inputs), shape, _layer.get())


def bind(formula: Formula, inputs: list[Node]) -> Formula:
    """Make a formula name its sources by their position in `inputs`, adding those that are not there yet."""

    def by_position(part: Formula) -> Formula | None:
        if part.op != "read" or not isinstance(source := part.payload[0], Node):
            return None
        if source not in inputs:
            inputs.append(source)
        return read(inputs.index(source), *part.args)

    return substitute(formula, by_position)


def compute(shape: Shape, formula: Formula) -> Node:
    inputs: list[Node] = []
    return node(Map(bind(formula, inputs)), inputs, shape)


def elementwise(function: Callable[..., Formula], *sources: Node) -> Node:
    """Apply a function value by value. Axes of length 1 are broadcast."""
    shape = Shape(*map(max, zip(*(source.shape for source in sources), strict=True)))
    values = [
        source.at(
            *(axis if have == want else 0 for axis, have, want in zip((Y, X, C), source.shape, shape, strict=True))
        )
        for source in sources
    ]
    formula = function(*values)
    return sources[0] if formula is values[0] and shape == sources[0].shape else compute(shape, formula)


def constant(values: ArrayLike) -> Node:
    """A list becomes one value per channel."""
    array = np.ascontiguousarray(values, np.float32)
    array = array.reshape((1,) * (3 - array.ndim) + array.shape)
    return node(Constant(array), [], Shape(*array.shape))


def lookup(table: ArrayLike, index: Formula) -> Formula:
    return constant(table).at(0, 0, index)


def concat(sources: Sequence[Node]) -> Node:
    if len(sources) == 1:
        return sources[0]
    return node(Concat(), sources, sources[0].shape._replace(channels=sum(s.shape.channels for s in sources)))


def channels(source: Node, start: int, count: int) -> Node:
    if count == source.shape.channels:
        return source
    return node(Slice(start), [source], source.shape._replace(channels=count))


def reduce(kind: Literal["max", "sum"], source: Node, bounds: Sequence[int] | None = None) -> Node:
    """Combine each run of channels between neighbouring `bounds`; by default, all of them."""
    bounds = bounds or [0, source.shape.channels]
    return node(Reduce(kind), [source, constant(bounds)], source.shape._replace(channels=len(bounds) - 1))


def run_of_channel(bounds: Sequence[int]) -> Formula:
    """Which of the runs between `bounds` holds channel C."""
    return to_int(lookup(np.repeat(np.arange(len(bounds) - 1), np.diff(bounds)), C))


def softmax(source: Node, bounds: Sequence[int] | None = None, epsilon: float = 0) -> Node:
    run = run_of_channel(bounds) if bounds else 0
    powers = compute(source.shape, exp(source.at() - reduce("max", source, bounds).at(c=run)))
    return compute(source.shape, powers.at() / (reduce("sum", powers, bounds).at(c=run) + epsilon))


def planar_index(shape: Shape) -> Formula:
    """Where Darknet, which stores (channels, height, width), keeps the value at (Y, X, C)."""
    return C if shape.pixels == 1 else (C * shape.height + Y) * shape.width + X


def planar_at(source: Node, index: Formula) -> Formula:
    """The value that Darknet keeps at `index`."""
    height, width, _ = source.shape
    if source.shape.pixels == 1:
        return source.at(0, 0, index)
    return source.at(index // width % height, index % width, index // (height * width))


def reshape(source: Node, shape: Shape) -> Node:
    """The same values in Darknet's order, under another shape."""
    return source if shape == source.shape else compute(shape, planar_at(source, planar_index(shape)))


def permute(source: Node, view: Sequence[int], axes: Sequence[int], shape: Shape) -> Node:
    """NumPy's `source.reshape(view).transpose(axes).reshape(shape)`, in Darknet's order."""
    remaining = planar_index(shape)
    index: Operand = 0
    for axis in reversed(axes):
        index = remaining % view[axis] * math.prod(view[axis + 1 :]) + index
        remaining = remaining // view[axis]
    return compute(shape, planar_at(source, literal(index)))


def from_planar(source: Node) -> Node:
    """Channels-last values from a tensor whose three axes are really (channels, height, width)."""
    channel_count, height, width = source.shape
    return compute(Shape(height, width, channel_count), source.at(C, Y, X))


def to_planar(source: Node) -> Node:
    height, width, channel_count = source.shape
    return compute(Shape(channel_count, height, width), source.at(X, C, Y))
