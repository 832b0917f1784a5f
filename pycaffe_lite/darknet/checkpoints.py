"""A Darknet run's snapshots: a .weights file, with a .solverstate beside it for what Darknet does not save."""

from pathlib import Path

from pycaffe_lite.darknet.averaging import WeightAverage
from pycaffe_lite.darknet.builder import Builder
from pycaffe_lite.darknet.weights import read_weights, write_weights
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import check_writable
from pycaffe_lite.formats.blobs import array_to_blob, blob_to_array
from pycaffe_lite.formats.solverstate import State, read_state, write_state
from pycaffe_lite.solver import Solver
from pycaffe_lite.solvers.checkpoints import Checkpoints
from pycaffe_lite.solvers.feed import Feed
from pycaffe_lite.support import ranks
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import PathLike

_BATCHES, _AVERAGE = "(batches)", "(average)"  # in a ResumeState, the names of their seed and of its arrays


class DarknetCheckpoints(Checkpoints):
    """The files count the cfg's iterations, of `batch` images each. A step of n ranks is n of them."""

    average: WeightAverage  # the solver sets it, once it has a net

    def __init__(self, model: Builder, feed: Feed, batch: int, numbered_every: int) -> None:
        super().__init__()
        self.model, self.feed, self.batch, self.numbered_every = model, feed, batch, numbered_every
        self.max_batches = model.options.size("max_batches")

    def load_weights(self, solver: Solver, path: PathLike) -> None:
        """As Darknet's -clear does."""
        read_weights(path, self.model, solver.net, other_classes=True)

    def restore(self, solver: Solver, path: PathLike) -> None:
        """Goes on from a .weights file's count of images: exactly, if its .solverstate is beside it."""
        done = read_weights(path, self.model, solver.net) // self.batch
        if done >= self.max_batches:
            message = f"there is nothing to train: these are at iteration {done} of max_batches={self.max_batches}."
            raise CaffeError(message, where=path, hint="Pass -clear to count from 0, or raise max_batches.")
        self.average.restore([])
        beside = Path(path).with_suffix(".solverstate")
        if beside.is_file() and (state := read_state(beside)).iteration == done and state.resume:
            logger.info(f"Restoring previous solver status from {beside}")
            solver.updater.check_state(state, beside)
            solver.set_state(state, beside)
            self.feed.seed = next((each.seed for each in state.resume.layer if each.name == _BATCHES), self.feed.seed)
            saved = (blob for each in state.resume.layer if each.name == _AVERAGE for blob in each.blobs)
            self.average.restore(list(map(blob_to_array, saved)))
        elif done:
            logger.info(f"Going on from iteration {done}. With no {beside.name} of that iteration, momentum restarts.")
        solver.iter = done // ranks.size

    def save(self, solver: Solver, state: State) -> None:
        names = ["last"]
        if solver.iter and solver.iter % self.numbered_every == 0:
            names.append(str(solver.iter * ranks.size))
        if solver.iter >= solver.param.max_iter:
            names.append("final")
        self._write(solver, state, names)
        if self.average.values:
            path, seen = weights_file(solver, "ema"), solver.iter * ranks.size * self.batch
            write_weights(path, self.model, solver.net, seen, self.is_first_write(path), self.average.values)

    def save_best(self, solver: Solver) -> None:
        """Every rank calls this."""
        state = solver.get_state()
        if not ranks.rank:
            check_writable(Path(solver.snapshot_prefix).parent)
            self._write(solver, state, ["best"])

    def _write(self, solver: Solver, state: State, names: list[str]) -> None:
        assert state.resume is not None
        state.iteration *= ranks.size
        state.resume.layer.add(name=_BATCHES, seed=self.feed.seed)
        if self.average.values:
            state.resume.layer.add(name=_AVERAGE, blobs=map(array_to_blob, self.average.values.values()))
        for path in (weights_file(solver, name) for name in names):
            keep_old = self.is_first_write(path)
            logger.info(f"Saving weights to {path}")
            write_weights(path, self.model, solver.net, state.iteration * self.batch, keep_old)
            write_state(path.with_suffix(".solverstate"), state, keep_old=keep_old)


def weights_file(solver: Solver, name: str) -> Path:
    return Path(f"{solver.snapshot_prefix}_{name}.weights")
