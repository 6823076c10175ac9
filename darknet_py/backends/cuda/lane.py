"""All that one batch changes on its way through the card. While one lane computes, another can be filled."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from darknet_py.backends import Feed, Results
from darknet_py.backends.cuda.driver import Card, Memory, PinnedMemory, Resource, Stream
from darknet_py.backends.cuda.layout import ALIGNMENT, COUNT_BYTES, is_table
from darknet_py.backends.cuda.schedule import STATUS_BYTES, Schedule
from darknet_py.backends.cuda.weights import round_up
from darknet_py.graph.ops import ANY_LENGTH, Input, Node

ROWS_AT_ONCE = 128  # of a table come down with the graph; any more take a second copy
FULL_BYTES = 256 << 20  # of pictures, after which a batch is cut short


class Argument(NamedTuple):
    position: int  # an offset among the staged bytes, or the address of `borrowed`
    borrowed: Any = None  # an array on the card, kept alive here


def _first_bytes(output: Node) -> int:
    if is_table(output):
        return COUNT_BYTES + 4 * min(output.shape.width, ROWS_AT_ONCE) * output.shape.channels
    return 4 * output.shape.size


class Lane:
    """One thread uses it at a time, with the card current: `add` each image, `start`, `finish`, and `clear`."""

    def __init__(self, card: Card) -> None:
        self._card, self.stream = card, Stream(card)
        self._staging, self._inbox = PinnedMemory(card, ALIGNMENT), Memory(card, 0)
        self._outbox, self.arena = PinnedMemory(card, ALIGNMENT), Memory(card, 0)
        self._graphs: dict[tuple[Schedule, int], Resource] = {}
        self.clear()

    def clear(self) -> None:
        self.images: list[list[Argument]] = []
        self._staged = 0

    def has_room(self, batch: int) -> bool:
        return len(self.images) < batch and self._staged < FULL_BYTES

    def add(self, inputs: Sequence[Node], feed: Feed) -> None:
        """Arrays on the host are copied now, so the caller may reuse them at once."""
        self.images.append([self._argument(node, array) for node, array in zip(inputs, feed, strict=True)])

    def start(self, schedule: Schedule) -> None:
        self._schedule, count = schedule, len(self.images)
        self._make_room()
        header = self._outbox.bytes[: schedule.header_bytes]
        header[:STATUS_BYTES] = 0
        addresses = header[STATUS_BYTES:].view(np.uint64)
        for image, arguments in enumerate(self.images):
            for index, (position, borrowed) in enumerate(arguments):
                addresses[index * schedule.batch + image] = position + (self._inbox.handle if borrowed is None else 0)
        self.stream.upload(self._inbox.handle, self._staging.handle, self._staged)
        if graph := self._graphs.get((schedule, count)) or self.stream.record(self._enqueue):
            self._graphs[schedule, count] = graph
            self.stream.replay(graph)
        else:
            self._enqueue()

    def finish(self) -> list[Results] | None:
        """Each image's results, or None if a value was too large for a half."""
        self.stream.wait()
        if self._outbox.bytes[:4].any():
            return None
        return [[self._result(*place) for place in self._outputs(image)] for image in range(len(self.images))]

    def _argument(self, node: Node, array: Any) -> Argument:
        assert isinstance(node.op, Input)
        if node.shape != ANY_LENGTH and array.size != node.shape.size:
            raise ValueError(f"the input '{node.op.name}' needs {node.shape.size} values, not {array.size}")
        if not isinstance(array, np.ndarray):
            if array.dtype == node.op.dtype and (address := self.stream.borrow(array)) is not None:
                return Argument(address, array)
            array = array.get()  # from another card, or of another type
        data = np.ascontiguousarray(array, node.op.dtype).reshape(-1).view(np.uint8)
        start, end = self._staged, round_up(self._staged + data.size, ALIGNMENT)
        if end > self._staging.size:
            larger = PinnedMemory(self._card, end + min(end, FULL_BYTES) // 2)
            larger.bytes[:start] = self._staging.bytes[:start]
            self._staging = larger
        self._staging.bytes[start : start + data.size] = data
        self._staged = end
        return Argument(start)

    def _make_room(self) -> None:
        """The old memory is freed first, since both may not fit. Graphs hold addresses, and go with it."""
        schedule = self._schedule
        if self._inbox.size < self._staged:
            self._inbox = Memory(self._card, 0)
            self._inbox = Memory(self._card, self._staging.size)
        if self.arena.size < schedule.arena_bytes:
            self._graphs, self.arena = {}, Memory(self._card, 0)
            self.arena = Memory(self._card, schedule.arena_bytes)
        needed = schedule.header_bytes + schedule.batch * sum(map(_first_bytes, schedule.layout.graph.outputs))
        if self._outbox.size < needed:
            self._graphs, self._outbox = {}, PinnedMemory(self._card, needed)

    def _outputs(self, image: int) -> list[tuple[Node, int, int]]:
        """Each output with its address on the card and its offset in the outbox, which starts with the header."""
        schedule, outputs = self._schedule, self._schedule.layout.graph.outputs
        offset, places = schedule.header_bytes + image * sum(map(_first_bytes, outputs)), []
        for node in outputs:
            address = schedule.address(node, self.arena.handle) + image * schedule.layout.stride(node)
            places.append((node, address, offset))
            offset += _first_bytes(node)
        return places

    def _enqueue(self) -> None:
        schedule, arena, outbox = self._schedule, self.arena.handle, self._outbox.handle
        self.stream.upload(arena, outbox, schedule.header_bytes)
        for launch in schedule.launches:
            schedule.enqueue(launch, self.stream, arena, len(self.images))
        self.stream.download(outbox, arena, 4)  # Status::overflowed
        for image in range(len(self.images)):
            for node, address, offset in self._outputs(image):
                self.stream.download(outbox + offset, address, _first_bytes(node))

    def _result(self, node: Node, address: int, offset: int) -> NDArray[np.float32]:
        arrived = self._outbox.bytes[offset : offset + _first_bytes(node)].view(np.float32)
        if not is_table(node):
            return arrived.reshape(node.shape).copy()
        table = np.empty((arrived[:1].view(np.int32)[0], node.shape.channels), np.float32)
        if len(table) <= ROWS_AT_ONCE:
            table[:] = arrived[1 : 1 + table.size].reshape(table.shape)
        else:
            self.stream.download(table.ctypes.data, address + COUNT_BYTES, table.nbytes)
            self.stream.wait()
        return table
