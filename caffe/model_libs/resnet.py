"""ResNet-101 and ResNet-152, with the layer names of their published weights."""

import functools

from caffe.model_libs.blocks import ConvBNLayer
from pycaffe_lite.net_spec import NetSpec
from pycaffe_lite.net_spec import layers as L


def ResBody(
    net: NetSpec, from_layer: str, block_name: str, out2a: int, out2b: int, out2c: int, stride: int, use_branch1: bool,
    dilation: int = 1, **bn_param: object,
) -> None:  # fmt: skip
    """Adds the bottleneck block `res{block_name}`. With `use_branch1`, its shortcut is a convolution."""
    name = f"res{block_name}"
    prefixes = {"conv_prefix": f"{name}_", "bn_prefix": f"bn{block_name}_", "scale_prefix": f"scale{block_name}_"}
    convolve = functools.partial(ConvBNLayer, net, use_bn=True, bn_postfix="", scale_postfix="", **prefixes, **bn_param)
    pointwise = functools.partial(convolve, kernel_size=1, pad=0)
    if use_branch1:
        pointwise(from_layer, "branch1", use_relu=False, num_output=out2c, stride=stride)
    pointwise(from_layer, "branch2a", use_relu=True, num_output=out2a, stride=stride)
    window = {"kernel_size": 3, "pad": dilation, "stride": 1, "dilation": dilation}
    convolve(f"{name}_branch2a", "branch2b", use_relu=True, num_output=out2b, **window)
    pointwise(f"{name}_branch2b", "branch2c", use_relu=False, num_output=out2c, stride=1)
    net[name] = L.Eltwise(net[f"{name}_branch1" if use_branch1 else from_layer], net[f"{name}_branch2c"])
    net[f"{name}_relu"] = L.ReLU(net[name], in_place=True)


def _resnet(
    depths: tuple[int, ...], net: NetSpec, from_layer: str, use_pool5: bool = True, use_dilation_conv5: bool = False,
    **bn_param: object,
) -> NetSpec:  # fmt: skip
    names = {"bn_prefix": "bn_", "bn_postfix": "", "scale_prefix": "scale_", "scale_postfix": ""}
    ConvBNLayer(net, from_layer, "conv1", True, True, 64, kernel_size=7, pad=3, stride=2, **names, **bn_param)
    net.pool1 = L.Pooling(net.conv1, pool="MAX", kernel_size=3, stride=2)
    last = "pool1"
    for stage, depth, width in zip((2, 3, 4, 5), depths, (64, 128, 256, 512)):
        dilation = 2 if stage == 5 and use_dilation_conv5 else 1
        for index, suffix in enumerate("abc" if depth == 3 else ["a", *(f"b{n}" for n in range(1, depth))]):
            stride = 2 if index == 0 and stage > 2 and dilation == 1 else 1
            ResBody(net, last, f"{stage}{suffix}", width, width, 4 * width, stride, index == 0, dilation, **bn_param)
            last = f"res{stage}{suffix}"
    if use_pool5:
        net.pool5 = L.Pooling(net[last], pool="AVE", global_pooling=True)
    return net


ResNet101Body = functools.partial(_resnet, (3, 4, 23, 3))
ResNet152Body = functools.partial(_resnet, (3, 8, 36, 3))
