import numpy as np
import pytest

from pycaffe_lite import CaffeError
from pycaffe_lite.kernels import cpu, formulas, scalar


def scattered(rng, shape):
    """Random values behind a random order of axes and random gaps."""
    order, gaps = rng.permutation(len(shape)), rng.integers(2, size=len(shape))
    whole = rng.standard_normal([shape[i] + 3 * gaps[i] for i in order], np.float32).transpose(np.argsort(order))
    return whole[(..., *map(slice, shape))]


def random_shape(rng):
    return tuple(rng.choice([1, 2, 7, 16, 33, 70], rng.integers(1, 4)).tolist())


@pytest.mark.parametrize("seed", range(40))
def test_copy_takes_any_layout_to_any_other(seed):
    rng = np.random.default_rng(seed)
    shape = random_shape(rng)
    target, source = scattered(rng, shape), scattered(rng, shape)
    cpu.copy(target, source)
    np.testing.assert_array_equal(target, source)


@pytest.mark.parametrize("shape", [(1031, 2), (2048, 3), (40, 50, 7)])
def test_narrow_rows_take_a_value_for_each_column(rng, shape):
    x, gain = rng.standard_normal(shape, np.float32), rng.standard_normal(shape[-1], np.float32)
    want = x * gain + 2
    cpu.apply(formulas.multiply_add, x, x, gain, 2.0)
    np.testing.assert_allclose(x, want, atol=1e-6)


@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_a_few_planes_are_interleaved(rng, count):
    planes, pixels = rng.standard_normal((200, count, 9, 11), np.float32), np.empty((200, 9, 11, count), np.float32)
    cpu.copy(pixels.transpose(0, 3, 1, 2), planes)
    np.testing.assert_array_equal(pixels, planes.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("shape", [(5, 3, 9), (40, 300, 19), (3, 2, 40000)])
@pytest.mark.parametrize("axes", [(0,), (2,), (0, 1), (0, 2), (0, 1, 2)])
def test_sums_run_over_the_broadcast_axes(rng, shape, axes):
    x = rng.standard_normal(shape, np.float32)
    want = 1 + np.square(x, dtype=float).sum(axes, keepdims=True)
    total = np.ones(want.shape, np.float32)
    cpu.add_sums(formulas.multiply, total, x, x)
    np.testing.assert_allclose(total, want, rtol=1e-5)


def copy_and_moments(x):
    return x, x, x * x


@pytest.mark.usefixtures("guard_bands")
@pytest.mark.parametrize("seed", range(30))
def test_several_sums_and_a_store_in_any_layout(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.permutation([rng.choice([1, 3, 8]), rng.choice([7, 49, 130]), rng.choice([33, 600, 1100])]))
    axes = tuple(np.flatnonzero(rng.integers(2, size=3)))
    x, y = scattered(rng, shape), scattered(rng, shape)
    kept = x.sum(axes, keepdims=True).shape
    totals = [scattered(rng, kept), cpu.allocate(kept)]
    wanted = [total + (x.astype(float) ** power).sum(axes, keepdims=True) for power, total in enumerate(totals, 1)]
    cpu.add_sums(copy_and_moments, totals, x, outputs=y)
    np.testing.assert_array_equal(y, x)
    for total, want in zip(totals, wanted):
        np.testing.assert_allclose(total, want, rtol=0, atol=2e-6 * x.size / total.size)


def test_a_long_sum_of_equal_terms_stays_exact():
    terms, total = np.broadcast_to(np.float32([0.1, 0.7] * 8), (1 << 24, 16)), np.zeros(16, np.float32)
    cpu.add_sums(formulas.identity, total, terms)
    np.testing.assert_allclose(total, terms[0] * 2.0**24, rtol=1e-4)


def exponential(x):
    return scalar.exp(x)


def logarithm(x):
    return scalar.log(x)


@pytest.mark.parametrize(
    ("formula", "definition"),
    [
        (exponential, np.exp),
        (logarithm, np.log),
        (formulas.tanh, np.tanh),
        (formulas.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
    ],
)
def test_functions_are_accurate_over_the_whole_range(formula, definition):
    magnitudes = np.concatenate([np.geomspace(1e-30, 1e30, 3000), np.linspace(0, 100, 3000), [np.inf, np.nan]])
    x = np.concatenate([magnitudes, -magnitudes]).astype(np.float32)
    y = np.empty_like(x)
    cpu.apply(formula, y, x)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(y, definition(x.astype(float)).astype(np.float32), rtol=1e-6, atol=2e-38)


def test_denormals_are_flushed_in_kernels_only():
    x = np.full(3, 1e-30, np.float32)
    cpu.apply(formulas.multiply, x, x, 1e-10)
    assert np.float32(1e-30) * np.float32(1e-10) > 0
    assert not x.any() or not cpu.target.IS_X86


@pytest.mark.parametrize("kernel", [lambda y, x: cpu.apply(formulas.identity, y, x), cpu.softmax])
def test_a_kernel_refuses_an_array_of_another_type(kernel):
    with pytest.raises(TypeError, match="float32 was given an array of int32"):
        kernel(np.zeros((2, 4), np.float32), np.zeros((2, 4), np.int32))


@pytest.mark.parametrize(
    ("formula", "message"), [(lambda x: x if x > 0 else 0, "cannot branch"), (np.sin, "cannot use sin")]
)
def test_a_formula_that_cannot_be_compiled_is_explained(formula, message):
    with pytest.raises(CaffeError, match=message):
        cpu.apply(formula, x := np.zeros(3, np.float32), x)
