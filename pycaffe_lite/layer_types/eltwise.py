"""Layers that combine blobs of one shape, or hand one blob to several readers."""

from pycaffe_lite.kernels.formulas import add, multiply
from pycaffe_lite.kernels.scalar import Value, where
from pycaffe_lite.layer_types.base import MANY, Blobs, Flags, Layer
from pycaffe_lite.layer_types.registry import register
from pycaffe_lite.proto import caffe_pb2

PROD, SUM, MAX = (caffe_pb2.EltwiseParameter.EltwiseOp.Value(name) for name in ("PROD", "SUM", "MAX"))


def weighted_sum(a: Value, a_weight: Value, b: Value, b_weight: Value) -> Value:
    return a * a_weight + b * b_weight


def larger(best: Value, best_number: Value, x: Value, number: Value) -> tuple[Value, Value]:
    return where(x > best, x, best), where(x > best, number, best_number)


def if_chosen(dy: Value, chosen: Value, number: Value) -> Value:
    return where(chosen == number, dy, 0)


@register()
class Eltwise(Layer):
    """The sum, product or maximum of its bottoms."""

    bottoms = 2, MANY
    in_place = keeps_channels = True
    needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.eltwise_param
        self.operation, self.weights = param.operation, list(param.coeff) or [1.0] * len(bottom)
        self.require(len(self.weights) == len(bottom), f"it has {len(bottom)} bottoms and {len(param.coeff)} coeffs.")
        self.require(self.operation != PROD or not param.coeff, "a product takes no coeff.")
        self.needs_bottom, self.is_sum = self.operation == PROD, self.operation == SUM and self.weights == [1, 1]

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.require_same_shapes(bottom)
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        k, y, (first, second, *rest) = self.kernels, top[0].values, [blob.values for blob in bottom]
        if self.operation == SUM:
            k.apply(weighted_sum, y, first, self.weights[0], second, self.weights[1])
            for x, weight in zip(rest, self.weights[2:]):
                k.apply(weighted_sum, y, y, 1.0, x, weight)
        elif self.operation == PROD:
            for i, x in enumerate([second, *rest]):
                k.apply(multiply, y, y if i else first, x)
        else:  # a tie goes to the second bottom, and never to a later one
            chosen = self.saved("chosen", y.shape)
            k.apply(larger, (y, chosen), second, 1, first, 0)
            for number, x in enumerate(rest, 2):
                k.apply(larger, (y, chosen), y, chosen, x, number)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        k, dy = self.kernels, top[0].grads
        for i in reversed([i for i, wanted in enumerate(propagate_down) if wanted]):  # in place, the first's diff is dy
            dx = bottom[i].grads
            if self.operation == MAX:
                k.apply(if_chosen, dx, dy, self.saved("chosen", dy.shape), i)
            elif self.operation == PROD:
                for j, other in enumerate(bottom[:i] + bottom[i + 1 :]):
                    k.apply(multiply, dx, dx if j else dy, other.values)
            else:
                k.apply(multiply, dx, dy, self.weights[i])


@register()
class Split(Layer):
    """One blob for several readers, whose gradients it sums. The net inserts these itself."""

    tops = 1, MANY
    keeps_channels = True
    needs_bottom = needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        for blob in top:
            blob.reshape(*bottom[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for blob in top:
            if blob.data_tensor is not bottom[0].data_tensor:  # as it usually is
                self.kernels.copy(blob.values, bottom[0].values)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        # The plan may have had some readers add their gradients straight into the bottom's.
        total = bottom[0].diff_tensor
        first, *others = sorted(dict.fromkeys(blob.diff_tensor for blob in top), key=lambda part: part is not total)
        if not others:
            self.kernels.copy(total.array, first.array)
        for i, part in enumerate(others):
            self.kernels.apply(add, total.array, total.array if i else first.array, part.array)


@register()
class Silence(Layer):
    """Reads blobs, so that they are not outputs."""

    bottoms, tops = (1, MANY), (0, 0)
    needs_bottom = False

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        for blob, propagate in zip(bottom, propagate_down):
            if propagate:
                self.kernels.fill(blob.grads, 0)
