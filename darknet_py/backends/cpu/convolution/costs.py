"""The rule that picks a convolution's algorithm and tiles from its shapes.

Costs are in cycles of one core. The constants are fitted to layers timed on AVX2 and AVX-512 processors.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache

from darknet_py.backends.cpu.convolution.schemes import POINTS, Scheme
from darknet_py.backends.cpu.convolution.tiling import Direct, Problem, Tiling, Winograd
from darknet_py.backends.cpu.target import Target

MOST_TILE_ROWS = 14
MOST_PACKED_BYTES = 10 << 20  # of one layer's transformed float filters; a larger layer transforms them as it runs
MOST_INT16_POINTS = 5  # larger patches magnify rounding errors too much
CACHE_BYTES = 600 << 10  # what a block may fill of the core's own cache
TASK_CYCLES = 540


@lru_cache(maxsize=4096)
def choose_tiling(problem: Problem, target: Target, threads: int, half: bool) -> Tiling:
    return min(candidates(problem, target, threads, half), key=lambda tiling: cost(tiling, target, threads))


def candidates(problem: Problem, target: Target, threads: int, half: bool) -> Iterator[Tiling]:
    for algorithm in algorithms(problem, target, half):
        rows, width = _best_tile(algorithm.run, problem.filters, target, algorithm.int16)
        tiled = replace(algorithm, tile_rows=rows, panel_width=width)
        yield from (replace(tiled, blocks=blocks) for blocks in _block_counts(tiled, threads))


def algorithms(problem: Problem, target: Target, half: bool) -> Iterator[Tiling]:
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
                    chunks = math.ceil(packed.depth / (256 // target.lanes))
                    yield replace(packed, chunk=math.ceil(packed.depth / chunks))


@cache
def tile_shapes(target: Target, int16: bool) -> list[tuple[int, int]]:
    """The (rows, filters) whose sums fit the registers, beside a panel's vectors and one row's value."""
    spare = target.registers - 1 - int16  # without VNNI, products pass through a register
    return [
        (rows, vectors * target.lanes)
        for vectors in range(1, 7)
        for rows in range(1, min(MOST_TILE_ROWS, (spare - vectors) // vectors) + 1)
    ]


@lru_cache(maxsize=4096)
def _best_tile(run: int, filters: int, target: Target, int16: bool) -> tuple[int, int]:
    return min(
        (shape for shape in tile_shapes(target, int16) if shape[0] <= run),
        key=lambda s: math.ceil(run / s[0]) * math.ceil(filters / s[1]) * _turn_cycles(s[0], s[1] // target.lanes),
    )


def _turn_cycles(rows: int, vectors: int) -> float:
    """One turn of the inner loop: two multiplications or loads a cycle, and four cycles before a sum is ready."""
    return 0.69 * max(rows * vectors / 2, (rows + vectors + 1) / 2, 4) + 0.1 * rows + 0.31 * vectors


def _block_counts(t: Tiling, threads: int) -> set[int]:
    """One block, or as many for each thread, of about 24 rows and up."""
    rows = t.run if isinstance(t, Winograd) else t.problem.output.pixels
    sizes = (24, 36, 64) if isinstance(t, Winograd) else (48, 96, 192, 384, 768, 1536)
    counts = {min(t.most_blocks, math.ceil(rows / size / threads) * threads) for size in sizes}
    return counts | {1} if rows <= 2 * sizes[-1] else counts


def cost(t: Tiling, target: Target, threads: int) -> float:
    """All the threads' cycles together, idle ones included."""
    lanes, problem = target.lanes, t.problem
    vectors, channel_vectors = t.panel_width // lanes, math.ceil(problem.channels / lanes)
    weight_lines = t.panels * t.panel_words / 16
    if isinstance(t, Winograd):
        tiles, patches = t.tiles, t.run * t.parts
        gathering = patches * channel_vectors * (5 + 1.4 * t.int16)
        chunks = math.ceil(t.words / t.chunk) if t.chunk else 1
        around = patches * t.panels * vectors * (2 + 1.4 * t.int16 + 1.5 * chunks)
        block_bytes = 4 * t.parts * t.block_units * t.tile_rows * (t.words + t.panel_width)
        if t.chunk:
            around += t.blocks * weight_lines * 16 / lanes * 2.6
            weight_lines *= math.prod(problem.window.size) / t.parts
    else:
        assert isinstance(t, Direct)
        tiles, cells = t.units * t.unit_tiles, math.prod(t.strip)
        gathering = 0 if t.in_place else t.blocks * cells * (1 + problem.channels / lanes * (2 + 1.4 * t.int16))
        around = tiles * t.tile_rows * t.panels * (3 + vectors * 1.4 * t.int16)
        block_bytes = cells * problem.channels * (2 if t.int16 else 4) + 8 * t.panel_words
    multiplying = tiles * t.panels * t.parts * (t.words * _turn_cycles(t.tile_rows, vectors) + 10)
    spilling = max(0, 1 - CACHE_BYTES / block_bytes) * t.blocks * block_bytes / 64 * (t.panels + 1) * 1.5
    streaming = 1.8 * weight_lines * t.blocks
    starving = 0.85 * max(0, 8 * weight_lines * min(threads, t.blocks) - multiplying)
    if t.blocks * problem.groups < threads:  # threads gather the same block, and write to the same pixels
        gathering *= min(threads / t.blocks, t.panels)
        around += problem.output.pixels * problem.filters / 16 * 20
    work = problem.groups * (multiplying + gathering + around + spilling + streaming + starving) + t.tasks * TASK_CYCLES
    idle = max(threads - t.tasks, (threads - 1) * 0.5) * work / t.tasks
    return work + idle
