"""Runs seeded random ncnn graphs here and on the `ncnn` package, in float32, and compares every blob.

    python tools/random_ncnn.py [--first SEED] [--count N] [--keep DIR]

Each graph runs at two batch sizes. It is then written back, and ncnn runs that too. Needs `pip install ncnn`.
"""

import argparse
import math
import random
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from check_ncnn import run_ncnn

import pycaffe_lite
from pycaffe_lite.ncnn.writer import write_ncnn

Shape = tuple[int, ...]
Settings = dict[int, object]
BATCHES = 1, 3
TOLERANCE = 2e-4  # of a blob's largest magnitude
MOST_VALUES = 4000  # in a blob that more layers are added to
SIZE_KEYS = {1: [0], 2: [1, 0], 3: [2, 1, 0], 4: [2, 11, 1, 0]}
LETTERS = {1: "w", 2: "hw", 3: "chw", 4: "cdhw"}
ANY = 1, 2, 3, 4
NOT_WRITTEN = {"LSTM", "GRU", "Embed", "Einsum", "Proposal", "ROIPooling", "PSROIPooling"}


class Graph(random.Random):
    """A chain of layers that grows from its last blob, `x`. ncnn works out the shapes."""

    def start(self, seed: int, folder: Path) -> None:
        self.seed(seed)
        self.rng, self.path = np.random.default_rng(seed), folder / f"{seed}.param"
        self.lines: list[str] = []
        self.blobs: list[str] = []
        self.kinds: set[str] = set()
        self.weights = b""
        self.inputs: dict[str, np.ndarray] = {}
        self.batches = BATCHES
        self.rows = ""  # the blob of detections, if there is one
        self.shape: Shape = tuple(self.size() for _ in range(self.choice([1, 2, 2, 3, 3, 3, 3, 4])))
        self.x = self.input(self.shape)

    def size(self) -> int:
        return self.choice([1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12])

    def flag(self) -> int:
        return self.randint(0, 1)

    def axis(self) -> int:
        return self.randrange(-len(self.shape), len(self.shape))

    def divisor(self, number: int) -> int:
        return self.choice([each for each in range(1, number + 1) if not number % each])

    def some(self, settings: Settings) -> Settings:
        """Leaves some keys to their defaults."""
        return {key: value for key, value in settings.items() if self.random() < 0.6}

    def line(self, kind: str, inputs: list[str], settings: Settings, outputs: int = 1) -> list[str]:
        names = [f"b{len(self.blobs) + i}" for i in range(outputs)]
        words = [kind, f"l{len(self.lines)}", len(inputs), outputs, *inputs, *names]
        for key, value in settings.items():
            if isinstance(value, list):
                words.append(f"{-23300 - key}=" + ",".join(map(spell, [len(value), *value])))
            else:
                words.append(f"{key}={spell(value)}")
        self.lines.append(" ".join(map(str, words)))
        self.blobs += names
        self.kinds.add(kind)
        return names

    def add(self, kind: str, settings: Settings, *others: str, outputs: int = 1) -> None:
        self.x = self.choice(self.line(kind, [self.x, *others], settings, outputs))

    def store(self, count: int, tagged: bool = False, fan_in: int = 1, positive: bool = False) -> None:
        values = self.rng.uniform(0.5, 1.5, count) if positive else self.rng.standard_normal(count) / fan_in**0.5
        self.weights += (bytes(4) if tagged else b"") + values.astype("<f4").tobytes()

    def input(self, shape: Shape, values: np.ndarray | None = None) -> str:
        (name,) = self.line("Input", [], dict(zip(SIZE_KEYS[len(shape)], shape)))
        self.inputs[name] = self.rng.standard_normal((max(BATCHES), *shape), np.float32) if values is None else values
        return name

    def operand(self, shape: Shape) -> str:
        """A copy of `x`, a constant or another input."""
        if tuple(shape) == self.shape and self.flag():
            self.x, copy = self.line("Split", [self.x], {}, 2)
            return copy
        if self.flag():
            return self.input(shape)
        self.store(math.prod(shape), tagged := bool(self.flag()))
        return self.line("MemoryData", [], {**dict(zip(SIZE_KEYS[len(shape)], shape)), 21: int(not tagged)})[0]

    def save(self) -> None:
        self.path.write_text("\n".join(["7767517", f"{len(self.lines)} {len(self.blobs)}", *self.lines, ""]))
        self.path.with_suffix(".bin").write_bytes(self.weights)

    def run(self, sample: int, names: list[str], path: Path | None = None) -> dict[str, np.ndarray]:
        return run_ncnn(path or self.path, {name: array[sample] for name, array in self.inputs.items()}, names)

    def grow(self) -> None:
        for _ in range(self.randint(1, 4)):
            self.choice([draw for draw, ranks in DRAWS if len(self.shape) in ranks])(self)
            self.save()
            self.shape = self.run(0, [self.x])[self.x].shape
            if self.rows or len(self.batches) == 1 or not 0 < math.prod(self.shape) <= MOST_VALUES:
                break


def spell(value: object) -> str:
    return f"{value:.6e}" if isinstance(value, float) else f'"{value}"' if isinstance(value, str) else str(value)


Draw = Callable[[Graph], None]
DRAWS: list[tuple[Draw, tuple[int, ...]]] = []


def draws(*ranks: int, weight: int = 1) -> Callable[[Draw], Draw]:
    def enter(draw: Draw) -> Draw:
        DRAWS.extend([(draw, ranks)] * weight)
        return draw

    return enter


@draws(*ANY, weight=3)
def activation(g: Graph) -> None:
    ranges = {
        "ReLU": [(-1, 1)], "ELU": [(0.1, 2)], "Clip": [(-1, 0), (0, 1)], "Threshold": [(0.1, 1)], "Dropout": [(0.5, 2)],
        "HardSigmoid": [(0.1, 1), (0, 1)], "HardSwish": [(0.1, 1), (0, 1)], "Sigmoid": [], "TanH": [], "Swish": [],
        "Mish": [], "AbsVal": [], "BNLL": [], "Softplus": [], "Erf": [], "Noop": [], "GELU": [],
    }  # fmt: skip
    kind = g.choice(list(ranges))
    settings: Settings = {key: g.uniform(*limits) for key, limits in enumerate(ranges[kind])}
    g.add(kind, g.some({0: 1} if kind == "GELU" else settings))


def squash(g: Graph) -> None:
    """Brings `x` into the domain of every function."""
    g.add("Clip", {0: -2.0, 1: 2.0})
    g.add("Sigmoid", {})


@draws(*ANY, weight=2)
def function(g: Graph) -> None:
    squash(g)
    kind = g.choice(["UnaryOp"] * 5 + ["Power", "Exp", "Log"])
    if kind == "UnaryOp":
        g.add("BinaryOp", {0: 2, 1: 1, 2: 0.9})  # a 0.5 could round either way
        g.add(kind, {0: g.randrange(20)})
    else:
        g.add(kind, g.some({0: g.uniform(1.5, 3), 1: g.uniform(0.5, 2), 2: g.uniform(0, 1)}))


@draws(*ANY, weight=2)
def binary(g: Graph) -> None:
    if g.random() < 0.3:
        squash(g)
        g.add("BinaryOp", {0: g.randrange(10), 1: 1, 2: g.uniform(0.5, 2)})
        return
    shapes = [g.shape, g.shape[: g.randint(1, len(g.shape))], g.shape[-1:], tuple(g.choice([1, n]) for n in g.shape)]
    other, operation = g.operand(g.choice(shapes)), g.randrange(10)
    if operation in (3, 6, 8, 9):
        squash(g)
        (other,) = g.line("Sigmoid", g.line("Clip", [other], {0: -2.0, 1: 2.0}), {})
    (g.x,) = g.line("BinaryOp", g.sample([g.x, other], 2), {0: operation})


@draws(*ANY)
def eltwise(g: Graph) -> None:
    others = [g.operand(g.shape) for _ in range(g.randint(1, 2))]
    g.add("Eltwise", g.some({0: g.randrange(3), 1: [g.uniform(-1, 1) for _ in range(len(others) + 1)]}), *others)


@draws(*ANY, weight=2)
def per_channel(g: Graph) -> None:
    channels, flag = g.shape[0], g.flag()
    match g.choice(["Scale", "gate", "BatchNorm", "PReLU", "Bias"][: 5 if len(g.shape) > 2 else 4]):
        case "Scale":
            g.store(channels * (1 + flag))
            g.add("Scale", {0: channels, 1: flag})
        case "gate":
            g.add("Scale", {0: -233}, g.operand((channels,)))
        case "BatchNorm":
            g.store(4 * channels, positive=True)
            g.add("BatchNorm", {0: channels, **g.some({1: 0.1})})
        case kind:
            g.store(count := 1 if flag and kind == "PReLU" else channels)
            g.add(kind, {0: count})


@draws(*ANY, weight=2)
def normalize(g: Graph) -> None:
    is_shared = g.flag() or len(g.shape) < 3
    g.store(count := 1 if is_shared else g.shape[0])
    settings = g.some({0: g.flag(), 2: g.choice([0.01, 2.0]), 4: g.flag(), 9: g.randrange(3)})
    g.add("Normalize", {1: int(is_shared), 3: count, **settings})


@draws(*ANY, weight=2)
def standardize(g: Graph) -> None:
    g.add("Clip", {0: -3.0, 1: 3.0})  # ncnn loses digits where the mean is large
    affine, channels = g.flag(), g.shape[0]
    kind = g.choice(["LayerNorm", "RMSNorm", "GroupNorm", "InstanceNorm"][: 4 if len(g.shape) > 2 else 3])
    if kind in ("LayerNorm", "RMSNorm"):
        channels = math.prod(g.shape[-g.randint(1, max(1, len(g.shape) - 1)) :])
    g.store(affine * channels * (1 if kind == "RMSNorm" else 2))
    if kind == "GroupNorm":
        g.add(kind, {0: g.divisor(channels), 1: channels, 3: affine, **g.some({2: 0.1})})
    else:
        g.add(kind, {0: channels, 2: affine, **g.some({1: 0.1})})


@draws(3)
def lrn(g: Graph) -> None:
    region = g.flag()
    g.add("LRN", {0: region, **g.some({1: 3, 2: g.random(), 3: g.random(), 4: 1.0 if region else 2.0})})


@draws(*ANY)
def softmax(g: Graph) -> None:
    g.add("Softmax", {0: g.axis(), 1: 1})


def fused_activation(g: Graph) -> Settings:
    number = g.randrange(7)
    values = {2: [0.1], 3: g.choice([[-0.5, 0.7], [0.0, 6.0]]), 6: [0.2, 0.4]}
    return {9: number, 10: values[number]} if number in values else {9: number}


def window(g: Graph, is_transposed: bool) -> tuple[Settings, int]:
    """A convolution's settings, with its weights stored, and its count of groups."""
    channels, height, width = (1, *g.shape)[-3:]
    groups, has_bias = g.choice([1, g.divisor(channels), channels]), g.flag()
    outputs, settings = groups * g.randint(1, 4), {}
    for (kernel, dilation, stride), side in ((1, 2, 3), width), ((11, 12, 13), height):
        settings[kernel] = g.randint(1, 4 if is_transposed else min(4, side))
        settings[dilation] = g.randint(1, 2) if is_transposed or 2 * settings[kernel] - 1 <= side else 1
        settings[stride] = g.randint(1, 3)
    fan_in = channels // groups * settings[1] * settings[11]
    g.store(outputs * fan_in, tagged=True, fan_in=fan_in)
    g.store(outputs * has_bias)
    return {0: outputs, 5: has_bias, 6: outputs * fan_in, 7: groups, **settings, **fused_activation(g)}, groups


@draws(3, weight=3)
def convolution(g: Graph) -> None:
    settings, groups = window(g, is_transposed=False)
    pads = g.some({key: g.randint(0, 2) for key in (4, 14, 15, 16)})
    same = {4: g.choice([-233, -234]), 3: min(settings[1], 2), 13: min(settings[11], 2)}  # never a negative pad
    settings |= g.choice([pads, pads | {18: 0.5}, same])
    g.add("ConvolutionDepthWise" if groups > 1 else "Convolution", settings)


@draws(3, weight=2)
def deconvolution(g: Graph) -> None:
    settings, groups = window(g, is_transposed=True)
    settings |= g.some({18: g.flag(), 19: g.flag()})
    if min(g.shape[1:]) > 2:
        pads = g.some({key: g.flag() for key in (4, 14, 15, 16)})
        settings |= g.choice([pads, {4: g.choice([-233, -234]), 20: g.shape[2], 21: g.shape[1]}])
    g.add("DeconvolutionDepthWise" if groups > 1 else "Deconvolution", settings)


@draws(3)
def int8(g: Graph) -> None:
    g.x = g.input(g.shape)  # a computed value could round either way
    settings, groups = window(g, is_transposed=False)
    outputs, term = settings[0], g.randint(1, 2)
    assert isinstance(outputs, int)
    scales = outputs if groups == 1 else groups if term == 1 else 1
    g.weights += g.rng.uniform(20, 60, scales + 1).astype("<f4").tobytes()
    g.add("ConvolutionDepthWise" if groups > 1 else "Convolution", settings | {8: term})


@draws(*ANY)
def inner_product(g: Graph) -> None:
    inputs, outputs = g.shape[-1] if len(g.shape) == 2 and g.flag() else math.prod(g.shape), g.size()
    g.store(outputs * inputs, tagged=True, fan_in=inputs)
    g.store(outputs * (has_bias := g.flag()))
    if len(g.shape) == 1 and g.flag():
        g.add("Convolution", {0: outputs, 1: 1, 5: has_bias, 6: outputs * inputs, **fused_activation(g)})
    else:
        g.add("InnerProduct", {0: outputs, 1: has_bias, 2: outputs * inputs, **fused_activation(g)})


@draws(3, weight=3)
def pooling(g: Graph) -> None:
    _, height, width = g.shape
    kernel = g.randint(1, min(4, height)), g.randint(1, min(4, width))
    settings: Settings = {11: kernel[0], 1: kernel[1], 5: (mode := g.randrange(4)), 6: g.flag()}
    settings |= {12: g.randint(1, kernel[0]), 2: g.randint(1, kernel[1])}
    if mode < 2 and min(kernel) > 2:  # with more, an average could be of nothing
        settings |= g.some({key: g.flag() for key in (3, 13, 14, 15)}) | {12: g.randint(1, 2), 2: g.randint(1, 2)}
    adaptive = {7: 1, 8: g.choice([-233, g.size()]), **g.some({18: g.size()})}
    g.add("Pooling", {0: g.flag(), **g.choice([settings, settings, settings, adaptive, {4: 1}])})


@draws(*ANY, weight=2)
def reduction(g: Graph) -> None:
    axes = g.sample(range(-len(g.shape), 0) if g.flag() else range(len(g.shape)), g.randint(1, len(g.shape)))
    if (operation := g.randrange(9)) == 6:
        g.add("Clip", {0: 0.99, 1: 1.01})
    g.add("Reduction", {0: operation, 1: int(g.random() < 0.2), 3: axes, 5: 1, **g.some({2: 0.7, 4: 1})})


@draws(1, 2, 3, 3, weight=4)
def interp(g: Graph) -> None:
    height, width = g.shape[-2:] if len(g.shape) > 1 else (1, 1)
    sides = [width] if len(g.shape) == 2 else [height, width]
    method = g.randint(1, 3 if min(sides) > 3 else 2 if min(sides) > 1 else 1)  # ncnn reads outside a smaller one
    scales = [
        g.choice([s for s in (1 / 3, 0.6, 0.8, 1.0, 1.1, 1.5, 2.0, 3.0, 3.3) if n * s > 2]) for n in (height, width)
    ]
    settings: Settings = {0: method, 6: g.flag()}
    match g.randrange(4 if len(g.shape) > 1 else 3):
        case 0:
            g.add("Interp", settings | {1: scales[0], 2: scales[1]})
        case 1:
            g.add("Interp", settings | {3: g.randint(2, 30), 4: g.randint(2, 30)})
        case 2:
            g.add("Interp", settings | {5: 1}, g.operand((*[2] * g.flag(), 2 * g.size() + 1, g.size() + 1)))
        case 3:
            other = g.operand((g.size() + 1, g.size()))
            g.add(
                "Interp",
                settings | {9: g.choice(["+(0w,1w),1h", "round(*(1h,1.5))", "max(2,//(0w,2)),*(1h,2)"])},
                other,
            )


@draws(*ANY)
def concat(g: Graph) -> None:
    shape, axis = list(g.shape), g.axis()
    shape[axis] = g.size()
    other = g.operand(tuple(shape))
    (g.x,) = g.line("Concat", g.sample([g.x, other], 2), {0: axis})


@draws(*ANY)
def tile(g: Graph) -> None:
    repeats = [g.randint(1, 2) for _ in range(g.randint(1, len(g.shape)))]
    g.add("Tile", g.choice([{0: g.randrange(len(g.shape)), 1: g.randint(1, 3)}, {2: repeats}]))


@draws(*ANY, weight=2)
def slice_up(g: Graph) -> None:
    length = g.shape[axis := g.axis()]
    points = sorted(g.sample(range(1, length), g.randint(0, min(2, length - 1))))
    sizes = [end - start for start, end in zip([0, *points], [*points, length])]
    choices: list[Settings] = [{0: sizes}, {0: [-233] * len(sizes)}, {0: [*sizes[:-1], -233]}]
    if points:
        choices.append({2: [g.choice([point, point - length]) for point in points]})
    if axis == 0:  # along another, ncnn goes astray if the parts leave some over
        choices += [{0: [*sizes[:-1], 1]}, {0: [-233, *[1] * len(points)]}]
    g.add("Slice", {1: axis, **g.choice(choices)}, outputs=len(sizes))


@draws(*ANY, weight=3)
def crop(g: Graph) -> None:
    starts = [g.randrange(size) for size in g.shape]
    ends = [g.randint(start + 1, size) for start, size in zip(starts, g.shape)]
    letters, axes = LETTERS[len(g.shape)], g.sample(range(len(g.shape)), g.randint(1, len(g.shape)))
    keys = [{"w": (0, 3, 6), "h": (1, 4, 7), "d": (13, 14, 15), "c": (2, 5, 8)}[letter] for letter in letters]
    settings: Settings = {offset: start for (offset, _, _), start in zip(keys, starts)}
    match g.randrange(4):
        case 0:
            for (_, size, margin), start, end, length in zip(keys, starts, ends, g.shape):
                settings |= {size: g.choice([-233, end - start, length]), margin: g.choice([0, length - end])}
            g.add("Crop", settings)
        case 1:
            g.add("Crop", settings, g.operand(tuple(end - start for start, end in zip(starts, ends))))
        case 2:
            first = [g.choice([starts[a], starts[a] - g.shape[a], -233]) for a in axes]
            last = [g.choice([ends[a], ends[a] - g.shape[a], -233, 2**31 - 1]) for a in axes]
            g.add("Crop", {9: first, 10: last, 11: [g.choice([a, a - len(g.shape)]) for a in axes]})
        case 3:
            other = g.operand(tuple(ends))
            texts = [f"-(0{letters[a]},{g.shape[a] - starts[a]})" for a in axes], [f"1{letters[a]}" for a in axes], axes
            g.add("Crop", {key: ",".join(map(str, text)) for key, text in enumerate(texts, 19)}, other)


@draws(*ANY)
def padding(g: Graph) -> None:
    mode, sizes = g.randrange(3), (1, 1, *g.shape)[-3:]
    most = [size - 1 if mode == 2 else 3 for size in sizes]
    pads = {key: g.randint(0, min(3, most[i])) for i, keys in enumerate([(7, 8), (0, 1), (2, 3)]) for key in keys}
    g.add("Padding", {4: mode, **g.some({**pads, 5: 0.5})})


@draws(*ANY, weight=3)
def reshape(g: Graph) -> None:
    sizes, left = [], math.prod(g.shape)
    for _ in range(g.randint(0, 3)):
        sizes.append(g.divisor(left))
        left //= sizes[-1]
    sizes.append(left)
    letters, old = LETTERS[len(sizes)], dict(zip(LETTERS[len(g.shape)], g.shape))
    if g.flag():
        other = g.operand(tuple(sizes))
        forms = ["1{}", "//(*(1{},0w),0w)", "ceil(-(1{},0.5))", "floor(sqrt(+(square(1{}),1)))"]
        g.add("Reshape", {6: ",".join(g.choice(forms).format(letter) for letter in letters[::-1])}, other)
        return
    sizes = [0 if old.get(letter, 1) == size and g.flag() else size for letter, size in zip(letters, sizes)]
    if g.flag():
        sizes[g.randrange(len(sizes))] = -1
    if len(sizes) < 4 and 0 not in sizes and g.flag():  # with the batch among its sizes
        sizes.insert(axis := g.randint(0, len(sizes)), 1)
        g.add("Reshape", {**dict(zip(SIZE_KEYS[len(sizes)], sizes)), 12: g.flag(), 13: axis})
        return
    g.add("Reshape", dict(zip(SIZE_KEYS[len(sizes)], sizes)))


@draws(*ANY, weight=2)
def rearrange(g: Graph) -> None:
    rank = len(g.shape)
    choices: list[tuple[str, Settings]] = [
        ("Flatten", {}),
        *[("Permute", {0: g.randrange(math.factorial(rank))})] * 2,
        ("Squeeze", g.choice([{3: [g.axis(), g.axis()]}, g.some({0: 1, 1: 1, 2: 1, 11: 1})])),
    ]
    if rank < 4:
        count = g.randint(1, 4 - rank)
        choices.append(
            ("ExpandDims", {3: g.sample(range(-rank - count, 0) if g.flag() else range(rank + count), count)})
        )
    g.add(*g.choice(choices))


@draws(3)
def shuffle(g: Graph) -> None:
    channels, height, width = g.shape
    factor = max(side for side in (1, 2, 3) if not channels % side**2)
    stride = g.divisor(math.gcd(height, width))
    kind, number = g.choice([("ShuffleChannel", g.divisor(channels)), ("PixelShuffle", factor), ("Reorg", stride)])
    g.add(kind, {0: number, 1: g.flag()})


@draws(*ANY, weight=2)
def matmul(g: Graph) -> None:
    transposes, rank = g.flag(), g.randint(1, 4)
    stack = [g.choice([1, size]) if size > 1 else g.randint(1, 2) for size in (1, 1, *g.shape[:-2])[-2:]]
    matrix = (g.size(), g.shape[-1])[:: 1 if transposes else -1]
    g.add("MatMul", {0: transposes}, g.operand((*stack, *matrix)[-rank:] if rank > 1 else g.shape[-1:]))


@draws(2, weight=3)
def gemm(g: Graph) -> None:
    settings: Settings = {2: g.flag(), 3: g.flag(), 5: g.flag(), 6: g.flag(), 10: (spread := g.randint(-1, 4))}
    (rows, depth), columns, others = g.shape[:: -1 if settings[2] else 1], g.size(), []
    if not settings[5]:
        others.append(g.operand((columns, depth) if settings[3] else (depth, columns)))
    addend = [(1,), (rows,), (rows, 1), (rows, columns), (1, columns)][spread]
    if spread >= 0 and not settings[6]:
        others.append(g.operand(addend))
    if settings[5]:
        g.store(columns * depth, tagged=True, fan_in=depth)
    if spread >= 0 and settings[6]:
        g.store(math.prod(addend), tagged=True)
    more = g.some({0: 0.5, 1: 2.0, 14: 1}) if g.flag() else {}
    g.add("Gemm", settings | {7: rows, 8: columns, 9: depth} | more, *others)


@draws(2, 3)
def einsum(g: Graph) -> None:
    equation = g.choice(["ik,jk->ij", "ki,kj->ij"] if len(g.shape) == 2 else ["ijl,ikl->ijk", "ijk,ik->ij", "ijk->ij"])
    first, *terms = equation.split("->")[0].split(",")
    sizes = dict(zip(first, g.shape))
    others = [g.operand(tuple(sizes.get(letter) or g.size() for letter in term)) for term in terms]
    g.add("Einsum", {0: list(equation.encode())}, *others)


@draws(2, weight=2)
def multi_head_attention(g: Graph) -> None:
    heads, (queries, width), count = g.randint(1, 3), g.shape, g.randint(0, 2)
    inner, keys = heads * g.size(), g.size() if count else queries
    widths = [g.size() for _ in range(count)]
    others = [g.operand((keys, each)) for each in widths]
    if has_mask := g.flag():
        others.append(g.operand(g.choice([(queries, keys), (heads, queries, keys)])))
    key_width, value_width = ([*widths, *widths] or [width, width])[:2]
    for inputs, outputs in (width, inner), (key_width, inner), (value_width, inner), (inner, width):
        g.store(inputs * outputs, tagged=True, fan_in=inputs)
        g.store(outputs)
    settings = {0: inner, 1: heads, 2: inner * width, 3: key_width, 4: value_width, 5: has_mask}
    g.add("MultiHeadAttention", {**settings, **g.some({6: 0.3})}, *others)


@draws(3)
def scaled_dot_product_attention(g: Graph) -> None:
    (heads, queries, width), keys = g.shape, g.size()
    groups = g.divisor(heads)
    others = [g.operand((groups, keys, width)), g.operand((groups, keys, g.size()))]
    if has_mask := g.flag():
        others.append(g.operand(g.choice([(queries, keys), (1, queries, keys), (heads, queries, keys)])))
    g.add("SDPA", {5: has_mask, **g.some({6: 0.3})}, *others)


@draws(2, weight=3)
def recurrent(g: Graph) -> None:
    kind, gates, states = g.choice([("LSTM", 4, 2), ("GRU", 3, 1)])
    width, direction = g.size(), g.randrange(3)
    cells = width * (2 if direction == 2 else 1)
    others = [g.operand((cells // width, width)) for _ in range(states * g.flag())]
    g.store(gates * cells * g.shape[1], tagged=True, fan_in=g.shape[1])
    g.store(4 * cells, tagged=True)
    g.store(gates * cells * width, tagged=True, fan_in=width)
    g.add(kind, {0: width, 1: gates * cells * g.shape[1], 2: direction}, *others, outputs=1 + states * g.flag())


@draws(1)
def embed(g: Graph) -> None:
    words, width, has_bias = g.size(), g.size(), g.flag()
    g.x = g.input(g.shape, g.rng.integers(-1, words + 1, (max(BATCHES), *g.shape), np.int32))
    g.store(words * width, tagged=True)
    g.store(width * has_bias)
    g.add("Embed", {0: width, 1: words, 2: has_bias, 3: words * width})


@draws(3)
def detection(g: Graph) -> None:
    _, height, width = g.shape
    classes = g.randint(2, 4)
    if g.flag():
        g.x = g.input((2 * (5 + classes), height, width))
        anchors = [g.uniform(1, 9) for _ in range(6)]
        kind, more = g.choice([("YoloDetectionOutput", {}), ("Yolov3DetectionOutput", {5: [2.0, 0.0], 6: [8.0]})])
        g.add(kind, {0: classes, 1: 2, 2: 0.4, 3: g.uniform(0.2, 0.6), 4: anchors, **more})
    else:
        settings = {0: [8.0], 1: [12.0], 2: [2.0], 7: (flips := g.flag()), 8: g.flag(), 9: -233, 10: -233}
        g.add("PriorBox", {**settings, **g.some({3: 0.2, 6: 0.1, 13: 0.5})}, g.input((1, 30, 40)))
        boxes = height * width * (3 + flips)
        scores = np.float32(g.rng.dirichlet([0.5] * classes, (max(BATCHES), boxes)).reshape(-1, boxes * classes))
        inputs = [g.input((4 * boxes,)), g.input((boxes * classes,), scores), g.x]
        (g.x,) = g.line("DetectionOutput", inputs, {0: classes, **g.some({1: 0.4, 2: 20, 3: 10, 4: 0.8})})
    g.rows = g.x


@draws(3)
def regions(g: Graph) -> None:
    if g.random() < 0.2:
        sizes = np.tile(np.float32([16 * g.shape[1], 16 * g.shape[2], 0.5]), (max(BATCHES), 1))
        inputs = [g.input((18, *g.shape[1:])), g.input((36, *g.shape[1:])), g.input((3,), sizes)]
        g.x, g.batches = g.line("Proposal", inputs, {2: 50, 3: 9, 4: 0.3}, 2)[0], (1,)
        return
    # The bins have exact sizes, because ncnn's build may round a whole edge such as 3 * (7 / 3) up.
    corners = g.rng.integers(0, 3, (max(BATCHES), 2))
    region = g.input((4,), np.float32(np.hstack([corners, corners + np.array([6, 4])])))
    if g.flag():
        g.add("ROIPooling", {0: g.choice([2, 4]), 1: g.choice([2, 4])}, region)
    else:
        g.x = g.input((8, *g.shape[1:]))
        g.add("PSROIPooling", {0: 2, 1: 2, 2: 0.5, 3: 2}, region)


def differences(graph: Graph, ours: dict[str, np.ndarray], sample: int, path: Path) -> list[str]:
    found = []
    for name, wanted in graph.run(sample, list(ours), path).items():
        got = ours[name][sample % len(ours[name])]  # a constant has no batch
        if name in graph.inputs:
            continue
        if name == graph.rows:  # with nothing found, ncnn's blob is empty, or is still the input
            got, wanted = got[got[:, 0] >= 0], wanted if wanted.ndim == 2 else np.empty((0, 6))
        limit = TOLERANCE * max(1, np.abs(wanted).max(initial=0))
        if got.shape != wanted.shape:
            found.append(f"{name} is {got.shape}, not {wanted.shape}")
        elif not np.allclose(got, wanted, rtol=0, atol=limit, equal_nan=True):
            found.append(f"{name} is off by {np.abs(got - wanted).max():.2g}")
    return [f"{path.name}, sample {sample}: {each}" for each in found]


def check(seed: int, folder: Path) -> list[str]:
    """What differs for this seed's graph, whose files are left in the folder."""
    graph = Graph()
    graph.start(seed, folder)
    graph.grow()
    net = pycaffe_lite.load(graph.path, graph.path.with_suffix(".bin"))
    found = []
    for batch in graph.batches:
        for name, array in graph.inputs.items():
            net.blobs[name].reshape(*array[:batch].shape)
        ours = net.forward(graph.blobs, **{name: array[:batch] for name, array in graph.inputs.items()})
        for sample in range(batch):
            found += differences(graph, {name: ours[name] for name in graph.blobs}, sample, graph.path)
    if graph.kinds.isdisjoint(NOT_WRITTEN):
        write_ncnn(net, written := graph.path.with_stem(f"{seed}_written"))
        found += differences(graph, {graph.x: ours[graph.x]}, 0, written)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--count", type=int, default=300, metavar="N")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the graphs in this folder")
    args, failures = parser.parse_args(), 0
    for seed in range(args.first, args.first + args.count):
        with tempfile.TemporaryDirectory() as folder:
            try:
                found = check(seed, args.keep or Path(folder))
            except (pycaffe_lite.CaffeError, RuntimeError) as error:
                found = [f"refused: {error}"]
        if found:
            failures += 1
            print(f"FAIL seed {seed}: {found[0]}", flush=True)
    print(f"{args.count - failures} passed, {failures} failed")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
