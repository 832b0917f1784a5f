"""Single ncnn layers, with random inputs and settings."""

import random
from pathlib import Path

import pycaffe_lite as caffe
from pycaffe_lite.ncnn.graph import RULES
from pycaffe_lite.ncnn.param import UNSET, Line, to_text
from pycaffe_lite.ncnn.reader import read_ncnn  # noqa: F401 (it fills RULES)
from tools.fuzz.cases import generator
from tools.fuzz.mutation import FRACTIONS, NUMBERS

SIZE_KEYS = 0, 1, 2, 11  # an Input's width, height, channels and depth
TEXTS = "0w,1h", "*(0w,2),-1", "//(0h,0),1", "size(0c)", "-1,+(1w,0d),0c", "ij,jk->ik", "ii", "ijk->kj", "i,i->"


def random_setting(sizes: list[int], rng: random.Random) -> float | str | list[float]:
    """Most are small, or fit the input, so that the layer is often accepted."""
    likely = [1, 1, 2, *sizes, rng.choice(sizes) * rng.choice(sizes)]
    wholes = rng.choice([likely, likely, [0, 1, 2, 3, -1, UNSET], NUMBERS])
    reals = [float(each) for each in FRACTIONS if abs(each) < float("inf")]
    ways: list[float | str | list[float]] = [
        rng.choice(wholes), rng.choice(reals), list(rng.choices(wholes, k=rng.randrange(4))),
        rng.choices(reals, k=rng.randrange(5)), rng.choice(TEXTS),
    ]  # fmt: skip
    return rng.choices(ways, [20, 2, 2, 1, 1])[0]


def random_line(rng: random.Random) -> caffe.Net:
    kind, rule = rng.choice(sorted(RULES.items()))
    sizes, lines = rng.choices([1, 2, 2, 3, 4, 6], k=rng.randint(1, 4)), []
    for i in range(rng.randint(rule.inputs[0], min(rule.inputs[1], 4))):
        own = rng.choice([sizes, sizes, sizes[::-1], sizes[:1], sizes[-1:], [1]]) if i else sizes
        lines.append(Line("Input", f"x{i}", [], [f"x{i}"], dict(zip(SIZE_KEYS, own))))
    outputs = [f"y{i}" for i in range(rng.randint(rule.outputs[0], min(rule.outputs[1], 3)))]
    fraction = rng.choice([0.1, 0.3, 0.6])
    settings = {
        key: random_setting(sizes, rng) for key in sorted(rule.keys) if rng.random() < (fraction if key else 0.7)
    }
    Path("a.param").write_text(to_text([*lines, Line(kind, "layer", [line.name for line in lines], outputs, settings)]))
    net = caffe.load("a.param")
    for name in net.inputs:
        net.blobs[name].data.flat = rng.choices(rng.choice([[0, 1], FRACTIONS, NUMBERS]), k=7)
    net.forward()
    return net


TARGETS = {"ncnn-layers": generator(random_line)}
