"""Darknet's ways to fit a picture to a net, and its augmented training batches. Values are RGB, from 0 to 1."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pycaffe_lite.darknet.blur import blur_at_random
from pycaffe_lite.darknet.cfg import Section
from pycaffe_lite.darknet.files import class_of, read_boxes
from pycaffe_lite.darknet.keys import refuse_in_training
from pycaffe_lite.data.batches import Draw, generator, permutation
from pycaffe_lite.data.images import read_image
from pycaffe_lite.data.prefetch import map_batch
from pycaffe_lite.support.log import warn_once
from pycaffe_lite.tensor import Shape, check_fits

CACHE_BYTES = 1 << 31  # of decoded pictures
RESIZE_EVERY = 10  # iterations
Rng = np.random.Generator


def fitted_size(picture: Shape, size: Shape, fit: str) -> Shape:
    """A picture's height and width once it is resized to "stretch" over, "letterbox" into or "cover" `size`."""
    if fit == "stretch":
        return size
    if (size[1] * picture[0] < size[0] * picture[1]) == (fit == "letterbox"):
        return max(1, picture[0] * size[1] // picture[1]), size[1]
    return size[0], max(1, picture[1] * size[0] // picture[0])


def fit_picture(image: np.ndarray, size: Shape, fit: str) -> np.ndarray:
    """A BGR or grey picture as the net's input: resized with its corners aligned, and centred."""
    from pycaffe_lite.kernels.cpu.warp import GREY, warp

    result, resized = np.full((len(image), *size), GREY, np.float32), fitted_size(image.shape[1:], size, fit)
    down, across = ((old - 1) / max(1, new - 1) for old, new in zip(image.shape[1:], resized))
    top, left = (max(0, whole - part) // 2 for whole, part in zip(size, resized))
    above, before = (max(0, part - whole) // 2 for whole, part in zip(size, resized))
    inside = result[:, top : top + resized[0], left : left + resized[1]]
    warp(inside, image[::-1], (across, 0, before * across, 0, down, above * down))
    return result


def _factor(rng: Rng, most: float) -> float:
    return rng.uniform(min(1, most), max(1, most)) ** (1 if rng.random() < 0.5 else -1)


def _factor_limit(section: Section, key: str) -> float:
    value = section.real(key, 1)
    section.require(1e-3 < value < 1e3, f"{key}={value:g} must be a factor such as 1.5, or 1 for none.", key)
    return value


class Batches:
    """Batch k is a pure function of the seed and k. Pictures come in a new order each epoch."""

    is_slow = True

    def __init__(self, pictures: list[Path], options: Section, shape: Shape, truth_shape: Shape) -> None:
        options.require(len(shape) == 4 and shape[1] in (1, 3), "must have 1 or 3 channels, to train on pictures.")
        self.pictures, self.shapes = pictures, [shape, (shape[0], *truth_shape)]
        self.flips, self.hue = options.flag("flip", True), abs(options.real("hue", 0))
        self.saturation, self.exposure = _factor_limit(options, "saturation"), _factor_limit(options, "exposure")
        self._cache: dict[int, np.ndarray] = {}
        self._cached_bytes = 0
        self._order: tuple[tuple[int, int], np.ndarray] = (-1, -1), np.zeros(0)

    def size(self, seed: int, index: int) -> Shape:
        return self.shapes[0][2:]

    def sample(self, image: np.ndarray, number: int, rng: Rng) -> np.ndarray | int:
        """Fills `image` from that picture, and returns its truth."""
        raise NotImplementedError

    def _number(self, seed: int, position: int) -> int:
        epoch, place = divmod(position, len(self.pictures))
        if self._order[0] != (seed, epoch):
            self._order = (seed, epoch), permutation(len(self.pictures), seed, Draw.ORDER, epoch)
        return int(self._order[1][place])

    def batch(self, seed: int, index: int) -> Sequence[np.ndarray]:
        count, channels = self.shapes[0][:2]
        shape = count, channels, *self.size(seed, index)
        check_fits(math.prod(shape), f"a batch of shape {shape}")
        images, truths = np.empty(shape, np.float32), np.zeros(self.shapes[1], np.float32)
        numbers = [self._number(seed, index * count + i) for i in range(count)]

        def make(i: int) -> np.ndarray | int:
            return self.sample(images[i], numbers[i], generator(seed, Draw.AUGMENT, index * count + i))

        truths[:] = list(map_batch(make, range(count)))
        return images, truths

    def picture(self, number: int) -> np.ndarray:
        if (image := self._cache.get(number)) is None:
            image = read_image(self.pictures[number], color=self.shapes[0][1] == 3)[::-1]
            if self._cached_bytes < CACHE_BYTES:
                self._cache[number] = image
                self._cached_bytes += image.size
        return image

    def paint(self, target: np.ndarray, picture: np.ndarray, matrix: Sequence[float], rng: Rng) -> None:
        from pycaffe_lite.kernels.cpu.warp import shift_colours, warp

        warp(target, picture, matrix)
        colours = rng.uniform(-self.hue, self.hue), _factor(rng, self.saturation), _factor(rng, self.exposure)
        if colours != (0, 1, 1):
            shift_colours(target, *colours)


class DetectionBatches(Batches):
    """`head` is the last head's section, which says how boxes are jittered and whether sizes vary."""

    def __init__(self, pictures: list[Path], options: Section, shape: Shape, head: Section, letterbox: bool) -> None:
        self.most = head.size("max", 200)
        check_fits(5 * self.most * shape[0], f"{head.where('max')}: max={self.most} boxes a picture")
        super().__init__(pictures, options, shape, (self.most, 5))
        self.boxes = read_boxes(pictures, head.size("classes", 20))
        self.jitter, self.zoom, self.letterbox = head.real("jitter", 0.2), _factor_limit(head, "resize"), letterbox
        head.require(0 <= self.jitter < 0.5, "jitter must be at least 0, and below 0.5.", "jitter")
        self.mosaic, self.step = options.flag("mosaic"), options.size("resize_step", 32)
        self.blur = options.integer("blur", 0)
        self.size_factor = 1.4 if head.real("random", 0) == 1 else max(1, head.real("random", 0))
        self.passes_a_size = RESIZE_EVERY * options.size("subdivisions", 1)
        options.read.update(("angle", "aspect", "label_smooth_eps"))  # Darknet's detectors ignore them in [net] too

    def size(self, seed: int, index: int) -> Shape:
        if self.size_factor == 1:
            return super().size(seed, index)
        factor = _factor(generator(seed, Draw.ROWS, index // self.passes_a_size), self.size_factor)
        return tuple(max(1, round(factor * side / self.step)) * self.step for side in self.shapes[0][2:])

    def sample(self, image: np.ndarray, number: int, rng: Rng) -> np.ndarray:
        height, width = image.shape[1:]
        if self.mosaic and rng.random() < 0.5:
            # Each quarter shows the far corner of a picture, so that four corners meet at the cut.
            x, y = (round(side * rng.uniform(0.2, 0.8)) for side in (width, height))
            numbers = [number, *rng.integers(len(self.pictures), size=3).tolist()]
            spans = [(across, down) for across in _halves(x, width) for down in _halves(y, height)]
        else:
            numbers, spans = [number], [((0, width, 0), (0, height, 0))]
        rows = np.concatenate([self._tile(image, n, np.array(span).T, rng) for n, span in zip(numbers, spans)])
        if self.blur:
            blur_at_random(image, rows, self.blur, rng)
        if len(rows) > self.most:
            warn_once(f"A picture has more than {self.most} boxes, and some are left out. Raise max= in the last head.")
            rows = rng.permutation(rows)[: self.most]
        truth = np.zeros((self.most, 5), np.float32)
        truth[: len(rows)] = rows
        return truth

    def _tile(self, image: np.ndarray, number: int, span: np.ndarray, rng: Rng) -> np.ndarray:
        """Paints part of a jittered picture, and returns its boxes. Pairs here are x and y."""
        picture, (start, end, shift), size = self.picture(number), span, np.array(image.shape[:0:-1])
        pixels, (low, high) = np.array(picture.shape[:0:-1]), rng.uniform(-self.jitter, self.jitter, (2, 2))
        # The part of the picture that would fill the whole input, as fractions of the picture.
        extent = (1 - low - high) * _factor(rng, self.zoom)
        if self.letterbox:
            extent *= (pixels / size).max() / (pixels / size)
        extent[0] *= -1 if self.flips and rng.random() < 0.5 else 1
        step = extent / size
        origin = (1 + low - high - extent) / 2 + shift * step
        (across, down), (left, top) = step * pixels, (origin + (start + 0.5) * step) * pixels - 0.5
        self.paint(image[:, start[1] : end[1], start[0] : end[0]], picture, (across, 0, left, 0, down, top), rng)

        boxes = self.boxes[number]
        centres, halves = (boxes[:, :2] - origin) / step, boxes[:, 2:4] / abs(2 * step)
        first, last = (centres - halves).clip(start, end), (centres + halves).clip(start, end)
        rows = np.hstack([(first + last) / (2 * size), (last - first) / size, boxes[:, 4:]])
        return rows[(last - first >= 1).all(1)]


def _halves(cut: int, side: int) -> list[tuple[int, int, int]]:
    """Before and after the cut: the start, the end, and how far the picture is moved."""
    return [(0, cut, side - cut), (cut, side, -cut)]


class ClassificationBatches(Batches):
    """Crops of a picture whose shorter side is resized to between `min_crop` and `max_crop`."""

    def __init__(self, pictures: list[Path], options: Section, shape: Shape, names: list[str]) -> None:
        super().__init__(pictures, options, shape, ())
        for key in "mosaic", "random":
            refuse_in_training(options, key, 0)
        self.labels = [class_of(picture, names) for picture in pictures]
        ratios = {"min_crop": options.real("min_ratio", 1), "max_crop": options.real("max_ratio", 2)}
        self.sides = sorted(options.size(key, int(ratio * shape[3])) for key, ratio in ratios.items())
        self.angle, self.aspect = math.radians(abs(options.real("angle", 0))), _factor_limit(options, "aspect")

    def sample(self, image: np.ndarray, number: int, rng: Rng) -> int:
        picture, size = self.picture(number), np.array(image.shape[:0:-1])
        pixels, stretch = np.array(picture.shape[:0:-1]), np.array([_factor(rng, self.aspect), 1])
        scale = stretch * rng.uniform(*self.sides) / (pixels * stretch).min()
        centre = (pixels - 1) / 2 + rng.uniform(-1, 1, 2) * np.maximum(0, pixels - size / scale) / 2
        angle, mirror = rng.uniform(-self.angle, self.angle), -1 if self.flips and rng.random() < 0.5 else 1
        cos, sin = math.cos(angle), math.sin(angle)
        linear = np.array([[cos * mirror, -sin], [sin * mirror, cos]]) / scale[:, None]
        self.paint(image, picture, np.column_stack([linear, centre - linear @ (size - 1) / 2]).ravel().tolist(), rng)
        return self.labels[number]
