"""Options that several commands share."""

import argparse
import os
import shutil
import sys
import sysconfig
from typing import TYPE_CHECKING

from pycaffe_lite.errors import CaffeError, import_extra
from pycaffe_lite.support.log import warn_once

if TYPE_CHECKING:
    from pycaffe_lite.proto.caffe_pb2 import SolverParameter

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


def shape(text: str) -> list[int]:
    return [positive(size.strip()) for size in text.lower().replace("x", ",").split(",")]


def add_input_shape_option(parser: argparse.ArgumentParser) -> None:
    text = "a new shape for the first input, such as 1,3,224,224"
    parser.add_argument("--input-shape", "--input_shape", type=shape, metavar="N,C,H,W", help=text)


def add_state_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--level", type=int, default=0, help="the level for include and exclude rules")
    parser.add_argument("--stage", type=comma_list, default=[], help="stages for those rules, separated by commas")


def add_gpu_option(parser: argparse.ArgumentParser, several: bool = False) -> None:
    text = "the number of the GPU to run on"
    if several:
        parser.add_argument("--gpu", "--gpus", default="", help=f"{text}; or several, with commas, or all")
    else:
        parser.add_argument("--gpu", default="", help=text)
    parser.add_argument("--precision", default="float32", help="how the GPU multiplies: float32, tf32 or bfloat16")


def add_detectron_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("with --cfg")
    group.add_argument("pairs", metavar="KEY VALUE", nargs="*", help="settings that override the config's")
    group.add_argument("--dataset", action="append", default=[], metavar="NAME=IMAGES,JSON", help="a COCO-style set")
    group.add_argument("--data_dir", metavar="DIR", help="Detectron's data folder (default: detectron/datasets/data)")
    group.add_argument("--multi-gpu-testing", action="store_true", help="accepted: ranks always share a test")
    return group


def refuse(args: argparse.Namespace, chosen: str, *names: str) -> None:
    """Raises if any of these options, which mean nothing beside the `chosen` one, was given."""
    for name in filter(vars(args).get, names):
        option = repr(args.pairs[0]) if name == "pairs" else f"--{name}"
        raise CaffeError(f"{option} cannot be used with {chosen}.", hint="--help lists the options.")


def require_weights(args: argparse.Namespace) -> None:
    if not args.weights:
        raise CaffeError("--model needs --weights, the trained weights.")


def require_data_layer(args: argparse.Namespace, inputs: list[str]) -> None:
    if inputs:
        hint = "Give a prototxt that has a data layer for the TEST phase."
        raise CaffeError(f"nothing fills its input {inputs[0]!r}.", where=args.model, hint=hint)


def gpu_numbers(text: str) -> list[int]:
    from pycaffe_lite.kernels import devices

    if text == "all":
        return list(range(devices.gpu_count()))
    if not all(word.strip().isdecimal() for word in text.split(",")):
        raise CaffeError(f"{text!r} is not a GPU's number.", hint="`pycaffe-lite device_query` lists them.")
    return [int(word) for word in text.split(",")]


def start_ranks(args: argparse.Namespace) -> None:
    """Joins the launcher's other ranks. With several GPUs and no launcher, this process becomes mpiexec."""
    from pycaffe_lite.support import ranks

    ranks.join()
    if ranks.size > 1 or args.gpu in ("", "-1") or len(numbers := gpu_numbers(args.gpu)) < 2:
        return
    if len(set(numbers)) < len(numbers):
        raise CaffeError("a GPU is named twice.", where=f"--gpu {args.gpu}")
    import_extra("mpi4py", "mpi")
    launcher = shutil.which("mpiexec", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    if not launcher:
        raise CaffeError(
            "several GPUs need mpiexec.", where=f"--gpu {args.gpu}", hint="Load MPI, or pip install mpich."
        )
    command = [launcher, "-n", str(len(numbers)), sys.executable, "-m", "pycaffe_lite", *args.words]
    os.execve(launcher, command, os.environ | {"PYCAFFE_LITE_MPI": "1"})


def choose_device(args: argparse.Namespace, solver_param: "SolverParameter | None" = None) -> None:
    """`--gpu` must find its GPU. A solver's `solver_mode: GPU` is only a wish."""
    from pycaffe_lite import kernels
    from pycaffe_lite.kernels import devices
    from pycaffe_lite.support import ranks

    if args.gpu not in ("", "-1"):
        try:
            numbers = gpu_numbers(args.gpu)
            if len(numbers) > 1 and ranks.size == 1:
                raise CaffeError(f"this command runs on one GPU, not {len(numbers)}.", hint="Give one number.")
            devices.use(devices.open_gpu(numbers[ranks.local_rank % len(numbers)] if numbers else 0))
        except CaffeError as error:
            error.where, error.hint = f"--gpu {args.gpu}", f"{error.hint} Leave --gpu out to use the CPU.".strip()
            raise
    elif not args.gpu and solver_param and solver_param.HasField("solver_mode") and solver_param.solver_mode:
        try:
            devices.set_device(solver_param.device_id + ranks.local_rank)
        except CaffeError as error:
            warn_once(f"The solver's device_id is ignored: {error.message}")
        devices.set_mode_gpu()
    devices.set_precision(precision := vars(args).get("precision", "float32"))
    if precision != "float32" and not kernels.gpu:
        devices.set_precision("float32")
        hint = "Choose a GPU with --gpu, or leave --precision out."
        raise CaffeError("the CPU computes only in float32.", where=f"--precision {precision}", hint=hint)
