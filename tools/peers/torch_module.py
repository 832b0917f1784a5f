"""Translates a NetParameter to the torch module that a PyTorch user would have written, with random weights."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pycaffe_lite.errors import CaffeError

CONVOLUTIONS = ("Convolution", "DepthwiseConvolution", "ConvolutionDepthwise")


def _pair(param: Any, field: str, default: int) -> tuple[int, int]:
    stem = field.removesuffix("_size")
    if param.HasField(f"{stem}_h"):
        return getattr(param, f"{stem}_h"), getattr(param, f"{stem}_w")
    value = getattr(param, field)
    values = [value] if isinstance(value, int) else list(value) or [default]
    return values[0], values[-1]


def _convolution(layer: Any, x: Tensor) -> nn.Module:
    param, channels = layer.convolution_param, x.shape[1]
    geometry = [_pair(param, "kernel_size", 1), _pair(param, "stride", 1), _pair(param, "pad", 0)]
    dilation = (param.dilation[0], param.dilation[-1]) if param.dilation else 1
    groups = param.group if layer.type == "Convolution" else channels
    return nn.Conv2d(channels, param.num_output, *geometry, dilation, groups, param.bias_term)


def _pooling(param: Any, x: Tensor) -> nn.Module:
    if param.global_pooling:
        return nn.AdaptiveMaxPool2d(1) if param.pool == param.MAX else nn.AdaptiveAvgPool2d(1)
    geometry = [_pair(param, "kernel_size", 1), _pair(param, "stride", 1), _pair(param, "pad", 0)]
    ragged = any((size + 2 * pad - kernel) % stride for size, kernel, stride, pad in zip(x.shape[2:], *geometry))
    ceil_mode = ragged and param.round_mode == param.CEIL and param.ceil_mode
    if param.pool == param.MAX:
        return nn.MaxPool2d(*geometry, ceil_mode=ceil_mode)
    return nn.AvgPool2d(*geometry, ceil_mode=ceil_mode, count_include_pad=any(geometry[2]))


def _translate(layer: Any, x: Tensor, scaled: bool) -> Callable[..., Any]:
    """A module or function for one layer, whose first bottom is like x."""
    shape, in_place = tuple(x.shape), layer.top == layer.bottom
    match layer.type:
        case kind if kind in CONVOLUTIONS:
            return _convolution(layer, x)
        case "InnerProduct":
            linear = nn.Linear(x[0].numel(), layer.inner_product_param.num_output, layer.inner_product_param.bias_term)
            return linear if x.ndim == 2 else nn.Sequential(nn.Flatten(), linear)
        case "BatchNorm":
            return (nn.BatchNorm2d if x.ndim == 4 else nn.BatchNorm1d)(
                shape[1], layer.batch_norm_param.eps, affine=scaled
            )
        case "Pooling":
            return _pooling(layer.pooling_param, x)
        case "ReLU":
            slope = layer.relu_param.negative_slope
            return nn.LeakyReLU(slope, in_place) if slope else nn.ReLU(in_place)
        case "ReLU6":
            return nn.ReLU6(in_place)
        case "Sigmoid":
            return nn.Sigmoid()
        case "Swish" if layer.swish_param.beta == 1:
            return nn.SiLU(in_place)
        case "Scale" if len(layer.bottom) == 2 and layer.scale_param.axis == 0:
            return lambda x, gate: x * gate.reshape(*shape[:2], 1, 1)
        case "LRN":
            param = layer.lrn_param
            return nn.LocalResponseNorm(param.local_size, param.alpha, param.beta, param.k)
        case "Dropout":
            return nn.Dropout(layer.dropout_param.dropout_ratio)
        case "Softmax":
            return nn.Softmax(layer.softmax_param.axis)
        case "Eltwise" if layer.eltwise_param.operation == layer.eltwise_param.SUM:
            return lambda first, *rest: sum(rest, first)
        case "Concat":
            return lambda *parts: torch.cat(parts, layer.concat_param.axis)
        case "Slice":
            axis, count = layer.slice_param.axis, len(layer.top)
            points = layer.slice_param.slice_point or [shape[axis] // count * k for k in range(1, count)]
            sizes = [end - start for start, end in zip([0, *points], [*points, shape[axis]])]
            return lambda x: torch.split(x, sizes, axis)
        case "ShuffleChannel":
            groups = layer.shuffle_channel_param.group
            grouped = (shape[0], groups, shape[1] // groups, *shape[2:])
            return lambda x: x.view(*grouped).transpose(1, 2).contiguous().view(*shape)
        case "Permute":
            return lambda x: x.permute(*layer.permute_param.order)
        case "Flatten":
            return nn.Flatten(layer.flatten_param.axis, layer.flatten_param.end_axis)
        case "Reshape":
            dims = [dim or shape[axis] for axis, dim in enumerate(layer.reshape_param.shape.dim)]
            return lambda x: x.reshape(*dims)
        case "SoftmaxWithLoss":
            return lambda scores, label: functional.cross_entropy(scores.flatten(1), label)
        case "Reduction" if layer.reduction_param.operation == layer.reduction_param.SUMSQ:
            return lambda x: x.square().sum() * layer.reduction_param.coeff
    raise CaffeError(f"layer {layer.name!r} ({layer.type}) has no translation for the peers.")


class Translation(nn.Module):
    """Built by running `inputs` through the net. `weights` has Caffe's blobs by layer name, as views of torch's."""

    def __init__(self, net: Any, inputs: dict[str, Tensor], outputs: list[str]) -> None:
        super().__init__()
        self.outputs = outputs
        self.steps: list[tuple[Callable[..., Any], list[str], list[str]]] = []
        self.weights: dict[str, list[Tensor]] = {}
        self.multiply_adds: list[int] = []
        blobs = dict(inputs)
        layers = [layer for layer in net.layer if layer.type != "Input"]
        with torch.no_grad():
            while layers:
                layer = layers.pop(0)
                # Caffe's BatchNorm and the Scale after it are one module in torch.
                scaled = layer.type == "BatchNorm" and bool(layers) and layers[0].type == "Scale"
                scale = layers.pop(0) if scaled else None
                step = _translate(layer, blobs[layer.bottom[0]], scaled)
                if isinstance(step, nn.Module):
                    self.add_module(f"step{len(self.steps)}", step.eval())
                    self._fill(step, blobs[layer.bottom[0]], layer, scale)
                self.steps.append((step, list(layer.bottom), list((scale or layer).top)))
                _run(*self.steps[-1], blobs)

    def _fill(self, step: nn.Module, x: Tensor, layer: Any, scale: Any) -> None:
        if layer.type == "BatchNorm":
            # The input's own statistics, so that the ReLU above is as often shut as in a trained net.
            channels = x.transpose(0, 1).flatten(1)
            mean, variance = channels.mean(1), channels.var(1, correction=0) + 0.01
            self.weights[layer.name] = [step.running_mean.copy_(mean), step.running_var.copy_(variance), torch.ones(1)]
            if scale:
                gain, shift = step.weight.uniform_(0.5, 1.5), step.bias
                self.weights[scale.name] = [gain, shift.normal_(0, 0.1)] if scale.scale_param.bias_term else [gain]
        elif parameters := list(step.parameters()):
            for parameter in parameters:
                parameter.normal_(0, 0.1)
            # Outputs of about unit size at any depth, so that a fault in any layer shows in the result.
            y = step(x)
            parameters[0] /= y.square().mean().sqrt()
            self.weights[layer.name] = parameters
            self.multiply_adds.append(y.numel() * parameters[0][0].numel())

    def forward(self, data: Tensor, label: Tensor) -> tuple[Tensor, ...]:
        blobs = {"data": data, "label": label}
        for step in self.steps:
            _run(*step, blobs)
        return tuple(blobs[name] for name in self.outputs)


def _run(step: Callable[..., Any], bottoms: list[str], tops: list[str], blobs: dict[str, Tensor]) -> None:
    result = step(*(blobs[name] for name in bottoms))
    for index, name in enumerate(tops):
        blobs[name] = result[index] if len(tops) > 1 else result


def straight_line(translation: Translation) -> nn.Module:
    """The same module as plain torch code, which pickles without this package and has no loop to interpret."""
    module = torch.fx.symbolic_trace(translation)
    for node in module.graph.find_nodes(op="placeholder"):
        if not node.users:
            module.graph.erase_node(node)
    module.recompile()
    return module
