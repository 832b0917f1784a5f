"""Resizing 8-bit pictures by OpenCV's methods other than bilinear, to within a level of its values."""

from collections.abc import Callable

import numpy as np

from pycaffe_lite.kernels.cpu.compiler import kernel
from pycaffe_lite.kernels.cpu.program import run_here, table
from pycaffe_lite.kernels.cpu.simd import Bytes, Floats, Ints, load, splat, store
from pycaffe_lite.kernels.cpu.target import LANES
from pycaffe_lite.kernels.pixel_grid import nearest_pixels, pixel_centres

Taps = tuple[np.ndarray, np.ndarray]  # for each new pixel: the first old pixel that it reads, and a row of weights
CUBIC_SLOPE = -0.75  # OpenCV's


@kernel
def _resample_row(
    job: int, scratch: Floats, target: Bytes, height: int, width: int, channels: int,
    source: Bytes, plane_step: int, span: int, rows: Ints, row_weights: Floats, row_taps: int,
    columns: Ints, column_weights: Floats, column_taps: int,
) -> None:  # fmt: skip
    """Blends whole rows first, as vectors. `span` is the length of one channel's row, with whatever lies between."""
    for c in range(channels):
        for i in range(0, span, LANES):
            blend = splat(0)
            for k in range(job * row_taps, (job + 1) * row_taps):
                blend += load(source + (c * plane_step + rows[k]), i, span - i) * splat(row_weights[k])
            store(scratch, i, blend)
        out = target + (c * height + job) * width
        for x in range(width):
            total = np.float32(0.5)
            for k in range(x * column_taps, (x + 1) * column_taps):
                total += scratch[columns[k]] * column_weights[k]
            out[x] = min(max(int(total), 0), 255)


def _nearest(old: int, new: int) -> Taps:
    return nearest_pixels(old, new), np.ones((new, 1))


def _area(old: int, new: int) -> Taps:
    starts = np.arange(new) * (old / new)
    edges = np.floor(starts)[:, None] + np.arange(old // new + 3)
    return edges[:, 0], np.diff(edges.clip(starts[:, None], starts[:, None] + old / new)) * (new / old)


def _area_when_enlarging(old: int, new: int) -> Taps:
    first = nearest_pixels(old, new)
    share = np.maximum(0, np.arange(1, new + 1) - (first + 1) * (new / old)).astype(np.float32) % 1
    return first, np.column_stack([1 - share, share])


def _round_centres(old: int, new: int, reach: int, curve: Callable[[np.ndarray], np.ndarray]) -> Taps:
    centres = pixel_centres(old, new)
    first = np.floor(centres) + 1 - reach
    weights = curve(abs((first - centres)[:, None] + np.arange(2 * reach)))
    return first, weights / weights.sum(1, keepdims=True)


def _cubic(old: int, new: int) -> Taps:
    def curve(d: np.ndarray) -> np.ndarray:
        near, far = ((CUBIC_SLOPE + 2) * d - CUBIC_SLOPE - 3) * d * d + 1, CUBIC_SLOPE * (((d - 5) * d + 8) * d - 4)
        return np.where(d < 1, near, far)

    return _round_centres(old, new, 2, curve)


def _lanczos(old: int, new: int) -> Taps:
    return _round_centres(old, new, 4, lambda d: np.sinc(d) * np.sinc(d / 4))


_METHODS = {"NEAREST": _nearest, "AREA": _area, "CUBIC": _cubic, "LANCZOS4": _lanczos}


def _tables(taps: Taps, old: int, step: int) -> tuple[np.ndarray, np.ndarray, int]:
    first, weights = taps
    pixels = (first[:, None] + np.arange(weights.shape[1])).clip(0, old - 1)
    return table(pixels * step), np.ascontiguousarray(weights, np.float32), weights.shape[1]


def resample(image: np.ndarray, height: int, width: int, method: str) -> np.ndarray:
    """For a uint8 (channels, height, width) array of any strides. Runs on the calling thread."""
    if image.dtype != np.uint8 or not image.size:
        raise ValueError(f"cannot resize a {image.dtype} image of shape {image.shape}")
    if not 0 < image.strides[2] <= len(image):
        image = image.copy()
    channels, old_height, old_width = image.shape
    grows = height > old_height or width > old_width
    taps = _area_when_enlarging if method == "AREA" and grows else _METHODS[method]
    rows = _tables(taps(old_height, height), old_height, image.strides[1])
    columns = _tables(taps(old_width, width), old_width, image.strides[2])
    result, span = np.empty((channels, height, width), np.uint8), (old_width - 1) * image.strides[2] + 1
    source = image, image.strides[0], span
    run_here(_resample_row, height, result, height, width, channels, *source, *rows, *columns, scratch=span + LANES)
    return result
