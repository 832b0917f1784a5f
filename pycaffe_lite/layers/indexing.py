"""Layers that read or write at indices, and one that finds them: Gather, Scatter and TopK."""

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.layers.base import Blobs, Flags, Layer
from pycaffe_lite.layers.registry import register
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.tensor import Shape

SLICES, ELEMENTS, TUPLES = (caffe_pb2.GatherParameter.Indexing.Value(name) for name in ("SLICES", "ELEMENTS", "TUPLES"))
LARGEST_INDEX = 1 << 24  # float32 counts exactly this far
LONG_ROW = 512  # from this length, TopK gains by a call for each row
_COMBINATIONS: dict[str, np.ufunc] = {"ADD": np.add, "MUL": np.multiply, "MAX": np.maximum, "MIN": np.minimum}

Index = tuple[np.ndarray | slice, ...]


def numpy_index(indices: np.ndarray, indexing: int, axis: int) -> Index:
    """What picks the indexed values from an array, for a GatherParameter's `indexing` and an `axis` from the front."""
    if indexing == SLICES:
        return *[slice(None)] * axis, indices
    if indexing == TUPLES:
        return *np.indices(indices.shape[:-1], sparse=True)[:axis], *np.moveaxis(indices, -1, 0)
    places = np.indices(indices.shape, sparse=True)
    return *places[:axis], indices, *places[axis + 1 :]


class Indexing(Layer):
    """Its second bottom holds indices into its first. Negative ones count from the end."""

    on_host = True
    needs_top = False
    settings: caffe_pb2.GatherParameter | caffe_pb2.ScatterParameter

    def has_gradient(self, bottom_index: int) -> bool:
        return bottom_index != 1

    def picked_shape(self, x: Blob, indices: Blob) -> Shape:
        self.axis = axis = x.axis(self.settings.axis)
        self.sizes = x.shape[axis : axis + 1]
        if self.settings.indexing == SLICES:
            return x.shape[:axis] + indices.shape + x.shape[axis + 1 :]
        misfit = f"indices {indices} do not fit bottom {x}."
        if self.settings.indexing == ELEMENTS:
            self.require(len(indices.shape) == len(x.shape), misfit)
            self.require(all(indices.shape[i] <= size for i, size in enumerate(x.shape) if i != axis), misfit)
            return indices.shape
        self.require(len(indices.shape) > axis and indices.shape[:axis] == x.shape[:axis], misfit)
        end = axis + indices.shape[-1]
        self.require(axis < end <= len(x.shape), misfit)
        self.sizes = x.shape[axis:end]
        return indices.shape[:-1] + x.shape[end:]

    def index(self, indices: Blob) -> Index:
        self.require(max(self.sizes) <= LARGEST_INDEX, f"an indexed axis is longer than {LARGEST_INDEX:,}.")
        values, sizes = indices.read(), np.squeeze(self.sizes)
        is_inside = (values >= -sizes) & (values < sizes)
        if not is_inside.all():
            size = np.broadcast_to(sizes, values.shape)[~is_inside][0]
            raise self.error(f"index {values[~is_inside][0]:g} in {indices.name!r} is outside {-size} to {size - 1}.")
        return numpy_index(values.astype(np.intp), self.settings.indexing, self.axis)


@register()
class Gather(Indexing):
    """The values of the first bottom at the indices in the second. Negative indices count from the end."""

    bottoms = 2, 2

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = self.param.gather_param
        top[0].reshape(*self.picked_shape(*bottom))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        top[0].write(bottom[0].read()[self.index(bottom[1])])

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        zeros = np.zeros(bottom[0].shape, np.float32)
        bottom[0].write_diff(scatter(zeros, self.index(bottom[1]), top[0].read_diff(), "ADD"))


def scatter(x: np.ndarray, index: Index, updates: np.ndarray, operation: str) -> np.ndarray:
    """A copy of x, for the name of a ScatterParameter's `operation`."""
    y = np.array(x)
    if operation == "REPLACE":
        y[index] = updates
    else:
        _COMBINATIONS[operation].at(y, index, updates)  # type: ignore[arg-type]
    return y


@register()
class Scatter(Indexing):
    """The first bottom, with the third's values put at the indices in the second. Only REPLACE and ADD run backward."""

    bottoms = 3, 3

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = param = self.param.scatter_param
        self.operation, shape = param.Operation.Name(param.operation), self.picked_shape(*bottom[:2])
        self.require(bottom[2].shape == shape, f"the new values {bottom[2]} must be {shape}.")
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        top[0].write(scatter(bottom[0].read(), self.index(bottom[1]), bottom[2].read(), self.operation))

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self.require(self.operation in ("REPLACE", "ADD"), f"operation {self.operation} has no backward pass.")
        index, dy = self.index(bottom[1]), top[0].read_diff()
        dx, d_updates = dy, dy[index]
        if self.operation == "REPLACE":  # where an index repeats, only the value that stayed has a gradient
            numbers = np.arange(bottom[2].count).reshape(bottom[2].shape)
            sources = scatter(np.full(dy.shape, -1), index, numbers, "REPLACE")
            dx, d_updates = np.where(sources < 0, dy, 0), np.where(sources[index] == numbers, d_updates, 0)
        for i, gradient in (0, dx), (2, d_updates):
            if propagate_down[i]:
                bottom[i].write_diff(gradient)


@register()
class TopK(Layer):
    """The `k` largest values along `axis`, best first. A second top takes their indices; the lower wins a tie."""

    tops = 1, 2
    on_host = True
    needs_top = False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        param, shape = self.param.top_k_param, list(bottom[0].shape)
        self.axis = bottom[0].axis(param.axis)
        self.require(param.k <= shape[self.axis], f"k {param.k} is more than axis {self.axis} of {bottom[0]} holds.")
        self.require(shape[self.axis] <= LARGEST_INDEX, f"axis {self.axis} is longer than {LARGEST_INDEX:,}.")
        shape[self.axis] = param.k
        for blob in top:
            blob.reshape(*shape)

    def _indices(self, x: np.ndarray) -> np.ndarray:
        param = self.param.top_k_param
        keys = np.moveaxis(x if param.smallest else -x, self.axis, -1)
        indices = np.empty((*keys.shape[:-1], param.k), np.intp)
        if param.k and keys.shape[-1] >= LONG_ROW:  # sort only those that can be among the best
            for at in np.ndindex(keys.shape[:-1]):
                row = keys[at]
                close = np.flatnonzero(~(row > np.partition(row, param.k - 1)[param.k - 1]))
                indices[at] = close[row[close].argsort(kind="stable")[: param.k]]
        else:
            indices[...] = keys.argsort(kind="stable")[..., : param.k]
        return np.moveaxis(indices, -1, self.axis)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        indices = self._indices(x := bottom[0].read())
        for blob, values in zip(top, [np.take_along_axis(x, indices, self.axis), indices]):
            blob.write(values)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        dx = np.zeros_like(x := bottom[0].read())
        np.put_along_axis(dx, self._indices(x), top[0].read_diff(), self.axis)
        bottom[0].write_diff(dx)
