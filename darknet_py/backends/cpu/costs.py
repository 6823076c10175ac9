"""The rule that picks a convolution's algorithm and tiles from its shapes. Costs are in cycles of one core."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from darknet_py.backends.cpu.target import Target
from darknet_py.backends.cpu.tiling import MOST_TILE_ROWS, Problem, Tiling
from darknet_py.backends.cpu.winograd import POINTS, Scheme

MOST_PACKED_BYTES = 10 << 20


@lru_cache(maxsize=4096)
def choose_tiling(problem: Problem, target: Target, threads: int, half: bool) -> Tiling:
    return min(candidates(problem, target, threads, half), key=lambda tiling: cost(tiling, target, threads))


def candidates(problem: Problem, target: Target, threads: int, half: bool) -> Iterator[Tiling]:
    for int16 in {False, half}:
        for schemes in _schemes(problem, most_points=5 if int16 else max(POINTS)):
            rows = Tiling(problem, schemes, int16, 1, 1).rows
            tiling = Tiling(problem, schemes, int16, *_tile(rows, problem.filters, target))
            if not schemes or int16 or 4 * tiling.positions * tiling.depth * problem.filters < MOST_PACKED_BYTES:
                yield _blocked(tiling, threads)
            if schemes and not int16:
                yield _blocked(replace(tiling, transforms_filters=True), threads)


def _schemes(problem: Problem, most_points: int) -> Iterator[tuple[Scheme, Scheme] | None]:
    yield None
    size, stride, _, dilation = problem.window
    if dilation == 1 and all(step < taps <= 7 and step <= 2 for taps, step in zip(size, stride, strict=True)):
        for outputs in range(2, 7):
            down, across = (Scheme(outputs, taps, step) for taps, step in zip(size, stride, strict=True))
            if max(down.points, across.points) <= most_points:
                yield down, across


@lru_cache(maxsize=4096)
def _tile(rows: int, filters: int, target: Target) -> tuple[int, int]:
    """The tile's rows and width that waste least, of those whose sums fit the registers."""
    shapes = [
        (height, vectors)
        for vectors in range(1, 7)
        for height in range(1, min(MOST_TILE_ROWS, (target.registers - 1 - vectors) // vectors) + 1)
    ]
    vectors_needed = math.ceil(filters / target.lanes)
    height, vectors = min(
        shapes, key=lambda s: math.ceil(rows / s[0]) * math.ceil(vectors_needed / s[1]) * _turn_cycles(*s)
    )
    return height, vectors * target.lanes


def _turn_cycles(height: int, vectors: int) -> float:
    """One turn of the inner loop: two multiplications or loads a cycle, and four cycles before a sum is ready."""
    return max(height * vectors / 2, (height + vectors + 1) / 2, 4) + 0.1 * height + 0.15 * vectors


def _blocked(t: Tiling, threads: int) -> Tiling:
    if t.transforms_filters:
        rows, chunk = 64, 32
    elif t.schemes:
        rows, chunk = max(24, min(48, (300 << 10) // (4 * t.positions * (t.depth + t.panel_width)))), 1 << 30
    else:
        rows, chunk = max(48, min(192, t.words * t.problem.filters // 2048)), 1024
    blocks = math.ceil(t.rows / rows)
    if blocks > 1:
        blocks = math.ceil(blocks / threads) * threads
    return replace(t, blocks=min(blocks, t.tiles), chunk=math.ceil(t.words / math.ceil(t.words / chunk)))


def cost(t: Tiling, target: Target, threads: int) -> float:
    lanes = target.lanes
    vectors, depth_vectors = t.panel_width // lanes, math.ceil(t.depth / lanes)
    calls = t.positions * t.tiles * t.panels
    multiplying = calls * (t.words * _turn_cycles(t.tile_rows, vectors) + t.chunks * (10 + t.tile_rows * vectors))
    gathering = t.positions * t.rows * depth_vectors * (5 if t.schemes else 2 if t.gathers else 0)
    gathering += t.positions * t.rows * depth_vectors * 2 * t.int16
    scattering = t.positions * t.rows * t.panels * vectors * (3 if t.schemes else 1)
    weight_vectors = t.positions * t.words * t.panels * vectors
    filters = weight_vectors * t.blocks * (2.5 if t.transforms_filters else 0.5 if t.schemes else 0)
    stored = weight_vectors * (math.prod(t.problem.window.size) / t.positions if t.transforms_filters else 1)
    fetching = stored * lanes * 0.75
    busy = multiplying + gathering * max(1, threads / t.blocks) + scattering + filters
    return max(busy, fetching) + 0.3 * min(busy, fetching)
