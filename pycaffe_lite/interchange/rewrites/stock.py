"""Rewriting a net in the layers of BVLC Caffe 1.0, which every Caffe and chip toolchain reads."""

from pycaffe_lite.interchange.builder import LayerAndWeights, NetBuilder
from pycaffe_lite.interchange.rewrites.parts import is_quantized, take_apart
from pycaffe_lite.interchange.rewrites.stock_rewrites import REWRITES
from pycaffe_lite.net import Net
from pycaffe_lite.proto.caffe_pb2 import LayerParameter

STOCK_TYPES = frozenset(
    """AbsVal ArgMax BNLL BatchNorm BatchReindex Bias Concat Convolution Crop Deconvolution Dropout ELU Eltwise Embed
    Exp Filter Flatten Im2col InnerProduct Input LRN LSTM LSTMUnit Log MVN PReLU Parameter Pooling Power Python RNN ReLU
    Reduction Reshape SPP Scale Sigmoid Silence Slice Softmax Split TanH Threshold Tile""".split()  # noqa: SIM905
)
_LATER_FIELDS = {"round_mode", "scale_train", "scale_bias", "scale_filler"}
_FIRST_FORK_FIELD = 1000


def added_fields(param: LayerParameter) -> list[str]:
    """The settings of a layer that Caffe 1.0's schema lacks."""
    messages = [value for field, value in param.ListFields() if field.name.endswith("_param")]
    added = [
        field.name
        for message in messages
        for field, _ in message.ListFields()
        if field.number >= _FIRST_FORK_FIELD
        or field.name in _LATER_FIELDS
        or (field.name, param.type) == ("bias_filler", "BatchNorm")
    ]
    return [*added, "weight_scale_param"] if param.HasField("weight_scale_param") else added


def is_stock(param: LayerParameter) -> bool:
    return param.type in STOCK_TYPES and not added_fields(param)


def to_stock(net: Net) -> list[LayerAndWeights]:
    """The net's layers, for its present image size. Those that stock layers cannot express are left as they are."""
    if is_quantized(net):
        return _rewrite(net, set(REWRITES))  # no other Caffe runs it, and a rewrite could take it off the integers
    parts = _rewrite(net, set())
    # Where one layer of a fork's type has to stay, nothing is gained by replacing the others.
    needed = {part.param.type for part in parts} - STOCK_TYPES
    return _rewrite(net, needed) if needed else parts


def _rewrite(net: Net, kept_types: set[str]) -> list[LayerAndWeights]:
    builder = NetBuilder(net.layer_dict, net.blobs)
    current: dict[str, str] = {}  # the net's name for a blob -> the name that now holds its values
    for node, part in take_apart(net):
        if part is None:
            continue
        param, names = part.param, list(part.param.top)
        in_place = set(param.bottom) & set(names)
        param.bottom[:] = [current.get(name, name) for name in param.bottom]
        builder.scope, builder.origin, first = param.name, param.origin, len(builder.layers)
        top = None
        can_rewrite = param.type in REWRITES and len(names) == 1 and all(blob.count for blob in node.bottom)
        if can_rewrite and not is_stock(param) and param.type not in kept_types:
            top = REWRITES[param.type](builder, node.layer, node, *param.bottom)
        if top is None:
            del builder.layers[first:]
            param.top[:] = [current.get(name, name) if name in in_place else name for name in names]
            builder.layers.append(part)
            builder.shapes.update((name, blob.shape) for name, blob in zip(param.top, node.top))
        else:
            current[names[0]] = builder.affine(top) if top in param.bottom else top
            builder.layers[first].param.name = param.name
    swaps = {name: holder for name, holder in current.items() if name not in net.inputs or name in net.outputs}
    builder.rename(swaps | {holder: name for name, holder in swaps.items()})
    return builder.layers
