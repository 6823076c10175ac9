"""The ways to run a convolution, from which the cheapest is chosen. Nothing but its shapes counts."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache

from darknet_py.backends.cpu.convolution.costs import cost, turn_cycles
from darknet_py.backends.cpu.convolution.schemes import POINTS, Scheme
from darknet_py.backends.cpu.convolution.tiling import Direct, Problem, Tiling, Winograd
from darknet_py.backends.cpu.target import Target

MOST_TILE_ROWS, CACHE_WAYS = 14, 8
SHORT_LOOP = 32  # turns
MOST_PACKED_BYTES = 10 << 20  # of one layer's transformed float filters; a larger layer transforms them as it runs
MOST_INT16_POINTS = 5  # larger patches magnify rounding errors too much
FEWEST_INT16_CHANNELS = 8  # rounding the picture itself would double the error of the scores, to save 1% of the time
CHUNK_FLOATS = 1024  # of each position's filters, transformed at a time


@lru_cache(maxsize=4096)
def choose_tiling(problem: Problem, target: Target, threads: int, half: bool) -> Tiling:
    return min(candidates(problem, target, threads, half), key=lambda tiling: cost(tiling, target, threads))


def candidates(problem: Problem, target: Target, threads: int, half: bool) -> Iterator[Tiling]:
    for algorithm in algorithms(problem, half and problem.channels >= FEWEST_INT16_CHANNELS):
        rows, width = _best_tile(algorithm, target)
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


def _best_tile(t: Tiling, target: Target) -> tuple[int, int]:
    # Unskewed rows that lie a power of two apart compete for the same few places in the cache.
    most_rows = CACHE_WAYS if isinstance(t, Direct) and t.problem.channels % 256 == 0 else MOST_TILE_ROWS
    # After a short loop, a small tile's stores can overlap the next tile's arithmetic.
    turns = t.words * (t.parts if isinstance(t, Direct) else 1)
    most_values = target.lanes * (target.registers // 2 if turns <= SHORT_LOOP else target.registers)
    return _least_wasteful(t.run, t.problem.filters, min(t.run, most_rows), most_values, target, t.int16)


@lru_cache(maxsize=4096)
def _least_wasteful(run: int, filters: int, most_rows: int, most: int, target: Target, int16: bool) -> tuple[int, int]:
    cycles = {
        (rows, width): math.ceil(run / rows) * math.ceil(filters / width) * turn_cycles(rows, width // target.lanes)
        for rows, width in tile_shapes(target, int16)
        if rows <= most_rows and rows * width <= most
    }
    return min(cycles, key=cycles.__getitem__)


def _block_counts(t: Tiling, threads: int) -> set[int]:
    """As many blocks for each thread, of about 24 rows and up; on a small map, also fewer blocks than threads."""
    rows = t.run if isinstance(t, Winograd) else t.problem.output.pixels
    sizes = (24, 36, 64) if isinstance(t, Winograd) else (48, 96, 192, 384, 768, 1536)
    counts = {math.ceil(rows / size / threads) * threads for size in sizes}
    fewer = (threads >> halvings for halvings in range(threads.bit_length()))
    counts.update(count for count in fewer if rows / count <= 2 * sizes[-1])
    return {min(t.most_blocks, count) for count in counts}
