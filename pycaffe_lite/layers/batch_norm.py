"""Batch normalisation, written so that the Scale, sum and ReLU that often follow it cost no further pass."""

from typing import Any, NamedTuple

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.formulas import add, multiply_add, rectify, rectify_gradient
from pycaffe_lite.kernels.geometry import LINEAR, Rectifier
from pycaffe_lite.kernels.scalar import Value, maximum, sqrt, where
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.convolution import per_channel
from pycaffe_lite.layers.registry import register
from pycaffe_lite.proto import caffe_pb2

Pair = tuple[Value, Value]


def moments(x: Value, origin: Value) -> Pair:
    """Taken about one of the values, so that a large mean does not swamp the variance."""
    return x - origin, (x - origin) * (x - origin)


def batch_statistics(total: Value, squares: Value, origin: Value, share: Value, eps: Value) -> tuple[Value, ...]:
    offset = total * share
    variance = maximum(0, squares * share - offset * offset)
    return origin + offset, variance, 1 / sqrt(variance + eps)


def unbiased_scale(variance: Value, factor: Value, eps: Value) -> Value:
    return 1 / sqrt(variance * factor + eps)


def blend(old: Value, new: Value, old_share: Value, new_share: Value) -> Value:
    return old * old_share + new * new_share


def stored_statistics(means: Value, variances: Value, weight: Value, eps: Value) -> Pair:
    share = where(weight == 0, 0, 1 / weight)
    return means * share, 1 / sqrt(variances * share + eps)


def as_affine(mean: Value, scale: Value, gain: Value, bias: Value) -> Pair:
    return scale * gain, bias - mean * scale * gain


def normalize(x: Value, mean: Value, scale: Value, gain: Value, bias: Value) -> Value:
    return (x - mean) * scale * gain + bias


def finish(
    x: Value, mean: Value, scale: Value, gain: Value, bias: Value, addend: Value, slope: Value, ceiling: Value
) -> Value:
    return rectify(normalize(x, mean, scale, gain, bias) + addend, slope, ceiling)


def gradient_sums(
    dy: Value, x: Value, mean: Value, scale: Value, gain: Value, bias: Value, slope: Value, ceiling: Value
) -> Pair:
    """The ReLU's input is worked out again, which is quicker than reading its output from memory."""
    gradient = rectify_gradient(normalize(x, mean, scale, gain, bias), dy, slope, ceiling)
    return gradient, gradient * (x - mean) * scale


def branch_gradient_sums(
    dy: Value, y: Value, x: Value, mean: Value, scale: Value, slope: Value, ceiling: Value
) -> tuple[Value, ...]:
    gradient = rectify_gradient(y, dy, slope, ceiling)
    return gradient, gradient, gradient * (x - mean) * scale


def input_gradient(
    dy: Value, x: Value, mean: Value, scale: Value, gain: Value, bias: Value, slope: Value, ceiling: Value,
    total: Value, weighted: Value, share: Value,
) -> Value:  # fmt: skip
    gradient, _ = gradient_sums(dy, x, mean, scale, gain, bias, slope, ceiling)
    return gain * scale * (gradient - share * (total + (x - mean) * scale * weighted))


def inner_gradient(
    dy: Value, x: Value, mean: Value, scale: Value, gain: Value, bias: Value, slope: Value, ceiling: Value
) -> Value:
    return gain * gradient_sums(dy, x, mean, scale, gain, bias, slope, ceiling)[0]


class Tail(NamedTuple):
    """What is done to the normalised values: rectifier(gain * value + bias + addend)."""

    gain: Blob | None = None
    bias: Blob | None = None
    addend: Blob | None = None
    rectifier: Rectifier = LINEAR
    addend_propagates: bool = False


class Normalization(Layer):
    """Gives each channel a mean of 0 and a variance of 1, by the batch's statistics or, if frozen, by stored ones."""

    in_place = keeps_channels = True
    needs_top = False
    eps: float
    frozen: bool
    unbiased = False
    tail = Tail()  # the layer's own gain and bias, in forks that have them

    def configure(self, bottom: Blob, frozen: bool, eps: float) -> None:
        self.channels, self.frozen, self.eps = (*bottom.shape, 1, 1)[1], frozen, eps
        self.changes_blobs, self.is_channel_affine = not frozen, frozen and len(bottom.shape) > 1

    @property
    def needs_bottom(self) -> bool:  # type: ignore[override]
        return not self.frozen or self.tail.gain is not None

    def stored(self) -> tuple[Any, Any, Any]:
        """The stored means and variances, as vectors, and what to divide both by."""
        raise NotImplementedError

    def update(self, mean: np.ndarray, variance: np.ndarray, count: int) -> None:
        """Takes a batch's statistics into the stored ones."""
        raise NotImplementedError

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.require(
            (*bottom[0].shape, 1, 1)[1] == self.channels, f"bottom {bottom[0]} needs {self.channels} channels."
        )
        top[0].reshape(*bottom[0].shape)

    def channel_affine(self) -> tuple[np.ndarray, np.ndarray]:
        gain, bias = self.kernels.temporary((2, self.channels))
        self.kernels.apply(as_affine, (gain, bias), *self._frozen_statistics(), *self._vectors(self.tail, 2))
        return gain, bias

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.forward_with(self.tail, bottom[0], top[0])

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self.backward_with(self.tail, top[0], propagate_down[0], bottom[0])

    def _frozen_statistics(self) -> np.ndarray:
        def compute(allocate: Any) -> np.ndarray:
            statistics = allocate((2, self.channels))
            self.kernels.apply(stored_statistics, tuple(statistics), *self.stored(), self.eps)
            return statistics

        return self.kernels.derive((self, "statistics"), compute)

    def _statistics(self) -> np.ndarray:
        """The means, and the reciprocals of the deviations."""
        if self.frozen:
            return self._frozen_statistics()
        # A fused Scale's backward reads them even where this layer's own does not run.
        return self.hidden.setdefault("statistics", Blob("statistics", (2, self.channels))).values

    def _vectors(self, tail: Tail, axes: int) -> tuple[Any, Any]:
        gain, bias = (blob and per_channel(blob.values, axes) for blob in (tail.gain, tail.bias))
        return 1.0 if gain is None else gain, 0.0 if bias is None else bias

    def forward_with(self, tail: Tail, bottom: Blob, top: Blob, measure: bool = True) -> None:
        k, x, statistics = self.kernels, bottom.values, self._statistics()
        mean, scale = (per_channel(vector, x.ndim) for vector in statistics)
        if measure and not self.frozen and x.size:
            count, variance = x.size // self.channels, self.temporary(*mean.shape)
            sums = [per_channel(vector, x.ndim) for vector in self.zeros(2, self.channels)]
            first_pixel = x[tuple(slice(None if axis == 1 else 1) for axis in range(x.ndim))]
            k.copy(mean, first_pixel.reshape(mean.shape))
            k.add_sums(moments, sums, x, mean)
            k.apply(batch_statistics, (mean, variance, scale), *sums, mean, 1 / count, self.eps)
            if self.unbiased:
                k.apply(unbiased_scale, scale, variance, count / max(1, count - 1), self.eps)
            self.update(statistics[0], variance.reshape(-1), count)
        addend = tail.addend.values if tail.addend else 0.0
        k.apply(finish, top.values, x, mean, scale, *self._vectors(tail, x.ndim), addend, *tail.rectifier)

    def backward_with(self, tail: Tail, top: Blob, propagate: bool, bottom: Blob, show_inner: bool = False) -> None:
        """With `show_inner`, the top's diff ends as the tail's layers would leave it: the normalised values' own."""
        k, dy, rectifier = self.kernels, top.grads, tail.rectifier
        # With stored statistics and nothing fused, the gradient does not depend on x, which may be gone.
        x = bottom.values if self.needs_bottom or tail != self.tail else 0.0
        mean, scale = (per_channel(vector, dy.ndim) for vector in self._statistics())
        terms = x, mean, scale, *self._vectors(tail, dy.ndim)
        sums = [per_channel(vector, dy.ndim) for vector in self.zeros(2, self.channels)]
        learning = [(blob, total) for blob, total in zip((tail.bias, tail.gain), sums) if blob and blob.learns]
        if tail.addend:
            passed = tail.addend.grads if tail.addend_propagates else self.temporary(*dy.shape)
            k.add_sums(branch_gradient_sums, sums, dy, top.values, *terms[:3], *rectifier, outputs=passed)
            dy, rectifier = passed, LINEAR
        elif learning or not self.frozen:
            k.add_sums(gradient_sums, sums, dy, *terms, *rectifier)
        for blob, total in learning:
            k.apply(add, per_channel(blob.grads, dy.ndim), per_channel(blob.grads, dy.ndim), total)
        if propagate and dy.size:
            share = 0 if self.frozen else self.channels / dy.size
            if self.unbiased and 0 < share < 1:
                k.apply(multiply_add, sums[1], sums[1], 1 / (1 - share), 0.0)
            k.apply(input_gradient, bottom.grads, dy, *terms, *rectifier, *sums, share)
        if show_inner:
            k.apply(inner_gradient, top.grads, dy, *terms, *rectifier)


@register()
class BatchNorm(Normalization):
    """Normalises each channel. Its blobs are running sums of the means and variances, and the sums' total weight.

    NVCaffe's form, with `scale_bias` or a filler, stores plain averages and has a gain and a bias as well.
    """

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.batch_norm_param
        frozen = param.use_global_stats if param.HasField("use_global_stats") else self.phase == caffe_pb2.TEST
        self.configure(bottom[0], frozen, param.eps)
        self.unbiased = param.unbiased
        for shape in [self.channels], [self.channels], [1]:
            self.add_blob(shape).learns = False
        if param.scale_bias or param.HasField("scale_filler") or param.HasField("bias_filler"):
            gain = self.add_blob([self.channels], param.scale_filler if param.HasField("scale_filler") else None, 1)
            self.tail = Tail(gain, self.add_blob([self.channels], param.bias_filler))

    def arrange_loaded(self, arrays: list[Any]) -> list[Any]:
        """Older DIGITS files have the gain and bias first, so the blob with one value comes last."""
        is_old = len(arrays) == 5 and all(a is not None for a in arrays) and arrays[4].size == 1 != arrays[2].size
        return arrays[2:] + arrays[:2] if is_old else arrays

    @property
    def lacks_statistics(self) -> bool:
        return self.frozen and not self.blobs[1 if self.tail.gain else 2].read().any()

    def stored(self) -> tuple[Any, Any, Any]:
        return self.blobs[0].values, self.blobs[1].values, 1.0 if self.tail.gain else self.blobs[2].values

    def update(self, mean: np.ndarray, variance: np.ndarray, count: int) -> None:
        k, fraction = self.kernels, self.param.batch_norm_param.moving_average_fraction
        means, variances, weight = (blob.values for blob in self.blobs[:3])
        unbiased = count / max(1, count - 1)
        if self.tail.gain:
            k.apply(average, (means, variances), means, variances, mean, variance, weight, fraction, unbiased)
        else:
            k.apply(blend, means, means, mean, fraction, 1.0)
            k.apply(blend, variances, variances, variance, fraction, unbiased)
        k.apply(multiply_add, weight, weight, fraction, 1.0)


def average(
    means: Value, variances: Value, mean: Value, variance: Value, weight: Value, fraction: Value, unbiased: Value
) -> Pair:
    """The first batch replaces the initial zeros."""
    kept = where(weight == 0, 0, fraction)
    return kept * means + (1 - kept) * mean, kept * variances + (1 - kept) * variance * unbiased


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
