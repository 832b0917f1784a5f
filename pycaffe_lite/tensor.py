"""A blob's data or its diff: the array that kernels use, and the NCHW copy that users are lent.

On a GPU, kernels use a twin of that array: the host downloads before it reads, and uploads after it writes.
"""

import math
import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pycaffe_lite import kernels
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.kernels import recording

Shape = tuple[int, ...]

MAX_AXES = 32


def _memory_bytes() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 1 << 40
    try:
        return min(physical, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):  # no container, or no limit on it
        return physical


MEMORY_BYTES = _memory_bytes()


def check_fits(floats: int, what: str) -> None:
    if 4 * floats > MEMORY_BYTES:
        raise CaffeError(
            f"{what} would take {floats / 2**28:,.1f} GiB, and this machine has {MEMORY_BYTES / 2**30:,.1f} GiB.",
            hint="Check the sizes that lead to it, or use a smaller batch.",
        )


def arrange(flat: np.ndarray, shape: Shape) -> np.ndarray:
    """`flat` as an array of `shape` in the kernels' layout: channels-last with four axes, and C order otherwise."""
    if len(shape) != 4:
        return flat.reshape(shape)
    return flat.reshape(shape[0], *shape[2:], shape[1]).transpose(0, 3, 1, 2)


def _is_dense(values: Any, shape: Shape) -> bool:
    return isinstance(values, np.ndarray) and values.shape == shape and values.flags.c_contiguous


class Clock:
    """`now` is a new object whenever a shape or an address changes anywhere, so one test shows that none has."""

    now = object()


class Storage:
    """Memory that is allocated on first use and only grows. Several tensors may share it."""

    def __init__(self) -> None:
        self.size = 0
        self.version = 0  # counts the changes to a parameter's values
        self.place = object()  # replaced when the memory moves
        self.pooled = False
        self._array: np.ndarray | None = None

    def reserve(self, size: int) -> None:
        if size > self.size:
            self.size = size
            self.place = Clock.now = object()

    @property
    def in_use(self) -> bool:
        return self._array is not None

    @property
    def array(self) -> np.ndarray:
        old = self._array
        if old is not None and old.size >= self.size:
            return old
        self._array = new = kernels.backend().allocate((self.size,))
        if old is not None and self.pooled:  # it grew for a later tensor, while an earlier one may still be needed
            with recording.paused():
                kernels.backend().copy(new[: old.size], old)
        return new


class Tensor:
    """While a user holds the lent array, or any view of it, a net calls `push` before each pass and `pull` after."""

    def __init__(self, shape: Shape = (), is_parameter: bool = False) -> None:
        self.storage = Storage()
        self.is_parameter = is_parameter
        self.channels_last = True
        self.window: tuple[int, int] | None = None  # (first channel, pitch), if it is part of a wider tensor
        self.initial: Callable[[Shape], Any] | None = None
        self.watchers: list[weakref.ref[Any]] = []  # each net's set of tensors on loan
        self.shape: Shape = shape
        self._view: np.ndarray | None = None
        self._view_place: object = None
        self._host: np.ndarray | None = None
        self._copiers: dict[object, Any] = {}
        self._loan: Callable[[], np.ndarray | None] | None = None
        self._pulled_version = -1
        self.place_in(self.storage)

    def place_in(self, storage: Storage, window: tuple[int, int] | None = None) -> None:
        self.storage, self.window, self._view = storage, window, None
        storage.reserve(math.prod((self.shape[0], *self.shape[2:], window[1]) if window else self.shape))
        Clock.now = object()

    def fill_with(self, initial: Callable[[Shape], Any]) -> None:
        """`initial(shape)` gives the values on first use and, unless this is a parameter, after each reshape."""
        self.initial, self._view = initial, None
        if self._loan:
            self.pull(always=True)

    def reshape(self, shape: Shape) -> None:
        if shape == self.shape:
            return
        if len(shape) > MAX_AXES or min(shape, default=0) < 0:
            raise CaffeError(f"{shape} is not a blob's shape: sizes cannot be negative, or more than {MAX_AXES}.")
        check_fits(math.prod(filter(None, shape)), f"a blob of shape {shape}")
        # As in Caffe, values that the user has seen stay in NCHW order.
        was_seen = self._loan or self._host is not None or (self.is_parameter and self.storage.in_use)
        kept = np.array(self.lend()) if was_seen and math.prod(shape) == math.prod(self.shape) else None
        self.shape = shape
        self.place_in(self.storage, self.window)
        if kept is not None:
            self.write(kept.reshape(shape))
        if self._loan:
            self._loan = self._loan if self._lent_from is self._host_memory() else lambda: None
            self.pull(always=True)

    @property
    def array(self) -> np.ndarray:
        """The kernels' array, with its axes in NCHW order whatever its layout."""
        view = self._view
        if view is None or self._view_place is not self.storage.place:
            is_new, flat, shape = view is None, self.storage.array, self.shape
            if self.window:
                first, pitch = self.window
                wide = (shape[0], pitch, *shape[2:])
                view = arrange(flat[: math.prod(wide)], wide)[:, first : first + shape[1]]
            else:
                flat = flat[: math.prod(shape)]
                view = arrange(flat, shape) if self.channels_last else flat.reshape(shape)
            self._view, self._view_place, self._copiers = view, self.storage.place, {}
            if is_new and self.initial:
                self.write(self.initial(shape))
        return view

    def read(self) -> np.ndarray:
        """The kernels' values, for numpy. They may be in any layout."""
        if kernels.gpu:
            kernels.gpu.download(self.array)
        return self.array

    def write(self, values: Any) -> None:
        """Sets the kernels' values at once, from anything that numpy can assign."""
        if self.is_parameter:
            self.initial = None
        view = self.read() if self.window else self.array  # an upload carries the channels round a window too
        self.storage.version += 1
        if view.flags.c_contiguous or getattr(values, "strides", None) == view.strides:
            view[...] = values
        elif not self.is_parameter and _is_dense(values, self.shape):
            if "feed" not in self._copiers:
                self._copiers["feed"] = kernels.on_cpu().layout.feeder(view)
            is_ready = values.dtype == np.float32 and values.flags.aligned
            self._copiers["feed"](values if is_ready else values.astype(np.float32))
        elif self.is_parameter or view.size > 1 << 16:  # numpy transposes slowly
            with recording.paused():
                kernels.on_cpu().copy(view, np.require(values, np.float32, ("A", "E")))
        else:
            view[...] = values
        if kernels.gpu:
            kernels.gpu.upload(view)

    def lend(self) -> np.ndarray:
        """The user's array: NCHW, C-contiguous and live."""
        lent = self._loan and self._loan()
        if lent is None:
            # numpy views keep this array alive, and not the one under it, so a weak reference tracks them all.
            self._lent_from = self._host_memory()
            lent = np.asarray(self._lent_from.data)
            if not self._loan:
                self._copy(to_host=True)
                for watcher in self.watchers:
                    if (loans := watcher()) is not None:
                        loans.add(self)
            self._loan = weakref.ref(lent)
        return lent[: math.prod(self.shape)].reshape(self.shape)

    def lend_on_gpu(self) -> Any:
        """The GPU's own memory, for other libraries to read or write before the next pass."""
        if not kernels.gpu:
            raise CaffeError("nets are running on the CPU, so no blob is on a GPU.", hint="Call set_mode_gpu() first.")
        self.push()
        self.storage.version += 1
        return kernels.gpu.export(self.array)

    @property
    def on_loan(self) -> bool:
        return self._loan is not None

    def push(self) -> bool:
        """Takes in whatever the user may have written. Returns whether they can write again."""
        if not self._loan:
            return False
        is_held = self._loan() is not None
        self.storage.version += 1
        self._copy(to_host=False)
        if not is_held:
            self._loan = None
            if self.is_parameter:  # a second copy of the weights would double a net's memory
                self._host, self._copiers = None, {}
                del self._lent_from
        return is_held

    def pull(self, always: bool = False) -> None:
        if self._loan and (always or not self.is_parameter or self._pulled_version != self.storage.version):
            self._copy(to_host=True)

    def _host_memory(self) -> np.ndarray:
        view = self.array
        if view.flags.c_contiguous and not self.window:
            return self.storage.array
        if self._host is None or self._host.size < view.size:
            self._host, self._copiers = np.empty(view.size, np.float32), {}
        return self._host

    def _copy(self, to_host: bool) -> None:
        self._pulled_version = self.storage.version
        if kernels.gpu and (to_host or self.window):
            kernels.gpu.download(self.array)
        if (host := self._host_memory()) is self._host:
            self._rearrange(host, to_host)
        if kernels.gpu and not to_host:
            kernels.gpu.upload(self.array)

    def _rearrange(self, host: np.ndarray, to_host: bool) -> None:
        if to_host not in self._copiers:
            backend, pair = kernels.on_cpu(), (self.array, host[: self.array.size].reshape(self.shape))
            self._copiers[to_host] = backend.Program()
            with recording.Recorder().recording(self._copiers[to_host]):
                backend.copy(*(pair[::-1] if to_host else pair))
        self._copiers[to_host].run()
