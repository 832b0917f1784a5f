"""VGG-16 and ZFNet: plain stacks of convolutions, whose fully connected layers may be convolutions too."""

from collections.abc import Sequence

from caffe.model_libs.blocks import rates, weights_and_bias
from pycaffe_lite.net_spec import NetSpec, Top
from pycaffe_lite.net_spec import layers as L


def _convolution(x: Top, num_output: int, kernel_size: int, **geometry: int) -> Top:
    return L.Convolution(x, num_output=num_output, kernel_size=kernel_size, **geometry, **weights_and_bias())


def _add_with_relu(net: NetSpec, suffix: str, convolution: Top) -> Top:
    net[f"conv{suffix}"] = convolution
    net[f"relu{suffix}"] = L.ReLU(convolution, in_place=True)
    return net[f"relu{suffix}"]


def _add_fc6_and_fc7(net: NetSpec, x: Top, window: dict[str, int] | None, reduced: bool, dropout: bool) -> Top:
    """With fc6's `window` they are convolutions, and otherwise inner products."""
    for number, geometry in (6, window), (7, {"kernel_size": 1}):
        fc = _convolution(x, 1024 if reduced else 4096, **geometry) if window else L.InnerProduct(x, num_output=4096)
        net[f"fc{number}"] = fc
        net[f"relu{number}"] = x = L.ReLU(fc, in_place=True)
        if dropout:
            net[f"drop{number}"] = L.Dropout(x, dropout_ratio=0.5, in_place=True)
    return net.drop7 if dropout else x


def _freeze(net: NetSpec, names: Sequence[str]) -> None:
    for name in names:
        if name in net:
            net[name].fn.params.update(weights_and_bias(), param=[rates(0)] * 2)


def VGGNetBody(
    net: NetSpec, from_layer: str, need_fc: bool = True, fully_conv: bool = False, reduced: bool = False,
    dilated: bool = False, nopool: bool = False, dropout: bool = True, freeze_layers: Sequence[str] = (),
    dilate_pool4: bool = False,
) -> NetSpec:  # fmt: skip
    """`nopool` shrinks by convolutions. `dilate_pool4` and `dilated` keep the size after stages 4 and 5."""
    x, dilation = net[from_layer], 2 if dilate_pool4 and not nopool else 1
    for stage, depth, width in (1, 2, 64), (2, 2, 128), (3, 3, 256), (4, 3, 512), (5, 3, 512):
        geometry = {"pad": dilation, "dilation": dilation} if stage == 5 else {"pad": 1}
        for index in range(1, depth + 1):
            x = _add_with_relu(net, f"{stage}_{index}", _convolution(x, width, 3, **geometry))
        if stage == 5 and not need_fc:
            break
        keeps_size = (stage == 4 and dilation > 1) or (stage == 5 and dilated)
        if nopool:
            net[f"conv{stage}_{depth + 1}"] = x = _convolution(x, width, 3, pad=1, stride=1 if keeps_size else 2)
        else:
            pooling = {"kernel_size": 3, "stride": 1, "pad": 1} if keeps_size else {"kernel_size": 2, "stride": 2}
            net[f"pool{stage}"] = x = L.Pooling(x, pool="MAX", **pooling)
    if need_fc:
        # A reduced fc6 has every third weight of the 7 x 7, so it sees as far.
        size, dilation = (3, 3 * dilation) if reduced else (7, dilation)
        dilation *= 2 if dilated else 1
        window = {"kernel_size": size, "pad": size // 2 * dilation, "dilation": dilation}
        _add_fc6_and_fc7(net, x, window if fully_conv else None, reduced, dropout)
    _freeze(net, freeze_layers)
    return net


_ZF_FC6_WINDOWS = {  # by (reduced, dilated)
    (False, False): {"kernel_size": 6, "pad": 2},
    (False, True): {"kernel_size": 6, "pad": 5, "dilation": 2},
    (True, False): {"kernel_size": 3, "pad": 2, "dilation": 2},
    (True, True): {"kernel_size": 3, "pad": 5, "dilation": 5},
}


def ZFNetBody(
    net: NetSpec, from_layer: str, need_fc: bool = True, fully_conv: bool = False, reduced: bool = False,
    dilated: bool = False, dropout: bool = True, need_fc8: bool = False, freeze_layers: Sequence[str] = (),
) -> NetSpec:  # fmt: skip
    x = net[from_layer]
    for stage, width, size in ("1", 96, 7), ("2", 256, 5):
        x = _add_with_relu(net, stage, _convolution(x, width, size, pad=size // 2, stride=2))
        x = L.LRN(x, local_size=3, alpha=5e-5, beta=0.75, norm_region="WITHIN_CHANNEL", engine="CAFFE")
        net[f"norm{stage}"] = x
        net[f"pool{stage}"] = x = L.Pooling(x, pool="MAX", kernel_size=3, pad=1, stride=2)
    for stage, width in ("3", 384), ("4", 384), ("5", 256):
        x = _add_with_relu(net, stage, _convolution(x, width, 3, pad=1))
    if need_fc:
        net.pool5 = L.Pooling(x, pool="MAX", kernel_size=3, pad=1, stride=1 if dilated else 2)
        x = _add_fc6_and_fc7(
            net, net.pool5, _ZF_FC6_WINDOWS[reduced, dilated] if fully_conv else None, reduced, dropout
        )
    if need_fc8:
        net.fc8 = _convolution(x, 1000, 1) if fully_conv else L.InnerProduct(x, num_output=1000)
        net.prob = L.Softmax(net.fc8)
    _freeze(net, freeze_layers)
    return net
