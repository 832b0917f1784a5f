"""Where the pixels of a resized side lie among the old ones."""

import numpy as np


def pixel_centres(old: int, new: int) -> np.ndarray:
    """With the old pixels' centres at whole numbers."""
    return (np.arange(new) + 0.5) * (old / new) - 0.5


def nearest_pixels(old: int, new: int) -> np.ndarray:
    """Those that OpenCV picks. It inverts the factor, which rounds differently from dividing the other way."""
    return (np.arange(new) * (1 / (new / old))).astype(np.intp).clip(0, old - 1)
