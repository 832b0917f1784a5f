"""The Solver, with a config's settings, Detectron's batches and .pkl checkpoints."""

import re
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.data.coco import CocoSet
from pycaffe_lite.detectron import weights
from pycaffe_lite.detectron.batches import TrainingBatches
from pycaffe_lite.detectron.config import Config
from pycaffe_lite.detectron.model import build_model
from pycaffe_lite.detectron.pickles import Checkpoint, write_checkpoint
from pycaffe_lite.detectron.rates import DetectronRates
from pycaffe_lite.detectron.stats import WINDOW, Stats
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import write_file
from pycaffe_lite.formats.solverstate import State
from pycaffe_lite.solvers.fed_solver import FedSolver
from pycaffe_lite.solvers.scores import Scores
from pycaffe_lite.support import ranks
from pycaffe_lite.support.log import logger, print_line
from pycaffe_lite.support.paths import PathLike

FINAL = "model_final.pkl"
_NUMBERED = re.compile(r"model_iter(\d{1,9})\.pkl")


def output_folder(config: Config, phase: str, datasets: Sequence[str]) -> Path:
    return Path(config["OUTPUT_DIR"], phase, ":".join(datasets), config["MODEL.TYPE"])


def training_folder(config: Config) -> Path:
    return output_folder(config, "train", list(map(str, config["TRAIN.DATASETS"])))


class DetectronSolver(FedSolver):
    """Its batches and draws depend only on RNG_SEED and the iteration, so a checkpoint needs no more to resume exactly.

    An iteration sees NUM_GPUS batches. With fewer ranks than that, each adds up the gradients of several.
    """

    divergence_hint = "Lower SOLVER.BASE_LR, lengthen SOLVER.WARM_UP_ITERS, and start from pretrained TRAIN.WEIGHTS."

    def __init__(self, config: Config, datasets: Sequence[CocoSet]) -> None:
        ranks.join()
        devices, source = config.number("NUM_GPUS", 1), TrainingBatches(config, datasets)
        hint = "Start a number of ranks that divides it, or change it along with the rate and the schedule."
        config.require("NUM_GPUS", devices % ranks.size == 0, f"cannot be shared among {ranks.size} ranks", hint)
        self.config, self.rates, self.classes = config, DetectronRates(config), source.classes
        self.folder = training_folder(config)
        super().__init__(
            build_model(config, True, source.largest), source, config.number("RNG_SEED"),
            keep=[] if config["MEMONGER"] else None, iter_size=devices // ranks.size,
            momentum=config["SOLVER.MOMENTUM"], weight_decay=config["SOLVER.WEIGHT_DECAY"],
            max_iter=config["SOLVER.MAX_ITER"], snapshot=max(1, config.number("TRAIN.SNAPSHOT_ITERS", 1) // devices),
            snapshot_prefix=str(self.folder / "train"), average_loss=WINDOW, display=WINDOW,
        )  # fmt: skip
        self._carried: dict[str, np.ndarray] = {}  # what the starting file held besides this model
        self._stats, self._scores = Stats(), Scores(self.net)
        self.add_callback(self._stats.start, lambda: None)

    @property
    def lr(self) -> float:
        return self.rates.rate(self.iter)

    @property
    def policy(self) -> str:
        return self.rates.policy

    def start(self) -> None:
        """Takes the last checkpoint if AUTO_RESUME finds one, else TRAIN.WEIGHTS. Writes the net and the config."""
        found = [(int(match[1]), path) for path in self.folder.glob("*") if (match := _NUMBERED.fullmatch(path.name))]
        if found and self.config["TRAIN.AUTO_RESUME"]:
            self.restore(max(found)[1])
        elif self.config["TRAIN.WEIGHTS"]:
            self.load_weights(self.config["TRAIN.WEIGHTS"])
        else:
            logger.warning(
                "TRAIN.WEIGHTS is empty. This backbone has no batch statistics, and expects to be pretrained."
            )
        for name, text in ("net.prototxt", str(self.param.net_param)), ("config.yaml", self.config.to_yaml()):
            path, content = self.folder / name, text.encode()
            if not ranks.rank and not (path.is_file() and path.read_bytes() == content):
                write_file(path, content, keep_old=True)

    def _saved_blobs(self) -> dict[str, Blob]:
        parameters = weights.named_parameters(self.net)
        histories = zip(parameters.items(), self._updater.history)
        return parameters | {f"{name}_momentum": history for (name, blob), history in histories if blob.learns}

    def load_weights(self, path: PathLike) -> None:
        logger.info(f"Loading weights from {path}")
        arrays, blobs = weights.read_weights(self.config, path).arrays, self._saved_blobs()
        weights.assign(self.net, blobs, arrays, path)
        self._carried = {name: array for name, array in arrays.items() if name not in blobs and "_momentum" not in name}
        if self.net.unloaded:
            logger.info(f"These layers keep their start values: {', '.join(self.net.unloaded)}")

    def restore(self, state_file: PathLike) -> None:
        """Goes on after the iteration that a checkpoint is named for."""
        if not (match := _NUMBERED.fullmatch(Path(state_file).name)):
            raise CaffeError("a checkpoint to resume is named like model_iter19999.pkl.", where=state_file)
        ranks.meet("a restore")
        self.load_weights(state_file)
        self.net.require_trained(state_file)
        self.iter = int(match[1]) + 1
        for node in self.net.plan.nodes:
            node.layer.go_to_pass(self.iter * self.config["NUM_GPUS"])
        self._last_display = time.perf_counter(), self.iter
        logger.info(f"Resuming at iteration {self.iter}")

    def run_batch(self, batch: int) -> float:
        loss = super().run_batch(batch)
        self._scores = (self._scores if batch else Scores(self.net)).add()
        return loss

    def apply_update(self) -> None:
        old, new, config = self.rates.rate(max(0, self.iter - 1)), self.lr, self.config
        jump = max(new, old) / max(min(new, old), 1e-10)
        if config["SOLVER.SCALE_MOMENTUM"] and old > 1e-7 and jump > config["SOLVER.SCALE_MOMENTUM_THRESHOLD"]:
            self._updater.scale_history(new / old)  # the rate is inside the velocity
        super().apply_update()
        shares, means = self.net.blob_loss_weights, self._scores.merge().means()
        self._stats.add({"loss": self._losses[-1]} | {name: (shares[name] or 1) * means[name].item() for name in means})
        left = self.param.max_iter - self.iter
        if not ranks.rank and ((self.iter - 1) % WINDOW == 0 or not left):
            print_line(self._stats.line(self.iter - 1, left, new, self._batches.ready))

    def display_outputs(self) -> None:
        """The `json_stats` lines have them."""

    def write_snapshot(self, state: State) -> None:
        if not self.iter:
            return
        path = self.folder / (FINAL if self.iter >= self.param.max_iter else f"model_iter{self.iter - 1}.pkl")
        logger.info(f"Saving a checkpoint to {path}")
        with self.net.plan.loans:
            arrays = self._carried | {name: blob.read() for name, blob in self._saved_blobs().items()}
            write_checkpoint(path, Checkpoint(arrays, self.classes), self.config.to_yaml(), self.may_be_anothers(path))
