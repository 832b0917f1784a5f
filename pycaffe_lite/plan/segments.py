"""Stretches of a pass: recorded programs, and the layers between them that run in Python."""

import contextlib
import weakref
from collections.abc import Iterator, Sequence

from pycaffe_lite import kernels
from pycaffe_lite.blob import Blob
from pycaffe_lite.kernels.recording import Recorder
from pycaffe_lite.layer_types.python import Python
from pycaffe_lite.plan.steps import Call, Step
from pycaffe_lite.tensor import Clock, Tensor, check_fits


class Loans(set[Tensor]):
    """A net's tensors that users hold. `with loans:` brings their edits in first, and the results out afterwards."""

    def watch(self, tensor: Tensor) -> None:
        tensor.watchers.append(weakref.ref(self))
        if tensor.on_loan:
            self.add(tensor)

    def __enter__(self) -> None:
        if self:
            self.difference_update([tensor for tensor in list(self) if not tensor.push()])

    def __exit__(self, *error: object) -> None:
        for tensor in list(self):
            tensor.pull()

    @contextlib.contextmanager
    def outside(self) -> Iterator[None]:
        """In the middle of a pass, lets the user's code see the net as it would between passes."""
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()


class Recorded:
    """Steps that replay as one program, which is recorded again whenever a shape or an address has changed.

    Backward replaces the gradients of the parameters in `replaced`, and adds to the others'.
    """

    def __init__(self, steps: list[Step], recorder: Recorder, backward: bool, replaced: Sequence[Blob] = ()) -> None:
        self.steps, self.recorder, self.backward, self.replaced = steps, recorder, backward, replaced
        layers = [layer for step in steps for layer in step.layers if not backward]
        self._random = [layer for layer in layers if layer.is_random]
        self._changed = [blob for layer in layers if layer.changes_blobs for blob in layer.blobs]
        self._checked_at: object = None
        self._layout: list[object] = []

    def run(self) -> None:
        if self._checked_at is not Clock.now:
            self._check()
        if self._versions != [storage.version for storage in self._sources]:
            self._refresh()
        self.program.run()
        for layer in self._random:
            layer.counters[1] += layer.ranks
        for blob in self._changed:
            blob.data_tensor.storage.version += 1

    def _blobs(self) -> list[Blob]:
        blobs = [blob for step in self.steps if isinstance(step, Call) for blob in step.blobs]
        for node in (node for step in self.steps for node in step.nodes):
            blobs += (*node.bottom, *node.top, *node.layer.blobs, *node.layer.hidden.values(), *node.layer.state)
        return blobs

    def _current_layout(self) -> list[object]:
        tensors = [tensor for blob in self._blobs() for tensor in (blob.data_tensor, blob.diff_tensor)]
        return [kernels.mode, *((tensor.shape, tensor.storage.place) for tensor in tensors)]

    def _check(self) -> None:
        now = Clock.now
        if self._current_layout() != self._layout:
            self._layout = []
            self._record()
            self._layout, now = self._current_layout(), Clock.now
        self._checked_at = now

    def _record(self) -> None:
        # Backward reshapes too: the user may have changed a shape since the forward pass, and kernels trust them.
        for step in reversed(self.steps) if self.backward else self.steps:
            step.reshape()
        blobs = [blob for step in self.steps if step.nodes for blob in step.inputs + step.outputs + step.parameters]
        check_fits(sum(storage.size for storage in {blob.data_tensor.storage for blob in blobs}), "this net")
        self.program = kernels.backend().Program()
        try:
            for blob in self.replaced:
                blob.accumulates = False
            for step in self.steps:
                places = [kernels.mode, *(blob.data_tensor.storage.place for blob in step.parameters)]
                if step.derived and places != step.derived_from[0]:
                    step.derived.clear()
                is_first = not step.derived
                with self.recorder.recording(self.program, step.derived):
                    step.backward() if self.backward else step.forward()
                if is_first:
                    step.derived_from = places, _versions(step)
        finally:
            for blob in self.replaced:
                blob.accumulates = True
        self._sources = [blob.data_tensor.storage for step in self.steps if step.derived for blob in step.parameters]
        self._versions: list[int] | None = None

    def _refresh(self) -> None:
        for step in self.steps:
            if step.derived and (versions := _versions(step)) != step.derived_from[1]:
                for program, _ in step.derived.values():
                    program.run()
                step.derived_from = step.derived_from[0], versions
        self._versions = [storage.version for storage in self._sources]


def _versions(step: Step) -> list[int]:
    return [blob.data_tensor.storage.version for blob in step.parameters]


class OnHost:
    """One layer that runs in Python, and whose tops may change shape on any pass."""

    def __init__(self, step: Step, loans: Loans, backward: bool) -> None:
        self.steps, self.node, self.loans, self.backward = [step], step.nodes[0], loans, backward

    def run(self) -> None:
        layer = self.node.layer
        if not isinstance(layer, Python):
            self._call()
            return
        if not self.backward:
            layer.take_inputs(self.node.bottom, self.node.top)
        with self.loans.outside():
            self._call()

    def _call(self) -> None:
        if not (self.backward and isinstance(self.node.layer, Python)):  # the user may have changed a shape
            self.node.reshape()
        if self.backward:
            self.node.backward()
        else:
            self.node.forward()
            self.node.layer.counters[1] += self.node.layer.ranks


Segment = Recorded | OnHost
