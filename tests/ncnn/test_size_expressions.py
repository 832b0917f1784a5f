"""Shape expressions, with values worked out by hand. Where it is installed, ncnn confirms them."""

import numpy as np
import pytest

from pycaffe_lite import CaffeError
from pycaffe_lite.layers.size_expressions import evaluate, split_list
from tests.ncnn.graphs import input_line, on_ncnn, save

SHAPE = 2, 3, 7
VALUES = {
    "+(0w,0h)": 10, "-(0w,0c)": 5, "*(0w,0d)": 7, "//(0w,2)": 3, "neg(//(-7,2))": 3, "neg(//(-7.5,2))": 4,
    "max(0w,0h)": 7, "min(0w,0h)": 3, "abs(-(0h,0w))": 4, "+(sign(-3),3)": 2, "square(0h)": 9, "*(/(0w,2),4)": 14,
    "trunc(2.9)": 2, "ceil(2.1)": 3, "neg(floor(-2.1))": 3, "round(2.5)": 3, "neg(round(-2.5))": 3, "*(0.7,10)": 7,
    "reciprocal(0.25)": 4, "*(rsqrt(4),10)": 5, "sqrt(17)": 4, "exp(2)": 7, "log(21)": 3, "pow(0h,2)": 9,
    "*(atan2(1,0),10)": 15, "fmod(0w,4)": 3, "remainder(-7,4)": 1, "*(logaddexp(1,1),10)": 16,
    "and(0w,10)": 2, "or(0w,10)": 15, "xor(0w,10)": 13, "lshift(0h,2)": 12, "rshift(0w,1)": 3,
}  # fmt: skip


@pytest.mark.parametrize(("expression", "value"), VALUES.items())
def test_an_expression_has_its_value(expression, value):
    assert evaluate(expression, [SHAPE]) == value


def test_ncnn_gives_the_same_values():
    for expression, value in VALUES.items():
        save(input_line("x", SHAPE), f'Interp l 1 1 x y 0=1 9="{expression}"')
        assert on_ncnn("a.param", {"x": np.zeros(SHAPE, np.float32)}, "y")["y"].shape[-1] == value, expression


def test_a_list_is_split_outside_brackets():
    assert split_list("*(0w,+(1,2)),-1,0c") == ["*(0w,+(1,2))", "-1", "0c"]


@pytest.mark.parametrize(
    "expression", ["", "//(1,0)", "sqrt(-1)", "3w", "cube(2)", "+(1,2,3)", "square(square(99999))"]
)
def test_an_expression_without_a_value_is_refused(expression):
    with pytest.raises(CaffeError, match="has no value"):
        evaluate(expression, [SHAPE])
