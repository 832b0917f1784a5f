"""Each way to multiply bytes against plain integer arithmetic."""

import functools

import numpy as np
import pytest

from pycaffe_lite.kernels import cpu
from pycaffe_lite.kernels.cpu import integer_tile, target
from pycaffe_lite.kernels.geometry import Finish, Grid, Integers, Rectifier, Window

SQUARE = Window((3, 3), (1, 1), (1, 1), (1, 1))
POINT = Window((1, 1), (1, 1), (0, 0), (1, 1))


@pytest.fixture(params=dict.fromkeys([*target.INTEGER_METHODS, "sdot"]))
def method(request, monkeypatch):
    """Where Arm's instruction is missing, what its manual says of it stands in."""
    name = request.param
    if name not in target.INTEGER_METHODS:

        def add(builder, total, inputs, weights):
            signed = (integer_tile._fields(builder, quads, 32, True) for quads in (*inputs, *weights))
            return functools.reduce(builder.add, map(builder.mul, *signed), total)

        name = "sdot as described"
        monkeypatch.setitem(integer_tile.METHODS, name, integer_tile.METHODS["sdot"]._replace(add=add))
    monkeypatch.setattr(target, "INTEGER_METHOD", name)


def integer_sums(levels, zero, weights, window, groups):
    x = np.pad(levels.astype(np.int64) - zero, [(0, 0), (0, 0), *[(p, p) for p in window.pad]])
    windows = np.lib.stride_tricks.sliding_window_view(x, window.extent, (2, 3))
    windows = windows[:, :, :: window.stride[0], :: window.stride[1], :: window.dilation[0], :: window.dilation[1]]
    pairs = zip(np.split(windows, groups, 1), np.split(weights.astype(np.int64), groups))
    return np.concatenate([np.einsum("nchwij,ocij->nohw", *pair) for pair in pairs], 1)


def channels_last(array):
    return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1)


def check_sums(levels, zero, weights, window, groups=1):
    want = integer_sums(levels, zero, weights, window, groups)
    y, integers = np.empty(want.shape, np.float32), Integers(Grid(1.0, zero), np.ones(len(weights), np.float32))
    cpu.convolve(y, channels_last(levels), weights.astype(np.float32), window, groups, Finish(integers=integers))
    np.testing.assert_array_equal(y, want.astype(np.float32))


@pytest.mark.parametrize(("level", "zero"), [(255, 0), (0, 255), (255, 128), (0, 128)])
@pytest.mark.parametrize("weight", [-128, 127])
def test_sums_of_extreme_values_do_not_saturate(method, level, zero, weight):
    check_sums(np.full((1, 3600, 3, 3), level, np.uint8), zero, np.full((5, 3600, 3, 3), weight), SQUARE)


def random_case(rng):
    groups, inputs, outputs = [(1, 3, 20), (1, 37, 70), (2, 18, 9), (21, 1, 1), (5, 1, 2), (6, 4, 4)][rng.integers(6)]
    window = Window(*(tuple(rng.integers(*span, 2).tolist()) for span in [(1, 4), (1, 3), (0, 3), (1, 3)]))
    if inputs == 1 and rng.integers(3):  # depthwise windows of the usual size have a kernel of their own
        window = window._replace(size=(3, 3))
    levels = rng.integers(0, 256, (rng.integers(1, 3), groups * inputs, *rng.integers(5, 12, 2)), np.uint8)
    weights = rng.integers(-128, 128, (groups * outputs, inputs, *window.size))
    return levels, int(rng.choice([0, 77])), weights, window, groups


def test_sums_are_exact_for_any_shape(method, rng):
    for _ in range(12):
        check_sums(*random_case(rng))


@pytest.mark.parametrize(("size", "stride", "side"), [(3, 1, 130), (3, 2, 250), (5, 1, 9)])
def test_depthwise_sums_are_exact_in_images_within_and_beyond_the_cache(rng, size, stride, side):
    levels, weights = rng.integers(0, 256, (1, 40, side, side), np.uint8), rng.integers(-128, 128, (40, 1, size, size))
    check_sums(levels, 77, weights, Window((size, size), (stride, stride), (1, 1), (1, 1)), 40)


@pytest.mark.parametrize("rectifier", [Rectifier(1.0), Rectifier(0.0), Rectifier(0.25), Rectifier(0.0, 6.0)])
@pytest.mark.parametrize("addend_grid", [None, Grid(0.5, 101)])
def test_results_round_to_the_nearest_even_level_within_the_grid(rng, rectifier, addend_grid):
    """Steps that are powers of two make every float exact, and halves common."""
    for _ in range(12):
        levels, zero, weights, window, groups = random_case(rng)
        steps = np.float32(2.0) ** rng.integers(-8, -5, len(weights)).astype(np.float32)
        bias, result = rng.integers(-40, 40, len(weights)).astype(np.float32), Grid(1.0, 33, 2, 250)
        want = integer_sums(levels, zero, weights, window, groups) * steps[:, None, None] / 4 + bias[:, None, None]
        addend = channels_last(rng.integers(0, 256, want.shape).astype(np.uint8 if addend_grid else np.float32))
        want += (addend - 101.0) / 2 if addend_grid else addend
        want = np.minimum(np.maximum(want, want * rectifier.slope), rectifier.ceiling)
        integers, y = Integers(Grid(0.25, zero), steps, result, addend_grid), np.empty_like(addend, np.uint8)
        finish = Finish(bias, None, addend, rectifier, integers=integers)
        cpu.convolve(y, levels, (weights * steps[:, None, None, None]).astype(np.float32), window, groups, finish)
        np.testing.assert_array_equal(y, (np.rint(want) + 33).clip(2, 250))
