"""A compiled graph, and the memory in which one call at a time runs it."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from darknet_py.backends import Feed, Results
from darknet_py.backends.cpu.compiler import address_of
from darknet_py.backends.cpu.kernels import whole_lines
from darknet_py.backends.cpu.kernels.scheduler import COUNTER_SPACING, Scheduler
from darknet_py.backends.cpu.steps import StepMaker
from darknet_py.backends.cpu.tensors import TABLE_HEADER, Layout
from darknet_py.backends.cpu.threads import HELPERS, yield_address
from darknet_py.graph.filters import aligned_empty
from darknet_py.graph.ops import Constant, Graph, Input, Node, Select, Suppress
from darknet_py.graph.plan import Buffer, Plan

SchedulerCall = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 8)  # ctypes releases the GIL around it


class CpuProgram:
    def __init__(self, graph: Graph, maker: StepMaker) -> None:
        self.graph, self.threads, self.plan = graph, maker.threads, Plan(graph)
        self.steps = [maker.make(n, self.layout(n), tuple(map(self.layout, n.inputs))) for n in self.plan.steps]
        self.addresses = [address_of(step.kernel) for step in self.steps]
        self.scheduler = SchedulerCall(address_of(Scheduler(maker.target)))
        self.offsets, self.arena_size = self.plan.offsets(
            lambda buffer: whole_lines(buffer.pixels * _stride(buffer)) + TABLE_HEADER
        )
        self.scratch_size = max((step.kernel.scratch_size for step in self.steps), default=0)
        self._idle: list[Workspace] = []

    def layout(self, node: Node) -> Layout:
        dtype = node.op.dtype if isinstance(node.op, Input) else "float32"
        return Layout(node.shape, _stride(self.plan.views[node].buffer), dtype)

    def run(self, feeds: Iterable[Feed], batch: int | None = None) -> Iterator[Results]:
        """One image keeps every core busy, and a batch would only spill the caches."""
        return map(self._run_one, feeds)

    def time_steps(self, feed: Feed) -> list[float]:
        """The seconds that each step takes in one run."""
        times: list[float] = []
        self._run_one(feed, lambda: times.append(time.perf_counter()))
        return np.diff(times).tolist()

    def _run_one(self, feed: Feed, tick: Callable[[], None] | None = None) -> Results:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = Workspace(self)
        workspace.run(self, feed, tick)
        results = [workspace.fetch(self, output, feed) for output in self.graph.outputs]
        self._idle.append(workspace)  # not after an interrupt, when helpers may still be at work in it
        return results


class Workspace:
    """The arena, each thread's scratch memory, and the table of addresses that the scheduler walks."""

    def __init__(self, program: CpuProgram) -> None:
        # One allocation, so that even a small model's is large enough for NumPy to ask for huge pages.
        memory = aligned_empty((program.arena_size + program.threads * program.scratch_size,))
        self.arena, scratch = np.split(memory, [program.arena_size])
        self.scratch_addresses = [scratch.ctypes.data + 4 * n * program.scratch_size for n in range(program.threads)]
        self.fed: list[tuple[int, int, int]] = []  # place in `arrays`, which input, offset in bytes
        arrays: list[int] = []
        starts = []
        for step in program.steps:
            starts.append(len(arrays))
            for node in (step.node, *step.node.inputs):
                view = program.plan.views[node]
                if (given := view.buffer.given) is None:
                    arrays.append(self.arena.ctypes.data + 4 * (program.offsets[view.buffer] + view.channel))
                elif isinstance(given.op, Constant):
                    arrays.append(given.op.values.ctypes.data + 4 * view.channel)
                else:
                    self.fed.append((len(arrays), program.graph.inputs.index(given), 4 * view.channel))
                    arrays.append(0)
            arrays += [extra.ctypes.data for extra in step.extras]
        self.arrays = np.array(arrays, np.int64)
        tables = [self.arrays.ctypes.data + 8 * start for start in starts]
        tasks = [step.kernel.tasks for step in program.steps]
        self.steps = np.array(list(zip(program.addresses, tables, tasks, strict=True)), np.int64)

    def run(self, program: CpuProgram, feed: Feed, tick: Callable[[], None] | None) -> None:
        for place, index, offset in self.fed:
            self.arrays[place] = feed[index].ctypes.data + offset
        # Fresh counters for each call: a helper that wakes after the end finds its own call's tasks all taken.
        counters = np.zeros(len(self.steps) * (program.threads + 1) * COUNTER_SPACING, np.int64)
        callback = ctypes.CFUNCTYPE(None)(tick) if tick else None
        after_step = ctypes.cast(callback, ctypes.c_void_p).value if callback else 0
        steps = self.steps.ctypes.data, len(self.steps), counters.ctypes.data

        def work(thread: int, alive: object = (feed, counters)) -> None:
            scratch, ticking = self.scratch_addresses[thread], 0 if thread else after_step
            program.scheduler(*steps, scratch, thread, program.threads, yield_address(), ticking)

        if tick:
            tick()
        HELPERS.run(work, program.threads)

    def fetch(self, program: CpuProgram, node: Node, feed: Feed) -> NDArray[Any]:
        view, (height, width, channels) = program.plan.views[node], node.shape
        if (given := view.buffer.given) is None:
            memory = self.arena[program.offsets[view.buffer] :]
        else:
            memory = (
                given.op.values if isinstance(given.op, Constant) else feed[program.graph.inputs.index(given)]
            ).ravel()
        stride = _stride(view.buffer)
        if isinstance(node.op, Select | Suppress):
            rows = int(memory[:2].view(np.int64)[0])
            return memory[TABLE_HEADER:][: rows * stride].reshape(rows, stride)[:, :channels].copy()
        pixels = memory[: height * width * stride].reshape(height, width, stride)
        return pixels[:, :, view.channel : view.channel + channels].copy()


def _stride(buffer: Buffer) -> int:
    """Pixels start on cache lines, unless they are so small that most of each line would be padding."""
    return buffer.channels if buffer.given or buffer.channels < 32 else whole_lines(buffer.channels)
