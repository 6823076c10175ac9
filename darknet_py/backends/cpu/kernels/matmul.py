"""The one matrix micro-kernel, in float32 or in pairs of int16, and the rounding that feeds it int16."""

from collections.abc import Sequence
from typing import NamedTuple

from darknet_py.backends.cpu.builder import FLOAT, INT16, INT32, Builder, Index, Pointer, Value, Variable, vector
from darknet_py.backends.cpu.maths import ROUNDER, across_lanes

ROW_NORM, FILTER_NORM = 32_000, 64_000
"""What rows and filters are scaled to before rounding. By Cauchy-Schwarz, no dot product then overflows int32."""


class Stream(NamedTuple):
    """Memory that is walked in equal steps, one for each turn of the inner loop."""

    start: Pointer
    step: int


def multiply(
    k: Builder, rows: Sequence[Pointer], columns: Sequence[Stream], depth: Index, ahead: Sequence[Stream], int16: bool
) -> list[list[Value]]:
    """Each row's dot product with each vector of columns, summed in registers. `ahead` is prefetched meanwhile.

    A word of depth is one float or two int16.
    """
    lanes, word = k.target.lanes, INT32 if int16 else FLOAT
    totals = [[Variable(k.value(0, word).spread(lanes)) for _ in columns] for _ in rows]
    for index in k.loop(0, depth):
        weights = [(start.of(word) + index * step).load(lanes) for start, step in columns]
        for start, step in ahead:
            (start + index * step).prefetch()
        for row, row_totals in zip(rows, totals, strict=True):
            value = row.of(word)[index].spread(lanes)
            for weight, total in zip(weights, row_totals, strict=True):
                total.value += _paired_products(value, weight) if int16 else value * weight
    return [[total.value.to(FLOAT) for total in row_totals] for row_totals in totals]


def _paired_products(a: Value, b: Value) -> Value:
    """LLVM fuses this with the addition that follows, where the processor has VNNI."""
    assert a.k.target.dot16
    return a.k.call(a.k.target.dot16, vector(INT32, a.lanes), *(pairs.bits_as(INT16, 2 * a.lanes) for pairs in (a, b)))


def longest_norm(k: Builder, rows: Sequence[Pointer], depth: int) -> Value:
    """No less than the Euclidean norm of any of the rows, and above 0."""
    lanes = k.target.lanes
    squares = [Variable(k.value(1e-30).spread(lanes)) for _ in rows]
    for c, count in k.vectors(depth):
        for row, total in zip(rows, squares, strict=True):
            values = (row + c).load(count)
            values = values if count == lanes else values.spread(max(2, count)).shuffled(range(lanes))
            total.value += values * values
    largest = squares[0].value
    for total in squares[1:]:
        largest = k.maximum(largest, total.value)
    return k.call("llvm.sqrt.f32", FLOAT, across_lanes(Value.__add__, largest))


def round_rows(k: Builder, rows: Sequence[Pointer], depth: int, norm: Value, destinations: Sequence[Pointer]) -> None:
    factor = ROW_NORM / norm
    for c, lanes in k.vectors(depth):
        for row, destination in zip(rows, destinations, strict=True):
            rounded = (row + c).load(lanes) * factor + ROUNDER
            (destination.of(INT16) + c).store(rounded.bits_as(INT32).to(INT16))
