"""What a tiling costs, in cycles of one core. The constants are fitted to layers timed on an AVX2 processor."""

import math
from collections.abc import Callable
from typing import NamedTuple

from darknet_py.backends.cpu.convolution.tiling import Direct, Tiling, Winograd
from darknet_py.backends.cpu.target import Target

CACHE_BYTES_PER_LANE = 50 << 10  # what a block may fill of a core's own cache; wider vectors come with larger caches
SHARED_CACHE_BYTES = 4 << 20


def turn_cycles(rows: int, vectors: int) -> float:
    """One turn of the inner loop: two multiplications or loads a cycle, and four cycles before a sum is ready."""
    return 0.9 * max(rows * vectors / 2, (rows + vectors + 1) / 2, 4) + 0.09 * rows + 0.2 * vectors


class _Work(NamedTuple):
    """What one group's algorithm asks for."""

    tiles: int
    gathering: float  # cycles to prepare every block once
    finishing: float  # cycles around the multiplications
    weight_lines: float  # cache lines that a block reads
    row_bytes: int  # that each panel reads again
    block_bytes: int  # all that a block touches


def cost(t: Tiling, target: Target, threads: int) -> float:
    """All the threads' cycles together, idle ones included."""
    work, problem = _WORK[type(t)](t, target.lanes), t.problem
    turn = turn_cycles(t.tile_rows, t.panel_width // target.lanes) * (1.1 if t.int16 else 1)
    multiplying = work.tiles * t.panels * t.parts * t.words * turn

    spilled, spilled_twice = (
        max(0, 1 - size / work.block_bytes) for size in (CACHE_BYTES_PER_LANE * target.lanes, SHARED_CACHE_BYTES)
    )
    rereading = work.row_bytes * t.panels * (0.9 * spilled + 5.4 * spilled_twice)
    spilling = t.blocks * (4.6 * spilled * work.block_bytes + rereading) / 64
    first_reads = work.weight_lines * min(threads, t.blocks)
    streaming = 2.8 * first_reads + 0.7 * max(0, 8 * first_reads - multiplying)  # memory may not keep up
    if 128 * work.weight_lines > CACHE_BYTES_PER_LANE * target.lanes:
        streaming += work.weight_lines * t.blocks

    gathering = work.gathering
    if t.blocks * problem.groups < threads:  # threads gather the same block, and write to the same pixels
        gathering = gathering * min(threads / t.blocks, t.panels) + problem.output.pixels * problem.filters
    busy = problem.groups * (multiplying + gathering + work.finishing + spilling + streaming)
    idle_tasks = max(threads - t.tasks, (threads - 1) / 2)
    return busy * (1 + idle_tasks / t.tasks) + 600 * t.tasks


def _direct_work(t: Direct, lanes: int) -> _Work:
    tiles, values = t.units * t.unit_tiles, math.prod(t.strip) * t.problem.channels
    row_bytes, block_rows = values * (2 if t.int16 else 4), t.block_units * t.unit_tiles * t.tile_rows
    return _Work(
        tiles,
        gathering=0 if t.in_place else 2.7 * t.blocks * values / lanes,
        finishing=tiles * t.tile_rows * t.panels * t.panel_width / lanes * (1 + 2.4 * t.int16),
        weight_lines=t.panels * t.panel_words / 16,
        row_bytes=row_bytes,
        block_bytes=row_bytes + 8 * t.panel_words + 4 * block_rows * t.problem.filters,
    )


def _winograd_work(t: Winograd, lanes: int) -> _Work:
    rows, block_rows, weights = t.parts * t.run, t.parts * t.block_units * t.tile_rows, t.panels * t.panel_words
    later_chunks = math.ceil(t.depth / t.chunk) - 1 if t.chunk else 0
    finishing = rows * t.panels * t.panel_width / lanes * (1.6 + 2.4 * t.int16 + 5.3 * later_chunks)
    return _Work(
        t.tiles,
        gathering=rows * (7 * math.ceil(t.depth / lanes) + 18 * bool(t.depth % lanes)),
        finishing=finishing + (2.8 * t.blocks * weights / lanes if t.chunk else 0),
        weight_lines=weights / 16 * (math.prod(t.problem.window.size) / t.parts if t.chunk else 1),
        row_bytes=4 * block_rows * t.words,
        block_bytes=4 * block_rows * (t.depth + t.panel_width),
    )


_WORK: dict[type, Callable[..., _Work]] = {Direct: _direct_work, Winograd: _winograd_work}
