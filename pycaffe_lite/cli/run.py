"""pycaffe-lite run"""

import argparse
import os
import runpy
import sys

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.support import paths
from pycaffe_lite.support.caffe_package import import_own_caffe


def run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", metavar="SCRIPT", help="a Python file")
    parser.add_argument("arguments", metavar="ARGS", nargs="*", default=[], help="passed on as they are")


def run(args: argparse.Namespace) -> None:
    """Says what is wrong: `main` starts a script that is there before it parses anything."""
    paths.find(args.script, what="script")
    raise CaffeError("`run` comes first, and then a Python file.", hint="pycaffe-lite run SCRIPT [ARGS]")


def run_script(script: str, arguments: list[str]) -> None:
    import_own_caffe()
    sys.argv = [script, *arguments]
    if not sys.flags.safe_path:  # the first entry is our own program's folder
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    runpy.run_path(script, run_name="__main__")
