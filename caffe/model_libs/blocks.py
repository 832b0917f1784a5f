"""A convolution, with what usually follows it."""

from typing import TypeVar

from pycaffe_lite.errors import WrongValueError
from pycaffe_lite.net_spec import NetSpec
from pycaffe_lite.net_spec import layers as L

T = TypeVar("T")
Sizes = int | list[int]  # one for both axes, or the height's and the width's


def UnpackVariable(var: T | list[T], num: int) -> list[T]:
    """`num` values: those given, or one repeated."""
    values = var if isinstance(var, list) else [var]
    if len(values) not in (1, num):
        raise WrongValueError(f"{var} should hold 1 or {num} values.")
    return values if len(values) == num else values * num


def rates(lr_mult: float, decay_mult: float = 0) -> dict[str, float]:
    return {"lr_mult": lr_mult, "decay_mult": decay_mult}


def constant(value: float) -> dict[str, object]:
    return {"type": "constant", "value": value}


def weights_and_bias(lr_mult: float = 1) -> dict[str, object]:
    """How a convolution with no BatchNorm starts and learns."""
    learning = [rates(lr_mult, 1), rates(2 * lr_mult)]
    return {"param": learning, "weight_filler": {"type": "xavier"}, "bias_filler": constant(0)}


def _geometry(kernel_size: Sizes, pad: Sizes, stride: Sizes) -> dict[str, int]:
    kernels, pads, strides = (UnpackVariable(sizes, 2) for sizes in (kernel_size, pad, stride))
    if kernels[0] == kernels[1]:
        return {"kernel_size": kernels[0], "pad": pads[0], "stride": strides[0]}
    pairs = {"kernel": kernels, "pad": pads, "stride": strides}
    return {f"{field}_{axis}": size for field, pair in pairs.items() for axis, size in zip("hw", pair)}


def ConvBNLayer(
    net: NetSpec, from_layer: str, out_layer: str, use_bn: bool, use_relu: bool, num_output: int, kernel_size: Sizes,
    pad: Sizes, stride: Sizes, dilation: int = 1, use_scale: bool = True, lr_mult: float = 1, conv_prefix: str = "",
    conv_postfix: str = "", bn_prefix: str = "", bn_postfix: str = "_bn", scale_prefix: str = "",
    scale_postfix: str = "_scale", bias_prefix: str = "", bias_postfix: str = "_bias", *, eps: float = 0.001,
    moving_average_fraction: float = 0.999, use_global_stats: bool = False, **ignored: object,
) -> None:  # fmt: skip
    """Adds a Convolution, and in place after it a BatchNorm with a Scale or Bias, and a ReLU."""
    name = conv_prefix + out_layer + conv_postfix
    settings = weights_and_bias(lr_mult)
    if use_bn:
        settings = {"param": rates(lr_mult, 1), "weight_filler": {"type": "gaussian", "std": 0.01}, "bias_term": False}
    if dilation > 1:
        settings["dilation"] = dilation
    net[name] = L.Convolution(net[from_layer], num_output=num_output, **_geometry(kernel_size, pad, stride), **settings)
    if use_bn:
        mode = {"use_global_stats": True} if use_global_stats else {"moving_average_fraction": moving_average_fraction}
        normalized = L.BatchNorm(net[name], in_place=True, param=[rates(0)] * 3, eps=eps, **mode)
        net[bn_prefix + out_layer + bn_postfix] = normalized
        learning = rates(0 if use_global_stats else lr_mult)
        if use_scale:
            fillers = {"filler": constant(1), "bias_filler": constant(0)}
            scaled = L.Scale(normalized, in_place=True, param=[learning] * 2, bias_term=True, **fillers)
            net[scale_prefix + out_layer + scale_postfix] = scaled
        else:
            shifted = L.Bias(normalized, in_place=True, param=learning, filler=constant(0))
            net[bias_prefix + out_layer + bias_postfix] = shifted
    if use_relu:
        net[f"{name}_relu"] = L.ReLU(net[name], in_place=True)
