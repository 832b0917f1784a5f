"""Images cut into overlapping squares, for Winograd convolution."""

import functools

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div, pitch, require_type
from pycaffe_lite.kernels.cpu.compiler import inline
from pycaffe_lite.kernels.cpu.formula_loop import run_loop
from pycaffe_lite.kernels.cpu.memory import allocate
from pycaffe_lite.kernels.cpu.program import table
from pycaffe_lite.kernels.cpu.simd import (
    Floats,
    Ints,
    as_floats,
    distance,
)

SKEW = 16  # floats between planes, which keeps the n² of them out of one cache set
MOST_POSITIONS = 64
TABLES = 10 * MOST_POSITIONS  # floats of scratch for a job's five tables of offsets
ALL_OUTPUTS, NO_OUTPUTS = -1, -2  # in place of the number of one of a tile's outputs

# A tiled image, as a table: these words, then the offsets of a square of pixels that lies wholly inside.
DATA, HEIGHT, WIDTH, PITCH, TOP, LEFT, STRIDE, DOWN, ACROSS, SIZE, INSIDE = range(11)


def tiled(image: np.ndarray, pad: tuple[int, ...], m: int, size: int, tiles: tuple[int, int]) -> np.ndarray:
    _, height, width, _ = image.shape
    require_type(np.float32, image)
    step = pitch(image)
    inside = [(i * width + j) * step for i in range(size) for j in range(size)]
    return table([image.ctypes.data, height, width, step, *pad, m, *tiles, size, *inside])


@inline
def locate(image: Ints, tile: int) -> tuple[int, int, int]:
    """The number of the pixel at a tile's corner, and its row and column, which may lie outside the image."""
    row = tile // image[ACROSS]
    top = row % image[DOWN] * image[STRIDE] - image[TOP]
    left = (tile - row * image[ACROSS]) * image[STRIDE] - image[LEFT]
    return (row // image[DOWN] * image[HEIGHT] + top) * image[WIDTH] + left, top, left


@inline
def _visible(image: Ints, top: int, left: int, output: int) -> tuple[int, int, int, int]:
    """The range of a tile's rows, and of its columns, that lie in the image and belong to that output or to all."""
    i = j = 0
    span = image[SIZE]
    if output != ALL_OUTPUTS:
        i, j, span = output // image[STRIDE], output % image[STRIDE], span - image[STRIDE] + 1
    return max(i, -top), min(i + span, image[HEIGHT] - top), max(j, -left), min(j + span, image[WIDTH] - left)


@inline
def square(image: Ints, tile: int, output: int, outside: Floats, spare: Ints) -> tuple[Floats, Ints]:
    """A tile's corner and its pixels' offsets. Pixels that are not `_visible` all lie at `outside`."""
    (pixel, top, left), size = locate(image, tile), image[SIZE]
    corner = as_floats(image[DATA]) + pixel * image[PITCH]
    first_row, end_row, first_column, end_column = _visible(image, top, left, output)
    if end_row - first_row == size and end_column - first_column == size:
        return corner, image + INSIDE
    elsewhere = distance(corner, outside)
    for i in range(size):
        first, last = (first_column, end_column) if first_row <= i < end_row else (0, 0)
        for j in range(size):
            spare[i * size + j] = image[INSIDE + i * size + j] if first <= j < last else elsewhere
    return corner, spare


@inline
def finish_square(epilogue: Ints, image: Ints, tile: int, output: int, column: int, columns: int) -> None:
    pixel, top, left = locate(image, tile)
    first_row, end_row, first, end = _visible(image, top, left, output)
    for i in range(first_row, end_row):
        run_loop(epilogue, pixel + i * image[WIDTH] + first, end - first, column, columns)


@inline
def part_ahead(image: Ints, first: int, tiles: int, part: int, parts: int) -> tuple[Floats, int]:
    """The start and length of part of the pixels that lie one row of tiles beyond some tiles."""
    per_tile = image[HEIGHT] * image[WIDTH] * image[PITCH] // (image[DOWN] * image[ACROSS])
    length = tiles * per_tile // parts
    return as_floats(image[DATA]) + ((first + image[ACROSS]) * per_tile + part * length), length


@functools.cache
def zero_pixel(bits: int) -> np.ndarray:
    return allocate((1 << bits,))


def tile_counts(y: np.ndarray, m: int) -> tuple[int, int]:
    return ceil_div(y.shape[1], m), ceil_div(y.shape[2], m)
