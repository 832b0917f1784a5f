"""What a target is, and what most of them share."""

import functools
import io
import random
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite import cli
from pycaffe_lite.tensor import shapes
from tools.fuzz.bounds import checked_bounds
from tools.fuzz.mutation import mutate_file

MEMORY_BYTES = 60 << 20  # the machine that the product is told it has, so that large cases are refused and not run
PIXELS = np.random.default_rng(0).integers(256, size=(4, 3, 6, 6), dtype=np.uint8)


class Target(NamedTuple):
    prepare: Callable[[], object]  # writes clean files into the working directory, and raises if they are refused
    case: Callable[[random.Random], object]
    memory_bytes: int = MEMORY_BYTES

    def accepts(self, seed: int) -> bool:
        caffe.set_random_seed(seed)
        with mock.patch.object(shapes, "MEMORY_BYTES", self.memory_bytes), np.errstate(all="ignore"), checked_bounds():
            try:
                self.case(random.Random(seed))
            except caffe.CaffeError:
                return False
            finally:
                for folder in "replaced", "out":  # or each case would find more old files to step over
                    shutil.rmtree(folder, ignore_errors=True)
        return True


def reader(write: Callable[[], object], names: list[str], *reads: Callable[[], object]) -> Target:
    """Each case damages one of the named files, and reads in one of the ways."""

    def prepare() -> None:
        write()
        for read in reads:
            read()

    def case(rng: random.Random) -> None:
        path = Path(rng.choice(names))
        clean = path.read_bytes()
        try:
            path.write_bytes(mutate_file(path.name, clean, rng))
            rng.choice(reads)()
        finally:
            path.write_bytes(clean)

    return Target(prepare, case)


def for_small_inputs(target: Target) -> Target:
    """For detectors that suppress among all their boxes, which takes minutes on a huge input."""
    return target._replace(memory_bytes=4 << 20)


def generator(case: Callable[[random.Random], object]) -> Target:
    return Target(lambda: None, case)


def write_texts(texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def write_pictures(*names: str) -> None:
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS[0].transpose(1, 2, 0)).save(name)


def command(line: str) -> None:
    """As in a shell, `< FILE` at the end is its standard input."""
    words, _, source = line.partition(" < ")
    stdin = io.TextIOWrapper(io.BytesIO(Path(source).read_bytes() if source else b""), errors="surrogateescape")
    with mock.patch.multiple(
        "sys", stdin=stdin, stdout=io.TextIOWrapper(io.BytesIO()), stderr=(message := io.StringIO())
    ):
        if cli.main(words.split()):
            error = MemoryError if "error: out of memory" in message.getvalue() else caffe.CaffeError
            raise error(message.getvalue())


def commands(*lines: str) -> list[Callable[[], None]]:
    return [functools.partial(command, line) for line in lines]
