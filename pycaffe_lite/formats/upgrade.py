"""Bringing old nets and solvers up to today's format, in place."""

from collections.abc import Sequence

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.upgrade_layers import TRANSFORM_FIELDS, upgrade_layers
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.log import warn_once

_SOLVER_TYPES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")  # in the order of the SolverType enum


def upgrade_net(
    net: caffe_pb2.NetParameter, name: str = "", origins: Sequence[str] = (), input_origin: str = ""
) -> None:
    """`name` is the net's file, `origins` says where each of its layers is, and `input_origin` where `input:` is."""
    if net.layers and net.layer:
        hint = "Write every layer in one form. `pycaffe-lite upgrade_net_proto_text` converts a file of `layers`."
        raise CaffeError(
            "this net has both `layer` and old `layers`.", where=origins[0] if origins else name, hint=hint
        )
    if net.layers:
        net.layer.extend(upgrade_layers(net.layers, origins))
        net.ClearField("layers")
    else:
        for layer, origin in zip(net.layer, origins):
            layer.origin = origin
    if net.input:
        net.layer.insert(0, _input_layer(net, input_origin))
    for field in ("input", "input_dim", "input_shape"):
        net.ClearField(field)
    for layer in net.layer:
        _freeze_statistics(layer)
        _warn_of_unread_transforms(layer)


def upgrade_solver_type(solver: caffe_pb2.SolverParameter, name: str = "") -> None:
    if not solver.HasField("solver_type"):
        return
    if solver.HasField("type"):
        raise CaffeError("this solver has both `type` and the old `solver_type`.", where=name, hint="Keep `type`.")
    solver.type = _SOLVER_TYPES[solver.solver_type]
    solver.ClearField("solver_type")


def _input_layer(net: caffe_pb2.NetParameter, origin: str) -> caffe_pb2.LayerParameter:
    dims = net.input_dim
    shapes = net.input_shape or [caffe_pb2.BlobShape(dim=dims[i : i + 4]) for i in range(0, len(dims) - 3, 4)]
    counts = f"{len(net.input)} `input`, {len(net.input_shape)} `input_shape` and {len(dims)} `input_dim`"
    if len(shapes) < len(net.input):
        hint = "Give each input one `input_shape`, or else four `input_dim`."
        raise CaffeError(f"input {net.input[len(shapes)]!r} has no shape: there are {counts}.", where=origin, hint=hint)
    if len(net.input_shape) + len(dims) / 4 > len(net.input):
        warn_once(f"{origin or 'net'}: there are {counts}; those left over are ignored, as in Caffe.")
    layer = caffe_pb2.LayerParameter(name="input", type="Input", top=net.input, origin=origin or None)
    layer.input_param.shape.extend(shapes[: len(net.input)])
    return layer


def _freeze_statistics(layer: caffe_pb2.LayerParameter) -> None:
    """Old files spell out BatchNorm's three blobs of statistics. NVCaffe's gain and shift follow them, and do learn."""
    if layer.type == "BatchNorm" and len(layer.param) >= 3:
        for spec in layer.param[:3]:
            spec.lr_mult = spec.decay_mult = 0


def _warn_of_unread_transforms(layer: caffe_pb2.LayerParameter) -> None:
    for block in ("data_param", "image_data_param"):
        if names := [name for name in TRANSFORM_FIELDS if getattr(layer, block).HasField(name)]:
            warn_once(
                f"{layer.origin or 'net'}: layer {layer.name!r}: {', '.join(names)} in {block} has no effect, as in"
                " Caffe. Move it to transform_param."
            )
