"""A run of `finetune`: rounds of training, each of which ends with scores and a state to resume from."""

import contextlib
import hashlib
import math
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from pycaffe_lite.data.coco_scores import scoring_library
from pycaffe_lite.data.labelled import DataSet
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.finetuning import reports
from pycaffe_lite.finetuning.evaluation import score, some_names
from pycaffe_lite.finetuning.families import family_for
from pycaffe_lite.finetuning.job import Job, Options, starting_point
from pycaffe_lite.finetuning.record import RECORD, Record, Row, read_record
from pycaffe_lite.finetuning.splitting import training_data
from pycaffe_lite.formats.atomic import check_writable
from pycaffe_lite.formats.solverstate import write_state
from pycaffe_lite.interchange.model_folder import write_index
from pycaffe_lite.solver import Solver
from pycaffe_lite.solvers.checkpoints import CaffeCheckpoints
from pycaffe_lite.support import ranks
from pycaffe_lite.support.log import best_effort_output, log_to_file, logger
from pycaffe_lite.support.paths import PathLike
from pycaffe_lite.vision.predictor import Predictor

ROUNDS = 10
CURVE_POINTS = 200
SAVE_SECONDS = 300  # in a long round. It has no effect on the results.


def finetune(
    data: PathLike, output: PathLike, model: PathLike | None = None, weights: PathLike | None = None, **options: Any
) -> Predictor:
    """Trains a model for `data` in the folder `output`, or goes on with the run there. Returns the best one.

    `options` are the fields of `Options`.
    """
    run = Run(data, output, model, weights, Options(**options))
    if solver := run.open():
        run.train(solver)
    return Predictor(output)


class Run:
    def __init__(
        self, data: PathLike, output: PathLike, model: PathLike | None, weights: PathLike | None, options: Options
    ) -> None:
        ranks.join()
        if ranks.size > 1:
            hint = "Run it without a launcher. The configs that it writes can then be trained on several ranks."
            raise CaffeError("`finetune` runs as one process.", hint=hint)
        self.folder, self.scratch = Path(output), Path(output, ".resume")
        earlier, start = _earlier_run(self.folder), starting_point(model, weights)
        self.data = training_data(data, options.val, options.seed)
        if self.data.task == "detect":
            scoring_library()
        job = Job(self.data, self.folder, *start, options)
        self.family, request = family_for(job), _request(job)
        self.is_new = not earlier
        if earlier and not (earlier.iteration or earlier.is_finished):
            earlier = None  # it saved nothing, perhaps because of a mistake that has now been put right
        if earlier and (changed := [key for key in request if earlier.request.get(key) != request[key]]):
            hint = f"Choose another --output. To start from that run's weights, add --model {output}"
            raise CaffeError(f"it holds a run that differs in its {' and '.join(changed)}.", where=output, hint=hint)
        self.record = earlier or Record(request, [str(each.path.resolve()) for each in self.data.splits["train"]])
        self._saved_at = time.monotonic()

    def open(self) -> Solver | None:
        """A solver at the start, or where the run stopped. None if the run has finished."""
        if self.record.is_finished:
            logger.info(f"{self.folder} has finished training. For a new run, choose another --output.")
            return None
        if self.record.iteration:
            solver = self.family.solver()
            CaffeCheckpoints().restore(solver, self._state(self.record.iteration))
        else:
            with self._removed_on_failure():
                check_writable(self.folder)
                self.record.save(self.folder)
                solver = self.family.start()
                shape, channels = self.family.job.options.input_shape, next(iter(solver.net.blobs.values())).channels
                if shape and shape[1] != channels:
                    raise CaffeError(f"--input-shape has {shape[1]} channels, and the model takes {channels}.")
        solver.param.display = solver.param.snapshot = solver.param.test_interval = 0
        check_writable(self.scratch)
        return solver

    @contextlib.contextmanager
    def _removed_on_failure(self) -> Iterator[None]:
        """So that the command can be given again with the mistake put right."""
        try:
            yield
        except BaseException:
            if self.is_new:
                shutil.rmtree(self.folder / "data", ignore_errors=True)
                with contextlib.suppress(OSError):
                    for name in RECORD, *self.family.configs:
                        (self.folder / name).unlink(missing_ok=True)
                    self.folder.rmdir()
            raise

    def train(self, solver: Solver) -> None:
        """To the end, or until the solver is asked to stop."""
        total, data = solver.param.max_iter, self.data
        ends = {math.ceil(total * number / ROUNDS) for number in range(1, ROUNDS + 1)}
        layout = "{percentage:3.0f}% |{bar}| {n}/{total}{postfix}, {remaining} left"
        with best_effort_output(), log_to_file(self.folder / "train.log"):
            counts = " and ".join(f"{len(examples)} {split}" for split, examples in data.splits.items())
            size = "x".join(map(str, next(iter(solver.net.blobs.values())).shape[2:]))
            logger.info(
                f"{counts} pictures of {some_names(data.names)}: {self._epoch(solver, total):.3g} epochs at {size}"
            )
            if not solver.iter and self.family.starts_trained:
                self._validate(solver)
            with tqdm(total=total, initial=solver.iter, bar_format=layout, leave=False, disable=None) as bar:
                while solver.iter < total and not solver.stop_requested:
                    self._step(solver, ends)
                    bar.set_postfix_str(f"loss {solver.smoothed_loss:.4g}", refresh=False)
                    bar.update()
            if solver.iter < total:
                self._save_state(solver)
                logger.info(f"Stopped at iteration {solver.iter} of {total}. The same command goes on from there.")
            else:
                self._finish()

    def _step(self, solver: Solver, ends: set[int]) -> None:
        solver.schedule.divergence_hint = "Give a lower --rate, and another --output. Check --mean and --scale too."
        solver.forward_backward()
        solver.apply_update()
        if solver.iter in ends or solver.iter % math.ceil(solver.param.max_iter / CURVE_POINTS) == 0:
            self.record.losses.append((solver.iter, solver.smoothed_loss))
        if solver.iter in ends:
            self._validate(solver)
        is_due = solver.iter in ends or solver.snapshot_requested or time.monotonic() - self._saved_at > SAVE_SECONDS
        if is_due and solver.iter < solver.param.max_iter:
            self._save_state(solver)

    def _epoch(self, solver: Solver, iteration: int) -> float:
        return iteration * self.family.pictures_an_iteration(solver) / len(self.data.splits["train"])

    def _validate(self, solver: Solver) -> None:
        """Scores the files themselves, so that the figures are those that `evaluate` will give."""
        family, record, latest = self.family, self.record, self.scratch / self.family.weights_file
        family.save(solver, latest)
        scores = score(Predictor(self.folder / family.model_file, latest), self.data.splits["val"], self.data.names)
        row: Row = {"iteration": solver.iter, "epoch": self._epoch(solver, solver.iter)}
        if solver.iter:
            row |= {"loss": solver.smoothed_loss, "rate": solver.schedule.rate(solver.iter - 1)}
        row |= {key: value for key, value in scores.metrics.items() if key != "AP75"}
        record.history.append(row)
        if is_best := _fitness(row) >= _fitness(record.best):
            os.replace(latest, self.folder / family.weights_file)
            write_index(self.folder, family.model_file, family.weights_file)
            record.best = row
        mark = " (best)" if is_best else ""
        logger.info(f"Iteration {solver.iter} of {solver.param.max_iter}: {_figures(row)}{mark}")
        reports.write_history(record, self.folder, solver.param.max_iter)

    def _state(self, iteration: int) -> Path:
        return self.scratch / f"{iteration}.solverstate"

    def _save_state(self, solver: Solver) -> None:
        """The record names a state only once that is whole, and the one before goes only after that."""
        state, path = solver.get_state(), self._state(solver.iter)
        state.learned_net = str(path.with_suffix(".caffemodel"))
        solver.net.save(state.learned_net)
        write_state(path, state)
        self.record.iteration = solver.iter
        self.record.save(self.folder)
        for old in self.scratch.iterdir():
            if old.stem != path.stem:
                old.unlink()
        solver.snapshot_requested, self._saved_at = False, time.monotonic()

    def _finish(self) -> None:
        family, best = self.family, self.record.best
        predictor = Predictor(self.folder / family.model_file, self.folder / family.weights_file, top=2)
        reports.write_predictions(predictor, self.data.splits["val"], self.folder / "predictions.jpg")
        self.record.is_finished = True
        self.record.save(self.folder)
        shutil.rmtree(self.scratch, ignore_errors=True)
        logger.info(f"{self.folder / family.weights_file} is from iteration {best['iteration']}: {_figures(best)}")


def _earlier_run(folder: Path) -> Record | None:
    """Raises unless the folder is free for a run, or holds one."""
    record = read_record(folder)
    if not record and os.path.lexists(folder) and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        what = "this folder has other files in it." if folder.is_dir() else "this is not a folder."
        raise CaffeError(what, where=folder, hint="Give --output a new or empty folder.")
    return record


def _request(job: Job) -> dict[str, str]:
    """All that decides a run's results."""
    given = {**vars(job.options), **job.options.usage()}
    options = {key: _option_text(key, value) for key, value in given.items() if key != "val"}
    files = {"model": job.model, "weights": job.weights}
    names = {key: os.path.realpath(name) if name and os.path.exists(name) else str(name) for key, name in files.items()}
    return {"data": _digest(job.data), **names, **options}


def _option_text(key: str, value: object) -> str:
    """The same for 1 and 1.0, and for a list and a tuple, so that Python can resume what the command began."""
    if value is None or key in ("flip", "rgb", "seed"):
        return repr(value)
    numbers = np.asarray(value, float)
    is_mean_image = numbers.ndim > 1
    return hashlib.sha256(numbers.tobytes()).hexdigest() if is_mean_image else repr(numbers.tolist())


def _digest(data: DataSet) -> str:
    digest = hashlib.sha256(repr(data.names).encode())
    for each in (example for examples in data.splits.values() for example in examples):
        digest.update(os.fsencode(each.path.resolve()) + each.classes.tobytes() + each.boxes.tobytes())
    return digest.hexdigest()


def _fitness(row: Row) -> float:
    return sum(row.get(key, 0) for key in ("accuracy", "AP", "AP50"))


def _figures(row: Row) -> str:
    return ", ".join(f"{key} {value:.4f}" for key, value in row.items() if key == "loss" or key not in reports.COUNTERS)
