"""A Darknet run's snapshots: a .weights file, with a .solverstate beside it for what Darknet does not save."""

from pathlib import Path

from pycaffe_lite.darknet.builder import Builder
from pycaffe_lite.darknet.weights import read_weights, write_weights
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import check_writable
from pycaffe_lite.formats.solverstate import State, read_state, write_state
from pycaffe_lite.solver import Solver
from pycaffe_lite.solvers.checkpoints import Checkpoints
from pycaffe_lite.solvers.feed import Feed
from pycaffe_lite.support import ranks
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import PathLike

LONG_RUN = 10_000  # iterations. A longer run keeps every 100th snapshot under its number, and any other every 10th.
_BATCHES = "(batches)"  # in a ResumeState, the name that their seed is kept under


class DarknetCheckpoints(Checkpoints):
    """The files count the cfg's iterations, of `batch` images each. A step of n ranks is n of them."""

    def __init__(self, model: Builder, feed: Feed, batch: int) -> None:
        super().__init__()
        self.model, self.feed, self.batch = model, feed, batch
        self.max_batches = model.options.size("max_batches")

    def load_weights(self, solver: Solver, path: PathLike) -> None:
        """As Darknet's -clear does."""
        read_weights(path, self.model, solver.net)

    def restore(self, solver: Solver, path: PathLike) -> None:
        """Goes on from a .weights file's count of images: exactly, if its .solverstate is beside it."""
        done = read_weights(path, self.model, solver.net) // self.batch
        if done >= self.max_batches:
            message = f"there is nothing to train: these are at iteration {done} of max_batches={self.max_batches}."
            raise CaffeError(message, where=path, hint="Pass -clear to count from 0, or raise max_batches.")
        beside = Path(path).with_suffix(".solverstate")
        if beside.is_file() and (state := read_state(beside)).iteration == done and state.resume:
            logger.info(f"Restoring previous solver status from {beside}")
            solver.updater.check_state(state, beside)
            solver.set_state(state, beside)
            self.feed.seed = next((each.seed for each in state.resume.layer if each.name == _BATCHES), self.feed.seed)
        elif done:
            logger.info(f"Going on from iteration {done}. With no {beside.name} of that iteration, momentum restarts.")
        solver.iter = done // ranks.size

    def save(self, solver: Solver, state: State) -> None:
        names = ["last"]
        if solver.iter and solver.iter % (solver.param.snapshot * (100 if self.max_batches > LONG_RUN else 10)) == 0:
            names.append(str(solver.iter * ranks.size))
        if solver.iter >= solver.param.max_iter:
            names.append("final")
        self._write(solver, state, names)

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
        for path in (weights_file(solver, name) for name in names):
            keep_old = self.is_first_write(path)
            logger.info(f"Saving weights to {path}")
            write_weights(path, self.model, solver.net, state.iteration * self.batch, keep_old)
            write_state(path.with_suffix(".solverstate"), state, keep_old=keep_old)


def weights_file(solver: Solver, name: str) -> Path:
    return Path(f"{solver.snapshot_prefix}_{name}.weights")
