"""Training, and the tests and the chart that go with it."""

import argparse
import contextlib
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from pycaffe_lite.cli.darknet.projects import Classifier, Detector, Project, model_of
from pycaffe_lite.cli.darknet.scoring import ClassifierTest, DetectorTest
from pycaffe_lite.cli.running import run_solver
from pycaffe_lite.darknet.anchors import find_anchors, mean_overlap
from pycaffe_lite.darknet.batches import ClassificationBatches, DetectionBatches
from pycaffe_lite.darknet.builder import Builder
from pycaffe_lite.darknet.chart import draw_chart
from pycaffe_lite.darknet.checkpoints import weights_file
from pycaffe_lite.darknet.files import DataFile
from pycaffe_lite.darknet.inference import detector_fit, last_head
from pycaffe_lite.darknet.solver import DarknetSolver
from pycaffe_lite.darknet.weights import write_weights
from pycaffe_lite.data import boxes
from pycaffe_lite.data.jitter import Batches
from pycaffe_lite.data.yolo_labels import read_boxes
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import write_file
from pycaffe_lite.solvers.training_log import read_log
from pycaffe_lite.support import ranks
from pycaffe_lite.support.log import logger, warn_once
from pycaffe_lite.vision.annotation import encoded_plot
from pycaffe_lite.vision.result import Result

EPOCHS_BETWEEN_ACCURACIES = 2
LEAST_TEST_INTERVAL = 100  # iterations
CHART_INTERVAL = 30  # seconds
LARGEST_GRID = 32  # a width up to this is in cells, as [region] wants, and not in pixels


def train_detector(args: argparse.Namespace) -> None:
    project, model = Detector(args), model_of(args, training=True)
    pictures, key = project.data.pictures("train"), "valid" if "valid" in project.data.options else "train"
    if args.map:  # so that one error lists the bad label files of both lists
        read_boxes(pictures + project.data.pictures(key), len(project.names))
    head, letterbox = last_head(model), detector_fit(model, args.letter_box) == "letterbox"
    source = DetectionBatches(pictures, model.options, model.batch_shape, head, letterbox, model.crop)
    solver = _solver(project, model, source)
    if args.map:
        test = _keeping_best(solver, DetectorTest(project, key), f"mAP@{args.iou_thresh:.2f}")
        _add_test(solver, test, args.mAP_epochs * len(pictures))
    if not (ranks.rank or sys.stdout.isatty()):
        _print_progress(solver)
    train(solver, args)


def train_classifier(args: argparse.Namespace) -> None:
    project, model = Classifier(args), model_of(args, training=True)
    pictures = project.data.pictures("train")
    source = ClassificationBatches(pictures, model.options, model.batch_shape, project.names, model.crop)
    solver = _solver(project, model, source)
    if args.topk:
        scorer, top = ClassifierTest(project), min(project.data.options.size("top", 5), len(project.names))

        def test(weights: Path) -> None:
            _log_score(solver, f"top{top}", scorer.accuracies(weights, top)[-1])

        _add_test(solver, test, EPOCHS_BETWEEN_ACCURACIES * len(pictures))
    train(solver, args)


def _solver(project: Project, model: Builder, source: Batches) -> DarknetSolver:
    data, seed = project.data, project.args.seed % 2**63
    solver = DarknetSolver(model, source, data.backup, seed, data.options)
    start_from_weights(solver, project.args)
    if project.args.show_imgs and not ranks.rank:
        _write_batch(project, *source.batch(seed, 0))
    return solver


def start_from_weights(solver: DarknetSolver, args: argparse.Namespace) -> None:
    if args.weights:
        (solver.load_weights if args.clear else solver.restore)(args.weights)


def _print_progress(solver: DarknetSolver) -> None:
    """Darknet's line for each iteration, which people's scripts parse."""
    first, start = solver.iter, time.perf_counter()
    before = start

    def show() -> None:
        nonlocal before
        now, done = time.perf_counter(), solver.iter + 1
        hours = (solver.param.max_iter - done) * (now - start) / (done - first) / 3600
        figures = f"{solver.last_loss:f}, {solver.smoothed_loss:f} avg loss, {solver.lr:f} rate"
        pace = f"{now - before:f} seconds, {done * ranks.size * solver.batch} images, {hours:f} hours left"
        print(f" {done * ranks.size}: {figures}, {pace}")
        before = now

    solver.add_callback(lambda: None, show)


def _write_batch(project: Project, images: np.ndarray, truths: np.ndarray) -> None:
    """The pictures as the net gets them, with their boxes or classes."""
    for number, (image, truth) in enumerate(zip(images, truths)):
        pixels = np.rint(255 * image.clip(0, 1)).astype(np.uint8).repeat(3 // len(image), 0).transpose(1, 2, 0)
        if truth.ndim == 2:
            rows = truth[truth[:, 2] > 0]
            classes, shares = rows[:, 4].astype(int), np.ones(len(rows))
            corners = boxes.from_centers(rows.T[:2], rows.T[2:4]).T
        else:
            shares = truth if truth.ndim else (np.arange(len(project.names)) == truth).astype(float)
            classes = np.flatnonzero(shares > shares.min())
            shares, corners = shares[classes], None
        result = Result(pixels, image.shape[1:], classes, shares, [project.names[i] for i in classes], corners)
        path = Path(f"aug_{number}.jpg")
        write_file(path, encoded_plot(result, path, "JPEG"), keep_old=True)
    logger.info(f"Wrote the first batch as aug_0.jpg to {path}")


def _add_test(solver: DarknetSolver, test: Callable[[Path], None], pictures_between: int) -> None:
    """The test gets the weights as a file, so that its score is the one that the commands give for a snapshot."""

    def run() -> None:
        with tempfile.TemporaryDirectory() as folder:
            write_weights(path := Path(folder, "now.weights"), solver.checkpoints.model, solver.net, seen=0)
            test(path)

    solver.param.test_interval = max(1, max(LEAST_TEST_INTERVAL, pictures_between // solver.batch) // ranks.size)
    solver.add_test(run)


def _log_score(solver: DarknetSolver, name: str, score: float) -> None:
    """The second line is the form that `plot` and `parse_log` read."""
    logger.info(f"Iteration {solver.iter}, {name} = {score:.4f}")
    logger.info(f"    Test net output #0: {name} = {score:g}")


def _keeping_best(solver: DarknetSolver, scorer: DetectorTest, name: str) -> Callable[[Path], None]:
    """A test that saves the weights whose mAP is the best of the whole run."""
    best, best_file = -1.0, weights_file(solver, "best")

    def test(weights: Path) -> None:
        nonlocal best
        _log_score(solver, name, mean := scorer.mean_precision(weights))
        if mean > best:
            solver.checkpoints.save_best(solver)
            best = mean

    # A stored score would not do: Darknet stores none, and the pictures or the threshold may have changed.
    if solver.iter and best_file.is_file():
        try:
            best = scorer.mean_precision(best_file)
            logger.info(f"The best weights so far are {best_file}, with {name} = {best:.4f}")
        except CaffeError as error:
            logger.warning(f"{best_file} cannot be scored, so the next test will move it to replaced/: {error}")
    return test


def train(solver: DarknetSolver, args: argparse.Namespace) -> None:
    with contextlib.nullcontext() if ranks.rank else _charting(solver):
        run_solver(solver, args, append=solver.iter > 0)


@contextlib.contextmanager
def _charting(solver: DarknetSolver) -> Iterator[None]:
    """Draws the log in the working directory now and then, and at the end."""
    options, written, due = solver.checkpoints.model.options, set[str](), time.monotonic() + CHART_INTERVAL
    title, most_loss = options.path.stem, options.real("max_chart_loss", 0)

    def draw() -> None:
        try:
            chart = draw_chart(read_log(f"{solver.snapshot_prefix}.log"), title, solver.param.max_iter, most_loss)
            for name in "chart.png", f"chart_{title}.png":
                write_file(name, chart, keep_old=name not in written)
                written.add(name)
        except CaffeError as error:
            warn_once(f"There is no chart: {error.where}: {error.message}")

    def draw_if_due() -> None:
        nonlocal due
        if (start := time.monotonic()) > due:
            draw()
            due = start + max(CHART_INTERVAL, 100 * (time.monotonic() - start))  # a long log takes long to read

    solver.add_callback(lambda: None, draw_if_due)
    yield
    draw()


def calc_anchors(args: argparse.Namespace) -> None:
    if not (args.width and args.height):
        raise CaffeError("`calc_anchors` needs the net's size.", hint="Add such as -width 416 -height 416.")
    data, count = DataFile(args.data), args.num_of_clusters
    classes, pictures = data.classes, data.pictures("train")
    rows = np.concatenate(read_boxes(pictures, classes), dtype=np.float64)
    if len(rows) < count:
        raise CaffeError(f"its pictures have {len(rows)} boxes, too few for {count} anchors.", where=data.file("train"))
    sizes = rows[:, 2:4] * (args.width, args.height)
    anchors, style = find_anchors(sizes, count, args.seed), "3.0f" if args.width > LARGEST_GRID else ".4f"
    listed = ", ".join(f"{width:{style}},{height:{style}}" for width, height in anchors)
    counters = "counters_per_class = " + ", ".join(map(str, np.bincount(rows[:, 4].astype(int), minlength=classes)))
    write_file("counters_per_class.txt", counters.encode(), keep_old=True)
    write_file("anchors.txt", listed.encode(), keep_old=True)
    print(f" num_of_clusters = {count}, width = {args.width}, height = {args.height} ")
    print(f" read labels from {len(pictures)} images \n\n{counters}")
    print(f"\n avg IoU = {100 * mean_overlap(sizes, anchors):.2f} % ")
    print(f"\nSaving anchors to the file: anchors.txt \nanchors = {listed}")
