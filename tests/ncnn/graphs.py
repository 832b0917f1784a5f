"""Small .param files, and the ncnn package as their judge. Tests that need the package skip without it."""

import struct
from pathlib import Path

import numpy as np
import pytest

from tools.check_ncnn import compare, run_ncnn

CONVOLUTION = "Input in 0 1 x 0=2 1=2 2=3", "Convolution conv 1 1 x y 0=1 1=1 5=1 6=3"
BIAS = struct.pack("<f", 0.5)
SIZE_KEYS = {1: [0], 2: [1, 0], 3: [2, 1, 0], 4: [2, 11, 1, 0]}


def save(*lines, weights=b""):
    Path("a.param").write_text(
        "\n".join(["7767517", f"{len(lines)} {sum(int(x.split()[3]) for x in lines)}", *lines, ""])
    )
    Path("a.bin").write_bytes(weights)
    return "a.param", "a.bin"


def input_line(name, shape):
    return f"Input {name} 0 1 {name} " + " ".join(f"{key}={size}" for key, size in zip(SIZE_KEYS[len(shape)], shape))


def forward(net, **inputs):
    for name, array in inputs.items():
        net.blobs[name].reshape(*np.shape(array))
    return net.forward(**inputs)


def on_ncnn(path, inputs, names):
    pytest.importorskip("ncnn")
    return run_ncnn(Path(path), inputs, list(names))


def judge(net, path):
    pytest.importorskip("ncnn")
    assert compare(net, Path(path)) < 1e-4
