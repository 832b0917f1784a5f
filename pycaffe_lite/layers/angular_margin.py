"""SphereFace's class scores, which demand a margin between the angles of the right class and of the others."""

import math

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels import recording
from pycaffe_lite.kernels.formulas import add, multiply, multiply_add
from pycaffe_lite.kernels.scalar import Value, exp, log, maximum, sqrt, where
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.labels import check_indices, one_hot
from pycaffe_lite.layers.registry import register

TINY = 1e-30  # keeps a vector of zeros from giving NaN
MOST_TURNS = 3  # of cos(mθ), for m up to 4


def unit(weight: Value, square: Value) -> Value:
    return weight / sqrt(maximum(TINY, square))


def annealed(passes: Value, base: Value, gamma: Value, power: Value, least: Value) -> Value:
    return maximum(least, base * exp(-power * log(1 + gamma * passes)))


def falling_cosine(c: Value, m: Value, *turns: Value) -> tuple[Value, Value]:
    """cos(mθ) and its slope in c = cos θ, unfolded at each of its `turns` so that it keeps falling as θ grows."""
    value = where(m == 2, 2 * c * c - 1, where(m == 3, (4 * c * c - 3) * c, 8 * c * c * (c * c - 1) + 1))
    slope = where(m == 2, 4 * c, where(m == 3, 12 * c * c - 3, (32 * c * c - 16) * c))
    sign: Value = 1
    drop: Value = 0
    for turn in turns:
        sign, drop = where(c < turn, -sign, sign), where(c < turn, drop + 2, drop)
    return sign * value - drop, sign * slope


def right_score(score: Value, label: Value, class_index: Value) -> Value:
    return score * one_hot(label, class_index)


def margin_terms(score: Value, square: Value, mix: Value, *curve: Value) -> tuple[Value, Value, Value]:
    """From a sample's plain score for its class: the new score, and the gradient's factors on the weights and on x."""
    length = sqrt(maximum(TINY, square))
    value, slope = falling_cosine(score / length, *curve)
    on_x = (value - slope * score / length) / length
    size = sqrt(slope * slope + on_x * on_x)
    return (mix * score + length * value) / (1 + mix), (mix + slope / size) / (1 + mix), on_x / size / (1 + mix)


def with_right_score(score: Value, new: Value, label: Value, class_index: Value) -> Value:
    return where(one_hot(label, class_index) > 0, new, score)


def scaled_if_right(dy: Value, factor: Value, label: Value, class_index: Value) -> Value:
    return with_right_score(dy, dy * factor, label, class_index)


@register()
class MarginInnerProduct(Layer):
    """|x| cos θ for each class, and for the labelled class a mixture of that with |x| cos mθ. From SphereFace.

    Each pass first scales the classes' weights to length 1. A second top takes lambda, the plain score's weight in the
    mixture. As in the fork, the weights get a plain inner product's gradient, and the two factors in the gradient of
    |x| cos mθ are scaled so that their squares sum to 1.
    """

    bottoms, tops = (2, 2), (1, 2)
    needs_top = False
    changes_blobs = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.margin_inner_product_param
        self.require(param.num_output, "num_output must be set to the number of classes.")
        self.require(param.gamma >= 0 and param.iteration >= 0, "gamma and iteration must not be negative.")
        self.axis = bottom[0].axis(param.axis)
        self.require(bottom[0].count_from(self.axis), f"bottom {bottom[0]} is empty.")
        self.weight = self.add_blob((param.num_output, bottom[0].count_from(self.axis)), param.weight_filler)
        self.state = [Blob("passes", (1,))]
        self.state[0].data_tensor.fill_with(lambda shape: np.full(shape, param.iteration, np.float32))
        self.multiple = m = param.type + 1
        self.curve = m, *(math.cos(math.pi * turn / m) if turn < m else -2 for turn in range(1, MOST_TURNS + 1))

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        (x, labels), (classes, width) = bottom, self.weight.shape
        self.samples = math.prod(x.shape[: self.axis])
        fits = x.count_from(self.axis) == width and labels.count == self.samples
        self.require(fits, f"bottoms {x} and {labels} must have {width} values and one label a sample.")
        top[0].reshape(*x.shape[: self.axis], classes)
        for blob in top[1:]:
            blob.reshape(1)

    def multiplications(self, bottom: Blobs, top: Blobs) -> int:
        return self.samples * self.weight.count

    def _rows(self, array: np.ndarray, width: int) -> np.ndarray:
        return self.kernels.dense(array).reshape(self.samples, width)

    def _labels(self, bottom: Blobs) -> tuple[np.ndarray, np.ndarray]:
        return self._rows(bottom[1].values, 1), self.kernels.constant(np.arange(self.weight.shape[0]))

    def _squares(self, rows: np.ndarray) -> np.ndarray:
        squares = self.zeros(len(rows), 1)
        self.kernels.add_sums(multiply, squares, rows, rows)
        return squares

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        k, param, weights = self.kernels, self.param.margin_inner_product_param, self.weight.values
        passes, mix = self.state[0].values, top[1].values if len(top) == 2 else self.temporary(1)
        k.apply(add, passes, passes, 1.0)
        k.apply(annealed, mix, passes, param.base, param.gamma, param.power, param.lambda_min)
        k.apply(unit, weights, weights, self._squares(weights))
        x = self._rows(bottom[0].values, weights.shape[1])
        with k.writing(top[0].values, contiguous=True) as dense:
            y = dense.reshape(self.samples, len(weights))
            k.matrix_product(y, x, weights.T)
            if self.multiple > 1:
                scores, factors = self.zeros(self.samples, 1), self.saved("factors", (2, self.samples, 1))
                k.add_sums(right_score, scores, y, *self._labels(bottom))
                k.apply(margin_terms, (scores, *factors), scores, self._squares(x), mix, *self.curve)
                k.apply(with_right_score, y, y, scores, *self._labels(bottom))
        recording.on_host(lambda: check_indices(self, bottom[1], len(weights)))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, (classes, width) = self.kernels, self.weight.shape
        x, dy = self._rows(bottom[0].values, width), self._rows(top[0].grads, classes)
        if self.weight.learns:
            k.matrix_product(self.weight.grads, dy.T, x, add=True)
        if not propagate_down[0]:
            return
        with k.writing(bottom[0].grads, contiguous=True) as dense:
            dx = dense.reshape(x.shape)
            if self.multiple == 1:
                k.matrix_product(dx, dy, self.weight.values)
                return
            on_weights, on_x = self.saved("factors", (2, self.samples, 1))
            scaled, right = self.temporary(*dy.shape), self.zeros(self.samples, 1)
            k.apply(scaled_if_right, scaled, dy, on_weights, *self._labels(bottom))
            k.matrix_product(dx, scaled, self.weight.values)
            k.add_sums(right_score, right, dy, *self._labels(bottom))
            k.apply(multiply, right, right, on_x)
            k.apply(multiply_add, dx, x, right, dx)
