"""Maps and reductions."""

from collections.abc import Callable
from dataclasses import dataclass

from darknet_py.backends.cpu.builder import INT, Builder, Value, Variable
from darknet_py.backends.cpu.kernels import Call, RowKernel
from darknet_py.backends.cpu.maths import across_lanes
from darknet_py.backends.cpu.tensors import OPS, trace
from darknet_py.graph.formula import Formula

COMBINERS: dict[str, tuple[Callable[[Value, Value], Value], float]] = {
    "max": (OPS["maximum"], -float("inf")),
    "sum": (OPS["add"], 0.0),
}
"""How two values combine, and the value that changes nothing."""


@dataclass(frozen=True)
class MapKernel(RowKernel):
    formula: Formula

    @property
    def cycles_per_vector(self) -> float:
        return 2 + len(self.formula.parts) / 4

    def write(self, k: Builder, call: Call) -> None:
        _, width, channels = self.output.shape
        for y in self.rows(k, call):
            for x in k.loop(0, width):
                for c, lanes in k.vectors(channels):
                    call.output.at(y, x, c).store(trace(k, self.formula, call.inputs, lanes, y=y, x=x, c=c))


@dataclass(frozen=True)
class ReduceKernel(RowKernel):
    kind: str

    @property
    def cycles_per_vector(self) -> float:
        return 20 * self.target.lanes

    def write(self, k: Builder, call: Call) -> None:
        (source, bounds), (combine, neutral), lanes = call.inputs, COMBINERS[self.kind], self.target.lanes
        _, width, runs = self.output.shape
        for y in self.rows(k, call):
            for x in k.loop(0, width):
                for run in k.loop(0, runs):
                    start, stop = bounds.start[run].to(INT), bounds.start[run + 1].to(INT)
                    rest = stop - (stop - start) % lanes
                    wide = Variable(k.value(neutral).spread(lanes))
                    for c in k.loop(start, rest, lanes):
                        wide.value = combine(wide.value, source.at(y, x, c).load(lanes))
                    total = Variable(across_lanes(combine, wide.value))
                    for c in k.loop(rest, stop):
                        total.value = combine(total.value, source.at(y, x, c).load())
                    call.output.at(y, x, run).store(total.value)
