"""The rule that picks a convolution's algorithm and tiles from its shapes.

Costs are in cycles of one core. The constants are fitted to layers timed on AVX2 and AVX-512 processors.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

from darknet_py.backends.cpu.convolution.schemes import POINTS, Scheme
from darknet_py.backends.cpu.convolution.tiling import Direct, Problem, Tiling, Winograd
from darknet_py.backends.cpu.target import Target

MOST_TILE_ROWS, CACHE_WAYS = 14, 8
SHORT_LOOP = 32  # turns
MOST_PACKED_BYTES = 10 << 20  # of one layer's transformed float filters; a larger layer transforms them as it runs
MOST_INT16_POINTS = 5  # larger patches magnify rounding errors too much
FEWEST_INT16_CHANNELS = 8  # rounding the picture itself would double the error of the scores, to save 1% of the time
CHUNK_FLOATS = 1024  # of each position's filters, transformed at a time
CACHE_BYTES_PER_LANE = 50 << 10  # what a block may fill of a core's own cache; wider vectors come with larger caches
SHARED_CACHE_BYTES = 4 << 20


@lru_cache(maxsize=4096)
def choose_tiling(problem: Problem, target: Target, threads: int, half: bool) -> Tiling:
    return min(candidates(problem, target, threads, half), key=lambda tiling: cost(tiling, target, threads))


def candidates(problem: Problem, target: Target, threads: int, half: bool) -> Iterator[Tiling]:
    for algorithm in algorithms(problem, half and problem.channels >= FEWEST_INT16_CHANNELS):
        rows, width = _best_tile(
            algorithm.run, problem.filters, *_tile_limits(algorithm, target), target, algorithm.int16
        )
        tiled = replace(algorithm, tile_rows=rows, panel_width=width)
        if isinstance(tiled, Winograd) and tiled.chunk:
            tiled = replace(tiled, chunk=math.ceil(tiled.depth / math.ceil(tiled.depth * width / CHUNK_FLOATS)))
        yield from (replace(tiled, blocks=blocks) for blocks in _block_counts(tiled, threads))


def algorithms(problem: Problem, half: bool) -> Iterator[Tiling]:
    size, stride, _, dilation = problem.window
    has_schemes = dilation == 1 and all(step < taps <= 7 and step <= 2 for taps, step in zip(size, stride, strict=True))
    for int16 in sorted({False, half}):
        yield Direct(problem, int16)
        for outputs in range(2, 7) if has_schemes else ():
            down, across = (Scheme(outputs, taps, step) for taps, step in zip(size, stride, strict=True))
            if max(down.points, across.points) <= (MOST_INT16_POINTS if int16 else max(POINTS)):
                packed = Winograd(problem, int16, down=down, across=across)
                if int16 or 4 * packed.parts * packed.depth * problem.filters < MOST_PACKED_BYTES:
                    yield packed
                if not int16:
                    yield replace(packed, chunk=packed.depth)


@cache
def tile_shapes(target: Target, int16: bool) -> list[tuple[int, int]]:
    """The (rows, filters) whose sums fit the registers, beside a panel's vectors and one row's value."""
    spare = target.registers - 1 - int16  # without VNNI, products pass through a register
    return [
        (rows, vectors * target.lanes)
        for vectors in range(1, 7)
        for rows in range(1, min(MOST_TILE_ROWS, (spare - vectors) // vectors) + 1)
    ]


def _tile_limits(t: Tiling, target: Target) -> tuple[int, int]:
    """The most rows, and the most sums."""
    # Unskewed rows that lie a power of two apart compete for the same few places in the cache.
    rows = CACHE_WAYS if isinstance(t, Direct) and t.problem.channels % 256 == 0 else MOST_TILE_ROWS
    # After a short loop, a small tile's stores can overlap the next tile's arithmetic.
    turns = t.words * (t.parts if isinstance(t, Direct) else 1)
    return rows, target.registers // 2 if turns <= SHORT_LOOP else target.registers


@lru_cache(maxsize=4096)
def _best_tile(run: int, filters: int, most_rows: int, most_sums: int, target: Target, int16: bool) -> tuple[int, int]:
    return min(
        (
            s
            for s in tile_shapes(target, int16)
            if s[0] <= min(run, most_rows) and math.prod(s) <= most_sums * target.lanes
        ),
        key=lambda s: math.ceil(run / s[0]) * math.ceil(filters / s[1]) * _turn_cycles(s[0], s[1] // target.lanes),
    )


def _turn_cycles(rows: int, vectors: int) -> float:
    """One turn of the inner loop: two multiplications or loads a cycle, and four cycles before a sum is ready."""
    return 0.9 * max(rows * vectors / 2, (rows + vectors + 1) / 2, 4) + 0.09 * rows + 0.2 * vectors


def _block_counts(t: Tiling, threads: int) -> set[int]:
    """As many blocks for each thread, of about 24 rows and up; on a small map, also fewer blocks than threads."""
    rows = t.run if isinstance(t, Winograd) else t.problem.output.pixels
    sizes = (24, 36, 64) if isinstance(t, Winograd) else (48, 96, 192, 384, 768, 1536)
    counts = {math.ceil(rows / size / threads) * threads for size in sizes}
    counts |= {
        count for halvings in range(threads.bit_length()) if rows <= 2 * sizes[-1] * (count := threads >> halvings)
    }
    return {min(t.most_blocks, count) for count in counts}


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
    turn = _turn_cycles(t.tile_rows, t.panel_width // target.lanes) * (1.1 if t.int16 else 1)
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
    row_bytes, output_bytes = (
        values * (2 if t.int16 else 4),
        4 * t.block_units * t.unit_tiles * t.tile_rows * t.problem.filters,
    )
    return _Work(
        tiles,
        gathering=0 if t.in_place else 2.7 * t.blocks * values / lanes,
        finishing=tiles * t.tile_rows * t.panels * t.panel_width / lanes * (1 + 2.4 * t.int16),
        weight_lines=t.panels * t.panel_words / 16,
        row_bytes=row_bytes,
        block_bytes=row_bytes + 8 * t.panel_words + output_bytes,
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
