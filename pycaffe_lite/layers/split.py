"""Split, which hands one blob to several readers, and Silence, which reads it for none."""

from pycaffe_lite.kernels.formulas import add
from pycaffe_lite.kernels.scalar import Value
from pycaffe_lite.layers.base import MANY, Blobs, Flags, Layer
from pycaffe_lite.layers.elementwise import Elementwise, Values
from pycaffe_lite.layers.registry import register


@register()
class Split(Elementwise):
    """One blob for several readers, whose gradients it sums. The net inserts these itself."""

    tops = 1, MANY
    keeps_channels = True
    needs_bottom = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        for blob in top:
            blob.reshape(*bottom[0].shape)
            blob.images = bottom[0].images

    def value(self, operands: Values, constants: Values) -> Value:
        return operands[0]

    def gradients(self, dy: Value, y: Value, operands: Values, constants: Values) -> Values:
        return [dy]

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
