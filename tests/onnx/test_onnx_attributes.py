"""Attributes that change the shape of a result, judged by ONNX Runtime."""

import pytest

from tests.helpers import assert_close
from tests.onnx.graphs import IMAGE, load, noise, on_net, on_runtime


@pytest.mark.parametrize(
    "body",
    [
        "y = ConvTranspose<group=2, strides=[2,2]>(x, ~(4, 3, 3, 3), ~(6))",
        "y = ConvTranspose<group=4>(x, ~(4, 1, 2, 2))",
        "y = ArgMax(x)",
        "y = ArgMin(x)",
    ],
)
def test_groups_and_default_axes_are_obeyed(body, tmp_path):
    (net, path), x = load(body, tmp_path, "3,4,6,8"), noise(3, *IMAGE)
    assert_close(on_net(net, x), on_runtime(path, x))


@pytest.mark.parametrize("attributes", ["<beta=0.5>", "<alpha=2.0>", "<alpha=2.0, beta=0.0>", "<transA=1, beta=3.0>"])
@pytest.mark.parametrize("addend", ["", ", ~(3)", ", x"])
def test_gemm_scales_its_product_and_any_addend(attributes, addend, tmp_path):
    (net, path), x = load(f"y = Gemm{attributes}(x, ~(3, 3){addend})", tmp_path, "3,3"), noise(3, 3)
    assert_close(on_net(net, x), on_runtime(path, x))
