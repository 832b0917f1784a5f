"""Pooling, and the other kernels that look at a value's neighbours, against plain loops."""

import numpy as np
import pytest

from pycaffe_lite.kernels import cpu
from pycaffe_lite.kernels.cpu.warp import warp
from pycaffe_lite.kernels.geometry import Window
from pycaffe_lite.kernels.random import random_bits, random_uniform


@pytest.mark.parametrize("seed", range(30))
def test_pooling(seed):
    rng = np.random.default_rng(seed)
    size, stride = (tuple(rng.integers(1, 5, 2).tolist()) for _ in range(2))
    window = Window(size, stride, tuple(rng.integers(size).tolist()), (1, 1))
    shape = (int(rng.integers(1, 4)), int(rng.choice([1, 7, 16, 37])), *(rng.integers(12, size=2) + size).tolist())
    x = rng.integers(-9, 0, shape).astype(np.float32)  # ties, and nothing above the pad's zeros
    counts = [(n + 2 * p - k) // s + 1 for n, p, k, s in zip(shape[2:], window.pad, size, stride)]
    dy = rng.standard_normal((*shape[:2], *counts), np.float32)
    want_max, want_mean, want_dmax, want_dmean = (
        np.zeros(dy.shape),
        np.zeros(dy.shape),
        np.zeros(shape),
        np.zeros(shape),
    )
    for at in np.ndindex(*counts):
        region = (..., *(slice(max(0, i * s - p), i * s - p + k) for i, s, p, k in zip(at, stride, window.pad, size)))
        flat, gradient = x[region].reshape(*shape[:2], -1), dy[..., at[0], at[1], None]
        want_max[..., *at], want_mean[..., *at] = flat.max(2), flat.sum(2) / np.prod(size)
        want_dmax[region] += (np.eye(flat.shape[2])[flat.argmax(2)] * gradient).reshape(x[region].shape)
        want_dmean[region] += gradient[..., None] / np.prod(size)

    y, places, dx = np.empty_like(dy), np.empty_like(dy), np.empty_like(x)
    for wanted_places in None, places:
        y[...] = np.nan
        cpu.max_pool(y, x, window, wanted_places)
        np.testing.assert_array_equal(y, want_max)
    cpu.max_pool_backward(dx, dy, window, places)
    np.testing.assert_allclose(dx, want_dmax, atol=1e-5)
    cpu.average_pool(y, x, window)
    np.testing.assert_allclose(y, want_mean, atol=1e-5)
    cpu.average_pool_backward(dx, dy, window)
    np.testing.assert_allclose(dx, want_dmean, atol=1e-5)


@pytest.mark.parametrize("channels", [1, 3, 16, 17, 100])
def test_softmax_and_neighbour_sums(rng, channels):
    x = 1000 + 5 * rng.standard_normal((300, channels), np.float32)
    y, powers = np.empty_like(x), np.exp(x.astype(float) - 1000)
    cpu.softmax(y, x)
    np.testing.assert_allclose(y, powers / powers.sum(1, keepdims=True), rtol=1e-5)
    cpu.neighbour_sums(y, x, 5)
    np.testing.assert_allclose(y, np.stack([x[:, max(0, c - 2) : c + 3].sum(1) for c in range(channels)], 1), rtol=1e-6)


def test_noise_is_splitmix64_of_the_index():
    noise = np.empty((3, 5, 4, 999), np.float32).transpose(0, 3, 1, 2)
    cpu.uniform(noise, np.array([7, 2]))
    with np.errstate(over="ignore"):
        assert random_bits(0, 0) == 0xE220A8397B1DCDAF  # the generator's published first output for seed 0
        np.testing.assert_array_equal(
            noise.ravel(), random_uniform(random_bits(7, 0), 2 * noise.size + np.arange(noise.size))
        )


@pytest.mark.parametrize("seed", range(40))
def test_warping_is_bilinear_for_any_layout(guard_bands, seed):
    rng = np.random.default_rng(seed)
    (height, width), channels = rng.integers(1, 40, 2), rng.choice([1, 3, 3])
    image = rng.integers(256, size=(height, width, channels), dtype=np.uint8).transpose(2, 0, 1)
    image = image.copy() if seed % 5 == 0 else image[:: rng.choice([1, -1]), :, :: rng.choice([1, -1])]
    matrix = rng.uniform(-2, 2, (2, 3)) * [[1, seed % 4 == 0, 9], [seed % 4 == 0, 1, 9]] + [[0, 0, 9], [0, 0, 9]]
    warp(found := cpu.allocate((channels, 17, 23)), image, matrix.ravel())
    for row, column in np.ndindex(17, 23):
        places = list(zip(matrix @ (column, row, 1), (width, height)))
        across, down = (np.maximum(0, 1 - abs(np.arange(size) - np.clip(at, 0, size - 1))) for at, size in places)
        is_inside = all(-0.5 <= at <= size - 0.5 for at, size in places)
        assert abs(found[:, row, column] - (image @ across @ down / 255 if is_inside else 0.5)).max() < 1e-6
