"""The built-in layers, one module a family. `base.Layer` says how to write one.

The package is also NetSpec's `L`: `layers.Convolution(n.data, num_output=20)` makes a layer's description.
"""

import importlib.util
from collections.abc import Callable
from typing import Any

from pycaffe_lite import net_spec


def __getattr__(name: str) -> Callable[..., Any]:
    if name.startswith("_") or importlib.util.find_spec(f"{__name__}.{name}"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(net_spec.layers, name)
