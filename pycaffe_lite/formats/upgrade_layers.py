"""Turning the `layers` of 2013 (V0) and 2014 (V1) into LayerParameters."""

from collections.abc import Iterator, Sequence
from itertools import repeat

from google.protobuf.message import Message

from pycaffe_lite.errors import CaffeError, did_you_mean
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.log import warn_once

TRANSFORM_FIELDS = ("scale", "mean_file", "crop_size", "mirror")

# Lists with a value for each parameter blob, and the field of ParamSpec that each became.
_SPEC_FIELDS = {"param": "name", "blob_share_mode": "share_mode", "blobs_lr": "lr_mult", "weight_decay": "decay_mult"}

# The V1 types that are not simply their new names in upper case, with underscores between the words.
_V1_TYPES = {
    "NONE": "",
    "SOFTMAX_LOSS": "SoftmaxWithLoss",
    "HDF5_DATA": "HDF5Data",
    "HDF5_OUTPUT": "HDF5Output",
    **{name.upper(): name for name in ("AbsVal", "ArgMax", "BNLL", "LRN", "MVN", "ReLU", "TanH")},
}

# V0 types are V1's in lower case, but for these.
_V0_TYPES = {"conv": "CONVOLUTION", "images": "IMAGE_DATA", "innerproduct": "INNER_PRODUCT", "pool": "POOLING"}
_V0_FIELDS = {
    "biasterm": "bias_term",
    "kernelsize": "kernel_size",
    "meanfile": "mean_file",
    "batchsize": "batch_size",
    "cropsize": "crop_size",
    "shuffle_images": "shuffle",
}


def upgrade_layers(
    old_layers: Sequence[caffe_pb2.V1LayerParameter], origins: Sequence[str] = ()
) -> Iterator[caffe_pb2.LayerParameter]:
    # V0 padded in a layer of its own. These are by the names of their tops.
    paddings: dict[str, caffe_pb2.V1LayerParameter] = {}
    for old, origin in zip(old_layers, origins or repeat("")):
        if old.layer.type == "padding":
            if len(old.bottom) != 1 or len(old.top) != 1:
                raise CaffeError(f"padding layer {old.layer.name!r} needs one bottom and one top.", where=origin)
            paddings[old.top[0]] = old
            continue
        if padded := [blob for blob in old.bottom if blob in paddings]:
            if old.layer.type not in ("conv", "pool") or len(old.bottom) != 1:
                message = f"layer {old.layer.name!r} reads the padded blob {padded[0]!r}."
                raise CaffeError(message, where=origin, hint="Only conv and pool layers with one bottom may.")
            old.layer.pad, old.bottom[0] = paddings[padded[0]].layer.pad, paddings[padded[0]].bottom[0]
        for blob in old.top:
            paddings.pop(blob, None)
        if old.HasField("layer"):
            _v0_to_v1(old, origin)
        yield _v1_to_layer(old, origin)


def _v0_to_v1(old: caffe_pb2.V1LayerParameter, origin: str) -> None:
    """Moves each setting from V0's flat list to the block of its layer's type."""
    v0 = old.layer
    known = caffe_pb2.V1LayerParameter.LayerType.keys()
    type_name = _V0_TYPES.get(v0.type, v0.type.upper())
    if type_name not in known:
        hint = did_you_mean(v0.type, [*_V0_TYPES, *map(str.lower, known)])
        raise CaffeError(f"layer {v0.name!r} has the unknown V0 type {v0.type!r}.", where=origin, hint=hint)
    old.type = getattr(caffe_pb2.V1LayerParameter, type_name)
    block = getattr(old, f"{type_name.lower()}_param", None)
    for field, value in v0.ListFields():
        name = _V0_FIELDS.get(field.name, field.name.removeprefix("det_"))
        if name in TRANSFORM_FIELDS:
            _merge(old.transform_param, name, value)
        elif name in ("name", "blobs", "blobs_lr", "weight_decay", "hdf5_output_param"):
            _merge(old, name, value)
        elif block is not None and hasattr(block, name):
            _merge(block, name, value)
        elif name != "type":
            warn_once(f"{origin or 'net'}: layer {v0.name!r}: {field.name} means nothing to a {v0.type} layer.")


def _v1_to_layer(old: caffe_pb2.V1LayerParameter, origin: str) -> caffe_pb2.LayerParameter:
    type_name = caffe_pb2.V1LayerParameter.LayerType.Name(old.type)
    layer = caffe_pb2.LayerParameter(origin=origin or None)
    layer.type = _V1_TYPES.get(type_name, "".join(word.capitalize() for word in type_name.split("_")))
    for field, value in old.ListFields():
        if field.name in _SPEC_FIELDS:
            for index, item in enumerate(value):
                spec = layer.param[index] if index < len(layer.param) else layer.param.add()
                setattr(spec, _SPEC_FIELDS[field.name], item)
        elif field.name not in ("type", "layer"):
            _merge(layer, field.name, value)
    if type_name in ("DATA", "IMAGE_DATA", "WINDOW_DATA"):
        block = getattr(layer, f"{type_name.lower()}_param")
        for name in filter(block.HasField, TRANSFORM_FIELDS):
            setattr(layer.transform_param, name, getattr(block, name))
            block.ClearField(name)
    return layer


def _merge(message: Message, name: str, value: object) -> None:
    """Sets a field of any kind. One number may be given for a repeated field."""
    target = getattr(message, name)
    if hasattr(target, "extend"):
        target.extend([value] if isinstance(value, int) else value)
    elif hasattr(target, "CopyFrom"):
        target.CopyFrom(value)
    else:
        setattr(message, name, value)
