"""Choosing the sizes of a graph's inputs, which a .param need not give."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.ncnn.codes import MOST_AXES, SIZE_KEYS
from pycaffe_lite.ncnn.param import Line
from pycaffe_lite.tensor import Shape

USUAL_SIDES = [224, 320, 416, 640, 256, 384, 512, 227, 299, 300, 352, 608]
USUAL_SIDES += [192, 160, 128, 112, 96, 80, 64, 48, 32, 28, 24, 550]
InputShape = Sequence[int] | Mapping[str, Sequence[int]] | None
Shapes = dict[str, Shape]


def given_shapes(inputs: list[str], given: InputShape) -> Shapes:
    """A lone shape is the first input's."""
    shapes = {} if given is None else dict(given) if isinstance(given, Mapping) else dict(zip(inputs, [given]))
    for name, shape in shapes.items():
        sizes = np.asarray(shape, object)
        fits = 2 <= sizes.size <= 5 and all(isinstance(size, int | np.integer) and size > 0 for size in sizes)
        if name not in inputs or not fits:
            raise CaffeError(f"input_shape needs 2 to 5 positive sizes for any of {inputs}, not {shape} for {name!r}.")
    return {name: tuple(shape) for name, shape in shapes.items()}


def declared_shapes(lines: list[Line], batch: int) -> Shapes:
    """Those of the Input lines that give every size."""
    shapes = {}
    for line in (line for line in lines if line.type == "Input"):
        keys = [key for key in SIZE_KEYS[MOST_AXES] if line.whole(key) > 0]
        if keys == SIZE_KEYS.get(len(keys)):
            shapes[line.outputs[0]] = (batch, *map(line.whole, keys))
    return shapes


def guesses(lines: list[Line], known: Shapes, batch: int) -> Iterator[Shapes]:
    """Shapes for all the inputs, likeliest first."""
    inputs = {line.outputs[0]: line for line in lines if line.type == "Input"}
    regions = {line.inputs[1]: (batch, 4) for line in lines if line.type.endswith("ROIPooling")}
    if inputs.keys() <= (known := regions | known).keys():
        yield known
        return
    named = [line.whole(2) for name, line in inputs.items() if name not in known and line.whole(2) > 0]
    for channels in dict.fromkeys([*_first_channels(lines), *named[:1], 3, 1]):
        for side in USUAL_SIDES:
            yield dict.fromkeys(inputs, (batch, channels, side, side)) | known


def _first_channels(lines: list[Line]) -> list[int]:
    """Those that the first convolution takes, if there is one."""
    for line in lines:
        if line.type.startswith(("Convolution", "Deconvolution")):
            taps = line.positive(0) * line.positive(1) * line.positive(11, line.whole(1))
            return [max(1, line.whole(6) * line.whole(7, 1) // taps)]
    return []
