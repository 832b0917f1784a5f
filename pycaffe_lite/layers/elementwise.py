"""Layers that work element by element, and how any run of them becomes one formula.

Such a layer states its value and its gradients as arithmetic on single numbers. A `Composition` joins those of one or
more layers, so that each direction takes one pass over memory and the values in between stay in registers.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, cast

import numpy as np

from pycaffe_lite import kernels
from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.expression import Expression, trace_loads
from pycaffe_lite.kernels.formulas import from_level
from pycaffe_lite.kernels.geometry import Grid, Rectifier
from pycaffe_lite.kernels.scalar import Value
from pycaffe_lite.layers.base import Blobs, Flags, Layer

# These settings are compiled in, since they make whole branches of formulas vanish. Others are read at run time.
LITERALS = 0, 0.5, 1, -1, 2, math.inf

Values = Sequence[Value]


class Elementwise(Layer):
    """Its top is a function of its operands, which broadcast, and of some constants."""

    needs_top = False
    arguments: Sequence[float] = ()  # the constants
    rectifier: Rectifier | None = None  # set if it is a ReLU that products can apply in their registers
    grid: Grid | None = None  # set if its top lies on one
    is_sum = False  # its top is the plain sum of two bottoms
    statistics: Sequence[Blob] = ()  # operands that `prepare` measures on the first bottom, so gradients return to it

    def operands(self, bottom: Blobs) -> Blobs:
        """The bottoms come first."""
        return [*bottom, *self.blobs]

    def aligned(self, index: int, array: np.ndarray) -> np.ndarray:
        """An operand's data or diff, as a view that broadcasts to the top."""
        return array

    def prepare(self, bottom: Blobs) -> None:
        """Starts each forward pass by filling the operands that are neither bottoms nor parameters."""

    def value(self, operands: Values, constants: Values) -> Value:
        raise NotImplementedError

    def gradients(self, dy: Value, y: Value, operands: Values, constants: Values) -> Values:
        """One for each operand, before any sum over the axes along which it broadcasts."""
        raise NotImplementedError

    def gradient_through_statistics(self, operands: Values, totals: Values, constants: Values) -> Value:
        """What the first bottom's gradient gains from `totals`, the gradients of the `statistics`."""
        raise NotImplementedError

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        Composition([_Alone(self, bottom, top, ())]).forward()

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        Composition([_Alone(self, bottom, top, propagate_down)]).backward()


class Placed(Protocol):
    """A layer in its place in a net."""

    @property
    def layer(self) -> Layer: ...
    @property
    def bottom(self) -> Blobs: ...
    @property
    def top(self) -> Blobs: ...
    @property
    def propagate_down(self) -> Flags: ...


class _Alone(NamedTuple):
    layer: Layer
    bottom: Blobs
    top: Blobs
    propagate_down: Flags


class Load(NamedTuple):
    """What a composed formula reads or writes: the data or the diff of a blob, perhaps as a layer's operand."""

    blob: Blob
    layer: Elementwise | None = None
    position: int = 0
    is_diff: bool = False
    is_result: bool = False  # the top as the last layer leaves it, though its blob may have held an operand before

    @property
    def array(self) -> np.ndarray:
        array = self.blob.grads if self.is_diff else self.blob.values
        return self.layer.aligned(self.position, array) if self.layer else array

    @property
    def diff(self) -> "Load":
        return self._replace(is_diff=True)


class Constant(NamedTuple):
    layer: Elementwise
    position: int

    @property
    def array(self) -> float:
        return self.layer.arguments[self.position]


class GridNumber(NamedTuple):
    """For a blob that is stored as bytes: a number that takes levels to values, or back."""

    blob: Blob
    name: str
    array: float


Source = Load | Constant | GridNumber
Loader = Callable[[Source], Value]
Operand = Load | int  # a number stands for the result of that earlier layer of the composition
Targets = list[tuple[Operand, np.ndarray]]  # operands, and the arrays that take their gradients


def _read(load: Loader, operand: Load) -> Value:
    if not (grid := operand.blob.data_tensor.byte_grid):
        return load(operand)
    zero, step = GridNumber(operand.blob, "zero", grid.zero), GridNumber(operand.blob, "step", grid.step)
    return from_level(load(operand), load(zero), load(step))


class Composed(NamedTuple):
    formula: Expression
    sources: list[Source]

    @property
    def inputs(self) -> list[np.ndarray | float]:
        return [source.array for source in self.sources]

    @property
    def blobs(self) -> Blobs:
        """Those whose data it reads, besides the top."""
        loads = (source for source in self.sources if isinstance(source, Load))
        return [load.blob for load in loads if not (load.is_diff or load.is_result)]

    @property
    def reads_top(self) -> bool:
        return any(isinstance(source, Load) and source.is_result for source in self.sources)


class Composition:
    """Elementwise layers in order. Only the last one's top is stored.

    The first `done` of them have been applied already, by a product that left their result in the last one's top.
    """

    def __init__(self, members: Sequence[Placed], done: int = 0) -> None:
        self.members, self.done, self.top = members, done, members[-1].top[0]
        self.layers: list[Elementwise] = []
        self.operands: list[list[Operand]] = []
        makers: dict[Blob, int] = {}
        for number, member in enumerate(members):
            layer = cast(Elementwise, member.layer)
            blobs = enumerate(layer.operands(member.bottom))
            self.operands.append([makers.get(blob, Load(blob, layer, i)) for i, blob in blobs])
            self.layers.append(layer)
            makers.update(dict.fromkeys(member.top, number))

    def forward(self) -> None:
        self.prepare()
        formula = self.forward_formula()
        if formula.formula.is_identity:
            kernels.backend().copy(self.top.values, np.asarray(formula.inputs[0]))
        else:
            kernels.backend().apply(formula.formula, self.top.values, *formula.inputs)

    def prepare(self) -> None:
        for member, layer in zip(self.members, self.layers):
            with layer:
                layer.prepare(member.bottom)

    def forward_formula(self) -> Composed:
        def top(load: Loader) -> list[Value]:
            value = self._results(load)[-1]
            if not (grid := self.top.data_tensor.byte_grid):
                return [value]
            per_step, zero = GridNumber(self.top, "per step", 1 / grid.step), GridNumber(self.top, "zero", grid.zero)
            return [value * load(per_step) + load(zero)]

        return Composed(*trace_loads(top))

    def _constants(self, load: Loader, layer: Elementwise) -> list[Value]:
        numbers = enumerate(layer.arguments)
        return [np.float32(number) if number in LITERALS else load(Constant(layer, i)) for i, number in numbers]

    def _given(self, load: Loader, number: int, results: Values) -> list[Value]:
        return [results[each] if isinstance(each, int) else _read(load, each) for each in self.operands[number]]

    def _results(self, load: Loader) -> list[Value]:
        results = [load(Load(member.top[0])) for member in self.members[: self.done]]
        for number, layer in enumerate(self.layers[self.done :], self.done):
            with layer:
                results.append(layer.value(self._given(load, number, results), self._constants(load, layer)))
        return results

    # Backward

    def _is_wanted(self, number: int, position: int) -> bool:
        member, layer = self.members[number], self.layers[number]
        if not layer.runs_backward:
            return False
        if position < len(member.bottom):
            return member.propagate_down[position]
        blob = layer.operands(member.bottom)[position]
        return blob.learns or (blob in layer.statistics and member.propagate_down[0])

    @property
    def wanted(self) -> list[Operand]:
        """The operands that get a gradient."""
        places = ((number, *each) for number, operands in enumerate(self.operands) for each in enumerate(operands))
        return [operand for number, position, operand in places if self._is_wanted(number, position)]

    def _gradients(self, load: Loader, reads_top: bool, addend: Load | None) -> dict[Operand, Value]:
        """The chain rule. The values in between are worked out again, which is quicker than storing them.

        The diff of `addend` is already stored, and is the gradient of the sum that it goes into.
        """
        results, last = self._results(load), len(self.layers) - 1
        if reads_top:
            results[last] = load(Load(self.top, is_result=True))
        gradients: dict[Operand, Value] = {last: load(Load(self.top).diff)}
        for number, layer in reversed(list(enumerate(self.layers))):
            if not layer.runs_backward:
                continue
            if addend and addend.layer is layer:
                gradients[number] = load(addend.diff)
            given, constants = self._given(load, number, results), self._constants(load, layer)
            with layer:
                parts = list(layer.gradients(gradients.get(number, 0), results[number], given, constants))
            if layer.statistics:
                loads = [each for each in self.operands[number] if isinstance(each, Load)]
                totals = [load(each.diff) for each in loads if each.blob in layer.statistics]
                # If a reshape has left its top to broadcast, this gradient is summed over the repeats.
                share = self.members[number].top[0].count / max(1, self.top.count)
                parts[0] = parts[0] + layer.gradient_through_statistics(given, totals, constants) * share
            for position, (operand, part) in enumerate(zip(self.operands[number], parts)):
                if self._is_wanted(number, position):
                    gradients[operand] = gradients[operand] + part if operand in gradients else part
        return gradients

    def backward_formula(self, operands: Sequence[Operand], addend: Load | None = None) -> Composed:
        """The gradients of these operands. It reads no blob that the formula for all of them does not."""
        return self._traced_gradients(operands, self._reads_top, addend)

    def _traced_gradients(self, operands: Sequence[Operand], reads_top: bool, addend: Load | None = None) -> Composed:
        def results(load: Loader) -> list[Value]:
            gradients = self._gradients(load, reads_top, addend)
            return [gradients[operand] for operand in operands]

        return Composed(*trace_loads(results))

    @functools.cached_property
    def _reads_top(self) -> bool:
        """The top need not be read, or saved, if it follows from what is read anyway."""
        if not self.layers[-1].needs_top:
            return False
        from_top, without_top = (self._traced_gradients(self.wanted, each).blobs for each in (True, False))
        return not all(blob in from_top or blob.data_tensor.is_parameter for blob in without_top)

    def backward(self, more_totals: Sequence[tuple[Operand, np.ndarray]] = ()) -> None:
        """Each of `more_totals`, such as the diff of a product's bias, gains the sums of that operand's gradient."""
        k, dy = kernels.backend(), self.top.grads
        stored: Targets = []
        # Each shape takes a pass. The gradients of what is measured need those of its statistics, so they come later.
        summed: dict[tuple[bool, tuple[int, ...]], Targets] = {}
        measured = [operands[0] for layer, operands in zip(self.layers, self.operands) if layer.statistics]
        for operand in (each for each in self.wanted if isinstance(each, Load)):
            diff, is_bottom = operand.diff.array, any(operand.blob in member.bottom for member in self.members)
            if is_bottom and diff.size == dy.size:
                stored.append((operand, diff))
                continue
            if not operand.blob.data_tensor.is_parameter:
                k.fill(diff, 0)
            summed.setdefault((operand in measured, diff.shape), []).append((operand, diff))
        for target, total in more_totals:
            summed.setdefault((False, total.shape), []).append((target, total))
        if (shown := self._shown_gradient()) is not None:
            stored.append((shown, dy))

        # Stores come last, since they may overwrite dy. Sums join that pass, unless it needs their results.
        *earlier, last = [summed[key] for key in sorted(summed, key=lambda key: key[0])] or [[]]
        for totals in earlier:
            self._backward_pass([], totals)
        if not measured:
            self._backward_pass(stored, last)
            return
        addend = self._addend_to_store_first(stored)
        self._backward_pass([each for each in stored if each[0] == addend], last)
        self._backward_pass([each for each in stored if each[0] != addend], [], addend)

    def _backward_pass(self, stored: Targets, totals: Targets, addend: Load | None = None) -> None:
        k, arrays = kernels.backend(), [array for _, array in stored]
        formula = self.backward_formula([operand for operand, _ in stored + totals], addend)
        if totals:
            k.add_sums(formula.formula, [array for _, array in totals], *formula.inputs, outputs=arrays)
        elif stored:
            k.apply(formula.formula, arrays, *formula.inputs)

    def _addend_to_store_first(self, stored: Targets) -> Load | None:
        """A residual block's shortcut. The last pass can read its gradient in place of both the top and dy."""
        operands = [operand for operand, _ in stored]
        for addend in operands:
            if isinstance(addend, Load) and addend.layer and addend.layer.is_sum:
                rest = self.backward_formula([each for each in operands if each != addend], addend)
                if Load(self.top).diff not in rest.sources:
                    return addend
        return None

    def _shown_gradient(self) -> int | None:
        """Layers in place leave the gradient of their earliest value in the diff that they share with the top."""
        diff, wanted = self.top.diff_tensor, self.wanted
        if not self.top.readable or any(isinstance(each, Load) and each.blob.diff_tensor is diff for each in wanted):
            return None
        inner = (each for each in wanted if isinstance(each, int) and self.members[each].top[0].diff_tensor is diff)
        return min(inner, default=None)
