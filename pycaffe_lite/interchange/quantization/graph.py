"""Where a net's values are rounded, and the net that rounds them there."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np

from pycaffe_lite.interchange.builder import LayerAndWeights
from pycaffe_lite.interchange.quantization.ranges import rounded_weights
from pycaffe_lite.interchange.rewrites.names import Names
from pycaffe_lite.interchange.rewrites.parts import take_apart
from pycaffe_lite.kernels.geometry import Grid
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.layers.convolution import Filtering
from pycaffe_lite.layers.products import InnerProduct
from pycaffe_lite.layers.weighted import Product
from pycaffe_lite.net import Net
from pycaffe_lite.plan.integers import can_read_bytes, copies_bytes
from pycaffe_lite.proto.caffe_pb2 import LayerParameter

MOST_BIAS = 2**22  # in steps of a sum. Files hold biases as such whole numbers, and a float must tell them apart.


@dataclass(eq=False)
class Value:
    """What a blob holds from one write to the next."""

    name: str
    maker: "Operation"
    readers: list["Operation"] = field(default_factory=list)


@dataclass(eq=False)
class Operation:
    layer: Layer
    part: LayerAndWeights
    inputs: list[Value]
    outputs: list[Value] = field(default_factory=list)

    @property
    def is_in_place(self) -> bool:
        return any(value.name in self.part.param.top for value in self.inputs)

    @property
    def can_quantize(self) -> bool:
        return isinstance(self.layer, Product) and self.layer.suits_integers and not self.is_in_place


def operations_of(net: Net) -> list[Operation]:
    operations, current = [], dict[str, Value]()
    for node, part in take_apart(net):
        if part:
            operations.append(operation := Operation(node.layer, part, [current[name] for name in part.param.bottom]))
            for value in operation.inputs:
                value.readers.append(operation)
            for name in part.param.top:
                current[name] = Value(name, operation)
                operation.outputs.append(current[name])
    return operations


def mean_input(layer: Product, x: np.ndarray) -> np.ndarray:
    """For each channel of a convolution, or each input of an inner product."""
    if isinstance(layer, InnerProduct):
        return x.reshape(-1, layer.inputs).mean(axis=0, dtype=float)
    return x.reshape(*x.shape[:2], -1).mean(axis=2).mean(axis=0, dtype=float)


def with_rounded_weights(operation: Operation, grid: Grid, mean: np.ndarray) -> LayerAndWeights:
    """Its bias makes up for what the rounding adds to the results, on average."""
    layer, (weight, *biases), param = operation.layer, operation.part.arrays, LayerParameter()
    assert isinstance(layer, Product)
    param.CopyFrom(operation.part.param)
    param.ClearField("param")  # its weights are no longer another layer's
    is_turned = param.inner_product_param.transpose
    rows = weight.T if is_turned else weight.reshape(layer.outputs, -1)
    bias = sum(biases, np.zeros(layer.outputs))
    new_rows, steps = rounded_weights(rows, np.maximum(np.abs(bias) / (MOST_BIAS * grid.step), 1e-12))
    groups = layer.groups if isinstance(layer, Filtering) else 1
    errors = (new_rows - rows).reshape(groups, layer.outputs // groups, len(mean) // groups, -1).sum(axis=3)
    bias = bias - np.einsum("goi,gi->go", errors, mean.reshape(groups, -1)).ravel()
    sum_steps = steps * np.float32(grid.step)
    param.weight_scale_param.scale[:] = steps.tolist()
    (param.convolution_param if isinstance(layer, Filtering) else param.inner_product_param).bias_term = True
    arrays = new_rows.T if is_turned else new_rows.reshape(weight.shape), np.rint(bias / sum_steps) * sum_steps
    return LayerAndWeights(param, [np.asarray(array, np.float32) for array in arrays])


class Rounding:
    """The values that are rounded so that the `products` read levels.

    With `shares`, their other readers take the rounded values too, so that no floats are left to store. Then a Concat
    or a Pooling that only moves values has its inputs rounded in place of its outputs, all on one grid.
    """

    def __init__(self, operations: list[Operation], products: Collection[Operation], shares: bool) -> None:
        self.operations, self.products, self.shares = operations, products, shares
        self.groups: dict[Value, list[Value]] = {}  # each value on a grid, with all that share it
        self.movers: set[Operation] = set()
        for operation in reversed(operations):
            values = operation.inputs if operation in products else []
            if (
                copies_bytes(operation.layer)
                and not operation.is_in_place
                and all(map(self._is_shared, operation.outputs))
            ):
                self.movers.add(operation)
                values = operation.inputs + operation.outputs
            group = list(dict.fromkeys(each for value in values for each in self.groups.get(value, [value])))
            self.groups.update(dict.fromkeys(group, group))

    def _is_shared(self, value: Value) -> bool:
        return self.shares and value in self.groups and all(map(self._can_share, value.readers))

    def _can_share(self, reader: Operation) -> bool:
        if reader in self.products or reader in self.movers:
            return True
        return can_read_bytes(reader.layer) and not reader.is_in_place

    def parts(
        self, grid_of: Callable[[list[Value]], Grid], means: dict[Operation, np.ndarray]
    ) -> list[LayerAndWeights]:
        """`grid_of` takes the values that are rounded to one grid."""
        grids: dict[Value, Grid] = {}
        for value, group in self.groups.items():
            if value not in grids:
                grids.update(dict.fromkeys(group, grid_of([each for each in group if each.maker not in self.movers])))
        names = Names(name for each in self.operations for name in (each.layer.name, *each.part.param.top))
        parts, copies = [], dict[Value, str]()
        for operation in self.operations:
            if operation in self.products:
                param, arrays = with_rounded_weights(operation, grids[operation.inputs[0]], means[operation])
            else:
                param, arrays = LayerParameter(), operation.part.arrays
                param.CopyFrom(operation.part.param)
            for index, value in enumerate(operation.inputs):
                if value in copies and (
                    operation in self.products or operation in self.movers or self._is_shared(value)
                ):
                    param.bottom[index] = copies[value]
            parts.append(LayerAndWeights(param, arrays))
            for value in operation.outputs:
                if value in grids and operation not in self.movers:
                    copies[value] = names.fresh(f"{value.name}_int8")
                    parts.append(_fake_quantize(value.name, copies[value], grids[value]))
        return parts


def _fake_quantize(bottom: str, top: str, grid: Grid) -> LayerAndWeights:
    param = LayerParameter(name=top, type="FakeQuantize", bottom=[bottom], top=[top])
    settings = param.fake_quantize_param
    settings.scale, settings.zero_point = grid.step, grid.zero
    if grid.low:
        settings.lowest = int(grid.low)
    return LayerAndWeights(param, [])
