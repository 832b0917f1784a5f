"""Options that several commands share."""

import argparse
from typing import Any

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.log import warn_once

_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)


def add_switch(parser: argparse.ArgumentParser, flag: str, help: str) -> None:
    """A boolean as gflags spells it: `--name`, `--name=true`, `--name=false` or `--noname`."""
    name = flag.removeprefix("--").replace("-", "_")
    parser.add_argument(flag, action="store_true", help=help)
    for value in True, False:
        spellings = [f"{flag}={w}" for word, v in _TRUTH.items() if v is value for w in {word, word.title()}]
        spellings += [] if value else [f"--no{name}"]
        parser.add_argument(*spellings, dest=name, action="store_const", const=value, help=argparse.SUPPRESS)


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def comma_list(text: str) -> list[str]:
    return [item for item in text.split(",") if item]


def add_state_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--level", type=int, default=0, help="the level for include and exclude rules")
    parser.add_argument("--stage", type=comma_list, default=[], help="stages for those rules, separated by commas")


def add_gpu_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gpu", default="", help="the number of the GPU to run on")


def gpu_numbers(text: str) -> list[int]:
    from pycaffe_lite import devices

    if text == "all":
        return list(range(devices.gpu_count()))
    if not all(word.strip().isdecimal() for word in text.split(",")):
        raise CaffeError(f"{text!r} is not a GPU's number.", hint="`pycaffe-lite device_query` lists them.")
    return [int(word) for word in text.split(",")]


def choose_device(args: argparse.Namespace, solver_param: Any = None) -> None:
    """`--gpu` must find its GPU. A solver's `solver_mode: GPU` is only a wish."""
    from pycaffe_lite import devices

    if args.gpu not in ("", "-1"):
        try:
            numbers = gpu_numbers(args.gpu)
            if len(numbers) != 1:
                raise CaffeError(
                    f"a process runs on one GPU, and this asks for {len(numbers)}.", hint="Give one number."
                )
            devices.use(devices.open_gpu(numbers[0]))
        except CaffeError as error:
            error.where, error.hint = f"--gpu {args.gpu}", f"{error.hint} Leave --gpu out to use the CPU.".strip()
            raise
    elif not args.gpu and solver_param and solver_param.HasField("solver_mode") and solver_param.solver_mode:
        try:
            devices.set_device(solver_param.device_id)
        except CaffeError as error:
            warn_once(f"The solver's device_id is ignored: {error.message}")
        devices.set_mode_gpu()
