"""A counter-based random generator: a number depends on its key and index, and not on who computes it or when."""

import numpy as np

from pycaffe_lite.kernels.scalar import Value, formula

_GOLDEN, _MIX_1, _MIX_2 = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_27, _30, _31, _40 = map(np.uint64, (27, 30, 31, 40))


@formula
def random_bits(key: Value, index: Value) -> Value:
    """Output number `index` of the SplitMix64 stream `key`."""
    z = np.uint64(key) + np.uint64(index) * _GOLDEN + _GOLDEN
    z = (z ^ z >> _30) * _MIX_1
    z = (z ^ z >> _27) * _MIX_2
    return z ^ z >> _31


@formula
def random_uniform(key: Value, index: Value) -> Value:
    """In [0, 1)."""
    return np.float32(np.int32(random_bits(key, index) >> _40)) * np.float32(2**-24)
