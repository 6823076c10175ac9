"""What the two algorithms share: finding a task's block and panel, its weights, and the one epilogue."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from darknet_py.backends.cpu.builder import Builder, Index, Pointer, Value
from darknet_py.backends.cpu.convolution.matmul import Stream
from darknet_py.backends.cpu.convolution.tiling import Tiling
from darknet_py.backends.cpu.kernels import Call, Kernel, share, whole_lines
from darknet_py.backends.cpu.tensors import trace_together
from darknet_py.graph.filters import BLOCK
from darknet_py.graph.formula import Formula

T = TypeVar("T", bound=Tiling)

LARGE_TENSOR = 1 << 18  # values: one this large is not in the core's own cache, and is worth prefetching


@dataclass(frozen=True)
class ConvolutionKernel(Kernel, Generic[T]):
    """Its extras are a pixel of zeros, the weights and, for int16, their scales."""

    tiling: T
    epilogue: Formula

    extra_count = 3

    @property
    def tasks(self) -> int:
        return self.tiling.tasks

    @property
    def label(self) -> str:
        return str(self.tiling)


class Total(NamedTuple):
    """A vector of finished sums, and where it belongs."""

    y: Value
    x: Value
    offset: Index  # into the panel
    value: Value


class Task(Generic[T]):
    def __init__(self, kernel: ConvolutionKernel[T], k: Builder, call: Call) -> None:
        self.kernel, self.k, self.call, self.lanes = kernel, k, call, kernel.target.lanes
        self.t: T = kernel.tiling
        t, problem = self.t, self.t.problem
        self.source, (self.zeros, self.weights, self.scales) = call.inputs[0], call.extras
        self.group, self.panel = call.task // (t.blocks * t.panels), call.task % t.panels
        self.first_unit, self.stop_unit = share(call.task // t.panels % t.blocks, t.blocks, t.units)
        self.is_new_block = (call.previous_task // t.panels).differs(call.task // t.panels)  # else it is in scratch
        self.first_channel = k.minimum(
            self.group * problem.channels, self.source.layout.shape.channels - problem.channels
        )
        self.first_filter = self.group * problem.filters + self.panel * t.panel_width
        self.offsets = range(0, t.panel_width, self.lanes)

    def pixel(self, y: Value, x: Value, c: Index = 0) -> Pointer:
        """The group's channels of an input pixel, or zeros outside the input."""
        return self.source.at(y, x, self.first_channel + c).otherwise(self.source.has(y, x), self.zeros)

    def packed(self, panel: Value) -> Pointer:
        return self.weights + (self.group * self.t.panels + panel) * self.t.panel_words

    def blocked(self, first_filter: Value, index: Index = 0) -> Pointer:
        """A vector in the graph's own blocks. Past the last filter, the last vector serves again."""
        problem = self.t.problem
        first_filter = self.k.minimum(first_filter, whole_lines(problem.output.channels) - self.lanes)
        block_size = math.prod(problem.window.size) * problem.channels * BLOCK
        return self.weights + (first_filter // BLOCK * block_size + first_filter % BLOCK + index * BLOCK)

    def columns(self, panel: Pointer) -> list[Stream]:
        return [Stream(panel + offset, self.t.panel_width) for offset in self.offsets]

    def factors(self, index: Index, norm: Value) -> list[Value]:
        """What turns int16 products into real ones. `index` counts the scales' rows."""
        return [(self.scales + index * self.t.panel_width + offset).load(self.lanes) * norm for offset in self.offsets]

    def widths(self) -> Iterator[int]:
        """Write the body of a `for` once for each number of filters that a panel can really have."""
        t, (output, _, _, filters, _) = self.t, self.t.problem
        groups = filters, output.channels - (t.problem.groups - 1) * filters
        possible = {min(t.panel_width, count - first) for count in groups for first in range(0, count, t.panel_width)}
        stop = self.k.minimum((self.group + 1) * filters, output.channels)
        width = self.k.minimum(stop - self.first_filter, t.panel_width)
        for each in sorted(possible, reverse=True):
            with self.k.when(width.equals(each)):
                yield each

    def finish(self, totals: Sequence[Total], pixels_ahead: int) -> None:
        """Apply the epilogue to vectors of one size, and store them in order. Prefetch what is needed further on."""
        output, lanes = self.call.output, totals[0].value.lanes
        places = [{"y": y, "x": x, "c": self.first_filter + offset, "total": total} for y, x, offset, total in totals]
        values = trace_together(self.k, self.kernel.epilogue, self.call.inputs, lanes, places)
        alike = [tensor for tensor in (output, *self.call.inputs[1:]) if tensor.layout.shape == output.layout.shape]
        for (y, x, offset, _), value in zip(totals, values, strict=True):
            output.at(y, x, self.first_filter + offset).store(value)
            if output.layout.shape.size > LARGE_TENSOR and not (isinstance(offset, int) and offset % 16):
                for tensor in alike:
                    tensor.at(y, x + pixels_ahead, self.first_filter + offset).prefetch()
