"""Each op in NumPy. Tensors are (height, width, channels)."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from darknet_py.backends.reference.maths import Array, calculate
from darknet_py.graph import ops
from darknet_py.graph.formula import TOTAL, Formula
from darknet_py.graph.ops import BOX_COLUMNS, BOX_PAIR, Node, Shape, Window

COMBINE = {"max": np.maximum, "sum": np.add}
VALUES_AT_ONCE = 1 << 16  # a formula's temporaries then stay in cache
BOXES_AT_ONCE = 128


def compute(node: Node, inputs: Sequence[Array]) -> Array:
    match op := node.op:
        case ops.Constant():
            return op.values
        case ops.Map():
            return tabulate(op.formula, node.shape, inputs)
        case ops.Convolution():
            return tabulate(op.epilogue, node.shape, inputs, convolve(op, inputs[0], node.shape))
        case ops.Pool():
            cells = windows(inputs[0], op.window, node.shape, -np.inf if op.kind == "max" else 0)
            return tabulate(op.epilogue, node.shape, inputs, COMBINE[op.kind].reduce(cells, axis=(2, 3)))
        case ops.Reduce():
            return COMBINE[op.kind].reduceat(inputs[0], inputs[1].ravel()[:-1].astype(int), axis=2)
        case ops.Concat():
            return np.concatenate(inputs, axis=2)
        case ops.Slice():
            return inputs[0][:, :, op.start : op.start + node.shape.channels]
        case ops.Select():
            threshold = calculate(op.threshold, {}, inputs)
            return np.concatenate([select(head, threshold, node.shape.channels, inputs) for head in op.heads])
        case ops.Suppress():
            return suppress(inputs[0], op.tests, inputs)
        case ops.Input():
            raise ValueError(f"the graph does not list its input '{op.name}'")


def tabulate(formula: Formula, shape: Shape, inputs: Sequence[Array], total: Array | None = None) -> Array:
    if formula is TOTAL and total is not None:
        return total
    output = np.empty(shape, np.float32)
    y, x, c = np.ogrid[: shape.height, : shape.width, : shape.channels]
    step = max(1, VALUES_AT_ONCE // output[0].size)
    for start in range(0, shape.height, step):
        rows = slice(start, start + step)
        variables = {"y": y[rows], "x": x, "c": c, "total": None if total is None else total[rows]}
        output[rows] = calculate(formula, variables, inputs)
    return output


def windows(source: Array, window: Window, shape: Shape, outside: float) -> Array:
    """(output height, output width, window height, window width, channels)"""
    spans = [(size - 1) * window.dilation + 1 for size in window.size]
    margins = [
        (before, max(0, (shape[axis] - 1) * window.stride[axis] + spans[axis] - before - source.shape[axis]))
        for axis, before in enumerate(window.padding)
    ]
    if np.any(margins):
        source = np.pad(source, [*margins, (0, 0)], constant_values=outside)
    every = sliding_window_view(source, spans, axis=(0, 1)).transpose(0, 1, 3, 4, 2)
    strided = every[:: window.stride[0], :: window.stride[1], :: window.dilation, :: window.dilation]
    return strided[: shape.height, : shape.width]


def convolve(op: ops.Convolution, source: Array, shape: Shape) -> Array:
    cells = windows(source, op.window, shape, 0)
    cells = cells.reshape(*cells.shape[:4], op.groups, -1).transpose(4, 0, 1, 2, 3, 5)
    weights = op.filters.blocks.transpose(1, 2, 3, 0, 4).reshape(cells[0, 0, 0].size, -1)[:, : shape.channels]
    weights = weights.reshape(len(weights), op.groups, -1).transpose(1, 0, 2)
    totals = cells.reshape(op.groups, shape.pixels, -1) @ weights  # (groups, pixels, filters per group)
    return totals.transpose(1, 0, 2).reshape(shape)


def select(head: ops.Decoding, threshold: Array, columns: int, inputs: Sequence[Array]) -> Array:
    y, x = np.nonzero(tabulate(head.gate, Shape(head.height, head.width, 1), inputs)[:, :, 0] > threshold)
    variables = {"y": y[:, None], "x": x[:, None], "c": np.arange(columns - BOX_COLUMNS)}
    table = np.empty((len(y), columns), np.float32)
    for column, formula in enumerate(head.box):
        table[:, column : column + 1] = calculate(formula, variables, inputs)
    scores = calculate(head.score, variables, inputs)
    table[:, BOX_COLUMNS:] = np.where(scores > threshold, scores, 0)
    return table


def suppress(table: Array, tests: Sequence[Formula], inputs: Sequence[Array] = ()) -> Array:
    table = table.copy()
    scores = table[:, BOX_COLUMNS:]
    for column in np.flatnonzero(np.count_nonzero(scores, axis=0) > 1):
        rows = np.flatnonzero(scores[:, column])
        rows = rows[np.argsort(-scores[rows, column], kind="stable")]
        while len(rows) > 1:
            boxes = table[rows, :4].T
            pairs = dict(zip(BOX_PAIR, [*boxes[:, :BOXES_AT_ONCE, None], *boxes], strict=True))
            covers = np.triu(np.logical_and.reduce([calculate(test, pairs, inputs) for test in tests]), 1)
            alive = np.ones(len(rows), bool)
            for index, covered in enumerate(covers):
                if alive[index]:
                    alive &= ~covered
            scores[rows[~alive], column] = 0
            rows = rows[BOXES_AT_ONCE:][alive[BOXES_AT_ONCE:]]
    return table
