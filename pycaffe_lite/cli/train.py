"""pycaffe-lite train"""

import argparse
import contextlib
import logging
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pycaffe_lite.cli import options
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.log import GlogFormatter, logger

if TYPE_CHECKING:
    from pycaffe_lite.solver import Solver

EFFECTS = "stop", "snapshot", "none"


def train_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--solver", required=True, help="the solver prototxt")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--weights", type=options.comma_list, help="weights to fine-tune, separated by commas")
    start.add_argument("--snapshot", help="a .solverstate file to go on from")
    parser.add_argument("--resume", action="store_true", help="go on from the latest snapshot, if there is one")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="override a solver field")
    parser.add_argument("--sigint_effect", choices=EFFECTS, default="stop", help="on Ctrl-C; stop also snapshots")
    parser.add_argument("--sighup_effect", choices=EFFECTS, default="snapshot", help="on SIGHUP")
    options.add_state_options(parser)
    options.add_gpu_option(parser)


def train(args: argparse.Namespace) -> None:
    from pycaffe_lite.solver import Solver
    from pycaffe_lite.solvers.settings import parse_settings, solver_settings
    from pycaffe_lite.solvers.snapshots import latest_state, snapshot_prefix

    settings = parse_settings(args.set)
    param = solver_settings(args.solver, settings)
    state = args.snapshot
    if args.resume and not state:
        state = latest_state(snapshot_prefix(param.snapshot_prefix, Path(args.solver)))
        logger.info(f"Resuming from {state}" if state else "There is no snapshot to resume from: starting afresh.")
    if args.weights or state:
        settings["weights"] = []
    if args.level or args.stage:
        param.train_state.MergeFrom(type(param.train_state)(level=args.level or None, stage=args.stage))
        settings["train_state"] = param.train_state
    options.choose_device(args, param)
    solver = Solver(args.solver, keep=[], **settings)
    for weights in () if state else args.weights or ():
        solver.load_weights(weights)
    if state:
        solver.restore(state)
    run_solver(solver, args, append=bool(state))


def run_solver(solver: "Solver", args: argparse.Namespace, append: bool) -> None:
    with _log_file(solver, append), _signals(solver, args), _progress_bar(solver):
        solver.solve()


@contextlib.contextmanager
def _log_file(solver: "Solver", append: bool) -> Iterator[None]:
    """Leaves the log, and tables of its figures, beside the snapshots."""
    from pycaffe_lite import training_log
    from pycaffe_lite.formats.atomic import atomic_write, check_writable

    if not (solver.param.snapshot or solver.param.snapshot_after_train):
        yield
        return
    path = Path(f"{solver.snapshot_prefix}.log")
    check_writable(path.parent)
    with contextlib.nullcontext() if append and path.exists() else atomic_write(path, keep_old=True):
        pass
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(GlogFormatter())
    handler.handleError = lambda record: None  # type: ignore[method-assign]  # a full disk must not stop the run here
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        with contextlib.suppress(OSError):
            handler.close()
        with contextlib.suppress(CaffeError):  # a run that showed no figures has no tables
            log = training_log.read_log(path)
            for name, rows in ("train", log.train), ("test", log.test):
                if rows:
                    training_log.write_csv(f"{solver.snapshot_prefix}_{name}.csv", rows, ",")


@contextlib.contextmanager
def _signals(solver: "Solver", args: argparse.Namespace) -> Iterator[None]:
    """A handler only sets a flag, which the solver reads between iterations."""
    effects = {"SIGINT": args.sigint_effect, "SIGHUP": args.sighup_effect, "SIGTERM": "stop"}

    def handle(number: int, frame: object) -> None:
        effect = effects[signal.Signals(number).name]
        solver.stop_requested |= effect == "stop"
        solver.snapshot_requested |= effect == "snapshot"

    numbers = [getattr(signal, name) for name in effects if hasattr(signal, name)]
    previous = [signal.signal(number, handle) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, previous):
            signal.signal(number, handler)


@contextlib.contextmanager
def _progress_bar(solver: "Solver") -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from tqdm import tqdm

    images = next(iter(solver.net.blobs.values())).shape[0] * solver.param.iter_size
    layout = "{percentage:3.0f}% |{bar}| {n}/{total}{postfix}, {remaining} left"
    with tqdm(total=solver.param.max_iter, initial=solver.iter, bar_format=layout, leave=False) as bar:

        def show() -> None:
            if bar.update():
                speed = (bar.format_dict["rate"] or 0) * images
                bar.set_postfix_str(f"loss {solver.smoothed_loss:.4g}, {speed:,.0f} images/s")

        solver.add_callback(lambda: None, show)
        yield
