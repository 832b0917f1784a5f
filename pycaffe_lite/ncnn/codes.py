"""What ncnn's numbers stand for. Reading and writing share these tables."""

import itertools

from pycaffe_lite.kernels.geometry import Window
from pycaffe_lite.proto import caffe_pb2

SIZE_KEYS = {1: [0], 2: [1, 0], 3: [2, 1, 0], 4: [2, 11, 1, 0]}  # by the count of axes, outermost first
MOST_LEVEL = 127  # of int8 values, either side of zero
REQUANTIZES = 100  # is added to key 8 of an int8 convolution that writes bytes
MOST_AXES = max(SIZE_KEYS)
MOST_EXACT_REPEATS = 40  # up to here, Interp's float32 step of 1 / n picks each pixel n times
SAME_PADS = {-233: caffe_pb2.SAME_END, -234: caffe_pb2.SAME_START}
BINARY = ["ADD", "SUB", "MUL", "DIV", "MAX", "MIN", "POW", "SUB", "DIV", "POW"]
FIRST_REVERSED = 7  # from here on, BINARY's operands change places
REDUCTIONS = ["SUM", "ASUM", "SUMSQ", "MEAN", "MAX", "MIN", "PROD"]
FUNCTIONS = {2: "FLOOR", 3: "CEIL", 9: "SIN", 10: "COS", 11: "TAN", 12: "ASIN", 13: "ACOS", 14: "ATAN"}
FUNCTIONS |= {18: "ROUND", 19: "TRUNC"}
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


def pads_are_never_negative(window: Window) -> bool:
    """Whether ncnn's SAME serves. Where a stride is longer than the window, it may cut the image instead."""
    return all((size - 1) * gap + 1 >= step for size, gap, step in zip(window.size, window.dilation, window.stride))


def permute_orders(rank: int) -> list[tuple[int, ...]]:
    """Permute's orders, by ncnn's numbers for them."""
    return list(itertools.permutations(range(min(rank, MOST_AXES))))
