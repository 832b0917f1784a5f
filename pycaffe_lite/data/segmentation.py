"""Pictures with a label for each pixel: the sources of SegNet's and DeepLab's data layers."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pycaffe_lite.data.batches import Draw, Order, empty_batch, first_position, uniform_rows
from pycaffe_lite.data.images import check_new_size, read_image, resize_image
from pycaffe_lite.data.lists import columns, find_listed, numbered_lines, two_columns
from pycaffe_lite.data.places import located
from pycaffe_lite.data.prefetch import map_batch
from pycaffe_lite.data.transform import Transform
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.kernels.pixel_grid import nearest_pixels
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.tensor import Shape

ListSettings = caffe_pb2.DenseImageDataParameter | caffe_pb2.ImageDataParameter


class Pair(NamedTuple):
    picture: str
    labels: str | int  # a picture of them, or one for all pixels
    line: int


class Sample(NamedTuple):
    image: np.ndarray
    labels: np.ndarray
    stored_size: Shape


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """What is done to a picture and to its labels alike, in this order."""

    scales: Sequence[float] = ()
    crop: tuple[int, int] = (0, 0)
    pad_label: int | None = None  # without one, a picture that is smaller than the crop is refused
    crops_at_random: bool = False
    mirror: bool = False
    label_divisor: int = 1


def read_pairs(path: Path) -> list[Pair]:
    """Lines of `picture labels`."""
    return [Pair(picture, labels, line) for line, picture, labels in two_columns(path, "its labels")]


def read_uniform_pairs(path: Path) -> list[Pair]:
    """Lines of `picture label`."""
    pairs = []
    for line, picture, label in two_columns(path, "its label"):
        if not (label.isdecimal() and len(label) < 8):
            hint = "If the second column names pictures of labels, set label_type: PIXEL."
            raise CaffeError(f"{label[:200]!r} is not a label.", where=f"{path}:{line}", hint=hint)
        pairs.append(Pair(picture, int(label), line))
    return pairs


def read_unlabelled(path: Path, label: int) -> list[Pair]:
    return [Pair(columns(text)[0], label, line) for line, text in numbered_lines(path)]


def resize_labels(labels: np.ndarray, height: int, width: int) -> np.ndarray:
    _, old_height, old_width = labels.shape
    return labels.take(nearest_pixels(old_height, height), 1).take(nearest_pixels(old_width, width), 2)


class SegmentationSource:
    """Batches of pictures, of their labels, and of the size that each picture fills."""

    is_slow = True

    def __init__(
        self, path: Path, pairs: list[Pair], settings: ListSettings, augmentation: Augmentation, transform: Transform,
        folders: Sequence[Path],
    ) -> None:  # fmt: skip
        """`transform` subtracts the mean and scales, and neither crops nor mirrors."""
        check_new_size(settings.new_height, settings.new_width, "new_height and new_width")
        check_new_size(*augmentation.crop, "crop_height and crop_width")
        self.path, self.pairs, self.settings = path, pairs, settings
        self.augmentation, self.transform, self.folders = augmentation, transform, [*folders, path.parent]
        self._order = Order(len(pairs), settings.shuffle)
        first = self._sample((pairs[0], [0, 0, 0, 0]))
        self.shapes = [(settings.batch_size, *shape) for shape in (first.image.shape, first.labels.shape, (1, 1, 2))]

    def batch(self, seed: int, index: int) -> Sequence[np.ndarray]:
        count = self.settings.batch_size
        start = first_position(seed, index, count, self.settings.rand_skip)
        pairs = [self.pairs[self._order(seed, start + offset)] for offset in range(count)]
        draws = uniform_rows(seed, Draw.AUGMENT, index * count, count, 4).tolist()
        samples = list(map_batch(self._sample, list(zip(pairs, draws))))
        images, labels = (empty_batch((count, *array.shape)) for array in samples[0][:2])
        for position, (pair, sample) in enumerate(zip(pairs, samples)):
            if sample.image.shape != images.shape[1:]:
                message = f"the image has shape {sample.image.shape}, and the first of its batch {images.shape[1:]}."
                raise CaffeError(message, where=f"{self.path}:{pair.line}", hint="Resize or crop them to one size.")
            images[position], labels[position] = sample.image, sample.labels
        sizes = np.minimum([sample.stored_size for sample in samples], images.shape[2:])
        return images, labels, sizes.astype(np.float32).reshape(count, 1, 1, 2)

    def _read(self, name: str, color: bool) -> np.ndarray:
        return read_image(find_listed(self.settings.root_folder + name, self.folders, "image"), color)

    def _sample(self, item: tuple[Pair, list[float]]) -> Sample:
        pair, (scale_draw, down, across, flip) = item
        with located(f"{self.path}:{pair.line}"):
            image = self._read(pair.picture, self.settings.is_color)
            stored_size = image.shape[1:]
            image, labels = self._resized(image, pair.labels)
            if scales := self.augmentation.scales:
                factor = np.float32(scales[int(scale_draw * len(scales))])
                height, width = (max(1, int(np.float32(side) * factor)) for side in image.shape[1:])
                check_new_size(height, width, "the scaled height and width")
                image, labels = resize_image(image, height, width), resize_labels(labels, height, width)
            image, labels = self._cropped(image, labels, down, across)
            is_mirrored = self.augmentation.mirror and flip < 0.5
            return Sample(*self._finished(image, labels, is_mirrored), stored_size)

    def _resized(self, image: np.ndarray, given: str | int) -> tuple[np.ndarray, np.ndarray]:
        settings, divisor = self.settings, self.augmentation.label_divisor
        labels = self._read(given, color=False) if isinstance(given, str) else np.full((1, *image.shape[1:]), given)
        if settings.new_height:
            image = resize_image(image, settings.new_height, settings.new_width)
        elif divisor == 1 and labels.shape[1:] != image.shape[1:]:
            raise CaffeError(f"the picture is {image.shape[1:]} pixels, and its labels are {labels.shape[1:]}.")
        height, width = (side // divisor for side in image.shape[1:])
        if not (height and width):
            raise CaffeError(f"label_divide_factor {divisor} leaves no labels for {image.shape[1:]} pixels.")
        return image, resize_labels(labels, height, width)

    def _cropped(self, image: np.ndarray, labels: np.ndarray, *draws: float) -> tuple[np.ndarray, np.ndarray]:
        """A side that is shorter than the crop stays whole."""
        crop, size = self.augmentation.crop, image.shape[1:]
        if not any(crop):
            return image, labels
        rooms = [side - wanted for side, wanted in zip(size, crop)]
        if min(rooms) < 0 and self.augmentation.pad_label is None:
            raise CaffeError(f"the crop {crop} exceeds the image's {size}.", hint="Crop less, or enlarge the images.")
        top, left = (
            int(draw * (max(0, room) + 1)) if self.augmentation.crops_at_random else max(0, room) // 2
            for room, draw in zip(rooms, draws)
        )
        part = np.s_[:, top : top + crop[0], left : left + crop[1]]
        return image[part], labels[part]

    def _finished(self, image: np.ndarray, labels: np.ndarray, is_mirrored: bool) -> tuple[np.ndarray, np.ndarray]:
        """Less the mean, and padded to the crop with the mean: below, and on what was the right."""
        if is_mirrored:
            image, labels = image[..., ::-1], labels[..., ::-1]
        image = self.transform(image[None], 1, 0, 0, lambda _: "")[0]
        below, beside = (max(0, wanted - side) for wanted, side in zip(self.augmentation.crop, image.shape[1:]))
        if not (below or beside):
            return image, labels
        pads = (0, 0), (0, below), (beside, 0) if is_mirrored else (0, beside)
        pad_label = self.augmentation.pad_label or 0
        return np.pad(image, pads), np.pad(labels.astype(np.float32), pads, constant_values=pad_label)
