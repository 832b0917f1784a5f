"""Making `import caffe` give our package, though a checkout of Caffe may come first on the path."""

import importlib.util
import sys
from importlib.machinery import PathFinder
from pathlib import Path


def import_own_caffe() -> None:
    """Imports the `caffe` that was installed beside `pycaffe_lite`, unless one has been imported already."""
    if "caffe" in sys.modules:
        return
    spec = PathFinder.find_spec("caffe", [str(Path(__file__).parents[2])])
    if spec and spec.loader:
        sys.modules["caffe"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
