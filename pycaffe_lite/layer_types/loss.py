"""What loss layers share."""

import math
from typing import Any

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.scalar import Value, formula, maximum, where
from pycaffe_lite.layer_types.base import Blobs, Layer


def divide(total: Value, divisor: Value) -> Value:
    return total / maximum(divisor, 1)


@formula
def one_if_counted(label: Value, ignored: Value) -> Value:
    return where(label == ignored, 0, 1)


class Loss(Layer):
    """Compares a prediction with labels, and gives one number whose loss weight is 1 unless the net says otherwise."""

    bottoms = 2, 2
    is_loss = True
    needs_top = False

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        for blob in bottom[:2]:
            blob.axis(0)
        top[0].reshape()

    def require_same_samples(self, bottom: Blobs) -> None:
        """The first two bottoms hold as many samples of as many values, in whatever shapes."""
        a, b = bottom[:2]
        self.require((a.shape[0], a.count) == (b.shape[0], b.count), f"bottoms {a} and {b} must be of one size.")

    def like(self, blob: Blob, model: Blob) -> np.ndarray:
        """`blob`'s values in `model`'s shape."""
        return blob.values if blob.shape == model.shape else self.kernels.dense(blob.values).reshape(model.shape)

    def total(self, top: Blob, divisor: np.ndarray | float, formula: Any, *inputs: np.ndarray | float) -> None:
        """top = the sum of formula(*inputs), over a divisor of at least 1."""
        total = self.zeros()
        self.kernels.add_sums(formula, total, *inputs)
        self.kernels.apply(divide, top.values, total, divisor)

    def factor(self, top: Blob, divisor: np.ndarray | float) -> np.ndarray:
        """The gradient of the sum in `total`."""
        factor = self.temporary()
        self.kernels.apply(divide, factor, top.grads, divisor)
        return factor


class NormalizedLoss(Loss):
    """A loss that obeys `loss_param`."""

    default_normalization = "VALID"

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.loss_param
        self.ignored = param.ignore_label if param.HasField("ignore_label") else math.nan
        if param.HasField("normalization"):
            self.normalization = param.NormalizationMode.Name(param.normalization)
        elif param.HasField("normalize"):
            self.normalization = "VALID" if param.normalize else "BATCH_SIZE"
        else:
            self.normalization = self.default_normalization

    def divisor(self, labels: np.ndarray, samples: int) -> np.ndarray | float:
        if self.normalization == "VALID" and not math.isnan(self.ignored):
            counted = self.zeros()
            self.kernels.add_sums(one_if_counted, counted, labels, self.ignored)
            return counted
        return {"BATCH_SIZE": samples, "NONE": 1}.get(self.normalization, labels.size)
