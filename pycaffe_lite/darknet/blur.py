"""AlexeyAB's `blur` augmentation for detectors."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pycaffe_lite.data import boxes

BACKGROUND_KERNEL = 17
KERNELS_PER_OBJECT = 8  # a larger kernel would wipe out the smallest object


def gaussian_blur(image: np.ndarray, size: int) -> np.ndarray:
    """Of (channels, height, width), with an odd kernel and the deviation that OpenCV gives one of that size."""
    reach = size // 2
    kernel = np.exp(-0.5 * np.square(np.arange(-reach, reach + 1, dtype=np.float32) / (0.3 * reach + 0.5)))
    image = np.pad(image, [(0, 0), (reach, reach), (reach, reach)], "reflect")
    for axis in 1, 2:
        image = np.einsum("...k,k", sliding_window_view(image, size, axis), kernel / kernel.sum())
    return image


def blur_at_random(image: np.ndarray, truths: np.ndarray, most: int, rng: np.random.Generator) -> None:
    """With equal chances: nothing, the background, or the whole picture by `most`, where 1 means the background."""
    size, sides = rng.choice([0, 1, most]), np.array(image.shape[:0:-1])
    if size > 1:
        size = min(size, int((truths[:, 2:4] * sides).min(initial=sides.min())) // KERNELS_PER_OBJECT)
    if size > 1:
        image[:] = gaussian_blur(image, size // 2 * 2 + 1)
    elif size:
        blurred = gaussian_blur(image, BACKGROUND_KERNEL)
        corners = boxes.from_centers(truths.T[:2], truths.T[2:4]).T * np.tile(sides, 2)
        for left, top, right, bottom in corners.round().astype(int):
            blurred[:, top:bottom, left:right] = image[:, top:bottom, left:right]
        image[:] = blurred
