"""Detection in the manner of R-CNN: a classifier run on windows of pictures."""

import os
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pycaffe_lite import io
from pycaffe_lite.classifier import PictureNet
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.net_spec import NetSpec
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.paths import PathLike

Window = Sequence[int]  # ymin, xmin, ymax, xmax


class Detector(PictureNet):
    """Warps each window to the input's size. A border of `context_pad` input pixels shows the window's surroundings."""

    def __init__(
        self,
        model_file: PathLike | caffe_pb2.NetParameter | NetSpec,
        pretrained_file: PathLike | None,
        mean: np.ndarray | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
        context_pad: int | None = None,
    ) -> None:
        super().__init__(model_file, pretrained_file, mean, input_scale, raw_scale, channel_swap)
        self.configure_crop(context_pad)

    def configure_crop(self, context_pad: int | None) -> None:
        name = self.inputs[0]
        channels, height, width = tuple(self.blobs[name].shape)[1:]
        if context_pad and not 0 < 2 * context_pad < min(height, width):
            raise CaffeError(f"context_pad {context_pad} leaves no room in an input of {height} x {width}.")
        self.context_pad, self.crop_dims = context_pad, np.array([height, width, channels])
        # What lies outside the picture is filled with the colours that preprocess to zero.
        self.crop_mean = self.transformer.deprocess(name, np.zeros((channels, height, width), np.float32))

    def detect_windows(self, images_windows: Iterable[tuple[PathLike, Iterable[Window]]]) -> list[dict[str, object]]:
        """The `filename`, `window` and `prediction` of each window in (file name, windows) pairs."""
        found: list[dict[str, object]] = []

        def crops() -> Iterator[np.ndarray]:
            for filename, windows in images_windows:
                image = io.load_image(filename, color=self.crop_dims[2] != 1)
                for window in windows:
                    found.append({"filename": filename, "window": window})
                    yield self.crop(image, window)

        predictions = self._scores(crops())
        return [entry | {"prediction": prediction} for entry, prediction in zip(found, predictions)]

    def detect_selective_search(self, image_fnames: Iterable[PathLike]) -> list[dict[str, object]]:
        """`detect_windows` on the proposals of the MATLAB wrapper that R-CNN used."""
        try:
            from selective_search_ijcv_with_python import get_windows
        except ImportError:
            hint = "Put it on the Python path, or pass windows from any other method to detect_windows."
            raise CaffeError("this needs selective_search_ijcv_with_python and MATLAB.", hint=hint) from None
        paths = [os.path.abspath(name) for name in image_fnames]
        return self.detect_windows(zip(paths, get_windows(paths, cmd="selective_search_rcnn")))

    def crop(self, im: np.ndarray, window: Window) -> np.ndarray:
        """The window's pixels, or with `context_pad` the window and its surroundings at the input's size."""
        box = np.array(window, int)
        if box.shape != (4,) or (np.minimum(box[2:], im.shape[:2]) <= np.maximum(box[:2], 0)).any():
            message = f"window {box.tolist()} holds no pixel of a {im.shape[0]} x {im.shape[1]} picture."
            raise CaffeError(message, hint="A window is (ymin, xmin, ymax, xmax).")
        if not self.context_pad:
            return im[max(box[0], 0) : box[2], max(box[1], 0) : box[3]]
        (rows, new_rows), (columns, new_columns) = (
            _with_context(box[axis], box[axis + 2], im.shape[axis], self.crop_dims[axis], self.context_pad)
            for axis in (0, 1)
        )
        crop = self.crop_mean.copy()
        if (target := crop[new_rows, new_columns]).size:
            target[...] = io.resize_image(im[rows, columns], target.shape[:2])
        return crop


def _with_context(first: int, last: int, limit: int, size: int, pad: int) -> tuple[slice, slice]:
    """Along one axis: the pixels of the widened window that are in the picture, and where they go in the crop."""
    half = (last - first + 1) / 2
    reach = half * (size / (size - 2 * pad))
    start, end = round(first + half - reach), round(first + half + reach)
    zoom = size / (end - start + 1)
    margin = round(max(-start, 0) * zoom)
    start, end = max(start, 0), min(end, limit)
    return slice(start, end), slice(margin, margin + round((end - start + 1) * zoom))
