"""Every convolution but the depthwise: gather a block of rows, multiply it by a panel of filters, scatter the result.

`Tiling` explains the terms. The scratch memory holds:

    rows      (position, row, depth)          a block of the input, unfolded or transformed
    rounded   (position, row, depth)          the same in int16, with `norms` (position, tile)
    filters   (position, chunk, panel width)  Winograd's filters, for layers that transform them as they run
    products  (position, row, panel width)
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from darknet_py.backends.cpu.builder import BYTE, Builder, Index, Pointer, Value
from darknet_py.backends.cpu.kernels import Call, Kernel, share, whole_lines
from darknet_py.backends.cpu.kernels.matmul import Stream, longest_norm, multiply, round_rows
from darknet_py.backends.cpu.kernels.transforms import transform
from darknet_py.backends.cpu.tensors import trace
from darknet_py.backends.cpu.tiling import Tiling
from darknet_py.backends.cpu.winograd import Scheme
from darknet_py.graph.filters import BLOCK
from darknet_py.graph.formula import Formula


def skewed(floats: int) -> int:
    """A stride of an odd number of cache lines, which spreads what it separates over all the cache's sets."""
    return whole_lines(floats) | 16


@dataclass(frozen=True)
class Strides:
    row: int
    position: int

    @staticmethod
    def of(rows: int, row: int) -> Strides:
        return Strides(row, skewed(rows * row))


@dataclass(frozen=True)
class ConvolutionKernel(Kernel):
    """Its extras are a pixel of zeros, the weights and, for int16, a scale for each position and filter."""

    tiling: Tiling
    epilogue: Formula

    extra_count = 3

    @property
    def tasks(self) -> int:
        return self.tiling.problem.groups * self.tiling.blocks * self.tiling.panels

    @property
    def strides(self) -> dict[str, Strides]:
        t = self.tiling
        strides = {"products": Strides.of(t.block_rows, t.panel_width)}
        if t.gathers:
            strides["rows"] = Strides.of(t.block_rows, whole_lines(t.depth) if t.depth % 256 else skewed(t.depth))
        if t.int16:
            strides["rounded"] = Strides.of(t.block_rows, whole_lines(t.words) if t.words % 256 else skewed(t.words))
            strides["norms"] = Strides(1, t.block_tiles)
        if t.transforms_filters:
            strides["filters"] = Strides.of(min(t.chunk, t.words), t.panel_width)
        return strides

    @property
    def scratch(self) -> dict[str, int]:
        sizes = {name: strides.position * self.tiling.positions for name, strides in self.strides.items()}
        return {"halfway": max(256, self.tiling.positions) * self.target.lanes, **sizes}

    def write(self, k: Builder, call: Call) -> None:
        _Task(self, k, call).write()


class _Task:
    def __init__(self, kernel: ConvolutionKernel, k: Builder, call: Call) -> None:
        self.kernel, self.k, self.call = kernel, k, call
        t = self.t = kernel.tiling
        self.source, self.lanes, self.strides = call.inputs[0], kernel.target.lanes, kernel.strides
        self.zeros, self.weights, self.scales = call.extras
        group, block, panel = call.task // (t.blocks * t.panels), call.task // t.panels % t.blocks, call.task % t.panels
        first_tile, stop_tile = share(block, t.blocks, t.tiles)
        self.tiles, self.first_row = stop_tile - first_tile, first_tile * t.tile_rows
        self.row_count = k.minimum(self.tiles * t.tile_rows, t.rows - self.first_row)
        self.first_channel = k.minimum(
            group * t.problem.channels, self.source.layout.shape.channels - t.problem.channels
        )
        self.group, self.panel = group, panel
        self.first_filter = group * t.problem.filters + panel * t.panel_width
        self.stop_filter = k.minimum(self.first_filter + t.panel_width, (group + 1) * t.problem.filters)

    def write(self) -> None:
        k, t, call = self.k, self.t, self.call
        with k.when((call.previous_task // t.panels).differs(call.task // t.panels)):  # else the block is still there
            if t.gathers:
                self.gather()
            if t.int16:
                self.round_block()
        for start in k.loop(0, t.words, t.chunk):
            length: Index = t.words if t.chunks == 1 else k.minimum(t.words - start, t.chunk)
            if t.schemes and t.transforms_filters:
                self.transform_filters(t.schemes, start, length)
            for position in k.loop(0, t.positions):
                for tile in k.loop(0, self.tiles):
                    self.multiply_tile(position, tile, start, length)
        for row in k.loop(0, self.row_count):
            y, x = self.place(row)
            for c, lanes in k.vectors(self.kernel.output.shape.channels, self.first_filter, self.stop_filter):
                if t.schemes:
                    self.transform_products(t.schemes, row, y, x, c, lanes)
                else:
                    self.finish(y, x, c, (self.at("products", 0, row) + (c - self.first_filter)).load(lanes))

    def at(self, piece: str, position: Index, row: Index) -> Pointer:
        strides = self.strides[piece]
        return self.call.scratch[piece] + row * strides.row + position * strides.position

    def place(self, row: Value) -> tuple[Value, Value]:
        """The first output pixel of one of the block's rows. Rows past the end repeat the last."""
        index, width = self.k.minimum(self.first_row + row, self.t.rows - 1), self.t.grid[1]
        down, across = (scheme.outputs for scheme in self.t.schemes) if self.t.schemes else (1, 1)
        return index // width * down, index % width * across

    def finish(self, y: Value, x: Value, c: Value, total: Value) -> None:
        value = trace(self.k, self.kernel.epilogue, self.call.inputs, total.lanes, y=y, x=x, c=c, total=total)
        self.call.output.at(y, x, c).store(value)

    # Gathering

    def gather(self) -> None:
        _, stride, padding, _ = self.t.problem.window
        for row in self.k.loop(0, self.tiles * self.t.tile_rows):
            y, x = self.place(row)
            top, left = y * stride[0] - padding[0], x * stride[1] - padding[1]
            if self.t.schemes:
                self.transform_patch(self.t.schemes, row, top, left)
            else:
                self.unfold(self.at("rows", 0, row), top, left)

    def pixel(self, y: Value, x: Value, c: Index = 0) -> Pointer:
        return self.source.at(y, x, self.first_channel + c).otherwise(self.source.has(y, x), self.zeros)

    def unfold(self, row: Pointer, top: Value, left: Value) -> None:
        k, channels = self.k, self.t.problem.channels
        (height, width), _, _, dilation = self.t.problem.window
        lines_are_contiguous = k.value(self.source.layout.stride * dilation).equals(channels)
        inside = self.source.has(top, left) & self.source.has(top + height - 1, left + width - 1)
        for whole_lines_at_once in k.either(lines_are_contiguous & inside):
            for y in k.loop(0, height):
                line = row + y * width * channels
                if whole_lines_at_once:
                    self.copy(self.source.at(top + y, left), line, width * channels)
                else:
                    for x in k.loop(0, width):
                        self.copy(self.pixel(top + y * dilation, left + x * dilation), line + x * channels, channels)

    def copy(self, source: Pointer, destination: Pointer, count: int) -> None:
        for c, lanes in self.k.vectors(count):
            (destination + c).store((source + c).load(lanes))

    def transform_patch(self, schemes: tuple[Scheme, Scheme], row: Value, top: Value, left: Value) -> None:
        k, (down, across) = self.k, schemes
        for c, lanes in k.vectors(self.t.depth):
            for y in k.loop(0, down.inputs):
                line = [self.pixel(top + y, left + x, c).load(lanes) for x in range(across.inputs)]
                for x, value in enumerate(transform(across.matrices.input, line)):
                    self.halfway(y * across.products + x).store(value)
            for x in k.loop(0, across.products):
                column = [self.halfway(y * across.products + x).load(lanes) for y in range(down.inputs)]
                for y, value in enumerate(transform(down.matrices.input, column)):
                    (self.at("rows", x, row) + c + y * across.products * self.strides["rows"].position).store(value)

    def halfway(self, index: Index) -> Pointer:
        """Where a patch waits between its transforms along the two axes."""
        return self.call.scratch["halfway"] + index * self.lanes

    def tile_rows(self, position: Value, tile: Value) -> list[Pointer]:
        """One tile's float rows. In place, the last tile may reach past the tensor, into the arena's slack."""
        t = self.t
        if t.gathers:
            first, stride = self.at("rows", position, tile * t.tile_rows), self.strides["rows"].row
            return [first + row * stride for row in range(t.tile_rows)]
        start = self.first_row + tile * t.tile_rows
        if t.int16:  # what lies past the end must not sway the scale
            return [
                self.source.at(0, self.k.minimum(start + row, t.rows - 1), self.first_channel)
                for row in range(t.tile_rows)
            ]
        first = self.source.at(0, start, self.first_channel)
        return [first + row * self.source.layout.stride for row in range(t.tile_rows)]

    def round_block(self) -> None:
        k, t = self.k, self.t
        for position in k.loop(0, t.positions):
            for tile in k.loop(0, self.tiles):
                self.at("norms", position, tile).store(longest_norm(k, self.tile_rows(position, tile), t.depth))
            for tile in k.loop(0, self.tiles):
                first, norm = self.at("rounded", position, tile * t.tile_rows), self.at("norms", position, tile).load()
                rounded = [first + row * self.strides["rounded"].row for row in range(t.tile_rows)]
                round_rows(k, self.tile_rows(position, tile), t.depth, norm, rounded)

    # Multiplying

    def multiply_tile(self, position: Value, tile: Value, start: Value, length: Index) -> None:
        k, t = self.k, self.t
        if t.int16:
            first = self.at("rounded", position, tile * t.tile_rows)
            rows = [first + row * self.strides["rounded"].row for row in range(t.tile_rows)]
        else:
            rows = self.tile_rows(position, tile)
        columns, ahead = self.columns(position, start), self.ahead(position, tile, start)
        totals = multiply(k, [row + start for row in rows], columns, length, ahead, t.int16)
        if t.int16:
            scales = self.scales + ((self.group * t.panels + self.panel) * t.positions + position) * t.panel_width
            norm = self.at("norms", position, tile).load()
            factors = [(scales + offset).load(self.lanes) * norm for offset in self.offsets]
            totals = [[total * factor for total, factor in zip(row, factors, strict=True)] for row in totals]
        products = self.at("products", position, tile * t.tile_rows)
        for first_chunk in k.either(start.equals(0)) if t.chunks > 1 else [True]:
            for row, row_totals in enumerate(totals):
                for offset, total in zip(self.offsets, row_totals, strict=True):
                    place = products + (row * t.panel_width + offset)
                    place.store(total if first_chunk else total + place.load(self.lanes))

    @property
    def offsets(self) -> range:
        return range(0, self.t.panel_width, self.lanes)

    def columns(self, position: Value, start: Value) -> list[Stream]:
        t = self.t
        if t.transforms_filters:
            panel = self.at("filters", position, 0)
        elif t.packs_filters:
            panel = self.packed(position, start)
        else:
            return [Stream(self.blocked(self.first_filter + offset, start), BLOCK) for offset in self.offsets]
        return [Stream(panel + offset, t.panel_width) for offset in self.offsets]

    def packed(self, position: Value, start: Value) -> Pointer:
        """Packed weights lie in the order of their use: (panel, chunk, position, word, filter)."""
        t = self.t
        length = self.k.minimum(t.words - start, t.chunk)
        panel = self.group * t.panels + self.panel
        return self.weights + ((panel * t.words + start) * t.positions + position * length) * t.panel_width

    def blocked(self, first_filter: Value, index: Index) -> Pointer:
        """A vector in the graph's own blocks. Past the last filter, the last vector serves again."""
        t = self.t
        first_filter = self.k.minimum(first_filter, whole_lines(self.kernel.output.shape.channels) - self.lanes)
        block_size = math.prod(t.problem.window.size) * t.problem.channels * BLOCK
        return self.weights + (first_filter // BLOCK * block_size + first_filter % BLOCK + index * BLOCK)

    def ahead(self, position: Value, tile: Value, start: Value) -> list[Stream]:
        """This tile's share of prefetching the weights that come next, so that they arrive at an even pace."""
        k, t = self.k, self.t
        length, tiles = min(t.chunk, t.words), t.tiles // t.blocks
        if t.packs_filters:
            step = math.ceil(4 * t.panel_width / tiles)
            lead = 4 * max(length, 64) * t.panel_width
            first = self.packed(position, start).of(BYTE) + lead + tile * length * step
            parts = math.ceil(step / 64)
            return [Stream(first + part * step // parts, step) for part in range(parts)]
        last_chunk = start + t.chunk >= t.words
        next_panel = self.group * t.problem.filters + (self.panel + 1) % t.panels * t.panel_width
        first_filter, start = (
            k.where(last_chunk, next_panel, self.first_filter),
            k.where(last_chunk, 0, start + t.chunk),
        )
        taps = math.prod(t.problem.window.size) if t.schemes else 1
        runs, turns, turn = math.ceil(t.panel_width / BLOCK) * taps, tiles * t.positions, position * tiles + tile
        turns_per_run, runs_per_turn = max(1, min(64, turns // runs)), math.ceil(runs / turns)
        step = math.ceil(64 / turns_per_run)
        streams = []
        for part in range(runs_per_turn):
            run = k.minimum(turn // turns_per_run * runs_per_turn + part, runs - 1)
            first = self.blocked(first_filter + run // taps * BLOCK, run % taps * t.problem.channels + start)
            streams.append(Stream(first.of(BYTE) + turn % turns_per_run * length * step, step))
        return streams

    def transform_filters(self, schemes: tuple[Scheme, Scheme], start: Value, length: Index) -> None:
        k, t, (down, across) = self.k, self.t, schemes
        for index in k.loop(0, length):
            for offset in k.loop(0, t.panel_width, self.lanes):
                first, destination = (
                    self.blocked(self.first_filter + offset, start + index),
                    self.at("filters", 0, index) + offset,
                )
                taps = [(first + tap * t.depth * BLOCK).load(self.lanes) for tap in range(down.taps * across.taps)]
                columns = [transform(down.matrices.filter, taps[x :: across.taps]) for x in range(across.taps)]
                for y, line in enumerate(zip(*columns, strict=True)):
                    for x, value in enumerate(transform(across.matrices.filter, line)):
                        (destination + (y * across.products + x) * self.strides["filters"].position).store(value)

    # Scattering

    def transform_products(
        self, schemes: tuple[Scheme, Scheme], row: Value, top: Value, left: Value, c: Value, lanes: int
    ) -> None:
        k, (down, across), (height, width, _) = self.k, schemes, self.kernel.output.shape
        for x in k.loop(0, across.products):
            first = self.at("products", x, row) + (c - self.first_filter)
            step = across.products * self.strides["products"].position
            column = [(first + y * step).load(lanes) for y in range(down.products)]
            for y, value in enumerate(transform(down.matrices.output, column)):
                self.halfway(y * across.products + x).store(value)
        for y in k.loop(0, k.minimum(height - top, down.outputs)):
            line = [self.halfway(y * across.products + x).load(lanes) for x in range(across.products)]
            for x, total in enumerate(transform(across.matrices.output, line)):
                always_inside = x < (width % across.outputs or across.outputs)
                with k.when(k.value(0 if always_inside else left + x) < width):
                    self.finish(top + y, left + x, c, total)
