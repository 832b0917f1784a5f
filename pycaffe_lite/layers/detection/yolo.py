"""YOLO's detection heads. For each anchor, a head's channels are a box, an objectness and the classes."""

import numpy as np

from pycaffe_lite.kernels.formulas import sigmoid
from pycaffe_lite.kernels.scalar import Value, where
from pycaffe_lite.layers.base import Blobs, Layer
from pycaffe_lite.layers.registry import register
from pycaffe_lite.layers.softmax import softmax
from pycaffe_lite.proto.caffe_pb2 import YoloParameter

# Where in its box a Gaussian head's x and y lie: the centre is this fraction of the size further on.
YOLO_POINTS = {"center": 0.0, "left_top": 0.5, "right_bottom": -0.5}


def activate(x: Value, squashes: Value, gain: Value, bias: Value) -> Value:
    return where(squashes > 0, sigmoid(x), x) * gain + bias


class Head:
    """What a YoloParameter says about the channels."""

    def __init__(self, param: YoloParameter) -> None:
        self.param = param
        self.anchors = np.reshape(param.anchors[: len(param.anchors) // 2 * 2], (-1, 2)).astype(np.float32)
        self.mask = list(param.mask) or list(range(len(self.anchors)))
        self.objectness = 8 if param.gaussian else 4  # its place among an anchor's channels
        self.entries = self.objectness + 1 + param.classes
        self.channels = len(self.mask) * self.entries

    def terms(self) -> np.ndarray:
        """The arguments of `activate`, as (3, channels, 1, 1). Classes that take a softmax are left as they are."""
        p, step = self.param, self.objectness // 4
        terms = np.zeros((3, len(self.mask), self.entries), np.float32)
        squashes, gain, bias = terms
        squashes[:], gain[:] = not p.new_coords, 1
        squashes[:, [2 * step, 3 * step]] = 0
        squashes[:, self.objectness + 1 :] *= not p.softmax
        gain[:, [0, step]], bias[:, [0, step]] = p.scale_x_y, (1 - p.scale_x_y) / 2
        return terms.reshape(3, -1, 1, 1)

    def by_anchor(self, array: np.ndarray) -> np.ndarray:
        """A view as (images, anchors, entries, rows, columns)."""
        return array.reshape(len(array), len(self.mask), self.entries, *array.shape[2:])

    def anchor_sizes(self, grid: tuple[int, ...], input_size: tuple[int, ...]) -> np.ndarray:
        """The width and height of every anchor, masked or not, as fractions of the image."""
        return self.anchors / np.array((grid if self.param.region else input_size)[::-1], np.float32)

    def boxes(
        self, values: np.ndarray, places: np.ndarray, grid: tuple[int, ...], input_size: tuple[int, ...]
    ) -> np.ndarray:
        """x, y, width and height as fractions of the image: (4, count).

        Each box has a column of `values`, with its entries, and one of `places`, with its anchor, row and column.
        """
        coded = values[: self.objectness : self.objectness // 4]
        centres = (coded[:2] + places[:0:-1].astype(np.float32)) / np.array(grid[::-1], np.float32)[:, None]
        factors = 4 * np.square(coded[2:]) if self.param.new_coords else np.exp(np.minimum(coded[2:], 30))
        return np.concatenate([centres, factors * self.anchor_sizes(grid, input_size)[self.mask][places[0]].T])


class HeadLayer(Layer):
    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.yolo_param
        self.head = head = Head(param)
        fits = head.anchors.size and head.anchors.size == len(param.anchors) and (head.anchors > 0).all()
        self.require(fits, "anchors must be pairs of a positive width and height.")
        self.require(max(head.mask) < len(head.anchors), f"mask {head.mask} is past the {len(head.anchors)} anchors.")
        self.require(param.classes, "classes must be positive.")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.require_axes(bottom[0], 4)
        fits = bottom[0].channels == self.head.channels and bottom[0].count
        self.require(fits, f"bottom {bottom[0]} must have {self.head.channels} channels, and not be empty.")

    def activate(self, y: np.ndarray, x: np.ndarray) -> None:
        head = self.head
        self.kernels.apply(activate, y, x, *self.kernels.constant(head.terms()))
        for end in range(head.entries, head.channels + 1, head.entries) if head.param.softmax else ():
            classes = slice(end - head.param.classes, end)
            softmax(self, y[:, classes], x[:, classes], 1)


@register()
class Yolo(HeadLayer):
    """Darknet's yolo, Gaussian_yolo and region: a sigmoid on all but the boxes' sizes. Train it with YoloLoss."""

    keeps_channels = True
    needs_bottom = needs_top = False

    def has_gradient(self, bottom_index: int) -> bool:
        return False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.activate(top[0].values, bottom[0].values)
