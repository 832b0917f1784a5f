"""The forks' normalisation layers."""

from typing import Any

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.formulas import multiply
from pycaffe_lite.kernels.scalar import Value, sqrt
from pycaffe_lite.layer_types.base import Blobs, Flags, Layer
from pycaffe_lite.layer_types.batch_norm import Normalization, Tail, blend
from pycaffe_lite.layer_types.convolution import per_channel
from pycaffe_lite.layer_types.registry import register
from pycaffe_lite.proto import caffe_pb2

SEGNET_FIELDS = {"scale_filler", "shift_filler", "bn_mode"}
SEGNET_EPS = 1e-9


@register()
class BN(Normalization):
    """Batch normalisation with a gain and a bias. PSPNet's and TSN's stores a mean and a variance after those two.

    Setting `scale_filler`, `shift_filler` or `bn_mode` picks SegNet's and ENet's, which stores no statistics.
    """

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.bn_param
        fields = {field.name for field, _ in param.ListFields()} - {"engine"}
        is_segnet = bool(fields & SEGNET_FIELDS)
        if is_segnet and (others := fields - SEGNET_FIELDS):
            raise self.error(f"it mixes SegNet's {min(fields & SEGNET_FIELDS)} with PSPNet's {min(others)}.")
        if is_segnet:
            is_affine = param.bn_mode == param.INFERENCE
            self.configure(bottom[0], is_affine, 0 if is_affine else SEGNET_EPS)
            self.changes_blobs = False
            self._add_tail((1, self.channels, 1, 1), "scale_filler", param.shift_filler)
            return
        self.configure(bottom[0], param.frozen or self.phase == caffe_pb2.TEST, param.eps)
        # TSN's blobs have two axes and PSPNet's four. The only sign of which is meant is that TSN's nets list no
        # `param` for the statistics. Weights of either shape load.
        shape = (1, self.channels) if len(self.param.param) == 2 else (1, self.channels, 1, 1)
        self._add_tail(shape, "slope_filler", param.bias_filler)
        self.add_blob(shape)
        self.add_blob(shape, value=float(param.frozen))
        for blob in self.blobs if param.frozen else self.blobs[2:]:
            blob.learns = False

    def _add_tail(self, shape: tuple[int, ...], gain_field: str, bias_filler: Any) -> None:
        param = self.param.bn_param
        gain = self.add_blob(shape, getattr(param, gain_field) if param.HasField(gain_field) else None, 1)
        self.tail = Tail(gain, self.add_blob(shape, bias_filler))

    @property
    def needs_bottom(self) -> bool:  # type: ignore[override]
        return not self.frozen or self.blobs[0].learns

    def _averages(self) -> list[np.ndarray]:
        return [blob.values.reshape(-1) for blob in self.blobs[2:]]

    def stored(self) -> tuple[Any, Any, Any]:
        mean, variance = self._averages() or (0.0, 1.0)
        return mean, variance, 1.0

    def update(self, mean: np.ndarray, variance: np.ndarray, count: int) -> None:
        momentum = self.param.bn_param.momentum
        for old, new in zip(self._averages(), (mean, variance)):
            self.kernels.apply(blend, old, old, new, momentum, 1 - momentum)


def inverse_norm(squares: Value, eps: Value) -> Value:
    return 1 / sqrt(squares + eps)


def product_of_three(a: Value, b: Value, c: Value) -> Value:
    return a * b * c


def unit_gradient(dy: Value, x: Value, gain: Value, inverse: Value, projection: Value) -> Value:
    return inverse * (dy * gain - x * inverse * (inverse * projection))


@register()
class Normalize(Layer):
    """Divides each sample, or each position's channels, by its L2 norm, and multiplies by a learned gain. From SSD."""

    in_place = keeps_channels = True
    needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.norm_param
        shape = () if param.channel_shared else (bottom[0].shape[bottom[0].axis(1)],)
        self.gain = self.add_blob(shape, param.scale_filler if param.HasField("scale_filler") else None, 1)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        fits = self.gain.shape in ((), (bottom[0].shape[bottom[0].axis(1)],))
        self.require(fits, f"bottom {bottom[0]} must have {self.gain.count} channels.")
        top[0].reshape(*bottom[0].shape)

    def _inverse_norms(self, x: Blob) -> np.ndarray:
        positions = [1 if self.param.norm_param.across_spatial else size for size in x.shape[2:]]
        return self.saved("inverse norms", (x.shape[0], 1, *positions))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        k, x, inverse = self.kernels, bottom[0].values, self._inverse_norms(bottom[0])
        k.fill(inverse, 0)
        k.add_sums(multiply, inverse, x, x)
        k.apply(inverse_norm, inverse, inverse, self.param.norm_param.eps)
        k.apply(product_of_three, top[0].values, x, inverse, per_channel(self.gain.values, x.ndim))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, x, dy, inverse = self.kernels, bottom[0].values, top[0].grads, self._inverse_norms(bottom[0])
        if self.gain.learns:
            k.add_sums(product_of_three, per_channel(self.gain.grads, x.ndim), dy, x, inverse)
        if propagate_down[0]:
            gain, projection = per_channel(self.gain.values, x.ndim), self.zeros(*inverse.shape)
            k.add_sums(product_of_three, projection, dy, x, gain)
            k.apply(unit_gradient, bottom[0].grads, dy, x, gain, inverse, projection)
