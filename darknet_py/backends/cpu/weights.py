"""The forms of a layer's weights that kernels need besides the graph's own."""

import math
from dataclasses import dataclass

import numpy as np

from darknet_py.backends.cpu.kernels.matmul import FILTER_NORM, ROW_NORM
from darknet_py.backends.cpu.tiling import Tiling
from darknet_py.graph.filters import BLOCK, Filters, Floats, aligned_empty


def groups_to_merge(filters: int, groups: int) -> int:
    """How many groups it takes to fill whole blocks of filters."""
    return min(groups, BLOCK // math.gcd(filters // groups, BLOCK))


def merge_groups(filters: Filters, groups: int) -> Filters:
    """The same convolution with fewer, wider groups, whose filters are zero outside their own channels.

    If the last merged group is short, it reads as many channels as the others, up to the input's last.
    """
    merged = groups_to_merge(filters.count, groups)
    count, channels, height, width = filters.shape
    group = np.arange(count) // (count // groups)
    first_group = np.minimum(group // merged * merged, groups - merged)
    wide = np.zeros((count, merged, channels, height, width), np.float32)
    wide[np.arange(count), group - first_group] = filters.dense()
    return Filters.of(wide.reshape(count, -1, height, width))


@dataclass(frozen=True)
class Packed:
    words: Floats  # (panel, chunk, position, word, filter); in int16, each word holds two steps of depth
    scales: Floats  # (panel, position, filter): from an int16 product and its row's norm back to the real value


def pack(filters: Filters, t: Tiling) -> Packed:
    panels = t.problem.groups * t.panels
    words = aligned_empty((panels, t.positions * t.words * t.panel_width))
    scales = aligned_empty((panels, t.positions, t.panel_width))
    for index in range(panels):
        panel = _panel(filters, t, first=index // t.panels * t.problem.filters + index % t.panels * t.panel_width)
        if t.int16:
            panel, scales[index] = _rounded(panel)
        chunks = [panel[:, start : start + t.chunk].ravel() for start in range(0, t.words, t.chunk)]
        np.concatenate(chunks, out=words[index])
    return Packed(words, scales)


def _panel(filters: Filters, t: Tiling, first: int) -> Floats:
    """(position, depth, filter)"""
    blocks = filters.blocks.take(range(first // BLOCK, math.ceil((first + t.panel_width) / BLOCK)), axis=0, mode="clip")
    taps = np.moveaxis(blocks, 0, -2).reshape(-1, len(blocks) * BLOCK)[:, first % BLOCK :][:, : t.panel_width]
    if not t.schemes:
        return taps[None]
    matrix = np.kron(*(scheme.matrices.filter for scheme in t.schemes)).astype(np.float32)
    # One small product for each channel: a single large one would wake the BLAS library's threads.
    by_channel = taps.reshape(-1, t.depth, t.panel_width).transpose(1, 0, 2)
    panel = np.empty((t.positions, t.depth, t.panel_width), np.float32)
    np.matmul(matrix, by_channel, out=panel.transpose(1, 0, 2))
    return panel


def _rounded(panel: Floats) -> tuple[Floats, Floats]:
    positions, depth, width = panel.shape
    norms = np.sqrt(np.einsum("pdf,pdf->pf", panel, panel))
    peaks = np.maximum(panel.max(axis=1), -panel.min(axis=1))
    units = np.maximum(np.maximum(norms / FILTER_NORM, peaks / 32767), 1e-22)
    rounded = np.rint(panel / units[:, None])
    pairs = np.zeros((positions, math.ceil(depth / 2), width, 2), np.int16)
    pairs[..., 0], pairs[:, : depth // 2, :, 1] = rounded[:, ::2], rounded[:, 1::2]
    return pairs.view(np.float32)[..., 0], units / ROW_NORM
