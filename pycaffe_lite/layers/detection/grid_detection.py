"""ncnn's decoding of YOLO's heads, which is not Darknet's."""

import numpy as np

from pycaffe_lite.data import boxes
from pycaffe_lite.kernels.formulas import sigmoid
from pycaffe_lite.layers.base import MANY, Blobs
from pycaffe_lite.layers.detection.ssd import BoxLayer, write_ranked
from pycaffe_lite.layers.registry import register


@register()
class GridDetection(BoxLayer):
    """ncnn's YOLO detections: (images, rows, 6), with class + 1, score and corners in each row, best first.

    Only each box's best class counts, and suppression ignores classes.
    """

    bottoms = 1, MANY
    on_host = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = param = self.param.grid_detection_param
        anchors, self.strides = self.positive(param, "anchor", required=True), self.positive(param, "stride")
        fits = len(self.strides) == len(bottom) and len(anchors) % (2 * len(bottom)) == 0
        self.require(fits, "it needs a stride, and an equal number of anchors, for each bottom.")
        self.require(param.num_classes, "it needs num_classes.")
        self.anchors = np.array(anchors, np.float32).reshape(len(bottom), -1, 2)
        top[0].reshape(1, 0, 6)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        channels = self.anchors.shape[1] * (5 + self.settings.num_classes)
        for blob in bottom:
            self.require_axes(blob, 4)
            fits = blob.shape[:2] == (bottom[0].shape[0], channels)
            self.require(fits, f"bottom {blob} must have {channels} channels, and the first bottom's batch.")

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        found = []
        for heads in zip(*(blob.read() for blob in bottom)):
            rows = np.concatenate([self._candidates(*each) for each in zip(heads, self.anchors, self.strides)])
            _, kept = boxes.suppress(rows.T[2:, None], rows.T[1:2], self.settings.nms_threshold)
            found.append(rows[kept])
        write_ranked(top[0], found)

    @np.errstate(all="ignore")  # an untrained net's values overflow
    def _candidates(self, head: np.ndarray, anchors: np.ndarray, stride: float) -> np.ndarray:
        param, (height, width) = self.settings, head.shape[1:]
        cells = head.reshape(len(anchors), 5 + param.num_classes, height, width)
        # No score exceeds its objectness, so most cells need no more work.
        box, row, column = np.nonzero(sigmoid(cells[:, 4]) >= param.confidence_threshold)
        values = cells[box, :, row, column].T
        best = values[5:].max(0)
        if param.softmax:
            scores = sigmoid(values[4]) / np.exp(values[5:] - best).sum(0)
        else:
            scores = 1 / (1 + np.exp(-values[4]) * (1 + np.exp(-best)))
        grid = np.array([[width], [height]], np.float32)
        centers = (np.stack([column, row]) + sigmoid(values[:2])) / grid
        corners = boxes.from_centers(centers, np.exp(values[2:4]) * anchors[box].T / np.floor(grid * stride))
        return np.column_stack([values[5:].argmax(0) + 1, scores, *corners])[scores >= param.confidence_threshold]
