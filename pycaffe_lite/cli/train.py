"""pycaffe-lite train"""

import argparse
from pathlib import Path

from pycaffe_lite.cli import options
from pycaffe_lite.support.log import logger

EFFECTS = "stop", "snapshot", "none"


def train_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--solver", help="the solver prototxt")
    source.add_argument("--cfg", help="a Detectron config")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--weights", type=options.comma_list, help="weights to fine-tune, separated by commas")
    start.add_argument("--snapshot", help="a .solverstate file to go on from")
    parser.add_argument("--resume", action="store_true", help="go on from the latest snapshot, if there is one")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="override a solver field")
    parser.add_argument("--sigint_effect", choices=EFFECTS, default="stop", help="on Ctrl-C; stop also snapshots")
    parser.add_argument("--sighup_effect", choices=EFFECTS, default="snapshot", help="on SIGHUP")
    options.add_state_options(parser)
    options.add_gpu_option(parser, several=True)
    detectron = options.add_detectron_options(parser)
    detectron.add_argument("--skip-test", action="store_true", help="do not test the model after training")


def train(args: argparse.Namespace) -> None:
    if args.cfg:
        from pycaffe_lite.cli import detectron

        options.refuse(args, "--cfg", "snapshot", "set", "level", "stage")
        detectron.train(args)
        return
    options.refuse(args, "--solver", "pairs", "dataset", "data_dir", "skip_test")
    options.start_ranks(args)
    from pycaffe_lite.cli.running import run_solver
    from pycaffe_lite.solver import Solver
    from pycaffe_lite.solvers.checkpoints import latest_state, snapshot_prefix
    from pycaffe_lite.solvers.settings import parse_settings, solver_settings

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
    if {node.layer.type for node in solver.net.plan.nodes if not node.bottom} == {"Input"}:
        logger.warning(
            "This net has an Input layer and no data layer, so it trains on zeros. Give it a data layer, "
            "fill its inputs from Python, or use `pycaffe-lite finetune`."
        )
    run_solver(solver, args, append=bool(state))
