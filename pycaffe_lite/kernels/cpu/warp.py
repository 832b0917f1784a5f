"""Warping 8-bit pictures into floats from 0 to 1, and shifting their colours. Both run on the calling thread."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.kernels.arrays import steps
from pycaffe_lite.kernels.cpu.compiler import Kernel, inline, kernel
from pycaffe_lite.kernels.cpu.program import run_here
from pycaffe_lite.kernels.cpu.simd import Bytes, Floats, as_ints, load, splat, store
from pycaffe_lite.kernels.cpu.target import LANES
from pycaffe_lite.kernels.scalar import Value, formula, maximum, minimum, where

GREY = 0.5  # what lies outside a picture
PLACE_BITS, WEIGHT_BITS = 35, 27  # after the point
HALF, WEIGHT_MASK, FARTHEST = 1 << PLACE_BITS - 1, (1 << WEIGHT_BITS) - 1, 1 << 27


@inline
def _blend(at: Bytes, right: int, below: int, across: int, down: int) -> Value:
    a, b, c, d = np.int64(at[0]), np.int64(at[right]), np.int64(at[below]), np.int64(at[below + right])
    upper, lower = (a << WEIGHT_BITS) + (b - a) * across, (c << WEIGHT_BITS) + (d - c) * across
    return np.float32((upper << WEIGHT_BITS) + (lower - upper) * down) * np.float32(2.0 ** (-2 * WEIGHT_BITS) / 255)


@kernel
def _warp_row(
    job: int, scratch: Floats, target: Floats, target_plane: int, target_row: int, channels: int, width: int,
    source: Bytes, plane: int, row: int, pixel: int, last_row: int, last_column: int,
    x_by_x: int, x_by_y: int, x_start: int, y_by_x: int, y_by_y: int, y_start: int,
) -> None:  # fmt: skip
    # In fixed point, which is faster than floats: a blend of blends of bytes just fits in 64 bits.
    out, x_end, y_end = target + job * target_row, last_column << PLACE_BITS, last_row << PLACE_BITS
    for i in range(width):
        x, y = x_start + x_by_y * job + x_by_x * i, y_start + y_by_y * job + y_by_x * i
        if not (-HALF <= x <= x_end + HALF and -HALF <= y <= y_end + HALF):
            for c in range(channels):
                out[c * target_plane + i] = GREY
            continue
        x, y = min(max(x, 0), x_end), min(max(y, 0), y_end)
        across, down = x >> PLACE_BITS - WEIGHT_BITS & WEIGHT_MASK, y >> PLACE_BITS - WEIGHT_BITS & WEIGHT_MASK
        right, below = pixel * (x < x_end), row * (y < y_end)
        at = source + ((y >> PLACE_BITS) * row + (x >> PLACE_BITS) * pixel)
        out[i] = _blend(at, right, below, across, down)
        if channels == 3:
            out[target_plane + i] = _blend(at + plane, right, below, across, down)
            out[2 * target_plane + i] = _blend(at + 2 * plane, right, below, across, down)


@inline
def _blend_across(at: Floats, right: int, share: float) -> float:
    return at[0] + (at[right] - at[0]) * share


@kernel
def _stretch(
    job: int, scratch: Floats, target: Floats, target_plane: int, target_row: int, channels: int, height: int,
    width: int, source: Bytes, plane: int, row: int, pixel: int, last_row: int, last_column: int,
    x_by_x: int, x_start: int, y_by_y: int, y_start: int,
) -> None:  # fmt: skip
    """`_warp_row` with no rotation, for pixels that lie side by side: whole rows are blended first, as vectors."""
    x_end, y_end = last_column << PLACE_BITS, last_row << PLACE_BITS
    places, shares, line = as_ints(scratch), scratch + 2 * width, scratch + (3 * width + 8)
    first, last, low, high = width, 0, last_column * abs(pixel), 0
    start = min(0, last_column * pixel) + min(0, (channels - 1) * plane)  # of a row's bytes
    for i in range(width):
        x = x_start + x_by_x * i
        if -HALF <= x <= x_end + HALF:
            x = min(max(x, 0), x_end)
            left = min(x >> PLACE_BITS, last_column - 1)
            places[i], shares[i] = left * pixel - start, (x - (left << PLACE_BITS)) * 2.0**-PLACE_BITS
            first, last, low, high = min(first, i), i + 1, min(low, places[i]), max(high, places[i])
    low, high = max(0, low - 2 * channels), min((last_column + 1) * channels, high + 2 * channels)
    for j in range(height):
        out, y = target + j * target_row, y_start + y_by_y * j
        begin, end = (first, max(first, last)) if -HALF <= y <= y_end + HALF else (0, 0)
        y = min(max(y, 0), y_end)
        upper = source + ((y >> PLACE_BITS) * row + start)
        lower, down = upper + row * (y < y_end), np.float32((y & 2 * HALF - 1) * 2.0**-PLACE_BITS / 255)
        up = np.float32(1 / 255) - down
        for k in range(low, high):
            line[k] = np.float32(upper[k]) * up + np.float32(lower[k]) * down
        for c in range(channels):
            to = out + c * target_plane
            for i in range(begin):
                to[i] = GREY
            for i in range(end, width):
                to[i] = GREY
        for i in range(begin, end):
            at, share = line + places[i], shares[i]
            out[i] = _blend_across(at, pixel, share)
            if channels == 3:
                out[target_plane + i] = _blend_across(at + plane, pixel, share)
                out[2 * target_plane + i] = _blend_across(at + 2 * plane, pixel, share)


def warp(target: np.ndarray, image: np.ndarray, matrix: Sequence[float]) -> None:
    """Bilinear. Target pixel (x, y) is the image at `matrix`, as 2 x 3, times (x, y, 1). Its rows are dense."""
    channels, height, width = target.shape
    if image.dtype != np.uint8 or len(image) != channels or channels not in (1, 3) or not image.size:
        raise ValueError(f"cannot warp a {image.dtype} image of shape {image.shape} to {target.shape}")
    source = image, *image.strides, image.shape[1] - 1, image.shape[2] - 1
    fixed = [int(min(max(value, -FARTHEST), FARTHEST) * 2**PLACE_BITS) for value in matrix]
    sizes, is_packed = (*steps(target)[:2], channels), abs(image.strides[2]) == channels and image.shape[2] > 1
    if is_packed and (channels == 1 or abs(image.strides[0]) == 1) and not (fixed[1] or fixed[3]):
        axes, scratch = (fixed[0], fixed[2], *fixed[4:]), 3 * width + 8 + channels * image.shape[2]
        run_here(_stretch, 1, target, *sizes, height, width, *source, *axes, scratch=scratch)
    else:
        run_here(_warp_row, height, target, *sizes, width, *source, *fixed)


@formula
def _channel(sixths: Value, value: Value, chroma: Value) -> Value:
    sixths = sixths - where(sixths >= 12, 12, where(sixths >= 6, 6, 0))
    return minimum(1, maximum(0, value - chroma * maximum(0, minimum(1, minimum(sixths, 4 - sixths)))))


@formula
def _shifted(
    r: Value, g: Value, b: Value, turn: Value, saturation: Value, exposure: Value, as_bytes: Value
) -> tuple[Value, ...]:
    value = maximum(r, maximum(g, b))
    chroma = value - minimum(r, minimum(g, b))
    share = 1 / (chroma + 1e-20)
    hue = where(value == r, (g - b) * share, where(value == g, 2 + (b - r) * share, 4 + (r - g) * share))
    value, chroma = value * exposure, chroma * saturation * exposure
    hue = where(as_bytes > 0, minimum(255 / 30, maximum(0, turn + where(hue < 0, hue + 6, hue))), turn + hue)
    chroma = where(as_bytes > 0, minimum(chroma, value), chroma)
    return _channel(hue + 5, value, chroma), _channel(hue + 3, value, chroma), _channel(hue + 1, value, chroma)


def _shift_row(
    job: int, scratch: Floats, image: Floats, plane: int, row: int, width: int,
    turn: float, saturation: float, exposure: float, as_bytes: float,
) -> None:  # fmt: skip
    at = image + job * row
    for i in range(0, width, LANES):
        r, g, b = load(at, i, width - i), load(at, plane + i, width - i), load(at, 2 * plane + i, width - i)
        r, g, b = _shifted(r, g, b, splat(turn), splat(saturation), splat(exposure), splat(as_bytes))
        store(at, i, r, width - i)
        store(at, plane + i, g, width - i)
        store(at, 2 * plane + i, b, width - i)


_shift_kernel = Kernel(_shift_row)


def shift_colours(image: np.ndarray, hue: float, saturation: float, exposure: float, as_bytes: bool = False) -> None:
    """In place, for RGB or grey with dense rows: turns the hue by a share of the circle, and scales the other two.

    With `as_bytes`, the hue and the saturation stop at the ends of OpenCV's bytes, in which the circle is 180.
    """
    plane, row, _ = steps(image)
    settings = 6.0 * (hue if as_bytes else hue % 1), float(saturation), float(exposure), float(as_bytes)
    run_here(_shift_kernel, image.shape[1], image, plane * (len(image) == 3), row, image.shape[2], *settings)
