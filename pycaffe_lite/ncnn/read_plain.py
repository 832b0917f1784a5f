"""ncnn's layers that have no weights, as ours."""

import itertools
import math
import re
from typing import Any

from pycaffe_lite.layers.base import MANY
from pycaffe_lite.ncnn.graph import SEVERAL, Graph, permuted, reads, reshaped
from pycaffe_lite.ncnn.param import UNSET, Line
from pycaffe_lite.proto import caffe_pb2

SAME_PADS = {-233: caffe_pb2.SAME_END, -234: caffe_pb2.SAME_START}
END = 1 << 31  # of any axis
BINARY = ["ADD", "SUB", "MUL", "DIV", "MAX", "MIN", "POW", "SUB", "DIV", "POW"]  # the last three are reversed
REDUCTIONS = ["SUM", "ASUM", "SUMSQ", "MEAN", "MAX", "MIN", "PROD"]
FUNCTIONS = {2: "FLOOR", 3: "CEIL", 9: "SIN", 10: "COS", 11: "TAN", 12: "ASIN", 13: "ACOS", 14: "ATAN"}
FUNCTIONS |= {18: "ROUND", 19: "TRUNC"}
UNARY: dict[int, tuple[str, dict[str, Any]]] = {
    0: ("AbsVal", {}),
    1: ("Power", {"power_param": {"scale": -1}}),
    7: ("Exp", {}),
    8: ("Log", {}),
    16: ("TanH", {}),
    17: ("Log", {"log_param": {"base": 10}}),
    **{key: ("Power", {"power_param": {"power": power}}) for key, power in {4: 2, 5: 0.5, 6: -0.5, 15: -1}.items()},
    **{key: ("Function", {"function_param": {"name": name}}) for key, name in FUNCTIONS.items()},
}
# ncnn's type: ours, our message, and its fields in the order of ncnn's keys, with ncnn's defaults.
POINTWISE: dict[str, tuple[str, str, dict[str, float]]] = {
    "ReLU": ("ReLU", "relu_param", {"negative_slope": 0}),
    "ELU": ("ELU", "elu_param", {"alpha": 0.1}),
    "HardSigmoid": ("HardSigmoid", "hard_sigmoid_param", {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": ("HardSwish", "hard_sigmoid_param", {"alpha": 0.2, "beta": 0.5}),
    "Threshold": ("Threshold", "threshold_param", {"threshold": 0}),
    "Power": ("Power", "power_param", {"power": 1, "scale": 1, "shift": 0}),
    "Exp": ("Exp", "exp_param", {"base": -1, "scale": 1, "shift": 0}),
    "Log": ("Log", "log_param", {"base": -1, "scale": 1, "shift": 0}),
    "Softplus": ("BNLL", "", {}),
    **{name: (name, "", {}) for name in ("Sigmoid", "TanH", "Swish", "Mish", "AbsVal", "BNLL")},
}


def height_and_width(line: Line, height_key: int, width_key: int, default: int) -> list[int]:
    return [line.whole(height_key, width := line.whole(width_key, default)), width]


def clipped(low: float, high: float) -> tuple[str, dict[str, Any]]:
    """ReLU6 fuses, and Clip does not."""
    return ("ReLU6", {}) if (low, high) == (0, 6) else ("Clip", {"clip_param": {"min": low, "max": high}})


@reads("Input", [0, 1, 2, 11], inputs=(0, 0))
def source(graph: Graph, line: Line) -> None:
    graph.same("Input", input_param={"shape": [{"dim": graph.input_shapes[line.outputs[0]]}]})


@reads("Split", outputs=SEVERAL)
def split(graph: Graph, line: Line) -> None:
    graph.same("Split")


@reads("Noop", inputs=SEVERAL, outputs=SEVERAL)
def noop(graph: Graph, line: Line) -> None:
    line.require(len(line.outputs) <= len(line.inputs), "it has more outputs than inputs.")
    for bottom, top in zip(line.inputs, line.outputs):
        graph.add("Split", [bottom], [top])
    if unused := line.inputs[len(line.outputs) :]:  # some graphs gather their results so
        graph.net.layer.add(name=f"{line.name}/silence", type="Silence", bottom=unused)


def pointwise(graph: Graph, line: Line) -> None:
    kind, message, defaults = POINTWISE[line.type]
    settings = {field: line.real(key, default) for key, (field, default) in enumerate(defaults.items())}
    graph.same(kind, **{message: settings} if message else {})


for _name, (_, _, _defaults) in POINTWISE.items():
    reads(_name, range(len(_defaults)))(pointwise)


@reads("Clip", [0, 1])
def clip(graph: Graph, line: Line) -> None:
    kind, fields = clipped(line.real(0, -math.inf), line.real(1, math.inf))
    graph.same(kind, **fields)


@reads("GELU", [0])
def gelu(graph: Graph, line: Line) -> None:
    graph.same("GELU", gelu_param={"approximate": bool(line.whole(0))})


@reads("Dropout", [0])
def dropout(graph: Graph, line: Line) -> None:
    if line.real(0, 1) == 1:
        graph.same("Split")
    else:
        graph.same("Power", power_param={"scale": line.real(0)})


@reads("UnaryOp", [0])
def unary(graph: Graph, line: Line) -> None:
    kind, fields = line.choice(0, UNARY)
    graph.same(kind, **fields)


@reads("BinaryOp", [0, 1, 2], inputs=(1, 2))
def binary(graph: Graph, line: Line) -> None:
    operation, shape = line.choice(0, BINARY), graph.shape()
    line.require(bool(line.whole(1)) == (len(line.inputs) == 1), "it needs either a scalar or a second input.")
    # A side of 1 may be one that broadcasts when the input is larger.
    alike = len(line.inputs) == 2 and graph.shape(line.inputs[1]) == shape and 1 not in shape[1:]
    if alike and operation in ("ADD", "MUL") and graph.constants.isdisjoint(line.inputs):
        graph.same("Eltwise", eltwise_param={"operation": "SUM" if operation == "ADD" else "PROD"})
    else:
        settings = {"operation": operation, "reverse": line.whole(0) > 6, "scalar": line.real(2), "align_first": True}
        graph.same("Binary", binary_param=settings)


@reads("Eltwise", [0, 1], inputs=(2, MANY))
def eltwise(graph: Graph, line: Line) -> None:
    operation = line.choice(0, ["PROD", "SUM", "MAX"])
    graph.same("Eltwise", eltwise_param={"operation": operation, "coeff": line.reals(1) * (operation == "SUM")})


@reads("Pooling", [*range(9), 11, 12, 13, 14, 15, 18])
def pooling(graph: Graph, line: Line) -> None:
    method, mode = line.choice(0, ["MAX", "AVE"]), line.choice(5, range(4))
    if line.whole(4):
        graph.finish(
            "Flatten", graph.step("Pooling", line.inputs, pooling_param={"pool": method, "global_pooling": True})
        )
        return
    if line.whole(7):
        height, width = (0 if size == UNSET else size for size in height_and_width(line, 18, 8, 0))
        graph.same("AdaptivePooling", adaptive_pooling_param={"pool": method, "height": height, "width": width})
        return
    kernel, stride = height_and_width(line, 11, 1, 0), height_and_width(line, 12, 2, 1)
    before = height_and_width(line, 13, 3, 0)
    after = [line.whole(15, before[0]), line.whole(14, before[1])]
    settings: dict[str, Any] = dict(zip(["kernel_h", "kernel_w", "stride_h", "stride_w"], kernel + stride), pool=method)
    # Our own fields are set only where Caffe's rules could give something else.
    if mode > 1:
        settings["same_pad"] = caffe_pb2.SAME_END if mode == 2 else caffe_pb2.SAME_START
    else:
        settings |= {"pad_h": before[0], "pad_w": before[1], "pad_end": after * (after != before)}
        settings["round_mode"] = "FLOOR" if mode else "CEIL"
        reaches = [max(pad, end + (step - 1) * (not mode)) for step, pad, end in zip(stride, before, after)]
        if reaches[0] >= kernel[0] or reaches[1] >= kernel[1]:
            settings["keep_last_window"] = True
    if method == "AVE" and mode < 2 and not line.whole(6) and any(before + after):
        settings["divisor"] = "IMAGE"
    elif method == "AVE" and not mode and line.whole(6) and max(stride) > 1:
        settings["divisor"] = "KERNEL"
    graph.same("Pooling", pooling_param=settings)


@reads("LRN", range(5))
def lrn(graph: Graph, line: Line) -> None:
    region = line.choice(0, ["ACROSS_CHANNELS", "WITHIN_CHANNEL"])
    line.require(not line.whole(0) or line.real(4, 1) == 1, "within a channel, only a bias of 1 is supported.")
    settings = {
        "local_size": line.whole(1, 5),
        "alpha": line.real(2, 1),
        "beta": line.real(3, 0.75),
        "k": line.real(4, 1),
    }
    graph.same("LRN", lrn_param={"norm_region": region, **settings})


@reads("Softmax", [0, 1])
def softmax(graph: Graph, line: Line) -> None:
    line.require(line.whole(1) or not line.whole(0), "its axis comes from an old converter.", "Convert the model anew.")
    graph.same("Softmax", softmax_param={"axis": graph.axis(line.whole(0))})


@reads("Reduction", range(6))
def reduction(graph: Graph, line: Line) -> None:
    line.require(line.whole(5) or not line.wholes(3), "its axes come from an old converter.", "Convert the model anew.")
    rank = len(graph.shape())
    axes = {graph.axis(axis) for axis in (range(rank) if line.whole(1, 1) else line.wholes(3) or range(rank))}
    settings = {"operation": line.choice(0, REDUCTIONS), "axis": sorted(axes), "coeff": line.real(2, 1)}
    if line.whole(4) and settings == {"operation": "MEAN", "axis": [2, 3], "coeff": 1} and rank == 3:
        graph.same("Pooling", pooling_param={"pool": "AVE", "global_pooling": True})
    elif line.whole(4) or len(axes) < rank:
        graph.same("Reduce", reduce_param={"keep_dims": bool(line.whole(4)), **settings})
    else:
        graph.finish("Reshape", graph.step("Reduce", line.inputs, reduce_param=settings), **reshaped(1))


@reads("Concat", [0], inputs=SEVERAL)
def concat(graph: Graph, line: Line) -> None:
    graph.same("Concat", concat_param={"axis": graph.axis(line.whole(0))})


@reads("Slice", [0, 1, 2], outputs=SEVERAL)
def cut_up(graph: Graph, line: Line) -> None:
    axis, sizes, count = graph.axis(line.whole(1)), line.wholes(0), len(line.outputs)
    length, points = graph.shape()[axis - 1], [0]
    if line.wholes(2):
        points += [point + length * (point < 0) for point in line.wholes(2)]
    elif sizes != [UNSET] * count or length % count:
        line.require(len(sizes) == count, f"it has {len(sizes)} sizes for {count} outputs.")
        for i, size in enumerate(sizes):
            points.append(points[-1] + ((length - points[-1]) // (count - i) if size == UNSET else size))
        line.require(points.pop() == length, f"sizes {sizes} do not add up to the {length} of its input.")
    graph.same("Slice", slice_param={"axis": axis, "slice_point": points[1:]})


@reads("Crop", [*range(12), 13, 14, 15], inputs=(1, 2))
def crop(graph: Graph, line: Line) -> None:
    rank = len(graph.shape())
    keys = [(2, 5, 8), *[(13, 14, 15)] * (rank == 4), (1, 4, 7), (0, 3, 6)][-rank:]  # offset, size and margin
    starts, axes = [line.whole(offset) for offset, _, _ in keys], list(range(1, rank + 1))
    if len(line.inputs) == 2:
        graph.same("Crop", crop_param={"axis": 1, "offset": starts})
        return
    if line.wholes(9):
        starts = [0 if start == UNSET else start for start in line.wholes(9)]
        ends = [END if end in (0, UNSET) else end for end in line.wholes(10)]
        axes = [graph.axis(axis) for axis in line.wholes(11)] or axes
    else:
        ends = []
        for start, length, (_, size, margin) in zip(starts, graph.shape(), keys):
            sized = 0 < line.whole(size) <= length - start - line.whole(margin)
            ends.append(start + line.whole(size) if sized else -line.whole(margin) or END)
    graph.same("Cut", cut_param={"axis": axes, "start": starts, "end": ends})


@reads("Padding", [0, 1, 2, 3, 4, 5, 7, 8])
def padding(graph: Graph, line: Line) -> None:
    count = min(len(graph.shape()), 3 if line.whole(7) or line.whole(8) else 2)
    before, after = ([line.whole(key) for key in keys[-count:]] for keys in ((7, 0, 2), (8, 1, 3)))
    mode = line.choice(4, ["CONSTANT", "REPLICATE", "REFLECT"])
    graph.same("Pad", pad_param={"before": before, "after": after, "mode": mode, "value": line.real(5)})


@reads("Flatten")
def flatten(graph: Graph, line: Line) -> None:
    graph.same("Flatten")


@reads("Reshape", [0, 1, 2, 11])
def reshape(graph: Graph, line: Line) -> None:
    old = graph.shape()
    old_keys = [[0], [1, 0], [2, 1, 0], [2, 11, 1, 0]][min(len(old), 4) - 1]
    keys, sizes = [key for key in (2, 11, 1, 0) if line.whole(key, UNSET) != UNSET], []
    line.require(keys, "it has no sizes.")
    for i, key in enumerate(keys):  # a 0 of ours copies by position, and one of ncnn's by name
        by_position = old_keys[i : i + 1] == [key]
        sizes.append(line.whole(key) or (0 if by_position else dict(zip(old_keys, old)).get(key, 1)))
    graph.same("Reshape", **reshaped(*sizes))


@reads("Squeeze", [0, 1, 2, 3, 11])
def squeeze(graph: Graph, line: Line) -> None:
    shape, y = graph.shape(), line.inputs[0]
    keys = [2, *[11] * (len(shape) == 4), 1, 0][-len(shape) :]
    axes = {graph.axis(axis) for axis in line.wholes(3)} or {i for i, key in enumerate(keys, 1) if line.whole(key)}
    for axis in sorted((axis for axis in axes if shape[axis - 1] == 1), reverse=True)[: len(shape) - 1]:
        y = graph.step("Reshape", y, **reshaped(axis=axis, count=1))
    graph.finish("Split", y)


@reads("ExpandDims", [0, 1, 2, 3, 11])
def expand(graph: Graph, line: Line) -> None:
    named = [key for key in (2, 11, 1, 0) if line.whole(key)]
    rank, y = len(graph.shape()) + len(line.wholes(3) or named), line.inputs[0]
    line.require(rank <= 4, f"its result would have {rank} axes.")
    keys = [2, *[11] * (rank == 4), 1, 0][-rank:]
    axes = sorted(graph.axis(axis, rank) for axis in line.wholes(3))
    for axis in axes or [i for i, key in enumerate(keys, 1) if key in named]:
        y = graph.step("Reshape", y, **reshaped(1, axis=axis, count=0))
    graph.finish("Split", y)


def orders(rank: int) -> list[tuple[int, ...]]:
    """Permute's orders, by ncnn's numbers for them."""
    return [(0, *order) for order in itertools.permutations(range(1, min(rank, 4) + 1))]


@reads("Permute", [0])
def permute(graph: Graph, line: Line) -> None:
    graph.same("Permute", **permuted(*line.choice(0, orders(len(graph.shape())))))


@reads("ShuffleChannel", [0, 1])
def shuffle(graph: Graph, line: Line) -> None:
    groups = graph.shape()[0] // line.positive(0, 1) if line.whole(1) else line.whole(0, 1)
    graph.same("ShuffleChannel", shuffle_channel_param={"group": groups})


@reads("PixelShuffle Reorg", [0, 1])
def pixel_shuffle(graph: Graph, line: Line) -> None:
    settings = {
        "factor": line.whole(0, 1),
        "blocks_first": line.choice(1, [False, True]),
        "inverse": line.type == "Reorg",
    }
    graph.same("PixelShuffle", pixel_shuffle_param=settings)


@reads("YoloV5Focus")
def focus(graph: Graph, line: Line) -> None:
    """Not ncnn's own, but its YOLOv5 and YOLOX examples define it."""
    cut = {"axis": [2, 3], "end": [END, END], "step": [2, 2]}
    corners = [0, 0], [1, 0], [0, 1], [1, 1]
    graph.finish("Concat", [graph.step("Cut", line.inputs, cut_param={"start": corner, **cut}) for corner in corners])


@reads("Interp", range(7), inputs=(1, 2))
def interp(graph: Graph, line: Line) -> None:
    method, (x, *model) = line.choice(0, [None, "NEAREST", "LINEAR", "CUBIC"]), line.inputs
    scales, sized = (line.real(1, 1), line.real(2, 1)), bool(line.whole(3) and line.whole(4))
    if len(graph.shape()) == 1:
        x = graph.step("Reshape", x, **reshaped(0, 1, 1))
    settings: dict[str, Any] = {"method": method, "grid": "ALIGNED" if line.whole(6) else "HALF_PIXEL"}
    settings["exact_scale"] = not (sized or model)
    if method == "NEAREST":
        settings["grid"] = "ASYMMETRIC"
        if settings["exact_scale"] and scales[0] == scales[1] >= 1 and scales[0].is_integer():
            graph.finish("Upsample", x, upsample_param={"scale": int(scales[0])})
            return
    if sized:
        settings |= {"height": line.whole(3), "width": line.whole(4)}
    elif not model:
        settings |= {"scale_h": scales[0], "scale_w": scales[1]}
    graph.finish("Resample", [x, *model], resample_param=settings)


@reads("MatMul", [0], inputs=(2, 2))
def matmul(graph: Graph, line: Line) -> None:
    ranks = [len(graph.shape(name)) for name in line.inputs]
    line.require(min(ranks) > 1, "an input with one axis is not supported.")
    factors = [
        graph.step("Reshape", name, **reshaped(*[1] * (max(ranks) - rank), count=0)) if rank < max(ranks) else name
        for name, rank in zip(line.inputs, ranks)
    ]
    graph.finish("MatMul", factors, mat_mul_param={"transpose_b": bool(line.whole(0))})


@reads("Einsum", [0], inputs=(1, 2))
def einsum(graph: Graph, line: Line) -> None:
    text = line.settings.get(0)
    text = text if isinstance(text, str) else "".join(chr(code % 128) for code in line.wholes(0))
    line.require(
        re.fullmatch(r"[a-z]{1,4}(,[a-z]{1,4})?->[a-z]{1,4}", text), f"equation {text[:40]!r} is not supported."
    )
    *terms, result = re.split(",|->", text)
    fits = [len(term) for term in terms] == [len(graph.shape(name)) for name in line.inputs]
    distinct = all(len(set(term)) == len(term) for term in (*terms, result)) and set(result) <= set("".join(terms))
    line.require(fits and distinct, f"equation {text!r} repeats a letter, or does not fit the inputs.")
    letters, factors = list(dict.fromkeys(result + "".join(terms))), []
    for name, term in zip(line.inputs, terms):
        name = graph.step("Permute", name, **permuted(0, *(term.index(each) + 1 for each in letters if each in term)))
        for axis in (axis for axis, each in enumerate(letters, 1) if each not in term):
            name = graph.step("Reshape", name, **reshaped(1, axis=axis, count=0))
        factors.append(name)
    product = graph.step("Binary", factors, binary_param={"operation": "MUL", "scalar": 1})
    summed = range(len(result) + 1, len(letters) + 1)
    graph.finish("Reduce" if summed else "Split", product, **{"reduce_param": {"axis": summed}} if summed else {})
