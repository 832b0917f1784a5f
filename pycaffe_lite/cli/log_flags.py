"""glog's flags and variables, which every one of Caffe's programs takes."""

import argparse
import contextlib
import getpass
import os
import platform
import time
from collections.abc import Iterator
from pathlib import Path

from pycaffe_lite.cli import options
from pycaffe_lite.support.log import glog_level, glog_variable, log_to_file, logger, minimum_level, standard_error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """They are left out of each command's help, which they would swamp."""
    hidden = argparse.SUPPRESS
    parser.add_argument("--log_dir", default=glog_variable("log_dir"), help=hidden)
    parser.add_argument("--minloglevel", type=int, help=hidden)
    parser.add_argument("--stderrthreshold", type=int, default=2, help=hidden)
    for flag in "--logtostderr", "--alsologtostderr", "--colorlogtostderr", "--stop_logging_if_full_disk":
        options.add_switch(parser, flag, hidden)
    parser.set_defaults(alsologtostderr=True, logtostderr=glog_variable("logtostderr").startswith(tuple("tTyY1")))
    parser.add_argument("-v", "--v", "--vmodule", "--logbufsecs", "--logbuflevel", "--max_log_size", help=hidden)


@contextlib.contextmanager
def applied(args: argparse.Namespace) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.callback(standard_error.setLevel, standard_error.level)
        if args.minloglevel is not None:
            standard_error.setLevel(glog_level(args.minloglevel))
        if args.log_dir and not args.logtostderr:
            try:
                stack.enter_context(_glog_file(Path(args.log_dir)))
            except OSError as error:  # as in Caffe, the command goes on
                logger.warning(f"Cannot write a log in {args.log_dir!r}: {error.strerror}.")
            else:
                if not args.alsologtostderr:
                    standard_error.setLevel(max(minimum_level(), glog_level(args.stderrthreshold)))
        yield


@contextlib.contextmanager
def _glog_file(folder: Path) -> Iterator[None]:
    """The file has glog's name, by which scripts find it. `caffe.INFO` links to the latest one."""
    folder.mkdir(parents=True, exist_ok=True)
    name = f"caffe.{platform.node()}.{_user()}.log.INFO.{time.strftime('%Y%m%d-%H%M%S')}.{os.getpid()}"
    with log_to_file(folder / name, minimum_level()):
        link = folder / "caffe.INFO"
        with contextlib.suppress(OSError):  # not every file system has links
            if link.is_symlink():
                link.unlink()
            link.symlink_to(name)
        yield


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
