"""Blobs that hold class labels or other indices."""

import math

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.scalar import Value, formula, where
from pycaffe_lite.layers.base import Layer


def check_indices(
    layer: Layer, blob: Blob, count: int, what: str = "label", ignored: float | None = None
) -> np.ndarray:
    """The blob's values, once each is known to be `ignored` or from 0 to below `count`.

    `ignored` is NaN for a layer whose ignore_label is unset, and None for one that has no such setting.
    """
    values = blob.read()
    if values.size and not (values.min() >= 0 and values.max() < count):
        wrong = values[~((values >= 0) & (values < count) | (values == ignored))]
        if wrong.size:
            hint = "Labels count from 0, and the scores need a channel for each class." if what == "label" else ""
            if ignored is not None and math.isnan(ignored):
                hint += " To skip a label, set ignore_label in this layer too: each loss and Accuracy has its own."
            raise layer.error(f"{what} {wrong[0]:g} in bottom {blob.name!r} is outside 0 to {count - 1}.", hint)
    return values


def as_indices(layer: Layer, blob: Blob, count: int, what: str = "label", ignored: float | None = None) -> np.ndarray:
    return check_indices(layer, blob, count, what, ignored).astype(np.intp)


def label_shape(layer: Layer, scores: Blob, labels: Blob, axis: int) -> tuple[int, ...]:
    """The scores' shape with one class, which is how the labels line up with them."""
    shape = (*scores.shape[:axis], 1, *scores.shape[axis + 1 :])
    if labels.count != math.prod(shape) or not scores.shape[axis]:
        message = f"scores {scores} need {math.prod(shape)} labels, and bottom {labels} has {labels.count}."
        raise layer.error(message, "A label is one class number, not a one-hot vector. The scores come first.")
    return shape


def lined_up(layer: Layer, scores: Blob, labels: Blob, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """For formulas: the labels and the class indices, both of which broadcast against the scores."""
    k, class_indices = layer.kernels, np.arange(scores.shape[axis]).reshape(-1, *[1] * len(scores.shape[axis + 1 :]))
    return k.dense(labels.values).reshape(label_shape(layer, scores, labels, axis)), k.constant(class_indices)


@formula
def one_hot(label: Value, class_index: Value) -> Value:
    """Like Caffe, this drops a label's fraction."""
    return where((label >= class_index) & (label < class_index + 1), 1, 0)
