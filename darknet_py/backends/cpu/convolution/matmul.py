"""The one matrix micro-kernel, in float32 or in pairs of int16."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from darknet_py.backends.cpu.builder import BYTE, FLOAT, INT16, INT32, Builder, Index, Pointer, Value, Variable, vector

LINE = 64  # bytes
LONGEST_BURST = 12  # lines that can be asked for at once without stalling


class Stream(NamedTuple):
    """Memory that is walked in equal steps, one for each turn of the inner loop."""

    start: Pointer
    step: int


class Upcoming(NamedTuple):
    """Memory that will be needed soon."""

    start: Pointer
    size: int  # bytes

    @staticmethod
    def share(start: Pointer, floats: int, turn: Value, turns: int) -> "Upcoming":
        """One turn's share of a range, so that all of it arrives at an even pace."""
        size = math.ceil(4 * floats / turns)
        return Upcoming(start.of(BYTE) + turn * size, size)


class Tile:
    """Each row's dot product with each vector of a panel, summed in registers."""

    def __init__(self, k: Builder, rows: int, width: int, int16: bool) -> None:
        self.k, self.int16, self.word = k, int16, INT32 if int16 else FLOAT
        zero = k.value(0, self.word).spread(k.target.lanes)
        self.sums = [[Variable(zero) for _ in range(0, width, zero.lanes)] for _ in range(rows)]

    def add_products(
        self, rows: Stream, columns: Sequence[Stream], words: Index, most_words: int, upcoming: Sequence[Upcoming] = ()
    ) -> None:
        """`rows` steps from one row to the next. What is `upcoming` is prefetched meanwhile."""
        lanes = self.k.target.lanes
        ahead = [stream for piece in upcoming for stream in _pace(piece, most_words)]
        for index in self.k.loop(0, words):
            weights = [(start.of(self.word) + index * step).load(lanes) for start, step in columns]
            for start, step in ahead:
                (start + index * step).prefetch()
            for row, sums in enumerate(self.sums):
                value = (rows.start + row * rows.step).of(self.word)[index].spread(lanes)
                for weight, total in zip(weights, sums, strict=True):
                    total.value += _paired_products(value, weight) if self.int16 else value * weight

    def totals(self, factors: Sequence[Value] = ()) -> list[list[Value]]:
        """As floats. In int16, `factors` bring each vector of columns back to its real size."""
        if not self.int16:
            return [[total.value for total in sums] for sums in self.sums]
        return [[a.value.to(FLOAT) * b for a, b in zip(sums, factors, strict=True)] for sums in self.sums]


def _pace(piece: Upcoming, turns: int) -> list[Stream]:
    """Prefetch a few lines here and now. More are left to the inner loop, as streams."""
    if piece.size <= LONGEST_BURST * LINE:
        for offset in range(0, piece.size, LINE):
            (piece.start + offset).prefetch()
        return []
    step = math.ceil(piece.size / turns)
    count = min(4, math.ceil(step / LINE))
    return [Stream(piece.start + index * step // count, step) for index in range(count)]


def _paired_products(a: Value, b: Value) -> Value:
    """LLVM fuses this with the addition that follows, where the processor has VNNI."""
    assert a.k.target.dot16
    intrinsic, lanes = a.k.target.dot16
    products = []
    for first in range(0, a.lanes, lanes):
        pairs = (words.shuffled(range(first, first + lanes)).bits_as(INT16, 2 * lanes) for words in (a, b))
        products.append(a.k.call(intrinsic, vector(INT32, lanes), *pairs))
    return a.k.joined(products)
