"""Inception v3, with the layer names of TensorFlow's weights."""

from collections.abc import Iterable, Iterator, Mapping

from caffe.model_libs.blocks import ConvBNLayer
from pycaffe_lite.net_spec import NetSpec, Top
from pycaffe_lite.net_spec import layers as L

Step = Mapping[str, object]  # a convolution's or a pooling's arguments
Towers = dict[str, list[Step]]  # by what each adds to its module's name

_SHRINKING_POOL = {"pool": "MAX", "kernel_size": 3, "pad": 0, "stride": 2}
_AVERAGE_POOL = {"pool": "AVE", "kernel_size": 3, "pad": 1, "stride": 1}
_FORKED_MODULES = "mixed_9", "mixed_10"  # two of their towers end in a 1 x 3 beside a 3 x 1


def _add_step(net: NetSpec, from_layer: str, name: str, step: Step, bn_param: Step) -> str:
    if "pool" in name:
        net[name] = L.Pooling(net[from_layer], **step)
    else:
        ConvBNLayer(net, from_layer, name, use_bn=True, use_relu=True, use_scale=False, **{**step, **bn_param})
    return name


def InceptionTower(
    net: NetSpec, from_layer: str, tower_name: str, layer_params: Iterable[Step], **bn_param: object
) -> Top:
    """Adds a chain of layers `tower_name/name`: a pooling where that holds "pool", and otherwise a convolution."""
    for step in map(dict, layer_params):
        from_layer = _add_step(net, from_layer, f"{tower_name}/{step.pop('name')}", step, bn_param)
    return net[from_layer]


def _same(channels: int, height: int = 1, width: int = 1) -> Step:
    return {"num_output": channels, "kernel_size": [height, width], "pad": [height // 2, width // 2], "stride": 1}


def _unpadded(channels: int, stride: int) -> Step:
    return {"num_output": channels, "kernel_size": 3, "pad": 0, "stride": stride}


def _modules() -> Iterator[Towers]:
    for pooled in 32, 64, 64:
        yield {
            "": [_same(64)],
            "/tower": [_same(48), _same(64, 5, 5)],
            "/tower_1": [_same(64), _same(96, 3, 3), _same(96, 3, 3)],
            "/tower_2": [_AVERAGE_POOL, _same(pooled)],
        }
    yield {"": [_unpadded(384, 2)], "/tower": [_same(64), _same(96, 3, 3), _unpadded(96, 2)], "/pool": []}
    for inner in 128, 160, 160, 192:
        yield {
            "": [_same(192)],
            "/tower": [_same(inner), _same(inner, 1, 7), _same(192, 7, 1)],
            "/tower_1": [_same(inner), _same(inner, 7, 1), _same(inner, 1, 7), _same(inner, 7, 1), _same(192, 1, 7)],
            "/tower_2": [_AVERAGE_POOL, _same(192)],
        }
    yield {
        "/tower": [_same(192), _unpadded(320, 2)],
        "/tower_1": [_same(192), _same(192, 1, 7), _same(192, 7, 1), _unpadded(192, 2)],
        "/pool": [],
    }
    for method in "AVE", "MAX":
        yield {
            "": [_same(320)],
            "/tower": [_same(384)],
            "/tower_1": [_same(448), _same(384, 3, 3)],
            "/tower_2": [_AVERAGE_POOL | {"pool": method}, _same(192)],
        }


def _numbered(stem: str, number: int) -> str:
    return f"{stem}_{number}" if number else stem


def _add_chain(net: NetSpec, last: str, prefix: str, steps: list[Step], bn_param: Step) -> str:
    """Names the steps conv, conv_1, ... and pool, pool_1, ..."""
    kinds = ["pool" if "pool" in step else "conv" for step in steps]
    for index, (kind, step) in enumerate(zip(kinds, steps)):
        last = _add_step(net, last, prefix + _numbered(kind, kinds[:index].count(kind)), step, bn_param)
    return last


def _add_tower(net: NetSpec, from_layer: str, module: str, tower: str, steps: list[Step], bn_param: Step) -> Top:
    if tower == "/pool":
        return net[_add_step(net, from_layer, module + tower, _SHRINKING_POOL, bn_param)]
    last = _add_chain(net, from_layer, f"{module}{tower}/", steps, bn_param)
    if module in _FORKED_MODULES and tower in ("/tower", "/tower_1"):
        fork = f"{module}{tower}/mixed"
        across = _add_step(net, last, f"{fork}/conv", _same(384, 1, 3), bn_param)
        down = _add_step(net, last, f"{fork}/conv_1", _same(384, 3, 1), bn_param)
        net[fork], last = L.Concat(net[across], net[down], axis=1), fork
    return net[last]


def InceptionV3Body(net: NetSpec, from_layer: str, output_pred: bool = False, **bn_param: object) -> NetSpec:
    stem = [_unpadded(32, 2), _unpadded(32, 1), _same(64, 3, 3), _SHRINKING_POOL]
    stem += [_same(80), _unpadded(192, 1), _SHRINKING_POOL]
    last = _add_chain(net, from_layer, "", stem, bn_param)
    for number, towers in enumerate(_modules()):
        module = _numbered("mixed", number)
        ends = [_add_tower(net, last, module, tower, steps, bn_param) for tower, steps in towers.items()]
        last = f"{module}/join"
        net[last] = L.Concat(*ends, axis=1)
    if output_pred:
        net.pool_3 = L.Pooling(net[last], pool="AVE", kernel_size=8, pad=0, stride=1)
        net.softmax = L.InnerProduct(net.pool_3, num_output=1008)
        net.softmax_prob = L.Softmax(net.softmax)
    return net
