"""Each ONNX operator as layers. An operand is a blob's name, an array that is known already, or None if left out."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from pycaffe_lite.interchange.builder import NetBuilder, pairs, window_fields
from pycaffe_lite.onnx.operation import Operation

HIGHEST = float(np.finfo(np.float32).max)
Reader = Callable[..., Any]  # (builder, operation, *operands) -> a blob's name, or a list of them

READERS: dict[str, Reader] = {
    "Abs": lambda s, op, x: s.add("AbsVal", x),
    "Dropout": lambda s, op, x, *_: x,
    "Elu": lambda s, op, x: s.add("ELU", x, elu={"alpha": op.get("alpha", 1)}),
    "Exp": lambda s, op, x: s.add("Exp", x),
    "Gelu": lambda s, op, x: s.add("GELU", x, gelu={"approximate": op.get("approximate") == "tanh"}),
    "HardSigmoid": lambda s, op, x: s.add(op.type, x, hard_sigmoid={"alpha": 0.2, "beta": 0.5} | op.attributes),
    "HardSwish": lambda s, op, x: s.add("HardSwish", x),
    "Identity": lambda s, op, x: x,
    "LeakyRelu": lambda s, op, x: s.add("ReLU", x, relu={"negative_slope": op.get("alpha", 0.01)}),
    "Log": lambda s, op, x: s.add("Log", x),
    "Mish": lambda s, op, x: s.add("Mish", x),
    "Neg": lambda s, op, x: s.affine(x, -1),
    "Reciprocal": lambda s, op, x: s.affine(x, power=-1),
    "Relu": lambda s, op, x: s.add("ReLU", x),
    "Sigmoid": lambda s, op, x: s.add("Sigmoid", x),
    "Softplus": lambda s, op, x: s.add("BNLL", x),
    "Sqrt": lambda s, op, x: s.affine(x, power=0.5),
    "Tanh": lambda s, op, x: s.add("TanH", x),
}


def reads(*operators: str) -> Callable[[Reader], Reader]:
    def add(function: Reader) -> Reader:
        READERS.update(dict.fromkeys(operators, function))
        return function

    return add


def as_blob(s: NetBuilder, value: Any) -> str:
    if isinstance(value, str):
        return value
    return s.frozen(s.add("Parameter", arrays=[value], parameter={"shape": {"dim": value.shape}}))


def _given(*operands: Any) -> list[Any]:
    return [each for each in operands if each is not None]


def _scale(s: NetBuilder, x: str, gain: Any, bias: Any, axis: int = 1) -> str:
    settings = {"bias_term": bias is not None} | (
        {} if (axis, gain.ndim) == (1, 1) else {"axis": axis, "num_axes": gain.ndim}
    )
    return s.add("Scale", x, arrays=_given(gain, bias), scale=settings)


@reads("Floor", "Ceil", "Round", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan")
def function(s: NetBuilder, op: Operation, x: str) -> str:
    return s.add("Function", x, function={"name": op.type.upper()})


@reads("Erf")
def erf(s: NetBuilder, op: Operation, x: str) -> str:
    """Abramowitz and Stegun, 7.1.28, within 3e-7. A steep tanh gives the sign."""
    size, series = s.add("AbsVal", x), None
    for coefficient in 0.0000430638, 0.0002765672, 0.0001520143, 0.0092705272, 0.0422820123, 0.0705230784:
        factor = series and s.affine(series, shift=coefficient)
        series = (
            s.add("Eltwise", factor, size, eltwise={"operation": "PROD"}) if factor else s.affine(size, coefficient)
        )
    magnitude = s.affine(s.affine(series, shift=1, power=-16), -1, 1)  # type: ignore[arg-type]
    return s.add("Eltwise", magnitude, s.add("TanH", s.affine(x, 1e8)), eltwise={"operation": "PROD"})


@reads("Cast", "CastLike")
def cast(s: NetBuilder, op: Operation, x: Any, like: Any = None) -> Any:
    floats = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16
    to_float = op.get("to") in floats if like is None else isinstance(like, str) or like.dtype.kind == "f"
    op.require(to_float, "data can be cast to floating-point types only.")
    return x if isinstance(x, str) else x.astype(np.float32)


@reads("Clip")
def clip(s: NetBuilder, op: Operation, x: str, low: Any = None, high: Any = None) -> str:
    low, high = (op.numbers("min", low) or [-HIGHEST])[0], (op.numbers("max", high) or [HIGHEST])[0]
    if low == 0 and (high == 6 or high >= HIGHEST):
        return s.add("ReLU6" if high == 6 else "ReLU", x)
    return s.add("Clip", x, clip={"min": min(low, high), "max": high})


@reads("PRelu")
def prelu(s: NetBuilder, op: Operation, x: str, slope: Any) -> str:
    shape = s.shapes[x]
    aligned = (1,) * (len(shape) - op.known(slope, "slope").ndim) + slope.shape
    op.require(slope.size in (1, aligned[1]), f"its slope {slope.shape} is not one value a channel.")
    return s.add("PReLU", x, arrays=[slope], prelu={"channel_shared": slope.size == 1})


def _pads(op: Operation, image: Any, extent: Any, strides: Any) -> tuple[list[int], list[int]]:
    """Before and after each spatial axis."""
    if not (mode := op.get("auto_pad", "")).startswith("SAME"):
        pads = op.get("pads", [0] * 2 * len(image))
        return pads[: len(image)], pads[len(image) :]
    totals = [max(0, (-(-size // step) - 1) * step + span - size) for size, span, step in zip(image, extent, strides)]
    halves = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return halves if mode == "SAME_UPPER" else halves[::-1]


@reads("Conv", "ConvTranspose")
def convolution(s: NetBuilder, op: Operation, x: Any, weight: Any, bias: Any = None) -> str:
    x, arrays = as_blob(s, x), [op.known(each, "weights") for each in _given(weight, bias)]
    kernel, group, is_plain = weight.shape[2:], op.get("group", 1), op.type == "Conv"
    stride, dilation = (op.get(name, [1] * len(kernel)) for name in ("strides", "dilations"))
    is_implied = op.get("output_shape") or op.get("auto_pad", "").startswith("SAME")
    op.require(is_plain or not is_implied, "output_shape and auto_pad are not supported: it needs its pads.")
    before, after = _pads(op, s.shapes[x][2:], [(k - 1) * d + 1 for k, d in zip(kernel, dilation)], stride)
    settings = window_fields(kernel=kernel, stride=stride, pad=before, dilation=dilation)
    settings |= {"num_output": len(weight) if is_plain else weight.shape[1] * group, "bias_term": bias is not None}
    settings |= {"group": group if group != 1 else None, "pad_end": after if after != before else None}
    settings["output_pad"] = op.get("output_padding") if any(op.get("output_padding", ())) else None
    return s.add("Convolution" if is_plain else "Deconvolution", x, arrays=arrays, convolution=settings)


@reads("MaxPool", "AveragePool")
def pooling(s: NetBuilder, op: Operation, x: str) -> str:
    kernel, image = op.get("kernel_shape"), s.shapes[x][2:]
    op.require(len(kernel) == len(image) == 2, "only 2-D pooling is supported.")
    op.require(op.outputs == 1 and set(op.get("dilations", [1])) == {1}, "dilations and indices are not supported.")
    stride = op.get("strides", [1, 1])
    before, after = _pads(op, image, kernel, stride)
    settings: dict[str, Any] = {"pool": "MAX" if op.type == "MaxPool" else "AVE"}
    settings |= pairs(kernel=kernel, stride=stride, pad=before)
    settings |= {"round_mode": None if op.get("ceil_mode") else "FLOOR", "pad_end": after if after != before else None}
    if op.type == "AveragePool" and any(before + after) and not op.get("count_include_pad"):
        settings["divisor"] = "IMAGE"
    y = s.add("Pooling", x, pooling=settings)
    # ONNX drops a last window that starts past the image. Caffe does so only if there is a pad.
    counts = [
        min(count, -(-(size + pad) // step)) for count, size, pad, step in zip(s.shapes[y][2:], image, before, stride)
    ]
    return (
        y if tuple(counts) == s.shapes[y][2:] else s.add("Cut", y, cut={"axis": [2, 3], "start": [0, 0], "end": counts})
    )


@reads("GlobalAveragePool", "GlobalMaxPool")
def global_pooling(s: NetBuilder, op: Operation, x: str) -> str:
    return _reduce(s, x, "MAX" if op.type == "GlobalMaxPool" else "MEAN", list(range(2, len(s.shapes[x]))), True)


def _reduce(s: NetBuilder, x: str, name: str, axes: list[int], keep: bool) -> str:
    if name in ("MAX", "MEAN") and len(s.shapes[x]) == 4 and sorted(axis % 4 for axis in axes) == [2, 3]:
        y = s.add("Pooling", x, pooling={"pool": "MAX" if name == "MAX" else "AVE", "global_pooling": True})
        return y if keep else s.add("Flatten", y)
    return s.add("Reduce", x, reduce={"operation": name, "axis": axes, "keep_dims": keep})


@reads(*(f"Reduce{name}" for name in ("Mean", "Sum", "Max", "Min", "Prod", "L1", "L2", "SumSquare")))
def reduce(s: NetBuilder, op: Operation, x: str, axes: Any = None) -> str:
    name, axes = op.type.removeprefix("Reduce").upper(), op.numbers("axes", axes)
    op.require(axes or not op.get("noop_with_empty_axes"), "it has no axes.")
    y = _reduce(
        s, x, {"L1": "ASUM", "L2": "SUMSQ", "SUMSQUARE": "SUMSQ"}.get(name, name), axes, bool(op.get("keepdims", 1))
    )
    return s.affine(y, power=0.5) if name == "L2" else y


@reads("BatchNormalization")
def batch_norm(s: NetBuilder, op: Operation, x: str, *weights: Any) -> str:
    op.require(
        not op.get("training_mode") and op.outputs == 1, "it is in training mode: export the model in eval mode."
    )
    gain, bias, mean, variance = (op.known(each, "weights") for each in weights)
    y = s.add("BatchNorm", x, arrays=[mean, variance, [1]], batch_norm={"eps": op.get("epsilon", 1e-5)})
    return _scale(s, y, gain, bias)


@reads("InstanceNormalization", "GroupNormalization", "LayerNormalization")
def standardize(s: NetBuilder, op: Operation, x: str, gain: Any, bias: Any = None) -> str:
    shape, (gain, bias) = s.shapes[x], (op.known(each, "weights") for each in (gain, bias))
    settings = {"eps": op.get("epsilon", 1e-5)}
    if op.type == "LayerNormalization":
        y = s.add("Standardize", x, standardize=settings | {"axis": op.get("axis", -1)})
        return _scale(s, y, gain, bias, len(shape) - gain.ndim)
    y = s.add("Standardize", x, standardize=settings | {"axis": 1, "group": op.get("num_groups", shape[1])})
    return _scale(s, y, gain.repeat(shape[1] // gain.size), bias.repeat(shape[1] // bias.size))


@reads("LRN")
def lrn(s: NetBuilder, op: Operation, x: str) -> str:
    settings = {"local_size": op.get("size"), "alpha": op.get("alpha", 1e-4), "beta": op.get("beta", 0.75)}
    return s.add("LRN", x, lrn=settings | {"k": op.get("bias", 1)})


@reads("Softmax", "LogSoftmax")
def softmax(s: NetBuilder, op: Operation, x: str) -> str:
    shape = s.shapes[x]
    axis = range(len(shape))[op.get("axis", -1 if op.opset >= 13 else 1)]
    if op.opset < 13:  # it took in all the later axes
        x = s.reshape(x, [*shape[:axis], math.prod(shape[axis:])])
    if op.type == "Softmax":
        return s.reshape(s.add("Softmax", x, softmax={"axis": axis}), shape)
    shifted = _arithmetic(s, "SUB", x, _reduce(s, x, "MAX", [axis], True))
    total = s.add("Log", _reduce(s, s.add("Exp", shifted), "SUM", [axis], True))
    return s.reshape(_arithmetic(s, "SUB", shifted, total), shape)


@reads("ArgMax")
def argmax(s: NetBuilder, op: Operation, x: str) -> str:
    axis = range(len(s.shapes[x]))[op.get("axis", 0)]
    if op.get("select_last_index"):
        y = s.add("ArgMax", x, argmax={"axis": axis})
    else:  # Caffe gives a tie to the last
        backwards = s.add("Cut", x, cut={"axis": [axis], "start": [-1], "end": [-(1 << 62)], "step": [-1]})
        y = s.affine(s.add("ArgMax", backwards, argmax={"axis": axis}), -1, s.shapes[x][axis] - 1)
    return y if op.get("keepdims", 1) else s.reshape(y, s.shapes[x][:axis] + s.shapes[x][axis + 1 :])


@reads("Gemm", "MatMul")
def product(s: NetBuilder, op: Operation, a: Any, b: Any, addend: Any = None) -> str:
    alpha, beta = op.get("alpha", 1), op.get("beta", 1)
    if isinstance(a, str) and not isinstance(b, str) and b.ndim == 2 and not op.get("transA"):
        weight = alpha * (b if op.get("transB") else b.T)
        is_bias = isinstance(addend, np.ndarray) and addend.shape in ((len(weight),), (1, len(weight)))
        settings = {"num_output": len(weight), "bias_term": is_bias, "axis": None if len(s.shapes[a]) == 2 else -1}
        y = s.add("InnerProduct", a, arrays=[weight, beta * addend] if is_bias else [weight], inner_product=settings)
        addend = None if is_bias else addend
    else:
        settings = {"transpose_a": bool(op.get("transA")), "transpose_b": bool(op.get("transB"))}
        y = s.add("MatMul", as_blob(s, a), as_blob(s, b), mat_mul=settings)
        y = y if alpha == 1 else s.affine(y, alpha)
    if addend is None:
        return y
    return _arithmetic(s, "ADD", y, s.affine(addend, beta) if isinstance(addend, str) else beta * addend)


def _arithmetic(s: NetBuilder, name: str, a: Any, b: Any) -> str:
    """In stock layers where there are some for the operands' shapes."""
    if not isinstance(a, str) and isinstance(b, str) and name in ("ADD", "MUL", "MAX", "MIN"):
        a, b = b, a
    if isinstance(a, str) and isinstance(b, str) and s.shapes[a] == s.shapes[b] and name in ("ADD", "MUL", "MAX"):
        return s.add("Eltwise", a, b, eltwise={"operation": {"ADD": "SUM", "MUL": "PROD"}.get(name, name)})
    (x, constant), reverse = ((a, b), False) if isinstance(a, str) else ((b, a), True)
    if (
        not isinstance(x, str)
        or isinstance(constant, str)
        or np.broadcast_shapes(s.shapes[x], constant.shape) != s.shapes[x]
    ):
        return s.add("Binary", as_blob(s, a), as_blob(s, b), binary={"operation": name})
    if constant.size == 1:
        return s.add("Binary", x, binary={"operation": name, "scalar": constant.item(), "reverse": reverse})
    if reverse or name not in ("ADD", "SUB", "MUL", "DIV"):
        return s.add("Binary", as_blob(s, a), as_blob(s, b), binary={"operation": name})
    aligned = np.array((1,) * (len(s.shapes[x]) - constant.ndim) + constant.shape)
    first, last = (int(axis) for axis in np.flatnonzero(aligned != 1)[[0, -1]])
    block = np.broadcast_to(constant.reshape(aligned[first : last + 1]), s.shapes[x][first : last + 1]).astype(
        np.float32
    )
    if name in ("MUL", "DIV"):
        return _scale(s, x, block if name == "MUL" else 1 / block, None, first)
    return s.add("Bias", x, arrays=[block if name == "ADD" else -block], bias={"axis": first, "num_axes": block.ndim})


@reads("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Sum")
def arithmetic(s: NetBuilder, op: Operation, *operands: Any) -> str:
    return functools.reduce(functools.partial(_arithmetic, s, "ADD" if op.type == "Sum" else op.type.upper()), operands)


@reads("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def reshape(s: NetBuilder, op: Operation, x: str, operand: Any = None) -> str:
    shape = op.new_shape(s.shapes[x], operand)
    op.require(
        math.prod(shape) == math.prod(s.shapes[x]), f"shape {tuple(shape)} does not fit its input {s.shapes[x]}."
    )
    return s.reshape(x, shape)


@reads("Transpose")
def transpose(s: NetBuilder, op: Operation, x: str) -> str:
    order = op.get("perm", range(len(s.shapes[x]))[::-1])
    return s.add("Permute", x, permute={"order": order})


@reads("Concat")
def concat(s: NetBuilder, op: Operation, *xs: Any) -> str:
    return s.add("Concat", *(as_blob(s, x) for x in xs), concat={"axis": op.get("axis")})


@reads("Split")
def split(s: NetBuilder, op: Operation, x: str, sizes: Any = None) -> list[str]:
    axis = op.get("axis", 0)
    return s.add(
        "Slice", x, tops=op.outputs, slice={"axis": axis, "slice_point": op.split_points(s.shapes[x][axis], sizes)}
    )


@reads("Slice")
def slice_(s: NetBuilder, op: Operation, x: str, *operands: Any) -> str:
    return s.add("Cut", x, cut=dict(zip(("axis", "start", "end", "step"), zip(*op.cuts(*operands)))))


@reads("Gather")
def gather(s: NetBuilder, op: Operation, x: Any, indices: Any) -> str:
    indices, shape = op.known(indices, "indices"), s.shapes[x]
    axis = range(len(shape))[op.get("axis", 0)]
    places = [range(shape[axis])[index] for index in op.numbers("indices", indices)]
    parts = [s.add("Cut", x, cut={"axis": [axis], "start": [place], "end": [place + 1]}) for place in places]
    y = parts[0] if len(parts) == 1 else s.add("Concat", *parts, concat={"axis": axis})
    return s.reshape(y, shape[:axis] + indices.shape + shape[axis + 1 :])


@reads("Expand", "Tile")
def tile(s: NetBuilder, op: Operation, x: str, operand: Any) -> str:
    counts = op.numbers("shape", operand)
    if op.type == "Expand":
        x = s.reshape(x, (1,) * (len(counts) - len(s.shapes[x])) + s.shapes[x])
        counts = [new // old for new, old in zip(np.broadcast_shapes(s.shapes[x], tuple(counts)), s.shapes[x])]
    for axis, count in enumerate(counts):
        x = x if count == 1 else s.add("Tile", x, tile={"axis": axis, "tiles": count})
    return x


@reads("Pad")
def pad(s: NetBuilder, op: Operation, x: str, pads: Any = None, value: Any = None, axes: Any = None) -> str:
    shape, modes = s.shapes[x], {"constant": "CONSTANT", "edge": "REPLICATE", "reflect": "REFLECT"}
    op.require(op.get("mode", "constant") in modes, f"mode {op.get('mode')!r} is not supported.")
    amounts = np.zeros((2, len(shape)), np.int64)
    amounts[:, op.numbers("axes", axes) or slice(None)] = np.reshape(op.numbers("pads", pads), (2, -1))
    if (cropped := np.flatnonzero(amounts.min(axis=0) < 0)).size:
        start, end = np.maximum(-amounts[0], 0), shape + np.minimum(amounts[1], 0)
        x = s.add(
            "Cut", x, cut={"axis": cropped.tolist(), "start": start[cropped].tolist(), "end": end[cropped].tolist()}
        )
    if amounts.max() <= 0:
        return x
    before, after = amounts.clip(0).tolist()
    settings = {"mode": modes[op.get("mode", "constant")], "value": (op.numbers("value", value) or [0])[0]}
    return s.add("Pad", x, pad=settings | {"before": before, "after": after})


@reads("DepthToSpace", "SpaceToDepth")
def pixel_shuffle(s: NetBuilder, op: Operation, x: str) -> str:
    settings = {"inverse": op.type == "SpaceToDepth", "blocks_first": op.get("mode", "DCR") == "DCR"}
    return s.add("PixelShuffle", x, pixel_shuffle=settings | {"factor": op.get("blocksize")})


_GRIDS = {"align_corners": "ALIGNED", "asymmetric": "ASYMMETRIC"}
_GRIDS |= dict.fromkeys(("half_pixel", "pytorch_half_pixel"), "HALF_PIXEL")
_ROUNDINGS = {"floor": "FLOOR", "round_prefer_floor": "HALF_DOWN", "round_prefer_ceil": "HALF_UP", "ceil": "CEIL"}


@reads("Resize", "Upsample")
def resize(s: NetBuilder, op: Operation, x: str, *operands: Any) -> str:
    is_old, shape = op.opset < 11, s.shapes[x]
    scales, sizes = [*operands[0 if is_old else 1 :], None, None][:2]
    scales, sizes = op.numbers("scales", scales), op.numbers("sizes", sizes)
    grid = op.get("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    op.require(grid in _GRIDS, f"coordinate_transformation_mode {grid!r} is not supported.")
    defaults = {"antialias": 0, "exclude_outside": 0, "cubic_coeff_a": -0.75, "keep_aspect_ratio_policy": "stretch"}
    for name, default in defaults.items():
        op.require(op.get(name, default) == default, f"{name} {op.get(name)!r} is not supported.")
    keeps_channels = op.get("axes") in ([2, 3], [-2, -1]) or (sizes[:2] == list(shape[:2]) or scales[:2] == [1, 1])
    op.require(len(shape) == 4 and keeps_channels, "only the height and width of images can be resized.")
    rounding = _ROUNDINGS[op.get("nearest_mode", "floor" if is_old else "round_prefer_floor")]
    settings = {
        "method": op.get("mode", "nearest").upper().removeprefix("BI"),
        "grid": _GRIDS[grid],
        "rounding": rounding,
    }
    if sizes:
        settings |= {"height": sizes[-2], "width": sizes[-1]}
    else:
        settings |= {"scale_h": scales[-2], "scale_w": scales[-1], "exact_scale": True}
    y = s.add("Resample", x, resample=settings)
    is_odd = grid == "pytorch_half_pixel" and any(new == 1 != old for new, old in zip(s.shapes[y][2:], shape[2:]))
    op.require(not is_odd, "pytorch_half_pixel cannot resize a side to 1.")
    return y
