"""Where each layer's seed comes from."""

import secrets

import numpy as np

from pycaffe_lite.support import ranks

_generator = np.random.default_rng(secrets.randbits(64))


def set_random_seed(seed: int) -> None:
    """Makes the fillers, dropout, shuffles and crops of the nets built after this call repeatable."""
    global _generator
    _generator = np.random.default_rng(seed % 2**64)


def next_seed() -> int:
    return int(_generator.integers(2**63))


def follow_rank_zero() -> None:
    """Gives every rank the same seeds from here on."""
    global _generator
    _generator = ranks.gather("a new solver", _generator)[0]
