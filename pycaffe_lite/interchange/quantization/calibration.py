"""Running a float net on examples, to learn its values and what rounding each layer costs."""

from collections.abc import Iterable, Iterator
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from pycaffe_lite.data.prefetch import chunks
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.interchange.builder import LayerAndWeights
from pycaffe_lite.interchange.comparison import CHOOSERS
from pycaffe_lite.interchange.quantization.graph import (
    Operation,
    Value,
    mean_input,
    operations_of,
    with_rounded_weights,
)
from pycaffe_lite.interchange.quantization.ranges import BINS, best_grid, histogram, rounded
from pycaffe_lite.interchange.rewrites.parts import assemble
from pycaffe_lite.kernels.geometry import Grid
from pycaffe_lite.layers.weighted import Product
from pycaffe_lite.net import Net
from pycaffe_lite.plan.integers import copies_bytes
from pycaffe_lite.proto.caffe_pb2 import LayerParameter

KEPT_SAMPLES = 16  # on which the result is judged
DAMAGE_SAMPLES = 4  # of those, on which each layer is
MOST_COUNTED = 1 << 16  # of a blob's values in one pass
COUNTING_STRIDES = 1, 11, 37, 101, 307, 1009  # primes, so that every channel and every column is met


def samples_of(inputs: np.ndarray | Iterable[ArrayLike]) -> Iterator[np.ndarray]:
    for batch in [inputs] if isinstance(inputs, np.ndarray) else inputs:
        try:
            samples = np.atleast_1d(np.asarray(batch))
            yield from (sample.astype(np.float32, casting="same_kind") for sample in samples)
        except (TypeError, ValueError) as error:
            raise CaffeError(f"the calibration inputs must be arrays of numbers: {error}") from None


def judged_values(operations: list[Operation]) -> list[Value]:
    """The outputs, or what goes into the softmaxes and choices that lead to them, which hide or magnify errors."""
    judged, decided = list[Value](), set[Value]()
    for operation in operations:
        ends_net = all(not value.readers or value.readers[0].layer.type in CHOOSERS for value in operation.outputs)
        is_deciding = operation.layer.type in CHOOSERS or (operation.layer.type == "Softmax" and ends_net)
        if is_deciding or not decided.isdisjoint(operation.inputs):
            judged += [value for value in operation.inputs if value not in decided]
            decided.update(operation.outputs)
        else:
            judged += [value for value in operation.outputs if not value.readers]
    return list(dict.fromkeys(judged))


class Calibration:
    """Histograms, means and a few of the samples, so that memory does not grow with their number."""

    def __init__(self, net: Net, samples: Iterable[np.ndarray], symmetric: bool) -> None:
        self.symmetric, self.operations = symmetric, operations_of(net)
        self.products = [operation for operation in self.operations if operation.can_quantize]
        if not self.products:
            raise CaffeError("this net has no convolution or inner product to quantise.")
        self.judged = judged_values(self.operations)
        self.names = {
            value: f"{n}.{i}" for n, each in enumerate(self.operations) for i, value in enumerate(each.outputs)
        }
        self.net = assemble(net.name, list(map(self._not_in_place, self.operations)))
        self.input = self.net.blobs[self.net.inputs[0]]
        self.counts = {value: np.zeros(BINS, np.int64) for value in self._candidates()}
        self.means: dict[Operation, np.ndarray] = {}
        self._grids: dict[tuple[Value, ...], Grid] = {}
        self.samples: list[np.ndarray] = []
        for number, batch in enumerate(self.batches(self._keeping_some(samples)), 1):
            self._observe(batch, number)
        self.wanted = [self._results(batch) for batch in self.batches(self.samples)]

    def _not_in_place(self, operation: Operation) -> LayerAndWeights:
        """With a blob for each value, a pass can start anywhere."""
        param, arrays = LayerParameter(), operation.part.arrays
        param.CopyFrom(operation.part.param)
        param.bottom[:], param.top[:] = (
            map(self.names.__getitem__, each) for each in (operation.inputs, operation.outputs)
        )
        if operation.can_quantize:
            param.ClearField("param")
        return LayerAndWeights(param, arrays)

    def _candidates(self) -> list[Value]:
        found = {operation.inputs[0] for operation in self.products}
        for operation in reversed(self.operations):
            if copies_bytes(operation.layer) and found.issuperset(operation.outputs):
                found.update(operation.inputs)
        return [value for value in self.names if value in found]

    def _keeping_some(self, samples: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Each sample has the same chance to be kept."""
        rng = np.random.default_rng(0)
        for number, sample in enumerate(samples):
            if sample.shape != self.input.shape[1:]:
                hint = "Give an array of samples, or an iterable of such arrays, all of one size."
                raise CaffeError(f"a sample is {sample.shape}, and the net takes {self.input.shape[1:]}.", hint=hint)
            if number < KEPT_SAMPLES:
                self.samples.append(sample)
            elif (place := rng.integers(number + 1)) < KEPT_SAMPLES:
                self.samples[place] = sample
            yield sample

    def batches(self, samples: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The last is filled up with its own samples."""
        return (np.resize(some, self.input.shape) for some in chunks(samples, self.input.shape[0]))

    def _array(self, value: Value) -> np.ndarray:
        return self.net.blobs[self.names[value]].read()

    def _observe(self, batch: np.ndarray, number: int) -> None:
        self._results(batch)
        for value, counts in self.counts.items():
            x = self._array(value)
            if not x.size:
                if any(reader.can_quantize for reader in value.readers):
                    raise CaffeError(f"blob {value.name!r} is empty on the calibration inputs, so it has no range.")
                continue
            if not np.isfinite(extremes := np.array([x.min(), x.max()])).all():
                raise CaffeError(
                    f"blob {value.name!r} is not finite on the calibration inputs.", hint="Check their scale."
                )
            stride = next((each for each in COUNTING_STRIDES if x.size <= each * MOST_COUNTED), COUNTING_STRIDES[-1])
            counts += stride * histogram(x.ravel()[number % stride :: stride]) + histogram(extremes)
            for reader in value.readers:
                if reader.can_quantize:
                    mean = self.means.get(reader, 0)
                    self.means[reader] = mean + (mean_input(cast(Product, reader.layer), x) - mean) / number

    def _results(self, batch: np.ndarray) -> list[np.ndarray]:
        self.input.write(batch)
        self.net.forward()
        return self._judged_arrays()

    def _judged_arrays(self) -> list[np.ndarray]:
        return [self._array(value).copy() for value in self.judged]

    def grid_of(self, values: list[Value]) -> Grid:
        if (key := tuple(values)) not in self._grids:
            self._grids[key] = best_grid(np.sum([self.counts[value] for value in values], axis=0), self.symmetric)
        return self._grids[key]

    def error(self, results: list[list[np.ndarray]]) -> float:
        """The worst blob's root mean square error over its standard deviation, on the first batches."""
        worst = 0.0
        for got, wanted in zip(zip(*results), zip(*self.wanted[: len(results)])):
            if any(a.shape != b.shape for a, b in zip(got, wanted)):
                return np.inf
            found, right = (np.concatenate([each.ravel() for each in side], dtype=float) for side in (got, wanted))
            if gap := np.sqrt(np.sum((found - right) ** 2) / max(1, right.size)):
                worst = max(worst, np.nan_to_num(gap / (right.std() or abs(right[0]) or 1), nan=np.inf))
        return float(worst)

    def damage(self, operation: Operation) -> float:
        """The error if this product alone is quantised."""
        source, name = operation.inputs[0], operation.layer.name
        grid, blobs, results = self.grid_of([source]), self.net.params[name], []
        for blob, array in zip(blobs, with_rounded_weights(operation, grid, self.means[operation]).arrays):
            blob.write(array)
        for batch in self.batches(self.samples[: max(DAMAGE_SAMPLES, self.input.shape[0])]):
            self.input.write(batch)
            self.net.forward(end=source.maker.layer.name)
            self.net.blobs[self.names[source]].write(rounded(self._array(source), grid))
            self.net.forward(start=self._after(source.maker))
            results.append(self._judged_arrays())
        for blob, array in zip(blobs, operation.part.arrays):
            blob.write(array)
        return self.error(results)

    def _after(self, operation: Operation) -> str:
        names = list(self.net.layer_dict)
        return names[names.index(operation.layer.name) + 1]
