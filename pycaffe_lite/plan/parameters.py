"""A net's learnable parameters: their multipliers, and which layers share them."""

import dataclasses

from pycaffe_lite.blob import Blob
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.tensor import Tensor


@dataclasses.dataclass(eq=False)
class Learnable:
    """One parameter, however many layers use it. The first of them owns it."""

    users: list[Blob]
    stated: dict[str, float]

    @property
    def blob(self) -> Blob:
        return self.users[0]

    @property
    def lr_mult(self) -> float:
        return self.stated.get("lr_mult", 1)

    @property
    def decay_mult(self) -> float:
        return self.stated.get("decay_mult", 1)

    @property
    def is_frozen(self) -> bool:
        return not self.lr_mult and not any(blob.learns for blob in self.users)


def collect(layers: list[Layer], force_backward: bool) -> list[Learnable]:
    learnables: list[Learnable] = []
    named: dict[str, Learnable] = {}
    for layer in layers:
        specs = layer.param.param
        layer.require(len(specs) <= len(layer.blobs), f"it has {len(layer.blobs)} blobs, but {len(specs)} `param`s.")
        for i, blob in enumerate(layer.blobs):
            spec = specs[i] if i < len(specs) else caffe_pb2.ParamSpec()
            stated = {name: getattr(spec, name) for name in ("lr_mult", "decay_mult") if spec.HasField(name)}
            if not blob.learns:  # running statistics
                stated = {"lr_mult": 0, "decay_mult": 0}
            blob.learns &= force_backward or bool(spec.lr_mult)
            if spec.name in named:
                _share(layer, blob, spec, stated, named[spec.name])
            else:
                learnables.append(Learnable([blob], stated))
                if spec.name:
                    named[spec.name] = learnables[-1]
    return learnables


def _share(layer: Layer, blob: Blob, spec: caffe_pb2.ParamSpec, stated: dict[str, float], owner: Learnable) -> None:
    for name, value in stated.items():
        first = owner.stated.setdefault(name, value)
        layer.require(
            first == value, f"shared parameter {spec.name!r} has {name} {value:g} here, and {first:g} before."
        )
    if blob.shape == owner.blob.shape:
        blob.data_tensor, blob.diff_tensor = owner.blob.data_tensor, owner.blob.diff_tensor
    else:
        if spec.share_mode != spec.PERMISSIVE or blob.count != owner.blob.count:
            message = f"shared parameter {spec.name!r} is {blob.shape} here, but its owner is {owner.blob}."
            raise layer.error(message, "With share_mode: PERMISSIVE, only the counts must agree.")
        _overlay(blob.data_tensor, owner.blob.data_tensor)
        _overlay(blob.diff_tensor, owner.blob.diff_tensor)
    owner.users.append(blob)


def _overlay(tensor: Tensor, owner: Tensor) -> None:
    """Two shapes agree on the order of their values only in C order."""
    values = owner.read().copy()
    for each in owner, tensor:
        each.channels_last, each.initial = False, None
        each.place_in(owner.storage)
    owner.write(values)
