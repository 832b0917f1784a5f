"""Numbers only: no protobuf and no blobs. Each back end offers the same functions."""

import functools
import importlib
from types import ModuleType


@functools.cache
def backend() -> ModuleType:
    """Imported on first use, so that working out shapes needs no numba."""
    return importlib.import_module("pycaffe_lite.kernels.cpu")
