"""The weight gradient of a Winograd convolution."""

import math

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div, steps, temporary
from pycaffe_lite.kernels.cpu.compiler import kernel
from pycaffe_lite.kernels.cpu.matmul import counting, split
from pycaffe_lite.kernels.cpu.outer_products import merge_sums, partial_sums
from pycaffe_lite.kernels.cpu.outliers import has_large_values, has_outlier
from pycaffe_lite.kernels.cpu.program import launch, table
from pycaffe_lite.kernels.cpu.simd import (
    Floats,
    Ints,
    absent,
    as_ints,
    call,
    distance,
    given,
    load,
    prefetch,
    splat,
    store,
)
from pycaffe_lite.kernels.cpu.target import LANES, THREADS
from pycaffe_lite.kernels.cpu.tile import multiply_panel, panel_width
from pycaffe_lite.kernels.cpu.tiling import (
    ALL_OUTPUTS,
    MOST_POSITIONS,
    SIZE,
    SKEW,
    TABLES,
    part_ahead,
    square,
    tile_counts,
    tiled,
    zero_pixel,
)
from pycaffe_lite.kernels.cpu.transform import call_transform, transform
from pycaffe_lite.kernels.winograd_matrices import transforms, transposed


@kernel
def _transform_tiles(
    job: int, scratch: Floats, routine: int, zeros: Floats, image: Ints, first: int, tiles: int, job_tiles: int,
    channels: int, width: int, target: Floats, planes: Ints, panel_floats: int, left_out: Floats,
) -> None:  # fmt: skip
    """Transforms tiles into (panel, position, tile, width). In `left_out` it marks those that it zeroes."""
    for t in range(job * job_tiles, min(tiles, (job + 1) * job_tiles)):
        corner, offsets = square(image, first + t, ALL_OUTPUTS, zeros, as_ints(scratch))
        ahead, length = part_ahead(image, first + t + 2, 1, 0, 1)
        for i in range(0, min(length, 2048), 16):
            prefetch(ahead + i)
        is_large, positions = False, image[SIZE] * image[SIZE]
        for c in range(0, channels, width):
            depth, to = min(width, channels - c), target + (c // width * panel_floats + t * width)
            call_transform(routine, depth, corner + c, offsets, to, planes)
            is_large |= given(left_out) and has_large_values(to, planes[1], image[SIZE], depth)
        if given(left_out):
            left_out[first + t] = is_large and has_outlier(corner, offsets, positions, channels, zeros)
        if given(left_out) and left_out[first + t]:
            for c in range(0, channels, LANES):
                for p in range(positions):
                    store(target, c // width * panel_floats + planes[p] + t * width + c % width, splat(0))


@kernel
def _add_directly(
    job: int, scratch: Floats, left_out: Floats, tiles: int, zeros: Floats, dy: Ints, x: Ints,
    dw: Floats, r: int, inputs: int, outputs: int, job_outputs: int,
) -> None:  # fmt: skip
    """Adds the terms of the tiles that were left out."""
    m, n = dy[SIZE], x[SIZE]
    for tile in range(tiles):
        if not left_out[tile]:
            continue
        gradients, gradient_offsets = square(dy, tile, ALL_OUTPUTS, zeros, as_ints(scratch))
        pixels, offsets = square(x, tile, ALL_OUTPUTS, zeros, as_ints(scratch) + MOST_POSITIONS)
        for p in range(m * m):
            if gradient_offsets[p] == distance(gradients, zeros):
                continue
            for output in range(job * job_outputs, min(outputs, (job + 1) * job_outputs)):
                gradient = splat(gradients[gradient_offsets[p] + output])
                for tap in range(r * r):
                    source = pixels + offsets[(p // m + tap // r) * n + p % m + tap % r]
                    total = dw + (output * r * r + tap) * inputs
                    for c in range(0, inputs, LANES):
                        lanes = inputs - c
                        store(total, c, load(total, c, lanes) + gradient * load(source, c, lanes), lanes)


@kernel
def _weight_gradient(
    job: int, scratch: Floats, tile: int, transform_back: int, jobs: Ints, count: Ints, positions: int,
    dy: Floats, dy_plane: int, dy_width: int, x: Floats, x_plane: int, width: int,
    dw: Floats, taps: Ints, dw_row: int, add: int,
) -> None:  # fmt: skip
    """Sums a block of the gradient over tiles at each position, and transforms it back while it is in the cache."""
    j = jobs + 6 * job
    a, b, target, rows, columns, tiles = dy + j[0], x + j[1], dw + j[2], j[3], j[4], j[5]
    planes, products, plane = as_ints(scratch), scratch + TABLES, rows * width + SKEW
    half, whole_vectors = (rows + 11) // 12 * 6, (columns + LANES - 1) // LANES * LANES
    for p in range(positions):
        planes[p] = p * plane
        for top in range(0, rows, half):  # each half of the rows fetches one operand's next plane
            ahead = (a + (p + 1) * dy_plane, tiles * dy_width) if top else (b + (p + 1) * x_plane, tiles * width)
            call(
                tile, min(half, rows - top), a + p * dy_plane, count + top, 1, dy_width, count, 1, tiles,
                b + p * x_plane, width, products + p * plane, count + top, width, whole_vectors,
                absent(), absent(), absent(), 0, 1.0, math.inf, ahead[0], ahead[1],
            )  # fmt: skip
    for row in range(rows):
        to = target + row * dw_row
        addend = to if add else absent()
        call(transform_back, columns, products + row * width, planes, to, taps, absent(), addend, taps, 1.0, math.inf)


def backward_weights(dw: np.ndarray, dy: np.ndarray, x: np.ndarray, pad: tuple[int, ...], m: int, add: bool) -> None:
    """dW = Gᵀ (Σ (A dy Aᵀ) ⊙ (Bᵀ x B)) G, summed over a chunk of tiles at a time."""
    outputs, r, _, inputs = dw.shape
    n, tiles, matrices = m + r - 1, tile_counts(dy, m), transforms(m, r)
    total, positions = len(dy) * math.prod(tiles), n * n
    longest = max(192, (max(2, THREADS) << 19) // (positions * (inputs + outputs)))  # for the threads' caches together
    chunks = split(total, ceil_div(total, longest))
    chunk = max(last - first for first, last in chunks)
    dy_width, width = panel_width(outputs), panel_width(inputs)
    sides = [
        (transform(matrix), tiled(image, pads, m, size, tiles), image.shape[-1], w,
         temporary((ceil_div(image.shape[-1], w), positions, chunk * w + SKEW)))
        for image, pads, matrix, size, w in
        [(dy, (0, 0), transposed(matrices.outputs), m, dy_width), (x, pad, matrices.inputs, n, width)]
    ]  # fmt: skip
    dy_tiles, x_tiles = sides[0][-1], sides[1][-1]
    blocks = len(dy_tiles) * len(x_tiles)
    parts = 1 if blocks >= 8 * THREADS else min(THREADS // math.gcd(blocks, THREADS), ceil_div(chunk, 48))
    partials, add_to_first = partial_sums(dw, parts, add)
    transform_back, taps = transform(transposed(matrices.weights), finishing=True), counting(r * r) * inputs
    zeros = zero_pixel(max(inputs, outputs).bit_length())
    left_out = temporary((total,))  # the tiles of x that hold outliers
    for first, last in chunks:
        for routine, image, channels, w, target in sides:
            job_tiles = max(2, 512 // channels)
            launch(
                _transform_tiles, ceil_div(last - first, job_tiles), routine, zeros, image, first, last - first,
                job_tiles, channels, w, target, counting(positions) * steps(target)[1], steps(target)[0],
                left_out if target is x_tiles else None, scratch=TABLES, holding=(x, dy),
            )  # fmt: skip
        jobs = [
            (i * dy_tiles[0].size + start * dy_width, j * x_tiles[0].size + start * width,
             part * dw.size + i * dy_width * dw[0].size + j * width,
             min(dy_width, outputs - i * dy_width), min(width, inputs - j * width), end - start)
            for part, (start, end) in enumerate(split(last - first, parts))
            for i in range(len(dy_tiles))
            for j in range(len(x_tiles))
        ]  # fmt: skip
        launch(
            _weight_gradient, len(jobs), multiply_panel, transform_back, table(jobs), counting(dy_width), positions,
            dy_tiles, steps(dy_tiles)[1], dy_width, x_tiles, steps(x_tiles)[1], width,
            partials, taps, dw[0].size, add_to_first or first > 0,
            scratch=TABLES + positions * (dy_width * width + SKEW),
        )  # fmt: skip
    merge_sums(dw, partials, add)
    job_outputs = ceil_div(outputs, THREADS)
    launch(
        _add_directly, ceil_div(outputs, job_outputs), left_out, total, zeros, sides[0][1], sides[1][1],
        dw, r, inputs, outputs, job_outputs, scratch=TABLES,
    )  # fmt: skip
