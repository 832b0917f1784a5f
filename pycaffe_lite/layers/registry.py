"""Finding a layer's class from its type name."""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from typing import TypeVar

from pycaffe_lite import layers
from pycaffe_lite.errors import CaffeError, did_you_mean
from pycaffe_lite.formats.forks import fork_hint
from pycaffe_lite.layers.base import Layer
from pycaffe_lite.proto import caffe_pb2

LayerClass = TypeVar("LayerClass", bound=type[Layer])

_classes: dict[str, type[Layer]] = {}


def register(*names: str) -> Callable[[LayerClass], LayerClass]:
    """A class decorator. The type name is the class's own, unless others are given."""

    def add(cls: LayerClass) -> LayerClass:
        _classes.update(dict.fromkeys(names or [cls.__name__], cls))
        return cls

    return add


@functools.cache
def layer_classes() -> dict[str, type[Layer]]:
    """Every module of this package registers its layers when it is imported."""
    for module in pkgutil.walk_packages(layers.__path__, f"{layers.__name__}."):
        importlib.import_module(module.name)
    return _classes


def layer_type_list() -> list[str]:
    return sorted(layer_classes())


def layer_class(param: caffe_pb2.LayerParameter) -> type[Layer]:
    if param.type not in layer_classes():
        hints = fork_hint(param.type), did_you_mean(param.type, _classes), "`register_layer` adds a type of your own."
        message = f"layer {param.name!r} has the unknown type {param.type!r}."
        raise CaffeError(message, where=param.origin, hint=" ".join(filter(None, hints)))
    return _classes[param.type]
