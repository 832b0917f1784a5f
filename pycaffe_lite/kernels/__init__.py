"""Numbers only: no protobuf and no blobs. Each back end offers the same functions."""

import functools
import importlib
from types import ModuleType

gpu: ModuleType | None = None  # the CUDA back end, while nets run on it
mode = object()  # replaced when nets move to another device, which ends the life of every recorded program


@functools.cache
def on_cpu() -> ModuleType:
    """Imported on first use, so that working out shapes needs no numba."""
    return importlib.import_module("pycaffe_lite.kernels.cpu")


def backend() -> ModuleType:
    return gpu or on_cpu()
