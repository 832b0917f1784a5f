"""Winograd convolution for square stride-1 kernels: forward, and the data gradient.

A tile of m x m outputs takes n x n products for each pair of channels, where n = m + r - 1, instead of m² r².
Each of those n² positions is one matrix product over all tiles.
"""

import functools
import math

import numpy as np

from pycaffe_lite.kernels.arrays import Allocator, ceil_div, derive, temporary
from pycaffe_lite.kernels.cpu.compiler import kernel
from pycaffe_lite.kernels.cpu.direct import with_gain
from pycaffe_lite.kernels.cpu.epilogue import epilogue_loop
from pycaffe_lite.kernels.cpu.matmul import counting, fill_panels, split
from pycaffe_lite.kernels.cpu.outliers import has_large_values, has_outlier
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
from pycaffe_lite.kernels.cpu.target import CACHED_WINOGRAD_FLOATS, LANES, THREADS
from pycaffe_lite.kernels.cpu.tile import multiply_panel, panel_width
from pycaffe_lite.kernels.cpu.tiling import (
    ALL_OUTPUTS,
    MOST_POSITIONS,
    NO_OUTPUTS,
    SIZE,
    SKEW,
    TABLES,
    finish_square,
    part_ahead,
    square,
    tile_counts,
    tiled,
    zero_pixel,
)
from pycaffe_lite.kernels.cpu.transform import call_transform, transform
from pycaffe_lite.kernels.geometry import Finish
from pycaffe_lite.kernels.recording import weights_change
from pycaffe_lite.kernels.scalar import formula
from pycaffe_lite.kernels.winograd_matrices import transforms

CHUNK = 64  # input channels whose weights are transformed at a time
SHORT_BLOCK, MEDIUM_BLOCK, LONG_BLOCK = 24, 54, 64  # tiles
JOB_WORDS = 6  # the first tile, the count of tiles, a range of panels and a range of positions
INPUTS, OUTPUTS = 1, 2  # bits of a launch's `stage`: the transforms that it does, beside its jobs' products

Ranges = list[tuple[int, int]]


@kernel
def _transform_weights(
    job: int, scratch: Floats, routine: int, depth: int, chunk: int, width: int,
    source: Floats, taps: Ints, source_panel: int, target: Floats, planes: Ints, target_panel: int,
) -> None:  # fmt: skip
    """From (panel, tap, depth, width) to (panel, position, depth, width), a chunk of one panel's depth for each job."""
    chunks = (depth + chunk - 1) // chunk
    panel, first = job // chunks, job % chunks * chunk
    start, to = source + (panel * source_panel + first * width), target + (panel * target_panel + first * width)
    call_transform(routine, min(chunk, depth - first) * width, start, taps, to, planes)


@kernel
def _convolve(
    job: int, scratch: Floats, multiply: int, transform_inputs: int, transform_weights: int, transform_outputs: int,
    jobs: Ints, stage: int, shared: Floats, count: Ints, zeros: Floats,
    x: Ints, inputs: int, chunk: int, weights: Floats, taps: Ints, tap_count: int, panel_floats: int, width: int,
    y: Ints, outputs: int, block: int, bias: Floats, addend: Ints, slope: float, ceiling: float, epilogue: Ints,
    pixels_ahead: int,
) -> None:  # fmt: skip
    """Transforms a block of tiles, multiplies and transforms back, all within the cache.

    With `transform_weights`, the weights come as they are and are transformed here, a chunk of their depth at a time.
    A tile with an outlier goes back on the queue once for each of its outputs, with all but that one's window hidden.
    The planes have room for `block` tiles. They lie in the scratch memory, or between stages in `shared`.
    """
    j = jobs + JOB_WORDS * job
    first, queued, first_panel, last_panel, first_position, last_position = j[0], j[1], j[2], j[3], j[4], j[5]
    positions, pixels, row = x[SIZE] * x[SIZE], y[SIZE] * y[SIZE], (chunk + 15) // 16 * 16
    input_plane, product_plane, weight_plane = block * row + SKEW, block * width + SKEW, chunk * width + SKEW
    input_planes = as_ints(scratch)
    product_planes, weight_planes = input_planes + MOST_POSITIONS, input_planes + 2 * MOST_POSITIONS
    spare, spare_too = input_planes + 3 * MOST_POSITIONS, input_planes + 4 * MOST_POSITIONS
    queue = as_ints(scratch + TABLES)  # pairs of a tile and which of its outputs
    dump = scratch + (TABLES + _queue_floats(queued, pixels))
    new_weights = dump + (outputs + 15) // 16 * 16
    input_floats = (inputs + chunk - 1) // chunk * positions * input_plane
    new_inputs = new_weights + (positions * weight_plane if transform_weights else 0)
    all_products, products_step = new_inputs + input_floats, 0
    if given(shared):
        new_inputs, all_products = shared + first * row, shared + (input_floats + first * width)
        products_step = positions * product_plane
    for p in range(positions):
        input_planes[p], product_planes[p], weight_planes[p] = p * input_plane, p * product_plane, p * weight_plane
    for t in range(queued):
        queue[2 * t], queue[2 * t + 1] = first + t, ALL_OUTPUTS
    done = 0
    while done < queued:
        tiles, batch = min(j[1], queued - done), queue + 2 * done
        done += tiles
        for t in range(tiles if stage else 0):
            corner, offsets = square(x, batch[2 * t], batch[2 * t + 1], zeros, spare)
            is_large = False
            for c in range(0, inputs, chunk):
                depth, to = min(chunk, inputs - c), new_inputs + (c // chunk * positions * input_plane + t * row)
                if stage & INPUTS:
                    call_transform(transform_inputs, depth, corner + c, offsets, to, input_planes)
                if stage & OUTPUTS:
                    is_large |= has_large_values(to, input_plane, x[SIZE], depth)
            if is_large and batch[2 * t + 1] == ALL_OUTPUTS and has_outlier(corner, offsets, positions, inputs, zeros):
                batch[2 * t + 1] = NO_OUTPUTS
                for pixel in range(pixels):
                    queue[2 * queued], queue[2 * queued + 1] = batch[2 * t], pixel
                    queued += 1
        for panel in range(first_panel, last_panel):
            column, products = panel * width, all_products + panel * products_step
            columns = min(width, outputs - column)
            for c in range(0, inputs if last_position else 0, chunk):
                depth, a = min(chunk, inputs - c), new_inputs + c // chunk * positions * input_plane
                b = upcoming = weights + (panel * panel_floats + c * width)
                if transform_weights:
                    call_transform(transform_weights, depth * width, b, taps, new_weights, weight_planes)
                    upcoming = b + chunk * width if c + chunk < inputs else weights + (panel + 1) * panel_floats
                    b = new_weights
                for p in range(first_position, last_position):
                    ahead, sums = (b + (p + 1) * weight_plane, weight_plane), products + p * product_plane
                    if transform_weights:
                        half = chunk * width // 2
                        ahead = (upcoming + (taps[p // 2] + p % 2 * half), half) if p < 2 * tap_count else (b, 0)
                    elif pixels_ahead and first:
                        image, start = (y, first) if p % 2 else (x, first + tiles)
                        parts = positions // 2 * (last_panel - first_panel)
                        ahead = part_ahead(image, start, tiles, (panel - first_panel) * positions // 2 + p // 2, parts)
                    call(
                        multiply, tiles, a + p * input_plane, count, row, 1, count, 1, depth, b + p * weight_plane,
                        width, sums, count, width, (columns + LANES - 1) // LANES * LANES,
                        absent(), absent(), sums if c else absent(), width, 1.0, math.inf, ahead[0], ahead[1],
                    )  # fmt: skip
            for t in range(tiles if stage & OUTPUTS else 0):
                tile, which = batch[2 * t], batch[2 * t + 1]
                if which == NO_OUTPUTS:
                    continue
                corner, offsets = square(y, tile, which, dump, spare)
                extra, extra_offsets = absent(), spare
                if given(addend):
                    extra, extra_offsets = square(addend, tile, which, zeros, spare_too)
                call(
                    transform_outputs, columns, products + t * width, product_planes, corner + column, offsets,
                    offset_if_given(bias, column), offset_if_given(extra, column), extra_offsets, slope, ceiling,
                )  # fmt: skip
                if given(epilogue):
                    finish_square(epilogue, y, tile, which, column, columns)
        stage, first_position, last_position = INPUTS | OUTPUTS, 0, positions  # for tiles that were queued again


@formula
def _queue_floats(block: int, pixels: int) -> int:
    return (4 * block * (1 + pixels) + 15) // 16 * 16


def transforms_weights_on_use(tiles: int, weight_floats: int) -> bool:
    """Whether transforming the weights at each use is quicker than storing and fetching the larger results."""
    return weights_change() and weight_floats > 1 << 21 and tiles <= LONG_BLOCK


@functools.lru_cache(256)
def _jobs(tiles: int, panels: int, positions: int, longest: int) -> np.ndarray:
    """Blocks of tiles, and ranges of panels. Where weights are large, and so blocks long, threads divide the panels."""
    blocks, groups = ceil_div(tiles, longest), 1
    if blocks < 4 * THREADS:
        groups = math.gcd(panels, THREADS) if longest > SHORT_BLOCK else 1
        blocks += -blocks % (THREADS // groups)
        if tiles < 6 * blocks:
            blocks, groups = ceil_div(tiles, 12), THREADS
    spans = split(tiles, blocks, 6 if tiles >= 18 * blocks else 1)
    return _table(spans, split(panels, groups), [(0, positions)])


def _table(spans: Ranges, panels: Ranges, positions: Ranges) -> np.ndarray:
    return table([(first, last - first, *a, *b) for a in panels for b in positions for first, last in spans])


@functools.lru_cache(256)
def _stages(tiles: int, panels: int, positions: int, on_use: bool) -> list[tuple[int, np.ndarray]]:
    """Launches for the inputs' transforms, the products and the outputs' transforms, each of which divides evenly."""
    spans, each_panel, none = split(tiles, 4 * THREADS), split(panels, panels), [(0, 0)]
    parts = split(positions, 1 if on_use else positions)
    products = len(parts) * panels
    blocks = 1 if products >= 4 * THREADS else min(THREADS // math.gcd(products, THREADS), tiles // 12)
    return [
        (INPUTS, _table(spans, none, none)),
        (0, _table(split(tiles, blocks), each_panel, parts)),
        (OUTPUTS, _table(spans, [(0, panels)], none)),
    ]


def _stages_move_less(jobs: np.ndarray, tiles: int, inputs: int, outputs: int, width: int) -> bool:
    """Whole jobs each read their weights and transform their inputs. Stages pass all planes through memory instead."""
    whole = (jobs[:, 3] - jobs[:, 2]).sum() * width * inputs + jobs[:, 1].sum() * inputs
    return len(jobs) <= THREADS and whole > 1.5 * (inputs * outputs + 2 * tiles * (inputs + outputs))


def _packed(allocator: Allocator, weights: np.ndarray, gain: np.ndarray | None, turned: bool, width: int) -> np.ndarray:
    """As (panel, tap, input, width). Turned round, the taps are reversed, and inputs and outputs change places."""
    by_tap = with_gain(weights, gain).reshape(len(weights), -1, weights.shape[-1]).swapaxes(0, 1)
    filters = by_tap[::-1] if turned else by_tap.swapaxes(1, 2)
    panels = allocator((ceil_div(filters.shape[2], width), *filters.shape[:2], width))
    fill_panels(panels.swapaxes(0, 1), filters)
    return panels


def _transformed(
    allocator: Allocator, weights: np.ndarray, gain: np.ndarray | None, turned: bool, width: int, m: int
) -> np.ndarray:
    source, r = _packed(temporary, weights, gain, turned, width), weights.shape[1]
    positions, inputs = (m + r - 1) ** 2, source.shape[2]
    result = allocator((len(source), positions, inputs * width + SKEW))
    chunk = min(CHUNK, ceil_div(len(source) * inputs, THREADS))
    launch(
        _transform_weights, len(source) * ceil_div(inputs, chunk), transform(transforms(m, r).weights), inputs, chunk,
        width, source, counting(r * r) * inputs * width, source[0].size,
        result, counting(positions) * result.shape[2], result[0].size,
    )  # fmt: skip
    return result


def _run(
    y: np.ndarray, x: np.ndarray, weights: np.ndarray, turned: bool, pad: tuple[int, ...], m: int, finish: Finish
) -> None:
    r, tiles, inputs, outputs = weights.shape[1], tile_counts(y, m), x.shape[-1], y.shape[-1]
    positions, matrices, total = (m + r - 1) ** 2, transforms(m, r), len(y) * math.prod(tiles)
    width, chunk, weight_floats = panel_width(outputs), inputs, positions * inputs * outputs
    if on_use := transforms_weights_on_use(total, weight_floats):
        width, chunk = min(2 * LANES, width), min(inputs, CHUNK)
        panels, longest = derive(_packed, weights, finish.gain, turned, width), LONG_BLOCK
    else:
        panels = derive(_transformed, weights, finish.gain, turned, width, m)
        longest = SHORT_BLOCK if weight_floats <= CACHED_WINOGRAD_FLOATS else MEDIUM_BLOCK
    jobs = _jobs(total, len(panels), positions, longest)
    is_staged = _stages_move_less(jobs, total, inputs, outputs, width)
    launches = _stages(total, len(panels), positions, on_use) if is_staged else [(INPUTS | OUTPUTS, jobs)]
    block = total if is_staged else int(jobs[:, 1].max())
    input_plane, product_plane = ceil_div(inputs, chunk) * (block * (chunk + 16) + SKEW), block * width + SKEW
    shared = temporary((positions, input_plane + len(panels) * product_plane)) if is_staged else None
    plane = (chunk * width + SKEW if on_use else 0) + (0 if is_staged else input_plane + product_plane)
    addend = None if finish.addend is None else tiled(finish.addend, (0, 0), m, m, tiles)
    epilogue, held = epilogue_loop(finish)
    pixels_ahead = longest == SHORT_BLOCK and len(jobs) > THREADS  # a thread's later jobs find the weights in its cache
    routines = multiply_panel, transform(matrices.inputs), transform(matrices.weights) if on_use else 0
    arguments = (
        shared, counting(block), zero_pixel(max(inputs, outputs).bit_length()),
        tiled(x, pad, m, m + r - 1, tiles), inputs, chunk,
        panels, counting(r * r) * inputs * width, r * r, panels[0].size, width,
        tiled(y, (0, 0), m, m, tiles), outputs, block, finish.bias, addend, *finish.rectifier, epilogue, pixels_ahead,
    )  # fmt: skip
    scratch = TABLES + _queue_floats(block, m * m) + positions * plane + outputs + 16
    for stage, jobs in launches:
        launch(
            _convolve, len(jobs), *routines, transform(matrices.outputs, finishing=True), jobs, stage, *arguments,
            scratch=scratch, holding=(x, y, finish, held),
        )  # fmt: skip


def forward(y: np.ndarray, x: np.ndarray, weights: np.ndarray, pad: tuple[int, ...], m: int, finish: Finish) -> None:
    _run(y, x, weights, False, pad, m, finish)


def backward_data(
    dx: np.ndarray, dy: np.ndarray, weights: np.ndarray, pad: tuple[int, ...], m: int, accumulate: bool
) -> None:
    """A convolution of dy with the weights turned round."""
    r = weights.shape[1]
    _run(dx, dy, weights, True, (r - 1 - pad[0], r - 1 - pad[1]), m, Finish(addend=dx if accumulate else None))
