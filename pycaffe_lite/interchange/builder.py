"""Building a net one layer at a time, with each blob's shape known as it is made."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pycaffe_lite.blob import Blob
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.interchange.rewrites.names import Names
from pycaffe_lite.layers.registry import layer_class
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.tensor import Shape

Weights = list[tuple[str, list[np.ndarray]]]  # each layer's name, with its arrays


class LayerAndWeights(NamedTuple):
    param: caffe_pb2.LayerParameter
    arrays: list[np.ndarray]


class NetBuilder:
    """Each layer is set up as it is added, which checks it and gives its tops' shapes. That takes no memory.

    Errors point to `origin`. `add` names layers and tops after `scope`, and avoids the names given here.
    """

    def __init__(self, layer_names: Iterable[str] = (), blob_names: Iterable[str] = ()) -> None:
        self.layer_names, self.blob_names = Names(layer_names), Names(blob_names)
        self.layers: list[LayerAndWeights] = []
        self.shapes: dict[str, Shape] = {}
        self.scope = self.origin = ""

    def to_proto(self, name: str) -> caffe_pb2.NetParameter:
        return caffe_pb2.NetParameter(name=name, layer=[param for param, _ in self.layers])

    def weights(self) -> Weights:
        return [(param.name, arrays) for param, arrays in self.layers if arrays]

    @property
    def last(self) -> caffe_pb2.LayerParameter:
        return self.layers[-1].param

    def add_named(
        self, kind: str, name: str, bottoms: Sequence[str], tops: Sequence[str], arrays: Sequence[ArrayLike] = (),
        **fields: Any,
    ) -> str:  # fmt: skip
        """Adds a layer under the caller's names, and returns its first top. `fields` are a LayerParameter's."""
        try:
            param = caffe_pb2.LayerParameter(
                name=name, type=kind, bottom=bottoms, top=tops, origin=self.origin or None, **fields
            )
        except ValueError as error:
            where = f"{self.origin}: layer {name!r} ({kind})".removeprefix(": ")
            raise CaffeError(f"a setting is negative or too large ({error}).", where=where) from None
        self.append(param, arrays)
        return tops[0] if tops else ""

    def append(self, param: caffe_pb2.LayerParameter, arrays: Sequence[ArrayLike] = ()) -> None:
        """The arrays may have any shape with the right count."""
        layer = layer_class(param)(param, caffe_pb2.TEST)
        with layer:
            bottom, top = [Blob(name, self.shapes[name]) for name in param.bottom], [Blob(name) for name in param.top]
            layer.setup(bottom, top)
            layer.reshape(bottom, top)
        weights = []
        for blob, array in zip(layer.blobs, arrays):
            if np.size(array) != blob.count:
                hint = f"Its input is {bottom[0]}." if bottom else ""
                raise layer.error(f"it takes weights of {blob.shape}, not {np.shape(array)}.", hint)
            weights.append(np.asarray(array, np.float32).reshape(blob.shape))
        self.layers.append(LayerAndWeights(param, weights))
        self.shapes.update((blob.name, blob.shape) for blob in top)

    def add(
        self, kind: str, *bottoms: str, arrays: Sequence[ArrayLike] = (), tops: int | None = None, **settings: object
    ) -> Any:
        """`add("Power", x, power={"scale": 2})` fills `power_param`. Returns the top's name, or `tops` of them."""
        names = [self.blob_names.fresh(self.scope) for _ in range(1 if tops is None else tops)]
        fields = {f"{stem}_param": values for stem, values in settings.items()}
        self.add_named(kind, self.layer_names.fresh(self.scope), bottoms, names, arrays, **fields)
        return names[0] if tops is None else names

    def frozen(self, top: str) -> str:
        """Marks the latest layer's weights as constants, which training leaves alone."""
        param, arrays = self.layers[-1]
        param.param.extend(caffe_pb2.ParamSpec(lr_mult=0, decay_mult=0) for _ in arrays)
        return top

    def affine(self, x: str, scale: float = 1, shift: float = 0, power: float = 1) -> str:
        settings = {"scale": (scale, 1), "shift": (shift, 0), "power": (power, 1)}
        return self.add("Power", x, power={key: float(v) for key, (v, default) in settings.items() if v != default})

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        """The first axis follows the batch."""
        if tuple(shape) == self.shapes[x]:
            return x
        first = [0 if shape[0] in self.shapes[x][:1] else -1] if len(shape) else []
        if first == [0] and len(shape) == 2 and len(self.shapes[x]) > 2:
            return self.add("Flatten", x)
        return self.add("Reshape", x, reshape={"shape": {"dim": [*first, *shape[1:]]}})

    def rename(self, names: dict[str, str], first: int = 0) -> None:
        """Renames blobs, in the layers from number `first` on."""
        for param, _ in self.layers[first:]:
            for blobs in param.bottom, param.top:
                blobs[:] = [names.get(name, name) for name in blobs]
        self.shapes.update({new: self.shapes[old] for old, new in names.items() if old in self.shapes})


def pairs(**values: Sequence[int]) -> dict[str, int]:
    """`pairs(kernel=(3, 3), pad=(1, 0))` as Pooling's fields: kernel_size, pad_h and pad_w."""
    fields = {}
    for name, (height, width) in values.items():
        same = {"kernel_size" if name == "kernel" else name: height}
        fields.update(same if height == width else {f"{name}_h": height, f"{name}_w": width})
    return fields


def window_fields(**values: Sequence[int]) -> dict[str, Any]:
    """As `pairs`, for a Convolution of any rank. Defaults are left out."""
    fields: dict[str, Any] = {}
    for name, sizes in values.items():
        if set(sizes) == {{"kernel": None, "pad": 0}.get(name, 1)}:
            continue
        if len(set(sizes)) == len(sizes) == 2 and name != "dilation":
            fields.update(pairs(**{name: sizes}))
        else:
            fields["kernel_size" if name == "kernel" else name] = sizes[:1] if len(set(sizes)) == 1 else sizes
    return fields
