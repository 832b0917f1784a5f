"""RoIAlign: each bin of a grid over a region is the mean of evenly spaced bilinear samples."""

import math
from typing import Any

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div, pitch, to_last
from pycaffe_lite.kernels.cpu.compiler import inline, kernel
from pycaffe_lite.kernels.cpu.elementwise import fill
from pycaffe_lite.kernels.cpu.layout import as_pixels, writing
from pycaffe_lite.kernels.cpu.memory import ALIGNMENT
from pycaffe_lite.kernels.cpu.program import launch, table
from pycaffe_lite.kernels.cpu.simd import Floats, Ints, load, splat, store
from pycaffe_lite.kernels.cpu.target import LANES, THREADS


@inline
def _spread(weights: Floats, start: float, end: float, cell: int, cells: int, ratio: int, size: int) -> tuple[int, int]:
    """Along one axis: the range of pixels that a bin's samples touch. `weights` gets the share of each."""
    side = max(end - start, 1.0) / cells
    samples, corner = ratio if ratio else math.ceil(np.float32(side)), start + cell * side
    first, last = max(0, min(int(corner), size - 1)), max(1, min(int(corner + side) + 2, size))
    for pixel in range(first, last):
        weights[pixel] = 0
    for sample in range(samples):
        at = corner + (sample + 0.5) * side / samples
        if -1 <= at <= size:
            at = min(max(at, 0.0), size - 1.0)
            pixel = int(at)
            weights[pixel] += (1 + pixel - at) / samples
            weights[min(pixel + 1, last - 1)] += (at - pixel) / samples
    return first, last


@kernel
def _align(
    job: int, scratch: Floats, backward: int, parts: int, chunk: int, chosen: Ints, starts: Ints, regions: Floats,
    cells: int, ratio: int, y: Floats, y_pitch: int, x: Floats, height: int, width: int, x_pitch: int, channels: int,
) -> None:  # fmt: skip
    """A job is a range of the `chosen` regions, and one of `parts` chunks of the channels."""
    low, group = job % parts * chunk, job // parts
    count, downs, acrosses = min(chunk, channels - low), scratch, scratch + height
    for n in range(starts[group], starts[group + 1]):
        box = regions + 5 * chosen[n]
        image = x + (int(box[0]) * height * width * x_pitch + low)
        for i in range(cells):
            top, bottom = _spread(downs, box[2], box[4], i, cells, ratio, height)
            for j in range(cells):
                left, right = _spread(acrosses, box[1], box[3], j, cells, ratio, width)
                cell = y + (((chosen[n] * cells + i) * cells + j) * y_pitch + low)
                for c in range(0, 0 if backward else count, LANES):
                    store(cell, c, splat(0), count - c)
                for row in range(top, bottom):
                    for column in range(left, right):
                        weight, pixel = downs[row] * acrosses[column], image + (row * width + column) * x_pitch
                        to, source = (pixel, cell) if backward else (cell, pixel)
                        for c in range(0, count if weight else 0, LANES):
                            store(to, c, load(to, c, count - c) + weight * load(source, c, count - c), count - c)


def _launch(
    backward: bool, chunk: int, starts: Any, chosen: np.ndarray, regions: np.ndarray, ratio: int,
    y: np.ndarray, x: np.ndarray,
) -> None:  # fmt: skip
    _, height, width, channels = x.shape
    parts = ceil_div(channels, chunk)
    launch(
        _align, parts * (len(starts) - 1), backward, parts, chunk, table(chosen), table(starts),
        np.ascontiguousarray(regions, np.float32), y.shape[1], ratio, y, pitch(y), x, height, width, pitch(x), channels,
        scratch=height + width,
    )  # fmt: skip


def align_regions(y: np.ndarray, x: np.ndarray, regions: np.ndarray, chosen: np.ndarray, ratio: int) -> None:
    """Sets the `chosen` items of y. Regions are rows of image, x1, y1, x2 and y2, in x's pixels."""
    starts = [*range(0, len(chosen), 4), len(chosen)]
    with writing(to_last(y), update=True) as y:
        _launch(False, x.shape[1], starts, chosen, regions, ratio, y, as_pixels(to_last(x)))


def align_regions_backward(dx: np.ndarray, dy: np.ndarray, regions: np.ndarray, chosen: np.ndarray, ratio: int) -> None:
    """Regions overlap, so a job owns some channels of one image."""
    chosen = chosen[np.argsort(regions[chosen, 0], kind="stable")]
    starts = np.searchsorted(regions[chosen, 0], np.arange(len(dx) + 1))
    chunk = ALIGNMENT * ceil_div(len(dx) * dx.shape[1], 2 * THREADS * ALIGNMENT)
    with writing(to_last(dx)) as dx:
        fill(dx, 0)
        _launch(True, chunk, starts, chosen, regions, ratio, as_pixels(to_last(dy)), dx)
