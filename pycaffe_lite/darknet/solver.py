"""The Solver, with a cfg's settings, Darknet's batches and .weights snapshots."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pycaffe_lite.darknet.builder import Builder
from pycaffe_lite.darknet.keys import check_unread
from pycaffe_lite.darknet.rates import DarknetRates
from pycaffe_lite.darknet.weights import read_weights, start_weights, write_weights
from pycaffe_lite.data.batches import BatchSource
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.solverstate import State, read_state, write_state
from pycaffe_lite.layers.detection.yolo_loss import YoloLoss
from pycaffe_lite.solvers.fed_solver import FedSolver
from pycaffe_lite.support import ranks
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import PathLike

_BATCHES = "(batches)"  # in a ResumeState, the name that their seed is kept under


class DarknetSolver(FedSolver):
    """Trains a model that was read for training. `source` gives `data` and `truth`, and `backup` takes snapshots.

    As on Darknet's GPUs, n ranks take a batch each at n times the rate, and a step counts as n of the cfg's iterations.
    """

    divergence_hint = "Lower learning_rate, or lengthen burn_in."

    def __init__(self, model: Builder, source: BatchSource, backup: Path, seed: int = 0) -> None:
        ranks.join()
        options = model.options
        check_unread(options, training=True)
        self.model, self.rates, self.max_batches = model, DarknetRates(options), options.size("max_batches")
        parts = options.size("subdivisions", 1)
        self.batch = options.size("batch", 1) // parts * parts
        rule: dict[str, Any] = {"type": "DarknetSGD", "momentum": options.real("momentum", 0.9)}
        if options.flag("adam"):  # Darknet's gradients are sums over the batch, and ours are means
            betas = {"momentum": options.real("B1", 0.9), "momentum2": options.real("B2", 0.999)}
            rule = {"type": "Adam", "delta": options.real("eps", 1e-7) / self.batch, **betas}
        super().__init__(
            model.net, source, seed, keep=[], iter_size=parts, weight_decay=options.real("decay", 1e-4),
            max_iter=-(-self.max_batches // ranks.size), snapshot=max(1, 100 // ranks.size), display=10,
            average_loss=10, test_initialization=False, snapshot_prefix=str(backup / options.path.stem), **rule,
        )  # fmt: skip
        options.require(any(self.net.blob_loss_weights.values()), "leads to no [yolo], [region] or [softmax] to train.")
        start_weights(model, self.net)
        self.score: Callable[[], float] | None = None
        self._best = -1.0
        self._heads = [layer for layer in self.net.layers if isinstance(layer, YoloLoss)]

    @property
    def lr(self) -> float:
        return ranks.size * self.rates.rate(min(self.batches + ranks.size, self.max_batches), self.seed)

    @property
    def batches(self) -> int:
        """Darknet's count of iterations."""
        return self.iter * ranks.size

    @property
    def policy(self) -> str:
        return self.rates.policy

    def run_batch(self, batch: int) -> float:
        for head in self._heads:
            head.seen = (self.batch_number(batch) + 1) * self.batch // self.param.iter_size
        return super().run_batch(batch)

    def load_weights(self, path: PathLike) -> None:
        """Starts from these weights at iteration 0, as Darknet's -clear does."""
        read_weights(path, self.model, self.net)

    def restore(self, state_file: PathLike) -> None:
        """Goes on from a .weights file's count of images: exactly, if its .solverstate is beside it."""
        ranks.meet("a restore")
        done = read_weights(state_file, self.model, self.net) // self.batch
        if done >= self.max_batches:
            message = f"there is nothing to train: these are at iteration {done} of max_batches={self.max_batches}."
            raise CaffeError(message, where=state_file, hint="Pass -clear to count from 0, or raise max_batches.")
        path = Path(state_file).with_suffix(".solverstate")
        if path.is_file() and (state := read_state(path)).iteration == done and state.resume:
            super().restore(path)
            self.seed = next((each.seed for each in state.resume.layer if each.name == _BATCHES), self.seed)
        elif done:
            logger.info(f"Going on from iteration {done}. With no {path.name} of that iteration, momentum restarts.")
        self.iter = done // ranks.size
        self._last_display = time.perf_counter(), self.iter

    def test_all(self) -> None:
        """Keeps the weights that `score` likes best."""
        self._agree("a test")
        if self.score and (score := self.score()) > self._best:
            self._checked_write(lambda state: self._save("best", state))
            self._best = score

    def write_snapshot(self, state: State) -> None:
        self._save("last", state)
        if self.iter and self.iter % (self.param.snapshot * (10 if self.max_batches <= 10000 else 100)) == 0:
            self._save(str(self.batches), state)
        if self.iter >= self.param.max_iter:
            self._save("final", state)

    def _state(self) -> State:
        state = super()._state()
        state.iteration = self.batches
        state.resume.layer.add(name=_BATCHES, seed=self.seed)
        return state

    def _save(self, name: str, state: State) -> None:
        stem = f"{self.snapshot_prefix}_{name}"
        keep_old = self.may_be_anothers(stem)
        logger.info(f"Saving weights to {stem}.weights")
        write_weights(f"{stem}.weights", self.model, self.net, self.batches * self.batch, keep_old)
        write_state(f"{stem}.solverstate", state, hdf5=False, keep_old=keep_old)
