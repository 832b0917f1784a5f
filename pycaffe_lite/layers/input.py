"""Layers whose data comes from the user's program or from a filler."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from pycaffe_lite.kernels.formulas import add
from pycaffe_lite.layers.base import MANY, Blobs, Flags, Layer
from pycaffe_lite.layers.fillers import make_filler
from pycaffe_lite.layers.registry import register
from pycaffe_lite.proto import caffe_pb2

Item = TypeVar("Item")


class Source(Layer):
    bottoms, tops = (0, 0), (1, MANY)
    needs_bottom = needs_top = False

    def for_each_top(self, items: Sequence[Item], what: str) -> list[Item]:
        """One item serves all tops."""
        count = len(self.param.top)
        self.require(
            len(items) in (1, count), f"it has {count} tops and {len(items)} {what}s.", "Give one, or one each."
        )
        return list(items) * (count // len(items))


@register()
class Input(Source):
    """Blobs that the user fills."""

    leaves_tops = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        if shapes := self.param.input_param.shape:
            for blob, shape in zip(top, self.for_each_top(shapes, "shape")):
                blob.reshape(*shape.dim)


@register()
class DummyData(Source):
    """Blobs from fillers. Constant ones are filled once, and the others on every pass."""

    leaves_tops = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.dummy_data_param
        if param.shape:
            shapes = [tuple(shape.dim) for shape in self.for_each_top(param.shape, "shape")]
        else:
            names = "num", "channels", "height", "width"
            shapes = list(zip(*(self.for_each_top(getattr(param, name), f"{name} value") for name in names)))
        self.fillers = self.for_each_top(param.data_filler or [caffe_pb2.FillerParameter()], "data_filler")
        self.on_host = any(filler.type != "constant" for filler in self.fillers)
        for i, (blob, shape, filler) in enumerate(zip(top, shapes, self.fillers)):
            blob.reshape(*shape)
            blob.data_tensor.fill_with(make_filler(filler, shape, self.seed, i))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for i, (blob, filler) in enumerate(zip(top, self.fillers)):
            if filler.type != "constant":
                blob.write(make_filler(filler, blob.shape, self.seed, i, self.passes + 1)(blob.shape))


@register()
class MemoryData(Source):
    """Batches from the arrays given to `net.set_input_arrays`, in order."""

    tops = 2, 2
    on_host = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.memory_data_param
        self.shape = param.batch_size, param.channels, param.height, param.width
        self.require(all(self.shape), "batch_size, channels, height and width must all be set, and positive.")
        self.arrays: tuple[np.ndarray, np.ndarray] | None = None
        top[0].reshape(*self.shape)
        top[1].reshape(self.shape[0])

    def set_arrays(self, data: np.ndarray, labels: np.ndarray) -> None:
        """The arrays are not copied, so later changes to them count."""
        data, labels, batch = np.asarray(data), np.asarray(labels), self.shape[0]
        self.require(data.shape[1:] == self.shape[1:], f"the data is {data.shape}, but a batch is {self.shape}.")
        self.require(labels.size == len(data), f"there are {len(data)} samples and {labels.size} labels.")
        self.require(len(data) and not len(data) % batch, f"{len(data)} samples are not whole batches of {batch}.")
        if self.arrays:  # the first arrays go on from where a restored snapshot left off
            self.go_to_pass(0)
        self.arrays = data, labels.reshape(-1, 1, 1, 1)  # Caffe's labels too gain these axes once they are filled

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        if self.arrays is None:
            raise self.error("it has no data yet.", "Call net.set_input_arrays(data, labels) first.")
        first = self.passes * self.shape[0] % len(self.arrays[0])
        for blob, array in zip(top, self.arrays):
            blob.reshape(self.shape[0], *array.shape[1:])
            blob.write(array[first : first + self.shape[0]])


@register()
class Parameter(Source):
    """A learned blob as a top."""

    tops = 1, 1

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.add_blob(self.param.parameter_param.shape.dim)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape(*self.blobs[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.kernels.copy(top[0].values, self.blobs[0].values)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self.kernels.apply(add, self.blobs[0].grads, self.blobs[0].grads, top[0].grads)
