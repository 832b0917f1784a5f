"""Arrays that remember how they were made, which gives the gradients of a layer with many steps."""

import numpy as np

from tests.reference.pointwise import elementwise


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """Takes slices, arithmetic and numpy's smooth functions. `tape` lists the steps of one computation."""

    def __init__(self, value, tape):
        self.value, self.tape, self.gradient = value, tape, np.zeros(value.shape)

    def __len__(self):
        return len(self.value)

    def __array_ufunc__(self, ufunc, method, *operands):
        return apply(lambda *arrays: elementwise(lambda slack, *xs: ufunc(*xs), arrays), *operands)

    def __getitem__(self, index):
        def backward(dy, slack):
            dx = np.zeros(self.value.shape)
            dx[index] = dy
            return [dx]

        return apply(lambda x: (x[index], backward), self)


def apply(layer, *operands, **settings):
    """The top of a function in the form of layers.py. It is traced if any operand is."""
    arrays = [each.value if isinstance(each, Traced) else np.asarray(each) for each in operands]
    value, backward = layer(*arrays, **settings)
    tapes = [each.tape for each in operands if isinstance(each, Traced)]
    if not tapes:
        return value
    result = Traced(value, tapes[0])
    result.tape.append((result, backward, operands))
    return result


def gradients(function, arrays, dy):
    """Those of the arrays, if function(*arrays) has the gradient dy."""
    tape = []
    inputs = [Traced(array, tape) for array in arrays]
    function(*inputs).gradient += dy
    for result, backward, operands in reversed(tape):
        for operand, dx in zip(operands, backward(result.gradient, 0)):
            if isinstance(operand, Traced):
                operand.gradient += dx
    return [each.gradient for each in inputs]
