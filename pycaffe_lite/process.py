"""pycaffe's timer, and its settings for the whole process."""

import time
from typing import NoReturn

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.kernels import devices
from pycaffe_lite.support import ranks
from pycaffe_lite.support.log import glog_level, logger, standard_error


class Timer:
    """`ms` is the wall time from `start` to `stop`. Reading it stops the timer, as in pycaffe."""

    def __init__(self) -> None:
        self._started: float | None = None
        self._seconds = 0.0

    def start(self) -> None:
        if self._started is None:
            devices.synchronize()
            self._started = time.perf_counter()

    def stop(self) -> None:
        if self._started is not None:
            devices.synchronize()
            self._seconds, self._started = time.perf_counter() - self._started, None

    @property
    def ms(self) -> float:
        self.stop()
        return 1e3 * self._seconds


def init_log(level: int | None = None, stderr: bool = True) -> None:
    """Shows 0: everything, 1: warnings, 2: errors or 3: nothing. The log always goes to standard error."""
    if level is not None:
        standard_error.setLevel(glog_level(level))


def set_logging_disabled() -> None:
    """From FlowNet's fork."""
    init_log(3)


def log(message: str) -> None:
    logger.info(message, stacklevel=2)


def _refuse(what: str) -> NoReturn:
    hint = "Leave it out, and start the script with mpiexec -n N: its solvers then train together."
    raise CaffeError(f"{what} is for Caffe's own way of training in several processes.", hint=hint)


def has_nccl() -> bool:
    return False


def solver_count() -> int:
    ranks.join()
    return ranks.size


def solver_rank() -> int:
    ranks.join()
    return ranks.rank


def set_solver_count(count: int) -> None:
    if count != solver_count():
        _refuse(f"a solver count of {count}")


def set_solver_rank(rank: int) -> None:
    if rank != solver_rank():
        _refuse(f"a solver rank of {rank}")


def set_multiprocess(value: bool) -> None:
    """Changes nothing: each rank is a process."""


class NCCL:
    def __init__(self, solver: object, uid: bytes) -> None:
        _refuse("NCCL")

    @staticmethod
    def new_uid() -> bytes:
        _refuse("NCCL")
