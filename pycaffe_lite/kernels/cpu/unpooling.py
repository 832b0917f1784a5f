"""Moves values between a pooled (N, C, H, W) array and the places, row * width + column, that they were taken from."""

import functools

import numpy as np

from pycaffe_lite.kernels.arrays import ceil_div, pitch, to_last
from pycaffe_lite.kernels.cpu.compiler import Kernel
from pycaffe_lite.kernels.cpu.elementwise import fill
from pycaffe_lite.kernels.cpu.layout import as_pixels, writing
from pycaffe_lite.kernels.cpu.memory import ALIGNMENT
from pycaffe_lite.kernels.cpu.program import launch
from pycaffe_lite.kernels.cpu.simd import Floats


@functools.cache
def _kernel(scatters: bool) -> Kernel:
    def move(
        job: int, scratch: Floats, slices: int, channels: int, small: Floats, small_pixels: int, small_pitch: int,
        large: Floats, large_pixels: int, large_pitch: int, places: Floats, places_pitch: int,
    ) -> None:  # fmt: skip
        # A job owns some channels of one image, since any pixel may go anywhere in it.
        n, first = job // slices, job % slices * ALIGNMENT
        image = large + n * large_pixels * large_pitch
        for pixel in range(n * small_pixels, (n + 1) * small_pixels):
            for c in range(first, min(channels, first + ALIGNMENT)):
                at = int(places[pixel * places_pitch + c]) * large_pitch + c
                if scatters:
                    image[at] = small[pixel * small_pitch + c]
                else:
                    small[pixel * small_pitch + c] = image[at]

    return Kernel(move, scatters)


def _move(scatters: bool, small: np.ndarray, large: np.ndarray, places: np.ndarray) -> None:
    places, slices = as_pixels(to_last(places)), ceil_div(small.shape[3], ALIGNMENT)
    arrays = (each for a in (small, large) for each in (a, a.shape[1] * a.shape[2], pitch(a)))
    launch(_kernel(scatters), len(small) * slices, slices, small.shape[3], *arrays, places, pitch(places))


def scatter(large: np.ndarray, small: np.ndarray, places: np.ndarray) -> None:
    """The rest of `large` is zero. Of two values for one place, the later wins."""
    with writing(to_last(large)) as large:
        fill(large, 0)
        _move(True, as_pixels(to_last(small)), large, places)


def gather(small: np.ndarray, large: np.ndarray, places: np.ndarray) -> None:
    with writing(to_last(small)) as small:
        _move(False, small, as_pixels(to_last(large)), places)
