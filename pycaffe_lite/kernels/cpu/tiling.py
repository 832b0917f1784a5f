"""Images cut into overlapping squares, for Winograd convolution."""

import functools

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div, pitch
from pycaffe_lite.kernels.cpu.compiler import inline
from pycaffe_lite.kernels.cpu.memory import allocate
from pycaffe_lite.kernels.cpu.program import table
from pycaffe_lite.kernels.cpu.simd import (
    Floats,
    Ints,
    as_floats,
    distance,
)

SKEW = 16  # floats between planes, which keeps the n² of them out of one cache set
TABLES = 640  # floats of scratch for a job's tables of offsets

# A tiled image, as a table: these words, then the offsets of a square of pixels that lies wholly inside.
DATA, HEIGHT, WIDTH, PITCH, TOP, LEFT, STRIDE, DOWN, ACROSS, SIZE, INSIDE = range(11)


def tiled(image: np.ndarray, pad: tuple[int, ...], m: int, size: int, tiles: tuple[int, int]) -> np.ndarray:
    _, height, width, _ = image.shape
    step = pitch(image)
    inside = [(i * width + j) * step for i in range(size) for j in range(size)]
    return table([image.ctypes.data, height, width, step, *pad, m, *tiles, size, *inside])


@inline
def square(image: Ints, tile: int, outside: Floats, spare: Ints) -> tuple[Floats, Ints]:
    """A tile's corner and its pixels' offsets. Pixels beyond the image's edge all lie at `outside`."""
    height, width, size, row = image[HEIGHT], image[WIDTH], image[SIZE], tile // image[ACROSS]
    top = row % image[DOWN] * image[STRIDE] - image[TOP]
    left = (tile - row * image[ACROSS]) * image[STRIDE] - image[LEFT]
    corner = as_floats(image[DATA]) + ((row // image[DOWN] * height + top) * width + left) * image[PITCH]
    if top >= 0 and left >= 0 and top + size <= height and left + size <= width:
        return corner, image + INSIDE
    elsewhere = distance(corner, outside)
    for i in range(size):
        first, last = (-left, width - left) if 0 <= top + i < height else (0, 0)
        for j in range(size):
            spare[i * size + j] = image[INSIDE + i * size + j] if first <= j < last else elsewhere
    return corner, spare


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
