"""Layers that multiply matrices: InnerProduct, Embed and MatMul."""

import math

import numpy as np

from pycaffe_lite.kernels.formulas import add, identity
from pycaffe_lite.kernels.geometry import Finish, Window
from pycaffe_lite.kernels.recording import weights_change
from pycaffe_lite.layers.arithmetic import broadcast_shape
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.labels import as_indices
from pycaffe_lite.layers.registry import register

# For many samples a convolution is quicker, at the cost of a packed copy of the weights.
MANY_SAMPLES, MOST_PACKED = 32, 1 << 24

POINT = Window((1,), (1,), (0,), (1,))


@register()
class InnerProduct(Layer):
    """y = x Wᵀ + b, with the axes of x from `axis` onward flattened."""

    needs_top = False
    replaces_gradients = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.inner_product_param
        self.require(param.num_output, "num_output must be set, and positive.")
        self.inputs, self.outputs = bottom[0].count_from(bottom[0].axis(param.axis)), param.num_output
        self.require(self.inputs, f"bottom {bottom[0]} is empty.")
        shape = (self.inputs, self.outputs) if param.transpose else (self.outputs, self.inputs)
        self.weight = self.add_blob(shape, param.weight_filler)
        self.bias = self.add_blob([self.outputs], param.bias_filler) if param.bias_term else None

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        axis = bottom[0].axis(self.param.inner_product_param.axis)
        if (found := bottom[0].count_from(axis)) != self.inputs:
            raise self.error(
                f"bottom {bottom[0]} has {found} values a sample, but the weights take {self.inputs}.",
                hint="Resize the input to the size this net was built for.",
            )
        self.samples = math.prod(bottom[0].shape[:axis])
        top[0].reshape(*bottom[0].shape[:axis], self.outputs)

    def multiplications(self, bottom: Blobs, top: Blobs) -> int:
        return self.samples * self.weight.count

    def _rows(self, array: np.ndarray, width: int) -> np.ndarray:
        return self.kernels.dense(array).reshape(self.samples, width)

    def _by_output(self, weights: np.ndarray) -> np.ndarray:
        return weights.T if self.param.inner_product_param.transpose else weights

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        k = self.kernels
        with k.writing(top[0].values, contiguous=True) as y:
            x, y = self._rows(bottom[0].values, self.inputs), self._rows(y, self.outputs)
            weights, bias = self._by_output(self.weight.values), self.bias.values if self.bias else None
            if self.samples >= MANY_SAMPLES and self.weight.count <= MOST_PACKED and not weights_change():
                k.convolve(y[..., None], x[..., None], weights[..., None], POINT, 1, Finish(bias))
                return
            k.matrix_product(y, x, weights.T)
            if bias is not None:
                k.apply(add, y, y, bias)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, weight, dy = self.kernels, self.weight, self._rows(top[0].grads, self.outputs)
        if self.bias and self.bias.learns:
            k.add_sums(identity, self.bias.grads, dy)
        if propagate_down[0]:
            with k.writing(bottom[0].grads, contiguous=True, update=bottom[0].accumulates) as dx:
                k.matrix_product(self._rows(dx, self.inputs), dy, self._by_output(weight.values), bottom[0].accumulates)
        if weight.learns:
            x = self._rows(bottom[0].values, self.inputs)
            factors = (x.T, dy) if self.param.inner_product_param.transpose else (dy.T, x)
            k.matrix_product(weight.grads, *factors, weight.accumulates)


@register()
class Embed(Layer):
    """An inner product with one-hot inputs, which are given as indices: a table of word vectors."""

    on_host = True
    needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.embed_param
        self.require(param.num_output and param.input_dim, "num_output and input_dim must be set, and positive.")
        self.weight = self.add_blob((param.input_dim, param.num_output), param.weight_filler)
        self.bias = self.add_blob([param.num_output], param.bias_filler) if param.bias_term else None

    def has_gradient(self, bottom_index: int) -> bool:
        return False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape(*bottom[0].shape, self.weight.shape[1])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        vectors = self.weight.read()[as_indices(self, bottom[0], self.weight.shape[0], "index")]
        top[0].write(vectors + self.bias.read() if self.bias else vectors)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        indices = as_indices(self, bottom[0], self.weight.shape[0], "index").ravel()
        dy = top[0].read_diff().reshape(len(indices), self.weight.shape[1])
        if self.weight.learns:
            np.add.at(dw := self.weight.read_diff(), indices, dy)
            self.weight.write_diff(dw)
        if self.bias and self.bias.learns:
            self.bias.write_diff(self.bias.read_diff() + dy.sum(0))


MOST_PRODUCTS = 1 << 14  # MatMul makes a kernel call for each


@register()
class MatMul(Layer):
    """Matrix products over the last two axes of two bottoms, whose other axes broadcast."""

    bottoms = 2, 2
    needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.mat_mul_param
        self.transposed = param.transpose_a, param.transpose_b
        self.require(all(len(blob.shape) > 1 and blob.count for blob in bottom), "each bottom must hold matrices.")
        (rows, self.depth), (depth, columns) = (
            blob.shape[-2:][:: -1 if flag else 1] for blob, flag in zip(bottom, self.transposed)
        )
        self.require(depth == self.depth, f"the matrices of {bottom[0]} and {bottom[1]} cannot be multiplied.")
        self.stack = broadcast_shape(self, bottom, [blob.shape[:-2] for blob in bottom])
        self.require(math.prod(self.stack) <= MOST_PRODUCTS, f"it has more than {MOST_PRODUCTS:,} pairs of matrices.")
        top[0].reshape(*self.stack, rows, columns)

    def multiplications(self, bottom: Blobs, top: Blobs) -> int:
        return top[0].count * self.depth

    def _matrices(self, array: np.ndarray, transposed: bool = False) -> list[np.ndarray]:
        """The one for each product."""
        array = array.swapaxes(-1, -2) if transposed else array
        array = array[(None,) * (len(self.stack) + 2 - array.ndim)]
        return [array[tuple(i % size for i, size in zip(at, array.shape))] for at in np.ndindex(*self.stack)]

    def _factors(self, bottom: Blobs) -> list[list[np.ndarray]]:
        return [self._matrices(self.kernels.dense(blob.values), flag) for blob, flag in zip(bottom, self.transposed)]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        with self.kernels.writing(top[0].values, contiguous=True) as y:
            for matrices in zip(self._matrices(y), *self._factors(bottom)):
                self.kernels.matrix_product(*matrices)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, (left, right), gradients = (
            self.kernels,
            self._factors(bottom),
            self._matrices(self.kernels.dense(top[0].grads)),
        )
        for i in (i for i, wanted in enumerate(propagate_down) if wanted):
            with k.writing(bottom[i].grads, contiguous=True) as dx:
                k.fill(dx, 0)
                for total, dy, a, b in zip(self._matrices(dx, self.transposed[i]), gradients, left, right):
                    k.matrix_product(total, *(a.T, dy) if i else (dy, b.T), add=True)
