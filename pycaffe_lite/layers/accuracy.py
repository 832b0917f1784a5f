"""The fraction of samples whose label is among the best scores."""

import math

import numpy as np

from pycaffe_lite.layers.base import Blobs, Layer
from pycaffe_lite.layers.labels import as_indices, label_shape
from pycaffe_lite.layers.registry import register


@register()
class Accuracy(Layer):
    """The fraction of labels that are among the `top_k` best scores. A second top has it for each class."""

    bottoms, tops = (2, 2), (1, 2)
    on_host = True

    def has_gradient(self, bottom_index: int) -> bool:
        return False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.accuracy_param
        self.axis = bottom[0].axis(param.axis)
        self.classes = bottom[0].shape[self.axis]
        label_shape(self, bottom[0], bottom[1], self.axis)
        self.require(param.top_k <= self.classes, f"top_k {param.top_k} is more than the classes of {bottom[0]}.")
        for blob, shape in zip(top, [(), (self.classes,)]):
            blob.reshape(*shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.accuracy_param
        ignored = param.ignore_label if param.HasField("ignore_label") else math.nan
        labels = as_indices(self, bottom[1], self.classes, ignored=ignored).ravel()
        counted = labels != ignored
        scores = np.moveaxis(bottom[0].read(), self.axis, -1).reshape(-1, self.classes)[counted]
        labels = labels[counted]
        label_scores = scores[np.arange(len(labels)), labels][:, None]
        # As in Caffe 1.0, a tie goes to the higher class. A score that is NaN never counts as right.
        is_higher_class = np.arange(self.classes) > labels[:, None]
        beaten_by = np.where(is_higher_class, ~(scores < label_scores), scores > label_scores).sum(1)
        hits = (beaten_by < param.top_k) & ~np.isnan(label_scores[:, 0])
        top[0].write(hits.sum() / max(1, len(hits)))
        for blob in top[1:]:
            blob.write(np.bincount(labels, hits, self.classes) / np.bincount(labels, None, self.classes).clip(1))
