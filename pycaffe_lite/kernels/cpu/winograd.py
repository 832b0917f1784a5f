"""Winograd convolution for square stride-1 kernels: forward, and the data gradient.

A tile of m x m outputs takes n x n products for each pair of channels, where n = m + r - 1, instead of m² r².
Each of those n² positions is one matrix product over all tiles.
"""

import functools
import math
from collections.abc import Callable, Hashable

import numpy as np

from pycaffe_lite.kernels.arrays import Allocator, address, ceil_div, derive, temporary
from pycaffe_lite.kernels.cpu.compiler import kernel
from pycaffe_lite.kernels.cpu.direct import with_gain
from pycaffe_lite.kernels.cpu.layout import dense
from pycaffe_lite.kernels.cpu.matmul import counting, fill_panels, split
from pycaffe_lite.kernels.cpu.program import launch, table
from pycaffe_lite.kernels.cpu.simd import (
    Floats,
    Ints,
    absent,
    as_ints,
    call,
    given,
    offset_if_given,
)
from pycaffe_lite.kernels.cpu.target import LANES, THREADS
from pycaffe_lite.kernels.cpu.tile import multiply_panel, panel_width
from pycaffe_lite.kernels.cpu.tiling import SIZE, SKEW, TABLES, part_ahead, square, tile_counts, tiled, zero_pixel
from pycaffe_lite.kernels.cpu.transform import transform
from pycaffe_lite.kernels.geometry import Finish
from pycaffe_lite.kernels.recording import weights_change
from pycaffe_lite.kernels.winograd_matrices import transforms

CHUNK = 64  # input channels whose weights are transformed at a time
CACHED_WEIGHTS = 160 << 10  # floats that can stay in a core's cache beside a short block of tiles
SHORT_BLOCK, LONG_BLOCK = 24, 64


@kernel
def _transform_weights(
    job: int, scratch: Floats, routine: int, depth: int, width: int,
    source: Floats, taps: Ints, source_panel: int, target: Floats, planes: Ints, target_panel: int,
) -> None:  # fmt: skip
    """From (panel, tap, depth, width) to (panel, position, depth, width), a chunk of one panel's depth for each job."""
    chunks = (depth + CHUNK - 1) // CHUNK
    panel, first = job // chunks, job % chunks * CHUNK
    start, to = source + (panel * source_panel + first * width), target + (panel * target_panel + first * width)
    call(routine, min(CHUNK, depth - first) * width, start, taps, to, planes, absent(), absent(), planes, 1.0, math.inf)


@kernel
def _convolve(
    job: int, scratch: Floats, tile: int, spread: int, weigh: int, gather: int, jobs: Ints, count: Ints, zeros: Floats,
    x: Ints, inputs: int, chunk: int, weights: Floats, taps: Ints, tap_count: int, panel_floats: int, width: int,
    y: Ints, outputs: int, block: int, bias: Floats, addend: Ints, slope: float, ceiling: float,
) -> None:  # fmt: skip
    """Transforms a block of tiles, multiplies and transforms back, all within the cache.

    With a routine `weigh`, the weights come as they are and are transformed here, a chunk of their depth at a time.
    """
    first, tiles, first_panel, last_panel = jobs[4 * job], jobs[4 * job + 1], jobs[4 * job + 2], jobs[4 * job + 3]
    positions, row = x[SIZE] * x[SIZE], (chunk + 15) // 16 * 16
    spread_plane, product_plane, weight_plane = block * row + SKEW, block * width + SKEW, chunk * width + SKEW
    spread_planes = as_ints(scratch)
    product_planes, weight_planes, spare, spare_too = (
        spread_planes + 64,
        spread_planes + 128,
        spread_planes + 192,
        spread_planes + 256,
    )
    products = scratch + TABLES
    dump = products + positions * product_plane
    weighed = dump + (outputs + 15) // 16 * 16
    spreads = weighed + (positions * weight_plane if weigh else 0)
    for p in range(positions):
        spread_planes[p], product_planes[p], weight_planes[p] = p * spread_plane, p * product_plane, p * weight_plane
    for t in range(tiles):
        corner, offsets = square(x, first + t, zeros, spare)
        for c in range(0, inputs, chunk):
            to = spreads + (c // chunk * positions * spread_plane + t * row)
            call(
                spread,
                min(chunk, inputs - c),
                corner + c,
                offsets,
                to,
                spread_planes,
                absent(),
                absent(),
                offsets,
                1.0,
                math.inf,
            )
    for panel in range(first_panel, last_panel):
        column = panel * width
        columns = min(width, outputs - column)
        for c in range(0, inputs, chunk):
            depth, a = min(chunk, inputs - c), spreads + c // chunk * positions * spread_plane
            b = upcoming = weights + (panel * panel_floats + c * width)
            if weigh:
                call(weigh, depth * width, b, taps, weighed, weight_planes, absent(), absent(), taps, 1.0, math.inf)
                b, upcoming = weighed, b + chunk * width if c + chunk < inputs else weights + (panel + 1) * panel_floats
            for p in range(positions):
                ahead, sums = (b + (p + 1) * weight_plane, weight_plane), products + p * product_plane
                if weigh:
                    half = chunk * width // 2
                    ahead = (upcoming + (taps[p // 2] + p % 2 * half), half) if p < 2 * tap_count else (b, 0)
                elif panel_floats * outputs <= CACHED_WEIGHTS * width and first:  # fetch pixels instead of weights
                    image, start = (y, first) if p % 2 else (x, first + tiles)
                    parts = positions // 2 * (last_panel - first_panel)
                    ahead = part_ahead(image, start, tiles, (panel - first_panel) * positions // 2 + p // 2, parts)
                call(
                    tile, tiles, a + p * spread_plane, count, row, 1, count, 1, depth, b + p * weight_plane, width,
                    sums, count, width, (columns + LANES - 1) // LANES * LANES,
                    absent(), sums if c else absent(), width, 1.0, math.inf, ahead[0], ahead[1],
                )  # fmt: skip
        for t in range(tiles):
            corner, offsets = square(y, first + t, dump, spare)
            extra, extra_offsets = square(addend, first + t, zeros, spare_too) if given(addend) else (absent(), spare)
            call(
                gather, columns, products + t * width, product_planes, corner + column, offsets,
                offset_if_given(bias, column), offset_if_given(extra, column), extra_offsets, slope, ceiling,
            )  # fmt: skip


def weighs_late(tiles: int, weight_floats: int) -> bool:
    """Whether transforming the weights at each use is quicker than storing and fetching the larger results."""
    return weights_change() and weight_floats > 1 << 21 and tiles <= LONG_BLOCK


@functools.lru_cache(256)
def _jobs(tiles: int, panels: int, longest: int) -> np.ndarray:
    """Blocks of tiles, and ranges of panels. Where weights are large, and so blocks long, threads divide the panels."""
    blocks, groups = ceil_div(tiles, longest), 1
    if blocks < 4 * THREADS:
        groups = math.gcd(panels, THREADS) if longest > SHORT_BLOCK else 1
        blocks += -blocks % (THREADS // groups)
        if tiles < 6 * blocks:
            blocks, groups = ceil_div(tiles, 12), THREADS
    spans = split(tiles, blocks, 6 if tiles >= 18 * blocks else 1)
    return table([(first, last - first, *group) for group in split(panels, groups) for first, last in spans])


def _run(
    y: np.ndarray, x: np.ndarray, filters: Callable[[], np.ndarray], name: Hashable, r: int, pad: tuple[int, ...],
    m: int, finish: Finish,
) -> None:  # fmt: skip
    """`filters()` gives the weights as (tap, input, output), and `name` tells them from the layer's others."""
    positions, tiles, inputs, outputs = (m + r - 1) ** 2, tile_counts(y, m), x.shape[-1], y.shape[-1]
    matrices, total, weight_floats = transforms(m, r), len(y) * math.prod(tiles), positions * inputs * outputs
    late = weighs_late(total, weight_floats)
    width, chunk = (
        (min(2 * LANES, panel_width(outputs)), min(inputs, CHUNK)) if late else (panel_width(outputs), inputs)
    )
    taps = counting(r * r) * inputs * width

    def packed(allocator: Allocator) -> np.ndarray:
        panels = allocator((ceil_div(outputs, width), r * r, inputs, width))
        fill_panels(panels.swapaxes(0, 1), filters())
        return panels

    def transformed(allocator: Allocator) -> np.ndarray:
        source = packed(temporary)
        result = allocator((len(source), positions, inputs * width + SKEW))
        launch(
            _transform_weights, len(source) * ceil_div(inputs, CHUNK), transform(matrices.weights), inputs, width,
            source, taps, source[0].size, result, counting(positions) * result.shape[2], result[0].size,
        )  # fmt: skip
        return result

    weights = derive(name, packed) if late else derive((name, m), transformed)
    jobs = _jobs(total, len(weights), LONG_BLOCK if late else SHORT_BLOCK if weight_floats <= CACHED_WEIGHTS else 54)
    block = int(jobs[:, 1].max())
    addend = None if finish.addend is None else tiled(finish.addend, (0, 0), m, m, tiles)
    planes = block * width + late * chunk * width + ceil_div(inputs, chunk) * (block * (chunk + 16) + SKEW) + 2 * SKEW
    launch(
        _convolve, len(jobs), multiply_panel, transform(matrices.inputs), transform(matrices.weights) if late else 0,
        transform(matrices.outputs, finishing=True), jobs, counting(block),
        zero_pixel(max(inputs, outputs).bit_length()),
        tiled(x, pad, m, m + r - 1, tiles), inputs, chunk, weights, taps, r * r, weights[0].size, width,
        tiled(y, (0, 0), m, m, tiles), outputs, block, finish.bias, addend, *finish.rectifier,
        scratch=TABLES + positions * planes + outputs + 16, holding=(x, y, finish),
    )  # fmt: skip


def forward(y: np.ndarray, x: np.ndarray, weights: np.ndarray, pad: tuple[int, ...], m: int, finish: Finish) -> None:
    outputs, r, _, inputs = weights.shape

    def filters() -> np.ndarray:
        return with_gain(weights, finish.gain).reshape(outputs, r * r, inputs).transpose(1, 2, 0)

    _run(y, x, filters, ("winograd", address(weights)), r, pad, m, finish)


def backward_data(
    dx: np.ndarray, dy: np.ndarray, weights: np.ndarray, pad: tuple[int, ...], m: int, accumulate: bool
) -> None:
    """A convolution of dy with the weights turned round."""
    outputs, r, _, inputs = weights.shape

    def filters() -> np.ndarray:
        return dense(weights).reshape(outputs, r * r, inputs).swapaxes(0, 1)[::-1]

    pad = r - 1 - pad[0], r - 1 - pad[1]
    _run(dx, dy, filters, ("winograd turned", address(weights)), r, pad, m, Finish(addend=dx if accumulate else None))
