"""What `classify` and `detect` share: finding pictures, feeding them to a net, and reporting."""

import argparse
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pycaffe_lite.cli import options
from pycaffe_lite.data import images
from pycaffe_lite.data.imageset import with_progress
from pycaffe_lite.data.lists import listed_pictures, numbered_lines
from pycaffe_lite.data.prefetch import chunks, parallel_map
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import check_writable, write_file
from pycaffe_lite.formats.blobs import read_blob_file
from pycaffe_lite.formats.files import open_input
from pycaffe_lite.interchange.format_table import format_of
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import find

if TYPE_CHECKING:
    from pycaffe_lite.net import Net

Size = tuple[int, int]  # height, width
Finding = dict[str, Any]  # class, label, score and perhaps box


class Picture(NamedTuple):
    path: Path
    size: Size
    values: np.ndarray  # as the net takes them


def size(text: str) -> Size:
    height, cross, width = text.lower().partition("x")
    return options.positive(height), options.positive(width if cross else height)


def numbers(text: str) -> list[float]:
    """Separated by commas. Each may be a fraction, such as 1/255."""
    fractions = [word.partition("/") for word in text.split(",")]
    values = [float(above) / (float(below if bar else 1) or math.nan) for above, bar, below in fractions]
    if not all(map(math.isfinite, values)):
        raise ValueError(text)
    return values


def add_preparing_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mean", default="0", help="to subtract: a .binaryproto or .npy file, or values such as 104,117,123"
    )
    parser.add_argument(
        "--scale", type=numbers, default=[1.0], help="then multiply by this, such as 1/255; or one a channel"
    )
    parser.add_argument("--rgb", action="store_true", help="the net, the mean and the scale are RGB, not BGR")
    parser.add_argument("--size", type=size, metavar="HxW", help="reshape the net's input to this")


def add_resize_option(parser: argparse.ArgumentParser) -> None:
    text = "resize to this, then crop the input from the centre (default: the mean file's size, or the input's)"
    parser.add_argument("--resize", type=size, metavar="HxW", help=text)


def add_picture_options(parser: argparse.ArgumentParser, *aliases: str) -> None:
    parser.add_argument("pictures", metavar="PICTURE", nargs="+", help="a picture, or a folder of them")
    parser.add_argument("--model", *aliases, required=True, help="the deploy prototxt, or another format's model")
    parser.add_argument("--weights", help="the trained weights, unless the model has its own")
    parser.add_argument("--labels", type=Path, metavar="FILE", help="the classes' names, one a line from class 0")
    add_preparing_options(parser)
    parser.add_argument("--batch_size", type=options.positive, metavar="N", help="default: the prototxt's")
    parser.add_argument("--blob", help="the blob that holds the results (default: the last layer's top)")
    parser.add_argument("--json", action="store_true", help="print JSON, not lines of text")
    parser.add_argument("--annotate", type=Path, metavar="DIR", help="write copies that show the results here")
    options.add_switch(parser, "--overwrite", help="replace existing copies in DIR")
    options.add_gpu_option(parser)


class PictureJob:
    """The pictures to look at, checked before any work starts, and the report on them."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.files = _find_pictures(list(map(Path, args.pictures)))
        self.copies = _plan_copies(self.files, args.annotate, args.overwrite) if args.annotate else {}
        self.labels = _read_labels(args.labels) if args.labels else []

    def read(self, path: Path, color: bool = True) -> np.ndarray | None:
        try:
            return images.read_image(path, color)
        except CaffeError as error:
            logger.warning(f"Skipped {error.where or path}: {error.message}")
            return None

    def finding(self, index: int, score: float) -> Finding:
        label = self.labels[index] if index < len(self.labels) else str(index)
        return {"class": index, "label": label, "score": float(f"{score:.6g}")}

    def report(self, results: Iterable[tuple[Path, list[Finding]]], key: str, draw: Callable[..., np.ndarray]) -> None:
        """Prints each picture's findings. `draw(image, findings)` gives its annotated copy."""

        def annotate(result: tuple[Path, list[Finding]]) -> tuple[Path, list[Finding]]:
            copy = self.copies[result[0]]
            content = images.encode_image(
                draw(images.read_image(result[0]), result[1]), images.format_of(copy.name) or "PNG"
            )
            check_writable(copy.parent)
            write_file(copy, content)
            return result

        done = 0
        for path, findings in parallel_map(annotate, results, 1) if self.copies else results:
            if self.args.json:
                print(",\n " if done else "[", json.dumps({"file": str(path), key: findings}), sep="", end="")
            for each in () if self.args.json else findings:
                print(path, f"{each['score']:.4f}", each["label"], *each.get("box", ()), sep="\t")
            done += 1
        if self.args.json:
            print("]" if done else "[]")
        if done < len(self.files):
            raise CaffeError(f"{len(self.files) - done} of the {len(self.files)} pictures could not be read.")


class PictureRun(PictureJob):
    """Puts the pictures through a trained net that takes one size."""

    def __init__(self, args: argparse.Namespace) -> None:
        if not format_of(args.model).holds_weights:
            options.require_weights(args)
        super().__init__(args)
        self.net = self.load_net()
        self.input = self.net.blobs[self.net.inputs[0]]
        self.output = self.net.blobs[args.blob or [name for tops in self.net.top_names.values() for name in tops][-1]]
        batch, channels, height, width = self.input.shape
        self.size: Size = args.size or (height, width)
        images.check_new_size(self.size[0], self.size[1], "the input's height and width")
        self.input.reshape(args.batch_size or max(1, min(batch, len(self.files))), channels, *self.size)
        self.net.reshape()
        self.mean, self.scale = _read_mean(args.mean), np.array(args.scale, np.float32).reshape(-1, 1, 1)
        for name, array in ("mean", self.mean), ("scale", self.scale):
            if len(array) not in (1, channels):
                raise CaffeError(f"--{name} has {len(array)} channels, and the input {self.input} has {channels}.")

    def load_net(self) -> "Net":
        from pycaffe_lite.interchange.loading import load

        options.choose_device(self.args)
        return self.checked(load(self.args.model, self.args.weights, keep=self.args.blob or [], forward_only=True))

    def checked(self, net: "Net") -> "Net":
        inputs, args = [net.blobs[name] for name in net.inputs], self.args
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].shape[1] not in (1, 3):
            found = ", ".join(map(str, inputs)) or "none"
            message = f"one input of grey or colour pictures is needed, and this net has {found}."
            raise CaffeError(message, where=args.model, hint="Give its deploy prototxt, which has an Input layer.")
        net.require_trained(args.weights)
        return net

    def pixels(self, image: np.ndarray, resized: Size) -> np.ndarray:
        """A BGR or grey picture, resized and in the net's order of channels."""
        return images.resize_image(image, *resized)[:: -1 if self.args.rgb else 1]

    def resized(self) -> Size:
        """The size that `--resize` asks for, or its default."""
        mean_size = self.mean.shape[1], self.mean.shape[2]
        resized: Size = self.args.resize or (mean_size if np.greater_equal(mean_size, self.size).all() else self.size)
        images.check_new_size(*resized, "the height and width of --resize")
        if np.less(resized, self.size).any():
            hint = "Reshape that with --size."
            raise CaffeError(f"--resize {resized} is smaller than the input {self.input}.", hint=hint)
        return resized

    def pictures(self, resized: Size) -> Iterator[Picture]:
        """Those that can be read. Each is resized, and the input is cut from its centre."""
        batch_size, channels, height, width = self.input.shape
        top, left = (resized[0] - height) // 2, (resized[1] - width) // 2
        crop = np.s_[:, top : top + height, left : left + width]
        mean = self.mean[crop] if self.mean.shape[1:] == resized else self.mean.mean((1, 2), keepdims=True)

        def read(path: Path) -> Picture | None:
            if (image := self.read(path, color=channels == 3)) is None:
                return None
            pixels = self.pixels(image, resized)[crop]
            return Picture(path, image.shape[1:], (pixels - mean) * self.scale)

        return filter(None, with_progress(parallel_map(read, self.files, -(-batch_size // 4)), len(self.files)))

    def batches(self, resized: Size) -> Iterator[tuple[list[Picture], np.ndarray]]:
        """Pictures and the net's output for them."""
        for batch in chunks(self.pictures(resized), self.input.shape[0]):
            self.input.data[: len(batch)] = [picture.values for picture in batch]
            self.net.forward()
            output = self.output.read()
            if not np.isfinite(output).all():
                raise CaffeError(
                    "the net's results are not finite.", where=batch[0].path, hint="Check --mean and --scale."
                )
            yield batch, output


def _find_pictures(given: list[Path]) -> dict[Path, Path]:
    """Each picture, and its name below the folder that was given."""
    files = {}
    for path in given:
        if not find(path, what="picture or folder").is_dir():
            files[path] = Path(path.name)
            continue
        try:
            found = {path / name: Path(name) for name in listed_pictures(path, ".")}
        except OSError as error:
            raise CaffeError(f"cannot list {error.filename!r}: {error.strerror}.") from None
        if not found:
            raise CaffeError("this folder holds no pictures.", where=path)
        files.update(found)
    return files


def _plan_copies(files: dict[Path, Path], folder: Path, overwrite: bool) -> dict[Path, Path]:
    originals, sources = set(map(os.path.realpath, files)), dict[Path, Path]()
    for path, name in files.items():
        copy = folder / name
        if os.path.realpath(copy) in originals:
            raise CaffeError("a copy would replace this original.", where=copy, hint="Give --annotate another folder.")
        if copy in sources:
            hint = "Give the folder that holds both, or annotate them in separate runs."
            raise CaffeError(f"this would be the copy of both {sources[copy]} and {path}.", where=copy, hint=hint)
        if os.path.lexists(copy) and not overwrite:
            raise CaffeError("this file already exists.", where=copy, hint="Pass --overwrite to replace it.")
        sources[copy] = path
    return {path: copy for copy, path in sources.items()}


def _read_labels(path: Path) -> list[str]:
    labels = [line for _, line in numbered_lines(path)]
    if any(re.match(r"item\s*\{", line) for line in labels):
        raise CaffeError(
            "this is a label map, not a list.", where=path, hint="Write a name on each line, from class 0."
        )
    return labels


def _read_mean(text: str) -> np.ndarray:
    """As (channels, height, width)."""
    try:
        mean = np.array(numbers(text), np.float32)
    except ValueError:
        path = find(text, what="--mean is not numbers, and the file")
        mean = _read_npy(path) if path.suffix == ".npy" else read_blob_file(path)
    if not mean.size or mean.size != math.prod(mean.shape[-3:]):
        raise CaffeError(f"a mean is one image, but this has shape {mean.shape}.", where=text)
    return mean.reshape((-1, 1, 1) if mean.ndim < 2 else (1, *mean.shape)[-3:])


def _read_npy(path: Path) -> np.ndarray:
    with open_input(path) as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False).astype(np.float32)
        except Exception as error:  # a damaged header raises whatever Python's parser does
            raise CaffeError(f"this is not a .npy file of numbers: {error}", where=path) from None
