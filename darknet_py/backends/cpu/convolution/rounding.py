"""Rounding rows to int16 with no calibration: they are scaled by their own length as they pass."""

from darknet_py.backends.cpu.builder import FLOAT, INT16, INT32, Builder, Pointer, Value, Variable
from darknet_py.backends.cpu.maths import ROUNDER, across_lanes

ROW_NORM, FILTER_NORM = 32_000, 64_000
"""What rows and filters are scaled to before rounding. By Cauchy-Schwarz, no dot product then overflows int32."""


class LongestNorm:
    """No less than the Euclidean norm of any run of values that it is shown, and above 0. A NaN makes it NaN."""

    def __init__(self, k: Builder) -> None:
        self.k, self.lanes = k, 2 * k.target.lanes
        self.largest = Variable(k.value(1e-30).spread(self.lanes))

    def include(self, start: Pointer, count: int) -> None:
        squares = Variable(self.k.value(0.0).spread(self.lanes))
        for c, lanes in self.k.vectors(count, self.lanes):
            values = (start + c).load(lanes).widened(self.lanes)
            squares.value += values * values
        # As unsigned integers, squares keep their order and NaNs come last.
        a, b = self.largest.value.bits_as(INT32), squares.value.bits_as(INT32)
        self.largest.value = self.k.call(f"llvm.umax.v{self.lanes}i32", a.raw.type, a, b).bits_as(FLOAT)

    def of_joined(self, runs: int) -> Value:
        """The bound for a row that is made of so many runs."""
        return self.k.call("llvm.sqrt.f32", FLOAT, across_lanes(Value.__add__, self.largest.value) * runs)


def copy(source: Pointer, destination: Pointer, count: int, norm: Value | None) -> None:
    """Copy floats or, given the norm of the longest row that they are part of, round them."""
    factor = None if norm is None else ROW_NORM / norm
    for c, lanes in source.k.vectors(count, 2 * source.k.target.lanes):
        values = (source + c).load(lanes)
        (destination + c).store(values if factor is None else _rounded(values * factor))


def _rounded(values: Value) -> Value:
    whole = (values + ROUNDER).bits_as(INT32) - values.k.value(ROUNDER).bits_as(INT32)
    return values.k.minimum(values.k.maximum(whole, -32768), 32767).to(INT16)  # never clips, but packs fastest
