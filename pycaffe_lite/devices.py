"""Choosing where nets run."""

from pycaffe_lite.log import warn_once


def set_mode_cpu() -> None:
    """Nets run on the CPU, which is the default."""


def set_mode_gpu() -> None:
    warn_once("No usable GPU: running on the CPU.")


def set_device(number: int) -> None:
    """Chooses the GPU for `set_mode_gpu`."""
