"""The Solver, with a cfg's settings, Darknet's batches and .weights snapshots."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pycaffe_lite.data.batches import BatchSource
from pycaffe_lite.data.prefetch import Prefetcher
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import check_writable
from pycaffe_lite.formats.darknet.builder import Builder
from pycaffe_lite.formats.darknet.keys import check_unread
from pycaffe_lite.formats.darknet.weights import read_weights, start_weights, write_weights
from pycaffe_lite.formats.solverstate import State, read_state, write_state
from pycaffe_lite.layer_types.yolo_loss import YoloLoss
from pycaffe_lite.log import logger
from pycaffe_lite.paths import PathLike
from pycaffe_lite.solver import Solver
from pycaffe_lite.solvers import diagnosis
from pycaffe_lite.solvers.darknet_rates import DarknetRates

_BATCHES = "(batches)"  # in a ResumeState, the name that their seed is kept under


class DarknetSolver(Solver):
    """Trains a model that was read for training. `source` gives `data` and `truth`, and `backup` takes snapshots."""

    divergence_hint = "Lower learning_rate, or lengthen burn_in."

    def __init__(self, model: Builder, source: BatchSource, backup: Path, seed: int = 0) -> None:
        options = model.options
        check_unread(options, training=True)
        self.model, self.seed, self.rates = model, seed, DarknetRates(options)
        parts = options.size("subdivisions", 1)
        self.batch = options.size("batch", 1) // parts * parts
        rule: dict[str, Any] = {"type": "DarknetSGD", "momentum": options.real("momentum", 0.9)}
        if options.flag("adam"):  # Darknet's gradients are sums over the batch, and ours are means
            betas = {"momentum": options.real("B1", 0.9), "momentum2": options.real("B2", 0.999)}
            rule = {"type": "Adam", "delta": options.real("eps", 1e-7) / self.batch, **betas}
        super().__init__(
            model.net, keep=[], iter_size=parts, weight_decay=options.real("decay", 1e-4), random_seed=seed,
            max_iter=options.size("max_batches"), display=10, average_loss=10, snapshot=100, test_initialization=False,
            snapshot_prefix=str(backup / options.path.stem), **rule,
        )  # fmt: skip
        options.require(any(self.net.blob_loss_weights.values()), "leads to no [yolo], [region] or [softmax] to train.")
        start_weights(model, self.net)
        self.score: Callable[[], float] | None = None
        self._best, self._batches = -1.0, Prefetcher(source, 2)
        self._heads = [layer for layer in self.net.layers if isinstance(layer, YoloLoss)]

    @property
    def lr(self) -> float:
        return self.rates.rate(self.iter + 1, self.seed)

    @property
    def policy(self) -> str:
        return self.rates.policy

    def feed(self, batch: int) -> None:
        index = self.iter * self.param.iter_size + batch
        with self.net.plan.loans:
            for name, values in zip(self.net.inputs, self._batches.get(self.seed, index)):
                self.net.blobs[name].reshape(*values.shape)
                self.net.blobs[name].write(values)
        for head in self._heads:
            head.seen = (index + 1) * self.batch // self.param.iter_size

    def load_weights(self, path: PathLike) -> None:
        """Starts from these weights at iteration 0, as Darknet's -clear does."""
        read_weights(path, self.model, self.net)

    def restore(self, state_file: PathLike) -> None:
        """Goes on from a .weights file's count of images: exactly, if its .solverstate is beside it."""
        self.iter = read_weights(state_file, self.model, self.net) // self.batch
        if self.iter >= self.param.max_iter:
            message = (
                f"there is nothing to train: these are at iteration {self.iter} of max_batches={self.param.max_iter}."
            )
            raise CaffeError(message, where=state_file, hint="Pass -clear to count from 0, or raise max_batches.")
        path = Path(state_file).with_suffix(".solverstate")
        if path.is_file() and (state := read_state(path)).iteration == self.iter and state.resume:
            super().restore(path)
            self.seed = next((each.seed for each in state.resume.layer if each.name == _BATCHES), self.seed)
        elif self.iter:
            logger.info(
                f"Going on from iteration {self.iter}. With no {path.name} of that iteration, momentum restarts."
            )

    def test_all(self) -> None:
        """Keeps the weights that `score` likes best."""
        if self.score and (score := self.score()) > self._best:
            self._best = score
            self._save("best")

    def snapshot(self) -> None:
        self._save("last")
        if self.iter and self.iter % (1000 if self.param.max_iter <= 10000 else 10000) == 0:
            self._save(str(self.iter))
        if self.iter >= self.param.max_iter:
            self._save("final")
        self._written["latest"] = self.iter

    def _save(self, name: str) -> None:
        if culprit := diagnosis.non_finite_parameter(self.net):
            message = f"at iteration {self.iter}, {culprit} are not finite, so no snapshot was written."
            raise CaffeError(message, hint=self.divergence_hint)
        stem, resume = f"{self.snapshot_prefix}_{name}", self._resume_state()
        resume.layer.add(name=_BATCHES, seed=self.seed)
        keep_old = stem not in self._written  # another run's
        check_writable(Path(stem).parent)
        logger.info(f"Saving weights to {stem}.weights")
        write_weights(f"{stem}.weights", self.model, self.net, self.iter * self.batch, keep_old)
        state = State(self.iter, "", 0, [blob.read() for blob in self._updater.history], resume)
        write_state(f"{stem}.solverstate", state, hdf5=False, keep_old=keep_old)
        self._written[stem] = self.iter
