"""Each convolution method against a float64 loop over the taps."""

import itertools

import numpy as np
import pytest

from pycaffe_lite.kernels import cpu, formulas
from pycaffe_lite.kernels.cpu import convolution
from pycaffe_lite.kernels.geometry import Epilogue, Finish, Rectifier, Window


def reference(x, w, dy, window, groups):
    """y, dx and dw."""
    x = np.pad(x.astype(float), [(0, 0), (0, 0), *[(p, p) for p in window.pad]])
    y, dx, dw = np.zeros(dy.shape), np.zeros(x.shape), np.zeros(w.shape)
    outputs, inputs = len(w) // groups, w.shape[1]
    for g, tap in itertools.product(range(groups), np.ndindex(*window.size)):
        o, i = slice(g * outputs, (g + 1) * outputs), slice(g * inputs, (g + 1) * inputs)
        axes = zip(tap, window.dilation, window.stride, dy.shape[2:])
        at = (slice(None), i, *(slice(k * d, k * d + (n - 1) * s + 1, s) for k, d, s, n in axes))
        weights, others = w[(o, slice(None), *tap)].astype(float), [0, *range(2, x.ndim)]
        y[:, o] += np.einsum("ni...,oi->no...", x[at], weights, optimize=True)
        dx[at] += np.einsum("no...,oi->ni...", dy[:, o], weights, optimize=True)
        dw[(o, slice(None), *tap)] = np.tensordot(dy[:, o].astype(float), x[at], (others, others))
    return y, dx[(..., *(slice(p, n - p) for p, n in zip(window.pad, x.shape[2:])))], dw


def check(rng, images, inputs, outputs, image, window, groups=1, nonzero=1):
    def draw(*shape):
        """Plain, channels-last, or some channels of a wider channels-last array."""
        layout = rng.integers(3)
        if layout == 0:
            return rng.standard_normal(shape, np.float32)
        wide = rng.standard_normal((shape[0], *shape[2:], shape[1] + 5 * (layout - 1)), np.float32)
        return np.moveaxis(wide, -1, 1)[:, : shape[1]]

    def assert_close(got, want):
        np.testing.assert_allclose(got, want, rtol=0, atol=3e-5 * np.abs(want).max())

    size = [(n + 2 * p - e) // s + 1 for n, p, e, s in zip(image, window.pad, window.extent, window.stride)]
    x, w = draw(images, inputs, *image), draw(outputs, inputs // groups, *window.size)
    y, dy, addend = (draw(images, outputs, *size) for _ in range(3))
    for array in x, dy:
        array *= rng.random(array.shape) < nonzero
    want_y, want_dx, want_dw = reference(x, w, dy, window, groups)

    cpu.convolve(y, x, w, window, groups)
    assert_close(y, want_y)
    bias, gain = rng.standard_normal((2, outputs), np.float32)
    cpu.convolve(y, x, w, window, groups, Finish(bias, gain, addend, Rectifier(0.25, 6)))
    per_channel = (-1, *[1] * len(image))
    total = want_y * gain.reshape(per_channel) + bias.reshape(per_channel) + addend
    np.testing.assert_allclose(y, np.minimum(np.maximum(total, total / 4), 6), atol=3e-5 * np.abs(total).max())
    output, factor = draw(*y.shape), draw(*(n if rng.integers(3) else 1 for n in y.shape))
    epilogue = Epilogue(formulas.multiply_add, output if rng.integers(2) else y, [y, factor, 0.5])
    cpu.convolve(y, x, w, window, groups, Finish(epilogue=epilogue))
    assert_close(epilogue.output, want_y * factor + 0.5)
    for add in False, True:
        dx, dw = draw(*x.shape), draw(*w.shape)
        before = add * dx, add * dw
        cpu.convolve_backward_data(dx, dy, w, window, groups, add)
        cpu.convolve_backward_weights(dw, dy, x, window, groups, add)
        assert_close(dx, before[0] + want_dx)
        assert_close(dw, before[1] + want_dw)


def random_window(rng, rank):
    return Window(*(tuple(rng.integers(low, high, rank).tolist()) for low, high in [(1, 5), (1, 4), (0, 3), (1, 3)]))


@pytest.mark.parametrize("seed", range(60))
def test_any_geometry(seed):
    rng = np.random.default_rng(seed)
    window, groups = random_window(rng, rng.choice([1, 2, 2, 2, 3])), int(rng.choice([1, 1, 2, 3]))
    image = [extent + int(rng.integers(9)) for extent in window.extent]
    inputs, outputs = (groups * int(n) for n in rng.choice([1, 3, 7, 16, 20, 33, 70], 2))
    check(rng, int(rng.integers(1, 6)), inputs, outputs, image, window, groups)


@pytest.mark.parametrize("seed", range(30))
def test_depthwise(seed):
    rng = np.random.default_rng(seed)
    window, channels = random_window(rng, 2), int(rng.choice([2, 7, 16, 37]))
    image = [extent + int(rng.integers(14)) for extent in window.extent]
    check(rng, int(rng.integers(1, 4)), channels, channels, image, window, channels)


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2)])
@pytest.mark.parametrize("seed", range(8))
def test_depthwise_with_the_usual_windows(monkeypatch, seed, size, stride):
    monkeypatch.setattr(cpu.sliding, "CACHED_IMAGE_FLOATS", 0 if size == 3 and seed % 2 else 1 << 30)
    rng = np.random.default_rng(seed)
    strides, dilations = (int(rng.choice([stride, stride, 3])), stride), rng.integers(1, [3, 5 - 3 * (stride - 1)])
    window = Window((size, size), strides, tuple(rng.integers(size + 2, size=2).tolist()), tuple(dilations.tolist()))
    channels, image = int(rng.choice([2, 24, 37, 300])), [n + int(rng.integers(20)) for n in window.extent]
    check(rng, int(rng.integers(1, 4)), channels, channels, image, window, channels)


@pytest.mark.parametrize("seed", range(16))
def test_depthwise_with_long_windows_and_several_filters_a_channel(seed):
    rng = np.random.default_rng(seed)
    size, stride, dilation = (int(rng.choice(sizes)) for sizes in ([4, 8, 17], [1, 2, 4], [1, 2, 6]))
    window, channels = Window((2, size), (1, stride), (1, size), (1, dilation)), int(rng.choice([3, 19]))
    check(rng, 2, channels, channels * (1 + seed % 3), [5, window.extent[1] + int(rng.integers(40))], window, channels)


@pytest.mark.parametrize("seed", range(24))
def test_groups_of_a_few_channels(seed):
    rng = np.random.default_rng(seed)
    window, groups, members = random_window(rng, 2), int(rng.choice([2, 3, 9])), 2 << seed % 3
    image = [extent + int(rng.integers(14)) for extent in window.extent]
    check(rng, int(rng.integers(1, 4)), groups * members, groups * members, image, window, groups)


@pytest.mark.parametrize("seed", range(30))
def test_inputs_that_are_mostly_zeros(monkeypatch, seed):
    monkeypatch.setattr(convolution, "_winograd_tile", lambda *_: 0)
    rng = np.random.default_rng(seed)
    window = random_window(rng, 2) if seed % 2 else Window((1, 1), (1, 1), (0, 0), (1, 1))
    image = [extent + int(rng.integers(20)) for extent in window.extent]
    inputs, outputs = rng.choice([50, 64, 128, 144, 200, 256], 2).tolist()
    check(rng, int(rng.integers(1, 4)), inputs, outputs, image, window, nonzero=rng.choice([0.02, 0.2, 0.5]))


@pytest.fixture
def paired(monkeypatch):
    """The tile that pairs terms is right on any processor, though quicker on few."""
    monkeypatch.setattr(convolution, "_winograd_tile", lambda *_: 0)
    monkeypatch.setattr(cpu.block, "PAIRS_TERMS", True)


@pytest.mark.parametrize("seed", range(20))
def test_pairing_terms(paired, seed):
    rng = np.random.default_rng(seed)
    window = random_window(rng, 2) if seed % 2 else Window((1, 1), (1, 1), (0, 0), (1, 1))
    image = [extent + int(rng.integers(5, 20)) for extent in window.extent]
    inputs, outputs = rng.choice([41, 96, 100, 128, 144, 200, 259], 2).tolist()
    check(rng, int(rng.integers(1, 4)), inputs, outputs, image, window)


AWKWARD = {
    "positive inputs": lambda x, w: (abs(x) + 3, w),
    "uneven rows and columns": lambda x, w: (
        x * np.geomspace(1e-15, 1e15, 60),
        w * np.geomspace(1e-9, 1e9, 192)[:, None],
    ),
    "a huge input with tiny weights": lambda x, w: (x * np.r_[1e7, [1] * 299][:, None], w * np.r_[1e-7, [1] * 299]),
    "an identity on uneven inputs": lambda x, w: (x * np.geomspace(1, 1e9, 300)[:, None], np.eye(192, 300)),
    "zero rows and columns": lambda x, w: (x * (np.arange(60) % 7 > 0), w * (np.arange(192) % 9 > 0)[:, None]),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_pairing_terms_keeps_each_result_as_exact_as_its_own_terms(paired, rng, case):
    x, w = (np.float32(a) for a in AWKWARD[case](rng.standard_normal((300, 60)), rng.standard_normal((192, 300))))
    y = np.empty((1, 192, 60), np.float32)
    cpu.convolve(y, x[None], w[..., None], Window((1,), (1,), (0,), (1,)))
    assert (abs(y[0] - w.astype(float) @ x) <= 1e-6 * (abs(w).astype(float) @ abs(x))).all()


def test_pairing_terms_keeps_an_infinity_to_its_row(paired, rng):
    x, w = rng.standard_normal((1, 96, 60), np.float32), rng.standard_normal((128, 96, 1), np.float32)
    x[0, 5, 33] = np.inf
    cpu.convolve(y := np.empty((1, 128, 60), np.float32), x, w, Window((1,), (1,), (0,), (1,)))
    np.testing.assert_allclose(y[0], w[..., 0].astype(float) @ x[0], atol=1e-4)


@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_zeros_are_not_skipped_past_a_weight_that_is_not_finite(rng, bad):
    x, w, y = np.zeros((1, 128, 6, 6), np.float32), np.ones((256, 128, 1, 1), np.float32), np.ones((1, 256, 6, 6), "f")
    w[5, 77] = bad
    cpu.convolve(y, x, w, Window((1, 1), (1, 1), (0, 0), (1, 1)))
    assert np.isnan(y[0, 5]).all() and not np.delete(y, 5, 1).any()


def test_skipping_zeros_changes_no_bit(monkeypatch, rng):
    x, w = rng.standard_normal((1, 200, 9, 9), np.float32).clip(1) - 1, rng.standard_normal((256, 200, 1, 1), "f")
    skipped, dense = np.empty((2, 1, 256, 9, 9), np.float32)
    cpu.convolve(skipped, x, w, window := Window((1, 1), (1, 1), (0, 0), (1, 1)))
    monkeypatch.setattr(convolution.direct, "has_quicker_tiles", lambda *_: False)
    cpu.convolve(dense, x, w, window)
    np.testing.assert_array_equal(skipped, dense)


@pytest.fixture(params=[False, True], ids=["whole", "staged"])
def stages(request, monkeypatch):
    monkeypatch.setattr(convolution.winograd, "_stages_move_less", lambda *_: request.param)


@pytest.mark.parametrize(("r", "m"), [(r, m) for r, sizes in convolution.WINOGRAD_TILES.items() for m in sizes])
@pytest.mark.parametrize("seed", range(8))
def test_winograd(stages, monkeypatch, seed, r, m):
    monkeypatch.setattr(convolution.winograd, "transforms_weights_on_use", lambda *_: seed % 2 == 1)
    monkeypatch.setattr(convolution, "_winograd_tile", lambda *_: m)
    rng = np.random.default_rng(seed)
    window = Window((r, r), (1, 1), tuple(rng.integers(0, r + 1, 2).tolist()), (1, 1))
    inputs, outputs = rng.choice([16, 20, 33, 70, 130], 2).tolist()
    check(rng, int(rng.integers(1, 5)), inputs, outputs, rng.integers(r, 24, 2).tolist(), window)


@pytest.mark.parametrize(("r", "m"), [(3, 2), (3, 4), (5, 2), (5, 4)])
@pytest.mark.parametrize("missing", [np.nan, -np.inf, -3.4e38, 1e20, -9999])
@pytest.mark.parametrize("seed", range(2))
def test_winograd_keeps_a_missing_pixel_to_its_own_windows(stages, monkeypatch, seed, missing, r, m):
    monkeypatch.setattr(convolution.winograd, "transforms_weights_on_use", lambda *_: seed == 1)
    monkeypatch.setattr(convolution, "_winograd_tile", lambda *_: m)
    rng, window = np.random.default_rng(seed), Window((r, r), (1, 1), (r // 2, r // 2), (1, 1))
    x, dy, old = rng.standard_normal((3, 2, 70, 17, 18), np.float32)
    w, holes = rng.standard_normal((70, 70, r, r), np.float32), rng.random((2, 1, 17, 18)) < 0.01
    holes[1, 0, 10:, :7] = True
    spoiled = reference(holes, np.ones((1, 1, r, r)), np.zeros(holes.shape), window, 1)[0] > 0
    dy *= ~spoiled  # as under a loss that ignores those outputs
    want_y, want_dx, want_dw = reference(x, w, dy, window, 1)
    x[:, 69 * seed :] = np.where(holes, missing, x[:, 69 * seed :])

    y = np.moveaxis(np.moveaxis(old, 1, -1).copy(), -1, 1)
    cpu.convolve(y, x, w, window, 1, Finish(addend=y, epilogue=Epilogue(formulas.multiply, y, [y, 2.0])))
    np.testing.assert_allclose(np.where(spoiled, 0, y - 2 * (want_y + old)), 0, atol=2e-3)
    assert not np.isnan(missing) or np.isnan(y[:, :1][spoiled]).all()
    if np.isfinite(missing):
        cpu.convolve_backward_weights(dw := np.empty_like(w), dy, x, window)
        np.testing.assert_allclose(dw, want_dw, atol=2e-3)
    dy[:, 69 * seed :] = np.where(holes, missing, dy[:, 69 * seed :])
    cpu.convolve_backward_data(dx := np.empty_like(x), dy, w, window)
    np.testing.assert_allclose(np.where(spoiled, 0, dx - want_dx), 0, atol=2e-3)


@pytest.mark.parametrize("slope", [0, 0.25])
@pytest.mark.parametrize("is_fused", [False, True])
def test_a_rectifier_keeps_infinities_and_nan(is_fused, slope):
    x = np.float32([-np.inf, np.inf, np.nan, -2]).reshape(1, 1, 1, 4)
    y, one, window = np.empty_like(x), np.ones((1, 1, 1, 1), np.float32), Window((1, 1), (1, 1), (0, 0), (1, 1))
    if is_fused:
        cpu.convolve(y, x, one, window, 1, Finish(rectifier=Rectifier(slope)))
    else:
        cpu.apply(formulas.rectify, y, x, slope, np.inf)
    np.testing.assert_array_equal(y.ravel(), [-np.inf if slope else 0, np.inf, np.nan, -2 * slope])


@pytest.mark.parametrize(
    ("images", "inputs", "outputs", "side", "size", "stride", "pad"),
    [(3, 500, 700, 13, 1, 1, 0), (1, 3, 40, 150, 7, 2, 3), (9, 40, 40, 50, 3, 1, 1), (2, 300, 150, 15, 3, 2, 1)],
)
def test_shapes_beyond_the_cache_blocks(images, inputs, outputs, side, size, stride, pad):
    window = Window((size, size), (stride, stride), (pad, pad), (1, 1))
    check(np.random.default_rng(0), images, inputs, outputs, [side, side], window)


@pytest.mark.parametrize("seed", range(60))
def test_matrix_product(seed):
    rng = np.random.default_rng(seed)
    rows, depth, columns = (int(rng.choice(sizes)) for sizes in ([1, 3, 9, 70], [1, 5, 130, 2500], [1, 6, 33, 1100]))

    def draw(*shape):
        return rng.standard_normal(shape, np.float32) if rng.integers(2) else draw(*shape[::-1]).T

    a, b, c, add = draw(rows, depth), draw(depth, columns), draw(rows, columns), bool(rng.integers(2))
    want = a.astype(float) @ b + add * c
    cpu.matrix_product(c, a, b, add)
    np.testing.assert_allclose(c, want, rtol=0, atol=1e-5 * depth**0.5)


def test_an_epilogue_may_spread_the_product_over_a_larger_output(rng):
    x, w = rng.standard_normal((1, 8, 1, 1), np.float32), rng.standard_normal((20, 8, 1, 1), np.float32)
    y, image = np.empty((1, 20, 1, 1), np.float32), np.moveaxis(rng.standard_normal((1, 3, 4, 20), np.float32), -1, 1)
    epilogue = Epilogue(formulas.multiply, np.zeros_like(image), [y, image])
    cpu.convolve(y, x, w, Window((1, 1), (1, 1), (0, 0), (1, 1)), 1, Finish(epilogue=epilogue))
    np.testing.assert_allclose(epilogue.output, (w * x).sum(1, keepdims=True).swapaxes(0, 1) * image, atol=1e-5)


@pytest.mark.usefixtures("guard_bands")
def test_scratch_memory_holds_the_longest_of_uneven_jobs(monkeypatch, rng):
    def uneven_jobs(rows, terms, panels, *_):
        return cpu.matmul.table([(0, 2, 0, panels), (2, rows, 0, panels)])

    monkeypatch.setattr(cpu.matmul, "_long_jobs", uneven_jobs)
    check(rng, 1, 200, 256, [9, 9], Window((1, 1), (1, 1), (0, 0), (1, 1)), nonzero=0.05)
