"""Making a model's layers hold for other input sizes, or else refuse them.

Arithmetic on shapes is worked out while a model is read, so its layers may hold only for the sizes that they were read
for. The model is therefore read for other sizes too. Where the layers come out the same but for Reshape's dims and
repeated constants, the net can take any. Where they do not, a first layer refuses other sizes.
"""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.interchange.builder import LayerAndWeights
from pycaffe_lite.onnx.batch_axis import BatchAxes
from pycaffe_lite.onnx.model import Input, Model
from pycaffe_lite.onnx.operators.builder import reshape_dims
from pycaffe_lite.onnx.translation import Folded, Translation
from pycaffe_lite.tensor import Shape

Shapes = dict[str, Shape]

# Batch sizes to compare. These two differ in their halves, their parity, and their minimum with any other size.
OTHER_BATCHES = 1, 6
EXTRA_ROWS = 5


def input_shapes(inputs: list[Input], first_shape: Sequence[int] | None) -> Shapes:
    """An open size takes that of its namesake in the first input. An open batch is otherwise 1."""
    shapes: Shapes = {}
    named: dict[int | str, int] = {}
    if first_shape and inputs:
        shapes[inputs[0].name] = tuple(first_shape)
        named = {name: size for name, size in zip(inputs[0].sizes or (), first_shape) if name and isinstance(name, str)}
    for name, _, declared in inputs[len(shapes) :]:
        sizes = [named.get(size, size) for size in declared or ()]
        if declared is None or any(isinstance(size, str) for size in sizes[1:]):
            hint = "Give it with --input-shape 1,3,224,224, or input_shape=(1, 3, 224, 224)."
            raise CaffeError(f"the file leaves the size of input {name!r} open.", hint=hint)
        shapes[name] = tuple(1 if isinstance(size, str) else size for size in sizes)
    return shapes


def _is_same(a: np.ndarray, b: np.ndarray) -> bool:
    return a.__array_interface__ == b.__array_interface__ or np.array_equal(a, b, equal_nan=True)


def _repeated_axis(arrays: list[np.ndarray], batches: list[int]) -> int | None:
    """The axis along which each array is one block, repeated as often as its batch has samples."""
    for axis in range(arrays[0].ndim):
        if arrays[0].shape[axis] % batches[0] == 0:
            block = np.split(arrays[0], batches[0], axis)[0]
            if all(_is_same(np.concatenate([block] * count, axis), array) for array, count in zip(arrays, batches)):
                return axis
    return None


class Resizable:
    """A model's `translation` for the given shapes, made to hold for as many others as it can."""

    def __init__(self, model: Model, first_shape: Sequence[int] | None) -> None:
        self.model, self.shapes = model, input_shapes(model.inputs, first_shape)
        self._open = {each.name: _open_axes(each, len(self.shapes[each.name])) for each in model.inputs}
        self._batched = [name for name, axes in self._open.items() if 0 in axes]
        self._is_batch_open = bool(self._batched)
        if not self._is_batch_open:
            self._use_the_files_batch()
        self._folded: Folded = {}
        self.translation = Translation(model, self.shapes, self._folded)
        self._builder = self.translation.builder
        self._samples = [self._builder.shapes]  # the blobs' shapes at each size that the layers are known to hold for
        self._repeated: dict[str, int] = {}  # constants with a copy for each sample, and along which axis
        self._takes_any_batch = not self._batched or (
            self._try_batches() if self._is_batch_open else self._follow_batch()
        )
        at_another_batch = self._samples[-1]
        self._takes_any_image = self._try_images()
        self._require_open_lengths()
        self._open_the_layers()
        self._builder.shapes |= at_another_batch  # at a batch of 1, patterns would see shapes agree by chance

    def _use_the_files_batch(self) -> None:
        """Its constants may hold the batch size, so it is read at that size whatever is asked for."""
        firsts = {each.name: each.sizes[0] for each in self.model.inputs if each.sizes}
        self._batched = [name for name, size in firsts.items() if size == next(iter(firsts.values()))]
        self.shapes |= {name: (int(firsts[name]), *self.shapes[name][1:]) for name in self._batched}

    @property
    def _batch(self) -> int:
        return self.shapes[self._batched[0]][0]

    def _read(self, shapes: Shapes, extra_rows: int = 0) -> Translation | None:
        try:
            return Translation(self.model, shapes, self._folded, extra_rows)
        except CaffeError:
            return None

    def _try_batches(self) -> bool:
        batches = [size for size in OTHER_BATCHES if size != self._batch]
        others = [
            self._read(self.shapes | {name: (size, *self.shapes[name][1:]) for name in self._batched})
            for size in batches
        ]
        return self._accept(others, [self._batch, *batches])

    def _follow_batch(self) -> bool:
        found = BatchAxes(self._builder, [self.translation.inputs[name] for name in self._batched], self._batch)
        if not (found.keeps_samples_apart and self._accept_shapes([found.shapes_at_twice_the_batch()])):
            return False
        self._repeated = found.repeated
        return True

    def _try_images(self) -> bool:
        """A multiple of each open side suits any net that takes other sizes. One more pixel shows rounding."""
        if not any(axis for axes in self._open.values() for axis in axes):
            return True
        multiple, odd = ({name: list(shape) for name, shape in self.shapes.items()} for _ in range(2))
        for name, axes in self._open.items():
            for axis in filter(None, axes):
                multiple[name][axis] *= 2 + axis % 2
                odd[name][axis] += 1
        first, second = (self._read({name: tuple(sizes) for name, sizes in each.items()}) for each in (multiple, odd))
        return self._accept([first, second] if second else [first])

    def _require_open_lengths(self) -> None:
        if self._builder.has_lists and not self._accept([self._read(self.shapes, EXTRA_ROWS)]):
            message = (
                "it works out shapes from the number of boxes that NonMaxSuppression keeps, which is not supported."
            )
            raise CaffeError(message, where=self.model.where, hint="Export the network without its post-processing.")

    def _accept(self, readings: list[Translation | None], batches: list[int] | None = None) -> bool:
        """Whether the layers hold for these readings too. If so, their shapes are kept."""
        others = [each for each in readings if each and each.outputs == self.translation.outputs]
        if len(others) < len(readings) or any(len(each.builder.layers) != len(self._builder.layers) for each in others):
            return False
        repeated = {}
        for layers in zip(self._builder.layers, *(each.builder.layers for each in others)):
            if all(_is_same_layer(layers[0], other) for other in layers[1:]):
                continue
            if not batches or any(param.type != "Parameter" for param, _ in layers):
                return False
            if (axis := _repeated_axis([arrays[0] for _, arrays in layers], batches)) is None:
                return False
            repeated[layers[0].param.top[0]] = axis
        if not self._accept_shapes([each.builder.shapes for each in others]):
            return False
        self._repeated |= repeated
        return True

    def _accept_shapes(self, others: list[Shapes]) -> bool:
        reshapes = [param for param, _ in self._builder.layers if param.type == "Reshape"]
        changes = (
            [(each[param.bottom[0]], each[param.top[0]]) for each in self._samples + others] for param in reshapes
        )
        if any(len({len(new) for _, new in each}) > 1 or reshape_dims(each).count(-1) > 1 for each in changes):
            return False
        self._samples += others
        return True

    def _open_the_layers(self) -> None:
        builder, renamed = self._builder, dict[str, str]()
        layers, builder.layers = builder.layers, []
        for layer in layers:
            param = layer.param
            param.bottom[:] = [renamed.get(name, name) for name in param.bottom]
            top, builder.scope = param.top[0], param.name
            if param.type == "Reshape":
                changes = [(each[param.bottom[0]], each[top]) for each in self._samples]
                if all(old == new for old, new in changes):
                    renamed[top] = param.bottom[0]
                    continue
                _set_dims(layer, reshape_dims(changes), len(changes[0][0]))
            if top in self._repeated:
                self._add_repeated(layer, self._repeated[top])
            else:
                builder.layers.append(layer)
        self.translation.outputs = {name: renamed.get(blob, blob) for name, blob in self.translation.outputs.items()}

    def _add_repeated(self, layer: LayerAndWeights, axis: int) -> None:
        block, samples = np.split(layer.arrays[0], self._batch, axis)[0], self.translation.inputs[self._batched[0]]
        builder, (name,) = self._builder, layer.param.top
        layer.param.top[0] = builder.blob_names.fresh(name)
        layer.param.parameter_param.shape.dim[:] = block.shape
        builder.append(layer.param, [block])
        bottoms = layer.param.top[0], samples
        builder.add_named(
            "BatchTile", builder.layer_names.fresh(builder.scope), bottoms, [name], batch_tile_param={"axis": axis}
        )

    def refuse_other_sizes(self) -> None:
        """Passes each input through a Reshape for every size that must stay, since any Caffe checks that."""
        builder = self._builder
        inputs = [layer for layer in builder.layers if layer.param.type == "Input"]
        others, builder.layers = builder.layers[len(inputs) :], inputs
        renamed: dict[str, str] = {}
        for name, blob in self.translation.inputs.items():
            fixed = [] if self._takes_any_batch or name not in self._batched else [0]
            fixed += [] if self._takes_any_image else [axis for axis in self._open[name] if axis]
            for axis in fixed:
                dims = [size if i == axis else 0 for i, size in enumerate(self.shapes[name])]
                remedy = "give load that input_shape" if axis in self._open[name] else "export it with an open batch"
                what = f"size {dims[axis]} along axis {axis}" if axis else f"a batch of {dims[0]}"
                builder.origin = f"{self.model.where} was read for {what} (for another, {remedy})"
                builder.scope = f"{name}/fixed_size"
                renamed[blob] = builder.add("Reshape", renamed.get(blob, blob), reshape={"shape": {"dim": dims}})
        for param, _ in others:
            param.bottom[:] = [renamed.get(name, name) for name in param.bottom]
        builder.layers += others
        builder.origin = self.model.where


def _open_axes(declared: Input, rank: int) -> list[int]:
    """Not an image's channels, which the first weights fix even where a file leaves them open."""
    fixed = [axis for axis, size in enumerate(declared.sizes or ()) if isinstance(size, int)]
    return [axis for axis in range(rank) if axis not in fixed and (axis, rank) != (1, 4)]


def _is_same_layer(a: LayerAndWeights, b: LayerAndWeights) -> bool:
    if a.param.type == b.param.type and a.param.type in ("Input", "Reshape"):
        return (a.param.bottom, a.param.top) == (b.param.bottom, b.param.top)
    return a.param == b.param and all(map(_is_same, a.arrays, b.arrays))


def _set_dims(layer: LayerAndWeights, dims: list[int], old_rank: int) -> None:
    if len(dims) == 2 < old_rank and dims[0] == 0:
        layer.param.type = "Flatten"
        layer.param.ClearField("reshape_param")
    else:
        layer.param.reshape_param.shape.dim[:] = dims
