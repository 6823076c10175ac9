"""How a convolution is cut up."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from darknet_py.backends.cpu.winograd import Scheme
from darknet_py.graph.ops import Shape, Window

MOST_TILE_ROWS = 14


class Problem(NamedTuple):
    """A convolution's shapes. Small groups are already merged, so that each starts on a block of filters."""

    output: Shape
    window: Window
    channels: int  # that a group reads
    filters: int  # in a group; the last may have fewer
    readable_in_place: bool  # whether input pixels can serve as the matrix's rows, with no copy

    @property
    def groups(self) -> int:
        return math.ceil(self.output.channels / self.filters)


@dataclass(frozen=True)
class Tiling:
    """A convolution as `positions` matrix products, each (rows x depth) by (depth x filters).

    A direct convolution has one position, and a row for each output pixel. Winograd's has a row for each patch of
    pixels. Rows come in blocks and filters in panels; a task multiplies one block by one panel, a tile at a time.
    """

    problem: Problem
    schemes: tuple[Scheme, Scheme] | None  # vertical and horizontal
    int16: bool
    tile_rows: int
    panel_width: int
    blocks: int = 1
    chunk: int = 1 << 30  # words of depth that are multiplied at a time
    transforms_filters: bool = False  # chunk by chunk as it runs, instead of holding them transformed

    @cached_property
    def grid(self) -> tuple[int, int]:
        height, width, _ = self.problem.output
        if not self.schemes:
            return height, width
        return math.ceil(height / self.schemes[0].outputs), math.ceil(width / self.schemes[1].outputs)

    @cached_property
    def rows(self) -> int:
        return math.prod(self.grid)

    @cached_property
    def positions(self) -> int:
        return self.schemes[0].products * self.schemes[1].products if self.schemes else 1

    @cached_property
    def depth(self) -> int:
        return self.problem.channels * (1 if self.schemes else math.prod(self.problem.window.size))

    @property
    def words(self) -> int:
        return math.ceil(self.depth / 2) if self.int16 else self.depth

    @property
    def chunks(self) -> int:
        return math.ceil(self.words / self.chunk)

    @property
    def tiles(self) -> int:
        return math.ceil(self.rows / self.tile_rows)

    @property
    def block_tiles(self) -> int:
        return math.ceil(self.tiles / self.blocks)

    @property
    def block_rows(self) -> int:
        return self.block_tiles * self.tile_rows

    @property
    def panels(self) -> int:
        return math.ceil(self.problem.filters / self.panel_width)

    @property
    def gathers(self) -> bool:
        return bool(self.schemes) or not self.problem.readable_in_place

    @property
    def packs_filters(self) -> bool:
        """Whether it needs a copy of the weights, panel by panel, instead of the graph's own blocks."""
        return self.int16 or (bool(self.schemes) and not self.transforms_filters)
