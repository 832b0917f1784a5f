"""What the sweep's parts share."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite.layers.batch_norm import Normalization
from tools.peers.run import median_seconds

MODELS = Path(__file__).parents[2] / "models"


class Row(NamedTuple):
    job: str
    ours: float  # seconds
    reference: str
    theirs: float


Rows = Iterator[Row]


def seconds(run: Callable[[], Any], at_least: int = 3) -> float:
    run()
    return median_seconds(run, 0.3, at_least)


def cpu_seconds(run: Callable[[], Any]) -> float:
    start = time.thread_time()
    run()
    return time.thread_time() - start


def python_seconds(*arguments: object) -> float:
    command = [sys.executable, *map(str, arguments)]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True), at_least=1)


def command_seconds(*arguments: object) -> float:
    return python_seconds("-m", "pycaffe_lite", *arguments)


def deployed(name: str) -> Path:
    return next((MODELS / name).glob("*deploy.prototxt"))


def fill_weights(net: caffe.Net) -> caffe.Net:
    """Values that stay in range through a deep net."""
    rng = np.random.default_rng(0)
    for name, blobs in net.params.items():
        for blob in blobs:
            if len(blob.shape) > 1 and blob.count_from(1) > 1:
                blob.write((rng.random(blob.shape, np.float32) - 0.5) * (2 / blob.count_from(1) ** 0.5))
            else:
                blob.write(1 if isinstance(net.layer_dict[name], Normalization) else 0.1)
    net.unloaded = []
    return net


def write_pictures(folder: Path, count: int, width: int, height: int) -> list[Path]:
    """JPEGs of about a photograph's size on disk, with a list and Darknet's labels."""
    rng, paths = np.random.default_rng(0), [folder / f"{i}.jpg" for i in range(count)]
    folder.mkdir()
    for path in paths:
        noise = rng.integers(256, size=(height // 8, width // 8, 3), dtype=np.uint8)
        Image.fromarray(noise).resize((width, height)).save(path, quality=90)
        np.savetxt(path.with_suffix(".txt"), np.column_stack([np.zeros(8), rng.uniform(0.2, 0.6, (8, 4))]), "%g")
    (folder / "list").write_text("".join(f"{path} {i % 10}\n" for i, path in enumerate(paths)))
    return paths


def decode(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path))
