"""Where each layer's seed comes from."""

import contextlib
import os
import secrets
from collections.abc import Iterator

import numpy as np

from pycaffe_lite.support import ranks

_generator = np.random.default_rng(secrets.randbits(64))
_is_seeded = False


def set_random_seed(seed: int) -> None:
    """Makes the fillers, dropout, shuffles and crops of the nets built after this call repeatable."""
    global _generator, _is_seeded
    _generator, _is_seeded = np.random.default_rng(seed % 2**64), True


def next_seed() -> int:
    return int(_generator.integers(2**63))


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    """Layers built inside leave the seeds of later layers as they would have been."""
    state = _generator.bit_generator.state
    try:
        yield
    finally:
        _generator.bit_generator.state = state


def follow_rank_zero() -> None:
    """Gives every rank the same seeds from here on."""
    global _generator
    _generator = ranks.gather("a new solver", _generator)[0]


def _after_fork() -> None:
    """Each forked worker draws its own numbers, unless the script asked for repeatable ones."""
    global _generator
    if not _is_seeded:
        _generator = np.random.default_rng(secrets.randbits(64))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
