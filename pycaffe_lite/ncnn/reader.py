"""Reading a .param and its .bin into a NetParameter and its weights."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pycaffe_lite.errors import CaffeError, did_you_mean
from pycaffe_lite.ncnn import read_detection, read_plain, read_weighted  # noqa: F401 (they fill RULES)
from pycaffe_lite.ncnn.graph import RULES, Graph
from pycaffe_lite.ncnn.param import Line, read_lines
from pycaffe_lite.ncnn.storage import Arrays, Mismatch
from pycaffe_lite.support.paths import PathLike
from pycaffe_lite.tensor import Shape

USUAL_SIDES = 224, 320, 416, 640, 256, 384, 512, 227, 299, 300, 352, 608, 192, 160, 128, 112, 96, 80, 64, 48, 32, 28, 24
InputShape = Sequence[int] | Mapping[str, Sequence[int]] | None


def read_ncnn(
    param: PathLike, weights: PathLike | None = None, input_shape: InputShape = None
) -> tuple[Any, list[tuple[str, list[np.ndarray]]]]:
    """A NetParameter, and each layer's name with its arrays. `input_shape` includes the batch axis.

    A .param need not say how large its input is. It then gets the first of the usual sizes that fits every layer.
    """
    lines = read_lines(param)
    _refuse_unsupported(lines, param)
    arrays, failures = Arrays(weights), []
    for shapes in _input_shapes(lines, input_shape):
        graph, arrays.offset = Graph(lines, arrays, shapes), 0
        try:
            for line in lines:
                graph.read(line)
        except Mismatch:
            raise
        except CaffeError as error:
            failures.append((len(graph.net.layer), error))
            if sum(done for done, _ in failures) > 50_000:  # a few seconds' work
                break
            continue
        arrays.require_end()
        graph.net.name = Path(lines[0].origin).stem
        return graph.net, graph.weights if weights is not None else []
    _, furthest = max(failures, key=lambda failure: failure[0])
    if input_shape is None:
        furthest.hint += " If the input's size is at fault, set it in the Input line, or give input_shape to load."
    furthest.hint = furthest.hint.strip()
    raise furthest


def _refuse_unsupported(lines: list[Line], path: PathLike) -> None:
    found: dict[str, list[Line]] = {}
    for line in lines:
        if line.type not in RULES:
            found.setdefault(line.type, []).append(line)
            continue
        rule = RULES[line.type]
        for key in (key for key, value in line.settings.items() if value and key not in rule.keys):
            found.setdefault(f"{line.type} with key {key}", []).append(line)
        if not all(low <= len(names) <= high for names, (low, high) in zip((line.inputs, line.outputs), rule[2:])):
            found.setdefault(f"{line.type} with {len(line.inputs)} inputs and {len(line.outputs)} outputs", []).append(
                line
            )
    if found:
        listed = "; ".join(f"{what} ({len(each)}, first at {each[0].origin})" for what, each in found.items())
        unknown = next((each[0].type for each in found.values() if each[0].type not in RULES), "")
        raise CaffeError(
            f"these ncnn layers are not supported: {listed}.", where=path, hint=did_you_mean(unknown, RULES)
        )


def _input_shapes(lines: list[Line], given: InputShape) -> Iterator[dict[str, Shape]]:
    """The shapes to try, likeliest first."""
    inputs = {line.outputs[0]: line for line in lines if line.type == "Input"}
    fixed = {} if given is None else dict(given) if isinstance(given, Mapping) else dict(zip(inputs, [given]))
    for name, shape in fixed.items():
        sizes = np.asarray(shape, object)
        fits = 2 <= sizes.size <= 5 and all(isinstance(size, int | np.integer) and size > 0 for size in sizes)
        if name not in inputs or not fits:
            raise CaffeError(
                f"input_shape needs 2 to 5 positive sizes for any of {list(inputs)}, not {shape} for {name!r}."
            )
    hints = {name: [size for key in (2, 11, 1, 0) if (size := line.whole(key)) > 0] for name, line in inputs.items()}
    known = {name: (1, *sizes) for name, sizes in hints.items() if sizes} | {n: tuple(s) for n, s in fixed.items()}
    regions = {
        line.inputs[1]: (1, 4) for line in lines if line.type.endswith("ROIPooling") and line.inputs[1] in inputs
    }
    tried = []
    for trusted in regions | known, regions | {name: known[name] for name in fixed}:
        for channels in dict.fromkeys([_first_channels(lines), 3, 1]):
            for side in USUAL_SIDES:
                if (shapes := dict.fromkeys(inputs, (1, channels, side, side)) | trusted) not in tried:
                    tried.append(shapes)
                    yield shapes


def _first_channels(lines: list[Line]) -> int:
    """Those that the first convolution takes."""
    for line in lines:
        if line.type.startswith(("Convolution", "Deconvolution")):
            taps = line.positive(0) * line.positive(1) * line.positive(11, line.whole(1))
            return max(1, line.whole(6) * line.whole(7, 1) // taps)
    return 3
