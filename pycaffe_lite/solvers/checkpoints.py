"""What a solver asks of a checkpoint format, and Caffe's format: a .caffemodel and a .solverstate."""

import abc
import glob
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from pycaffe_lite.formats.atomic import write_file
from pycaffe_lite.formats.solverstate import State, read_state, write_state
from pycaffe_lite.support import paths
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import PathLike

if TYPE_CHECKING:
    from pycaffe_lite.solver import Solver


class Checkpoints(abc.ABC):
    """The files that a solver starts from, saves and resumes from."""

    def __init__(self) -> None:
        self.written: set[str] = set()  # since the run started or was restored

    @abc.abstractmethod
    def load_weights(self, solver: "Solver", path: PathLike) -> None:
        """Leaves the iteration as it is."""

    @abc.abstractmethod
    def save(self, solver: "Solver", state: State) -> None:
        """Only rank 0 calls this."""

    @abc.abstractmethod
    def restore(self, solver: "Solver", path: PathLike) -> None:
        """Sets the weights, the histories and the iteration."""

    def is_first_write(self, name: PathLike) -> bool:
        """Counts a write. Before the first, a file of that name is another run's, and must be kept."""
        is_first = str(name) not in self.written
        self.written.add(str(name))
        return is_first


class CaffeCheckpoints(Checkpoints):
    def load_weights(self, solver: "Solver", path: PathLike) -> None:
        logger.info(f"Finetuning from {path}")
        solver.net.copy_from(path)
        for net in solver.test_nets:
            if set(net.params) - set(solver.net.params):  # the rest is shared
                net.copy_from(path)

    def save(self, solver: "Solver", state: State) -> None:
        """The weights, and then the state that names them."""
        prefix, hdf5 = solver.snapshot_prefix, solver.param.snapshot_format == solver.param.HDF5
        kind, ending = ("HDF5", ".h5") if hdf5 else ("binary proto", "")
        stem = f"{prefix}_iter_{solver.iter}"
        state.learned_net, state_file = f"{stem}.caffemodel{ending}", f"{stem}.solverstate{ending}"
        keep_old = self.is_first_write(stem)
        logger.info(f"Snapshotting to {kind} file {state.learned_net}")
        solver.net.save(state.learned_net, hdf5=hdf5, diffs=solver.param.snapshot_diff, keep_old=keep_old)
        logger.info(f"Snapshotting solver state to {kind} file {state_file}")
        write_state(state_file, state, hdf5=hdf5, keep_old=keep_old)
        _record_latest(prefix, Path(state_file))

    def restore(self, solver: "Solver", path: PathLike) -> None:
        """Our states resume exactly, and Caffe's from the start of the data."""
        logger.info(f"Restoring previous solver status from {path}")
        state = read_state(path)
        solver.updater.check_state(state, path)
        if state.learned_net:
            solver.net.copy_from(_find_weights(Path(path), state.learned_net))
        solver.set_state(state, path)


def _find_weights(state_file: Path, learned_net: str) -> Path:
    """Beside the state first: both may have been moved, and another run may have reused the stored name."""
    beside = state_file.parent / re.split(r"[/\\]", learned_net)[-1]
    return beside if os.path.isfile(beside) else paths.find(learned_net, (), f"{state_file}: its weights file")


def snapshot_prefix(prefix: str, solver_file: Path | None) -> str:
    """As in Caffe, a prefix that is missing or is a folder takes its name from the solver's file."""
    name = solver_file.stem if solver_file else "solver"
    if not prefix:
        return str(solver_file.with_suffix("")) if solver_file else name
    folder = os.path.dirname(prefix)
    if solver_file and folder and not os.path.isdir(folder) and os.path.isdir(solver_file.parent / folder):
        prefix = os.path.join(solver_file.parent, prefix)
    return os.path.join(prefix, name) if os.path.isdir(prefix) or prefix.endswith(("/", os.sep)) else prefix


def _states(prefix: str) -> list[Path]:
    """By rising iteration."""
    pattern = re.compile(re.escape(Path(prefix).name) + r"_iter_(\d+)\.solverstate(\.h5)?")
    files = map(Path, glob.glob(f"{glob.escape(prefix)}_iter_*"))
    numbered = [(int(match[1]), path) for path in files if (match := pattern.fullmatch(path.name))]
    return [path for _, path in sorted(numbered)]


def _record_latest(prefix: str, state_file: Path) -> None:
    """While an earlier run's snapshots have higher iterations than this run's, PREFIX.latest names this run's last."""
    record = Path(f"{prefix}.latest")
    if _states(prefix)[-1:] == [state_file]:
        record.unlink(missing_ok=True)
    else:
        write_file(record, os.fsencode(state_file.name))


def latest_state(prefix: str) -> Path | None:
    """The latest run's state of the highest iteration. Files' dates do not count, since copying changes them."""
    states, record = _states(prefix), Path(f"{prefix}.latest")
    if record.is_file() and (named := record.parent / os.fsdecode(record.read_bytes())) in states:
        return named
    return states[-1] if states else None
