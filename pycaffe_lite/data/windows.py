"""The WindowData layer's source: R-CNN's foreground and background windows, each warped to a square."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pycaffe_lite.data.batches import Draw, empty_batch, generator
from pycaffe_lite.data.images import check_new_size, read_image, resize_image
from pycaffe_lite.data.lists import find_listed, numbered_lines
from pycaffe_lite.data.places import located
from pycaffe_lite.data.prefetch import map_batch
from pycaffe_lite.data.transform import Transform
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.proto import caffe_pb2

_LAYOUT = (
    "For each image, write a line each of `# index`, its path, channels, height, width and the number of windows, "
    "then a line of `label overlap x1 y1 x2 y2` for each window."
)
# Files hold tens of millions of windows, so they are kept packed.
_WINDOW = np.dtype([("image", "i4"), ("line", "i4"), ("label", "i4"), ("overlap", "f4"), ("box", "i4", 4)])


class Span(NamedTuple):
    """Along one axis: the pixels that are cut from the image, and the margins and size that they get in the square."""

    pixels: slice
    before: int
    after: int
    size: int


class WindowSource:
    is_slow = True

    def __init__(
        self, path: Path, param: caffe_pb2.WindowDataParameter, transform: Transform, folders: Sequence[Path]
    ) -> None:
        self.path, self.param, self.mirror, self.side = path, param, transform.mirror, transform.crop_size
        self.folders = [*folders, path.parent]
        self._check_parameters()
        self.mean = self._square_mean(transform)
        self.images, windows = _read_window_file(path)
        is_foreground = windows["overlap"] >= np.float32(param.fg_threshold)
        foreground = windows[is_foreground]
        background = windows[~is_foreground & (windows["overlap"] < np.float32(param.bg_threshold))]
        background["label"] = 0
        for window in foreground[foreground["label"] <= 0][:1]:
            message = f"a foreground window has label {window['label']}."
            raise CaffeError(message, where=f"{path}:{window['line']}", hint="Label 0 is kept for the background.")
        wanted = int(np.float32(param.batch_size) * np.float32(param.fg_fraction))
        self.groups = [(background, param.batch_size - wanted), (foreground, wanted)]
        for (group, count), kind in zip(self.groups, ("below bg_threshold", "of fg_threshold or more")):
            if count and not len(group):
                message = f"a batch needs {count} windows with an overlap {kind}, but there are none."
                raise CaffeError(message, where=path, hint="Change the thresholds or fg_fraction.")
        self.shapes = [(param.batch_size, 3, self.side, self.side), (param.batch_size,)]
        self._read_image = functools.cache(read_image) if param.cache_images else read_image

    def _check_parameters(self) -> None:
        if self.side <= 2 * self.param.context_pad:
            message = f"crop_size is {self.side} and context_pad is {self.param.context_pad}."
            raise CaffeError(message, hint="Set crop_size in transform_param, to more than twice context_pad.")
        check_new_size(self.side, self.side, "a window's sides (crop_size)")
        if self.param.crop_mode not in ("warp", "square"):
            raise CaffeError(f"unknown crop_mode {self.param.crop_mode!r}.", hint='Use "warp" or "square".')
        if not 0 <= self.param.fg_fraction <= 1:
            raise CaffeError(f"fg_fraction is {self.param.fg_fraction:g}, but must be from 0 to 1.")

    def _square_mean(self, transform: Transform) -> np.ndarray:
        if transform.mean_image is None:
            return np.broadcast_to(transform.mean_values, transform.output_shape((3, self.side, self.side)))
        channels, height, width = transform.mean_image.shape
        margin = (width - self.side) // 2  # Caffe uses the width's margin on both axes
        if channels != 3 or margin < 0 or margin + self.side > height:
            shape = transform.mean_image.shape
            raise CaffeError(
                f"mean_file {transform.mean_file!r} of shape {shape} cannot cover a {self.side}-pixel crop."
            )
        return transform.mean_image[:, margin : margin + self.side, margin : margin + self.side]

    def batch(self, seed: int, index: int) -> Sequence[np.ndarray]:
        random = generator(seed, Draw.AUGMENT, index)
        windows = np.concatenate([random.choice(group, count) for group, count in self.groups if count])
        flips = random.integers(1 + self.mirror, size=len(windows))
        batch = empty_batch(self.shapes[0])
        list(map_batch(lambda item: self._warp(windows[item], flips[item], batch[item]), range(len(windows))))
        batch *= np.float32(self.param.scale)
        return batch, windows["label"].astype(np.float32)

    def _warp(self, window: np.void, flip: bool, out: np.ndarray) -> None:
        name, line = self.images[window["image"]]
        with located(f"{self.path}:{line}"):
            image = self._read_image(find_listed(self.param.root_folder + name, self.folders, "image"))
        x1, y1, x2, y2 = window["box"].tolist()
        longest = max(x2 - x1, y2 - y1) + 1
        rows, columns = self._span(y1, y2, longest, image.shape[1]), self._span(x1, x2, longest, image.shape[2])
        if rows is None or columns is None:
            message = f"window {(x1, y1, x2, y2)} is not within {name!r}, which is {image.shape[2]}x{image.shape[1]}."
            raise CaffeError(message, where=f"{self.path}:{window['line']}", hint="Corners are x1 y1 x2 y2, from 0.")
        top, left = rows.before, columns.after if flip else columns.before
        height, width = min(rows.size, self.side - top), min(columns.size, self.side - left)
        out[...] = 0  # context beyond the image's edge
        if height > 0 and width > 0:
            warped = resize_image(image[:, rows.pixels, columns.pixels], height, width)
            place = np.s_[:, top : top + height, left : left + width]
            np.subtract(warped[..., ::-1] if flip else warped, self.mean[place], out=out[place])

    def _span(self, first: int, last: int, longest: int, limit: int) -> Span | None:
        """None if the window misses the image. The arithmetic is float32, so that it rounds as Caffe's does."""
        is_square = self.param.crop_mode == "square"
        if not (is_square or self.param.context_pad):
            return Span(slice(first, last + 1), 0, 0, self.side) if 0 <= first <= last < limit else None
        if last < first:
            return None
        side = np.float32(self.side)
        centre = np.float32(first + (last - first + 1) / 2)
        growth = side / np.float32(self.side - 2 * self.param.context_pad)
        reach = np.float32((longest if is_square else last - first + 1) / 2) * growth
        start, stop = _round(centre - reach), _round(centre + reach) + 1
        pixels = slice(max(start, 0), min(stop, limit))
        if pixels.start >= pixels.stop:
            return None
        lengths = (pixels.start - start, stop - pixels.stop, pixels.stop - pixels.start)
        return Span(pixels, *(_round(np.float32(length) * (side / np.float32(stop - start))) for length in lengths))


def _round(value: np.floating) -> int:
    """Halves go away from zero."""
    return int(math.copysign(math.floor(abs(float(value)) + 0.5), value))


def _read_window_file(path: Path) -> tuple[list[tuple[str, int]], np.ndarray]:
    """Each image's name and line, and all the windows."""
    images: list[tuple[str, int]] = []
    lines = numbered_lines(path)
    number = 0

    def words() -> Iterator[str]:
        nonlocal number
        for number, line in lines:  # noqa: B007
            yield from line.split()

    def windows() -> Iterator[tuple[int, int, int, float, tuple[int, ...]]]:
        nonlocal number
        for number, heading in lines:
            if not heading.startswith("#"):
                raise ValueError(f"expected `# index`, not {heading[:80]!r}")
            number, name = next(lines, (number, ""))
            images.append((name, number))
            numbers = words()
            _channels, _height, _width, count = map(int, itertools.islice(numbers, 4))
            for _ in range(count):
                label, overlap, x1, y1, x2, y2 = itertools.islice(numbers, 6)
                yield len(images) - 1, number, int(label), float(overlap), (int(x1), int(y1), int(x2), int(y2))

    try:
        return images, np.fromiter(windows(), _WINDOW)
    except (ValueError, OverflowError) as error:
        raise CaffeError(f"cannot read the window file: {error}.", where=f"{path}:{number}", hint=_LAYOUT) from None
