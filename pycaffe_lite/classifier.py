"""A net that takes pictures and gives class scores."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from pycaffe_lite import io
from pycaffe_lite.data.prefetch import chunks
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.net import Net
from pycaffe_lite.net_spec import NetSpec
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.paths import PathLike


class PictureNet(Net):
    """A TEST net with a `transformer` for its first input. See `io.Transformer` for the settings."""

    def __init__(
        self,
        model_file: PathLike | caffe_pb2.NetParameter | NetSpec,
        pretrained_file: PathLike | None,
        mean: np.ndarray | None,
        input_scale: float | None,
        raw_scale: float | None,
        channel_swap: Sequence[int] | None,
    ) -> None:
        super().__init__(model_file, caffe_pb2.TEST, weights=pretrained_file)
        if not self.inputs or len(self.blobs[self.inputs[0]].shape) != 4:
            raise CaffeError(
                "this net has no input for pictures.", hint="Use its deploy prototxt, with an Input layer."
            )
        name = self.inputs[0]
        self.transformer = io.Transformer({name: tuple(self.blobs[name].shape)})
        self.transformer.set_transpose(name, (2, 0, 1))
        if mean is not None:
            self.transformer.set_mean(name, mean)
        if input_scale is not None:
            self.transformer.set_input_scale(name, input_scale)
        if raw_scale is not None:
            self.transformer.set_raw_scale(name, raw_scale)
        if channel_swap is not None:
            self.transformer.set_channel_swap(name, channel_swap)

    def _scores(self, pictures: Iterable[np.ndarray]) -> np.ndarray:
        """The first output for each picture. Only one batch of pictures is held at a time."""
        name = self.inputs[0]
        scores = [
            self.forward_all(**{name: np.array([self.transformer.preprocess(name, picture) for picture in batch])})
            for batch in chunks(pictures, self.blobs[name].shape[0])
        ]
        if not scores:
            return np.empty((0, *tuple(self.blobs[self.outputs[0]].shape)[1:]), np.float32)
        return np.concatenate([outputs[self.outputs[0]] for outputs in scores])


class Classifier(PictureNet):
    """Resizes pictures to `image_dims`, by default the input's size, and crops the input from them."""

    def __init__(
        self,
        model_file: PathLike | caffe_pb2.NetParameter | NetSpec,
        pretrained_file: PathLike | None,
        image_dims: Sequence[int] | None = None,
        mean: np.ndarray | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
    ) -> None:
        super().__init__(model_file, pretrained_file, mean, input_scale, raw_scale, channel_swap)
        self.crop_dims = np.array(tuple(self.blobs[self.inputs[0]].shape)[2:])
        self.image_dims: io.Size = self.crop_dims if image_dims is None else image_dims

    def predict(self, inputs: Iterable[np.ndarray], oversample: bool = True) -> np.ndarray:
        """Scores for each (height, width, channels) picture: the mean over ten crops, or those of the centre."""
        images = (io.resize_image(image, self.image_dims) for image in inputs)
        if not oversample:
            return self._scores(io.center_crop(image, self.crop_dims) for image in images)
        scores = self._scores(crop for image in images for crop in io.oversample([image], self.crop_dims))
        return scores.reshape(-1, 10, math.prod(scores.shape[1:])).mean(axis=1)
