"""The layers that newer formats need, against numpy and finite differences."""

import math

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.gradient_check import check_gradient
from tests.helpers import assert_close, inputs_text, layer_text, net_of, randomize

IMAGE = 2, 4, 5, 6


def build(kind, settings, *arrays):
    names = "ab"[: len(arrays)]
    net = net_of(
        inputs_text(**{n: x.shape for n, x in zip(names, arrays)})
        + layer_text("y", kind, " ".join(names), settings=settings)
    )
    return net, dict(zip(names, arrays))


def check(kind, settings, arrays, want):
    net, inputs = build(kind, settings, *arrays)
    assert_close(net.forward(**inputs)["y"], want)
    check_gradient(f'type: "{kind}" {settings}', *arrays, step=4e-3, tolerance=2e-2, samples=16)


def spaced(rng, *shape):
    """Values from -4 to 4 that are too far apart for a finite difference to reorder."""
    return (rng.permutation(math.prod(shape)) + 0.3).reshape(shape) * 8 / math.prod(shape) - 4


@pytest.mark.parametrize(
    ("kind", "settings", "reference"),
    [
        ("Mish", "", lambda x: x * np.tanh(np.log1p(np.exp(x)))),
        ("HardSigmoid", "hard_sigmoid_param { alpha: 0.2 }", lambda x: (0.2 * x + 0.5).clip(0, 1)),
        ("HardSwish", "", lambda x: x * (x + 3).clip(0, 6) / 6),
        ("GELU", "", lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2),
        (
            "GELU",
            "gelu_param { approximate: true }",
            lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
        ),
        ("Function", "function_param { name: COS }", np.cos),
        ("Function", "function_param { name: FLOOR }", np.floor),
        ("Binary", "binary_param { operation: SUB scalar: 2 reverse: true }", lambda x: 2 - x),
        ("Binary", "binary_param { operation: POW scalar: 3 }", lambda x: x**3),
        ("Cut", "cut_param { axis: [1, -1] start: [1, -1] end: [99, -99] step: [1, -2] }", lambda x: x[:, 1:, :, ::-2]),
        ("PixelShuffle", "", lambda x: x.reshape(2, 1, 2, 2, 5, 6).transpose(0, 1, 4, 2, 5, 3).reshape(2, 1, 10, 12)),
    ],
)
def test_layers_of_one_bottom(rng, kind, settings, reference):
    check(kind, settings, [x := spaced(rng, *IMAGE)], reference(x))


@pytest.mark.parametrize(
    ("name", "reference"),
    {
        "SIN": math.sin,
        "TAN": math.tan,
        "ASIN": math.asin,
        "ACOS": math.acos,
        "ATAN": math.atan,
        "ERF": math.erf,
    }.items(),
)
def test_smooth_functions(rng, name, reference):
    check("Function", f"function_param {{ name: {name} }}", [x := spaced(rng, 3, 20) / 5], np.vectorize(reference)(x))


@pytest.mark.parametrize(
    ("name", "want"), {"CEIL": [-2, -1, 1, 2, 3], "TRUNC": [-2, -1, 0, 1, 2], "ROUND": [-2, -2, 0, 2, 2]}.items()
)
def test_rounding_functions(name, want):
    net, inputs = build("Function", f"function_param {{ name: {name} }}", np.array([-2.5, -1.7, 0.5, 1.5, 2.2]))
    assert net.forward(**inputs)["y"].tolist() == want


@pytest.mark.parametrize(
    ("name", "want"),
    {
        "EQUAL": [0, 1, 0],
        "LESS": [1, 0, 0],
        "LESS_OR_EQUAL": [1, 1, 0],
        "GREATER": [0, 0, 1],
        "GREATER_OR_EQUAL": [0, 1, 1],
    }.items(),
)
def test_compare_with_a_scalar_or_a_bottom(name, want):
    for second in [], [np.array([2])]:
        settings = f"compare_param {{ operation: {name} scalar: {5 if second else 2} }}"
        net, inputs = build("Compare", settings, np.array([[1, 2, 3]]), *second)
        assert net.forward(**inputs)["y"].tolist() == [want]


@pytest.mark.parametrize("blocks_first", [False, True])
def test_pixel_shuffle_and_its_inverse(rng, blocks_first):
    x, y = spaced(rng, 2, 8, 3, 2), np.zeros((2, 2, 6, 4))
    for channel, row, column in np.ndindex(2, 2, 2):
        source = 4 * row + 2 * column + channel if blocks_first else 4 * channel + 2 * row + column
        y[:, channel, row::2, column::2] = x[:, source]
    check("PixelShuffle", f"pixel_shuffle_param {{ blocks_first: {blocks_first} }}", [x], y)
    check("PixelShuffle", f"pixel_shuffle_param {{ blocks_first: {blocks_first} inverse: true }}", [y], x)


def test_binary_can_line_up_the_first_axes(rng):
    a, b = spaced(rng, *IMAGE), spaced(rng, *IMAGE[:3])
    check("Binary", "binary_param { operation: MUL align_first: true }", [a, b], a * b[..., None])


@pytest.mark.parametrize(
    ("settings", "want"),
    [
        ("scale_w: 4 rounding: FLOOR", [0, 0, 0, 0, 1, 1, 1, 1]),
        ("scale_w: 4 rounding: HALF_DOWN", [0, 0, 0, 1, 1, 1, 1, 1]),
        ("scale_w: 4 rounding: HALF_UP", [0, 0, 1, 1, 1, 1, 1, 1]),
        ("scale_w: 4 rounding: CEIL", [0, 1, 1, 1, 1, 1, 1, 1]),
        ("scale_w: 2.4", [0, 0, 1, 1]),
        ("scale_w: 2.4 exact_scale: true", [0, 0, 0, 1]),
    ],
)
def test_which_pixel_is_nearest(settings, want):
    x = np.arange(2).reshape(1, 1, 1, 2)
    net, inputs = build("Resample", f"resample_param {{ method: NEAREST grid: ASYMMETRIC {settings} }}", x)
    assert net.forward(**inputs)["y"].ravel().tolist() == want


@pytest.mark.parametrize(("keeps", "want"), [(False, [0, 2]), (True, [0, 2, 0])])
def test_a_last_window_that_starts_in_the_pad(keeps, want):
    window = "kernel_h: 1 kernel_w: 2 stride: 2 pad_h: 0 pad_w: 1"
    x = np.array([[[[0, 1, 3]]]])
    net, inputs = build("Pooling", f"pooling_param {{ pool: AVE {window} keep_last_window: {keeps} }}", x)
    assert net.forward(**inputs)["y"].ravel().tolist() == want


def test_fake_quantize_rounds_halves_to_even_and_passes_gradients_within_its_range():
    settings = "fake_quantize_param { scale: 0.5 zero_point: 3 lowest: 1 highest: 9 }"
    net = net_of(
        "force_backward: true " + inputs_text(x=(1, 6)) + layer_text("y", "FakeQuantize", "x", settings=settings)
    )
    assert net.forward(x=np.array([[0.25, 0.75, -0.8, 2.9, -1.3, 40]]))["y"].tolist() == [[0, 1, -1, 3, -1, 3]]
    assert net.backward(y=np.full((1, 6), 2))["x"].tolist() == [[2, 2, 2, 2, 0, 0]]


def test_quantize_rounds_halves_away_from_zero_and_saturates():
    net, inputs = build("Quantize", "quantize_param { scale: 2 }", np.array([[0.25, -0.25, 0.75, 1.25, 0.2, -99, 0]]))
    assert net.forward(**inputs)["y"].tolist() == [[1, -1, 2, 3, 0, -127, 0]]


@pytest.mark.parametrize(("mode", "name"), [("CONSTANT", "constant"), ("REPLICATE", "edge"), ("REFLECT", "reflect")])
def test_pad(rng, mode, name):
    x = spaced(rng, *IMAGE)
    want = np.pad(x, [(0, 0), (1, 0), (4, 2), (0, 5)], name, **{"constant_values": 7} if name == "constant" else {})
    check("Pad", f"pad_param {{ before: [1, 4, 0] after: [0, 2, 5] mode: {mode} value: 7 }}", [x], want)


@pytest.mark.parametrize("shape", [IMAGE, (4, 1, 6)])
@pytest.mark.parametrize(
    ("name", "reference"),
    {
        "ADD": np.add,
        "SUB": np.subtract,
        "MUL": np.multiply,
        "DIV": np.divide,
        "MAX": np.maximum,
        "MIN": np.minimum,
        "POW": np.power,
    }.items(),
)
def test_binary_broadcasts(rng, name, reference, shape):
    a, b = rng.choice([0.6, 1.0, 1.4], IMAGE), rng.choice([0.8, 1.2], shape)
    check("Binary", f"binary_param {{ operation: {name} }}", [a, b], reference(a, b))


def test_matmul_broadcasts_and_transposes(rng):
    a, b = rng.standard_normal(IMAGE), rng.standard_normal((4, 3, 6))
    check("MatMul", "mat_mul_param { transpose_b: true }", [a, b], a @ b.swapaxes(1, 2))
    check("MatMul", "mat_mul_param { transpose_a: true }", [a, a[0, 0]], a.swapaxes(2, 3) @ a[0, 0])


@pytest.mark.parametrize(
    ("name", "reference"),
    {"MEAN": np.mean, "MAX": np.max, "MIN": np.min, "SUMSQ": lambda x, axes: (x * x).sum(axes)}.items(),
)
def test_reduce(rng, name, reference):
    x = spaced(rng, *IMAGE)
    check("Reduce", f"reduce_param {{ operation: {name} axis: [1, -2] coeff: 0.5 }}", [x], reference(x, (1, 2)) / 2)


def test_a_product_has_a_gradient_at_zero():
    x = np.array([[1, 2, 3], [0, 2, 3], [0, 0, 3.0]])
    check("Reduce", "reduce_param { operation: PROD axis: 1 keep_dims: true }", [x], x.prod(1, keepdims=True))


def test_standardize_in_groups(rng):
    groups = (x := spaced(rng, *IMAGE)).reshape(2, 2, -1)
    want = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 0.5)
    check("Standardize", "standardize_param { axis: 1 group: 2 eps: 0.5 }", [x], want.reshape(IMAGE))


def resampling_matrix(old, new, method, grid):
    matrix = np.zeros((new, old))
    for i in range(new):
        at = {
            "HALF_PIXEL": (i + 0.5) * old / new - 0.5,
            "ALIGNED": i * (old - 1) / (new - 1),
            "ASYMMETRIC": i * old / new,
        }[grid]
        for j in range(math.floor(at) - 1, math.floor(at) + 3):
            d, a = abs(j - at), -0.75
            cubic = (a + 2) * d**3 - (a + 3) * d**2 + 1 if d <= 1 else a * (d**3 - 5 * d**2 + 8 * d - 4)
            weight = {"NEAREST": j == math.floor(at), "LINEAR": max(0, 1 - d), "CUBIC": cubic}[method]
            matrix[i, min(max(j, 0), old - 1)] += weight
    return matrix


@pytest.mark.parametrize("size", [(10, 18), (3, 7)])
@pytest.mark.parametrize("grid", ["HALF_PIXEL", "ALIGNED", "ASYMMETRIC"])
@pytest.mark.parametrize("method", ["NEAREST", "LINEAR", "CUBIC"])
def test_resample(rng, method, grid, size):
    x, (rows, columns) = spaced(rng, *IMAGE), (resampling_matrix(*pair, method, grid) for pair in zip(IMAGE[2:], size))
    settings = f"resample_param {{ method: {method} grid: {grid} height: {size[0]} width: {size[1]} }}"
    check("Resample", settings, [x], rows @ x @ columns.T)


@pytest.mark.parametrize(("pool", "reference"), [("MAX", np.max), ("AVE", np.mean)])
def test_adaptive_pooling(rng, pool, reference):
    x = spaced(rng, *IMAGE)
    want = [[reference(x[..., i:k, j : j + 3], (2, 3)) for j in (0, 3)] for i, k in [(0, 2), (1, 4), (3, 5)]]
    settings = f"adaptive_pooling_param {{ pool: {pool} height: 3 width: 2 }}"
    check("AdaptivePooling", settings, [x], np.transpose(want, (2, 3, 0, 1)))


@pytest.mark.parametrize(
    ("settings", "pads", "filling"),
    [
        ("pad: 1 divisor: IMAGE", [(1, 1), (1, 2)], np.nan),
        ("pad: 1 divisor: KERNEL", [(1, 1), (1, 2)], 0),
        ("same_pad: SAME_END", [(1, 1), (0, 1)], 0),
        ("same_pad: SAME_START divisor: IMAGE", [(1, 1), (1, 0)], np.nan),
        ("pad_end: [2, 1] round_mode: FLOOR", [(0, 2), (0, 1)], 0),
    ],
)
def test_average_pooling_with_uneven_pads_and_other_divisors(rng, settings, pads, filling):
    padded = np.pad(x := spaced(rng, *IMAGE), [(0, 0), (0, 0), *pads], constant_values=filling)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    check(
        "Pooling",
        f"pooling_param {{ pool: AVE kernel_size: 3 stride: 2 {settings} }}",
        [x],
        np.nanmean(windows, (4, 5)),
    )


@pytest.mark.parametrize(("stride", "group"), [(1, 1), (2, 1), (1, 16), (2, 16)])
def test_convolution_with_uneven_pads(rng, stride, group, guard_bands):
    x = rng.standard_normal((2, 16, 12, 13))
    settings = f"""convolution_param {{ num_output: 16 kernel_size: 3 stride: {stride} group: {group} bias_term: false
        pad: [0, 2] pad_end: [3, 0] weight_filler {{ type: "xavier" }} }}"""
    net, inputs = build("Convolution", settings, x)
    randomize(net, rng)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (0, 3), (2, 0)]), (3, 3), (2, 3))
    want = np.einsum("nchwij,ocij->nohw" if group == 1 else "nchwij,coij->nchw", windows, net.params["y"][0].data)
    assert_close(net.forward(**inputs)["y"], want[..., ::stride, ::stride])
    check_gradient(f'type: "Convolution" {settings}', x, samples=16)


def test_deconvolution_with_output_pad_has_a_gradient(rng):
    settings = (
        'convolution_param { num_output: 2 kernel_size: 3 stride: 2 output_pad: 1 weight_filler { type: "xavier" } }'
    )
    x = spaced(rng, *IMAGE)
    assert build("Deconvolution", settings, x)[0].blobs["y"].shape == (2, 2, 12, 14)
    check_gradient(f'type: "Deconvolution" {settings}', x, samples=16)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Pad", "pad_param { before: 6 after: 0 mode: REFLECT }"),
        ("Cut", "cut_param { axis: 1 start: 0 end: 1 step: 0 }"),
        ("PixelShuffle", "pixel_shuffle_param { factor: 3 }"),
        ("Resample", "resample_param { scale_h: nan }"),
        ("Standardize", "standardize_param { group: 4 }"),
    ],
)
def test_settings_that_do_not_fit_are_refused(kind, settings):
    with pytest.raises(caffe.CaffeError, match="layer 'y'"):
        build(kind, settings, np.zeros(IMAGE))
