"""Choosing where nets run. The choice is the whole process's, and nets that exist already follow it."""

import functools
import importlib
from typing import TYPE_CHECKING

from pycaffe_lite import kernels
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.kernels.clock import Clock
from pycaffe_lite.kernels.interface import GpuBackend
from pycaffe_lite.support.log import warn_once

if TYPE_CHECKING:
    from pycaffe_lite.kernels.cuda.device import Device

_number = 0  # the GPU that `set_mode_gpu` takes
_current: "Device | None" = None


def _is_simulated() -> bool:
    return bool(importlib.import_module("numba").config.ENABLE_CUDASIM)


def gpu_count() -> int:
    """Raises an error that says why, if there is none."""
    if _is_simulated():
        return 1
    try:
        importlib.import_module("numba_cuda")
        driver = importlib.import_module("pycaffe_lite.kernels.cuda.driver")
    except ImportError as error:
        hint = "pip install 'pycaffe-lite[cuda13]', or [cuda12] if `nvidia-smi` shows CUDA version 12."
        raise CaffeError(f"the CUDA extra is not installed ({error}).", hint=hint) from None
    return driver.device_count()


@functools.cache
def open_gpu(number: int) -> "Device":
    if not 0 <= number < (count := gpu_count()):
        raise CaffeError(f"there is no GPU {number}: this machine has {count}, and their numbers start at 0.")
    if _is_simulated():
        return importlib.import_module("pycaffe_lite.kernels.cuda.simulator").Simulator()
    return importlib.import_module("pycaffe_lite.kernels.cuda.driver").Gpu(number)


def use(device: "Device | None") -> None:
    """Moves all nets to a device from `open_gpu`, or with None to the CPU."""
    global _current
    if device is not _current:
        from pycaffe_lite.kernels import cuda

        cuda.move_to(device)
        backend: GpuBackend = cuda
        _current, kernels.gpu = device, backend if device else None
        kernels.mode = Clock.now = object()


def set_mode_cpu() -> None:
    """Nets run on the CPU, which is the default."""
    use(None)


def set_mode_gpu() -> None:
    """Nets run on the GPU. With no usable one, this warns and they stay on the CPU."""
    try:
        device = open_gpu(_number)
    except CaffeError as error:
        warn_once(f"No usable GPU, so nets run on the CPU: {error.message} {error.hint}".strip())
    else:
        use(device)


def set_device(number: int) -> None:
    """Chooses the GPU for `set_mode_gpu`. A wrong number is an error, unless there is no usable GPU at all."""
    global _number
    try:
        gpu_count()
    except CaffeError:
        return
    device, _number = open_gpu(number), number
    if _current:
        use(device)


def synchronize() -> None:
    """Waits until the GPU has done all that it was given."""
    if kernels.gpu:
        kernels.gpu.synchronize()
