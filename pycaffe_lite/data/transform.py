"""A layer's `transform_param`: crop, mirror, subtract the mean and scale."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pycaffe_lite.data.batches import Draw, Shape, empty_batch, generator
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.blobs import read_blob_file
from pycaffe_lite.paths import find

Images = np.ndarray | Sequence[np.ndarray]  # one array if all have the same shape


class Transform:
    def __init__(self, param: Any, is_training: bool, folders: Sequence[Path] = ()) -> None:
        if param.mean_file and param.mean_value:
            raise CaffeError("transform_param has both mean_file and mean_value.", hint="Keep one of them.")
        if param.force_color and param.force_gray:
            raise CaffeError("transform_param has both force_color and force_gray.", hint="Keep one of them.")
        self.crop_size, self.mirror, self.scale = param.crop_size, param.mirror, np.float32(param.scale)
        self.crops_at_random = is_training and self.crop_size > 0
        self.color = True if param.force_color else False if param.force_gray else None
        self.mean_file = param.mean_file
        self.mean_image = _read_mean(find(param.mean_file, folders, "mean_file")) if param.mean_file else None
        self.mean_values = np.array(list(param.mean_value) or [0], np.float32).reshape(-1, 1, 1)

    def output_shape(self, shape: Shape, where: str = "") -> Shape:
        """What becomes of an image of this shape. Raises if the crop or the mean does not fit it."""
        channels, height, width = shape
        if self.crop_size > min(height, width):
            hint = "Crop less, or enlarge the images."
            raise CaffeError(f"crop_size {self.crop_size} exceeds the {height}x{width} image.", where=where, hint=hint)
        if self.mean_image is not None and self.mean_image.shape != shape:
            raise CaffeError(
                f"mean_file {self.mean_file!r} has shape {self.mean_image.shape}, but the image has {shape}.",
                where=where,
                hint="Make the mean from these images with compute_image_mean, or give a mean_value for each channel.",
            )
        if len(self.mean_values) not in (1, channels):
            raise CaffeError(
                f"transform_param has {len(self.mean_values)} mean_value entries for an image of shape {shape}.",
                where=where,
                hint=f"Give one, or one for each channel ({channels}).",
            )
        return (channels, self.crop_size, self.crop_size) if self.crop_size else shape

    def __call__(self, images: Images, seed: int, index: int, locate: Callable[[int], str]) -> np.ndarray:
        """Batch number `index`, from its images. `locate` says where each one came from."""
        shape = self._common_shape(images, locate)
        batch = empty_batch((len(images), *shape))
        mean = self.mean_image
        if mean is None:
            # Whole planes keep numpy's inner loop on rows, not on the few channels.
            mean = np.ascontiguousarray(np.broadcast_to(self.mean_values, shape))
        if isinstance(images, np.ndarray) and not (self.crop_size or self.mirror):
            np.subtract(images, mean, out=batch)
        else:
            _, height, width = shape
            for image, out, (top, left, flip) in zip(images, batch, self._placements(images, shape, seed, index)):
                crop = np.s_[:, top : top + height, left : left + width]
                np.subtract(image[crop], mean[crop] if self.mean_file else mean, out=out[..., ::-1] if flip else out)
        if self.scale != 1:
            batch *= self.scale
        return batch

    def _common_shape(self, images: Images, locate: Callable[[int], str]) -> Shape:
        shape = self.output_shape(images[0].shape, locate(0))
        if not isinstance(images, np.ndarray):
            for position, image in enumerate(images):
                if image.shape != images[0].shape and self.output_shape(image.shape, locate(position)) != shape:
                    raise CaffeError(
                        f"the image has shape {image.shape}, but the first of its batch has {images[0].shape}.",
                        where=locate(position),
                        hint="Resize the images to one size, or set crop_size or batch_size: 1."
                        if len(image) == shape[0]
                        else "Set force_color or force_gray in transform_param.",
                    )
        return shape

    def _placements(self, images: Images, shape: Shape, seed: int, index: int) -> list[list[int]]:
        """Each crop's top row and left column, and whether it is mirrored."""
        room = np.array([image.shape[1:] for image in images]) - shape[1:]
        random = generator(seed, Draw.AUGMENT, index)
        corners = random.integers(room + 1) if self.crops_at_random else room // 2
        return np.column_stack([corners, random.integers(1 + self.mirror, size=len(room))]).tolist()


def _read_mean(path: Path) -> np.ndarray:
    mean = read_blob_file(path)
    image_shape = (1, 1, 1, *mean.shape)[-3:]
    if mean.size != np.prod(image_shape):
        raise CaffeError(f"a mean is one image, but this has shape {mean.shape}.", where=path)
    return np.ascontiguousarray(mean, np.float32).reshape(image_shape)
