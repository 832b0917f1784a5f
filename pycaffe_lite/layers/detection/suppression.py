"""Non-maximum suppression as a layer of its own."""

import math

import numpy as np

from pycaffe_lite.data.boxes import from_centers, suppress
from pycaffe_lite.layers.base import Blobs, Layer
from pycaffe_lite.layers.registry import register


@register()
class NonMaxSuppression(Layer):
    """For boxes (images, count, 4) and scores (images, classes, count): a row (image, class, box) for each box kept.

    Rows are in order of image, class and falling score. Their number follows the data.
    """

    bottoms = 2, 2
    on_host = True

    def has_gradient(self, bottom_index: int) -> bool:
        return False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        boxes, scores = bottom
        self.require_axes(scores, 3)
        images, classes, count = scores.shape
        self.require(boxes.shape == (images, count, 4), f"scores {scores} need boxes of {(images, count, 4)}.")
        if len(top[0].shape) != 2:  # until the first pass, it has the most rows that there can be
            top[0].reshape(images * classes * min(count, self.param.non_max_suppression_param.top_k), 3)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        param, rows = self.param.non_max_suppression_param, [np.empty((0, 3))]
        floor = param.score_threshold if param.HasField("score_threshold") else -math.inf
        for image, (boxes, scores) in enumerate(zip(bottom[0].read(), bottom[1].read())):
            first, second = boxes.T[:2], boxes.T[2:]
            if param.center_size:
                corners = from_centers(first, second)
            else:
                corners = np.concatenate([np.minimum(first, second), np.maximum(first, second)])
            classes, kept = suppress(corners[:, None], scores, param.iou_threshold, floor=floor, limit=param.top_k)
            rows.append(np.stack([np.full_like(kept, image), classes, kept], axis=1))
        top[0].reshape(sum(map(len, rows)), 3)
        top[0].write(np.concatenate(rows))
