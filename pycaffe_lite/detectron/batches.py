"""Pictures prepared as Detectron prepares them, and its training batches."""

import functools
from collections.abc import Sequence

import numpy as np

from pycaffe_lite.data import masks
from pycaffe_lite.data.batches import Draw, generator
from pycaffe_lite.data.coco import CocoSet, Picture
from pycaffe_lite.data.images import read_image
from pycaffe_lite.data.prefetch import map_batch
from pycaffe_lite.detectron.classes import class_names, class_numbers
from pycaffe_lite.detectron.config import Config
from pycaffe_lite.detectron.model import Size, padded, truth_columns
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.layers.detection.matching import MOST_TRUTHS
from pycaffe_lite.tensor import check_fits

Entry = tuple[Picture, np.ndarray, bool]  # with its set's class numbers, and whether it is mirrored


def resized(size: Size, scale: float, longest: int) -> tuple[Size, float]:
    """The size and the factor that bring the short side to `scale`, or the long one to `longest` if it would pass."""
    factor = scale / min(size)
    if round(factor * max(size)) > longest:
        factor = longest / max(size)
    return (max(1, round(size[0] * factor)), max(1, round(size[1] * factor))), factor


def blank_images(config: Config, sizes: Sequence[Size]) -> np.ndarray:
    height, width = padded(config, np.max(sizes, 0))
    check_fits(len(sizes) * 3 * height * width, f"{len(sizes)} images of {width}x{height}")
    return np.zeros((len(sizes), 3, height, width), np.float32)


def paint(config: Config, target: np.ndarray, image: np.ndarray, size: Size, factor: float) -> None:
    """Fills the top left of `target` with a resized BGR picture, less the means."""
    from pycaffe_lite.kernels.cpu.warp import warp

    step, corner = (1 - 1e-10) / factor, target[:, : size[0], : size[1]]  # the last pixel may lie on the very edge
    warp(corner, image, (step, 0, (step - 1) / 2, 0, step, (step - 1) / 2))
    corner *= 255
    corner -= np.array(config.numbers("PIXEL_MEANS", -(2**31), count=3), np.float32)[:, None, None]


class TrainingBatches:
    """Gives the training net's inputs. Batch k is a pure function of the seed and k."""

    is_slow = True

    def __init__(self, config: Config, datasets: Sequence[CocoSet], tests: Sequence[CocoSet] = ()) -> None:
        self.config, self.count = config, config.number("TRAIN.IMS_PER_BATCH", 1)
        self.classes = class_names(config, datasets, tests)
        self.scales, self.longest = config.numbers("TRAIN.SCALES", 1), config.number("TRAIN.MAX_SIZE", 1)
        self.entries: list[Entry] = []
        flips = [False, True] if config["TRAIN.USE_FLIPPED"] else [False]
        for dataset in datasets:
            numbers = class_numbers(dataset, config, self.classes)
            if config["MODEL.MASK_ON"]:
                dataset.require_masks()
            self.entries += [(each, numbers, flip) for flip in flips for each in dataset.pictures if len(each.boxes)]
            if crowded := [each.id for each in dataset.pictures if len(each.boxes) > MOST_TRUTHS]:
                raise CaffeError(
                    f"image {crowded[0]!r} is past the limit of {MOST_TRUTHS:,} boxes.", where=dataset.path
                )
        if not self.entries:
            raise CaffeError("no image has a box to train on.", where=datasets[0].path)
        sizes = np.array([resized(each.size, max(self.scales), self.longest)[0] for each, _, _ in self.entries])
        self.groups = (sizes[:, 0] > sizes[:, 1]) & config["TRAIN.ASPECT_GROUPING"]
        parts = [sizes[self.groups == group] for group in np.unique(self.groups)]
        parts = [sizes] if any(len(part) % self.count for part in parts) else parts  # then some batch holds both
        self.largest = max((padded(config, part.max(0)) for part in parts), key=lambda size: size[0] * size[1])
        self.shapes = [(self.count, 3, *self.largest), (self.count, 3)]
        self.shapes += [(self.count, columns) for columns in truth_columns(config).values()]
        self._order = functools.lru_cache(2)(self._shuffled)

    def _shuffled(self, seed: int, epoch: int) -> np.ndarray:
        """An epoch's entries, in an order that fills whole batches from one group."""
        rng = generator(seed, Draw.ORDER, epoch)
        order = rng.permutation(len(self.entries))
        order = order[np.argsort(self.groups[order], kind="stable")]
        start = min(len(order), -epoch * len(order) % self.count)  # these finish the last epoch's batch
        end = len(order) - (len(order) - start) % self.count
        order[start:end] = rng.permutation(order[start:end].reshape(-1, self.count)).ravel()
        return order

    def batch(self, seed: int, index: int) -> Sequence[np.ndarray]:
        places = (divmod(index * self.count + i, len(self.entries)) for i in range(self.count))
        entries = [self.entries[self._order(seed, epoch)[place]] for epoch, place in places]
        scales = generator(seed, Draw.AUGMENT, index).choice(self.scales, self.count).tolist()
        sizes, factors = zip(*(resized(entry[0].size, scale, self.longest) for entry, scale in zip(entries, scales)))
        images = blank_images(self.config, sizes)

        def load(i: int) -> np.ndarray:
            picture, numbers, is_mirrored = entries[i]
            image, boxes = read_image(picture.path), picture.boxes[:, :4].copy()
            if is_mirrored:
                image, boxes[:, 0::2] = image[:, :, ::-1], picture.size[1] - 1 - boxes[:, 2::-2]
            paint(self.config, images[i], image, sizes[i], factors[i])
            return np.column_stack([np.full(len(boxes), i), boxes, numbers[picture.boxes[:, 4].astype(int)]])

        truths = [np.concatenate(list(map_batch(load, range(self.count))), dtype=np.float32)]
        if self.config["MODEL.MASK_ON"]:
            truths += _outlines(entries)
        return images, np.column_stack([sizes, factors]).astype(np.float32), *truths


def _outlines(entries: Sequence[Entry]) -> tuple[np.ndarray, np.ndarray]:
    """MaskTargets' objects and edges. An object without a mask has its box, and no edges."""
    objects, parts, end = [], [np.empty((0, masks.EDGE_COLUMNS))], 0
    for image, (picture, _, is_mirrored) in enumerate(entries):
        for box, mask in zip(picture.boxes, picture.masks):
            edges = masks.edges(mask) if mask else box[None].copy()
            if is_mirrored:
                edges[:, 0:4:2] = picture.size[1] - 1 - edges[:, 0:4:2]
            points, start = edges[:, :4].reshape(-1, 2), end
            if mask:
                parts.append(edges)
                end += len(edges)
            objects.append([image, *points.min(0), *points.max(0), start, end])
    return np.array(objects, np.float32), np.concatenate(parts, dtype=np.float32)
