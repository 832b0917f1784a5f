"""The one place where a model's format is chosen."""

from typing import Any

from pycaffe_lite.net import Net
from pycaffe_lite.paths import PathLike


def load(model: Any, weights: PathLike | None = None, *, phase: int | str = "TEST", **options: Any) -> Net:
    """A net from a prototxt, a NetParameter or a NetSpec, with binary or HDF5 weights. `options` are those of `Net`."""
    return Net(model, phase, weights=weights, **options)
