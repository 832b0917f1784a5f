"""Layers that users write: classes in Python, and formulas that run compiled."""

import importlib
import sys
from collections.abc import Callable, Sequence

from pycaffe_lite.kernels.scalar import Value
from pycaffe_lite.layers.activations import Pointwise
from pycaffe_lite.layers.base import MANY, Blobs, Flags, Layer, Phase, UserLayer
from pycaffe_lite.layers.registry import layer_classes, register
from pycaffe_lite.support.caffe_package import import_own_caffe


@register()
class Python(Layer):
    """Runs the class `layer` of the Python module `module`, which is imported: trust it as you would any code."""

    bottoms = tops = 0, MANY
    on_host = in_place = leaves_tops = True
    user_class: type[UserLayer] | None = None

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        cls = self.user_class or self._import()
        # pycaffe passes the layer's message to a class that has a constructor of its own.
        self.user = cls() if cls.__init__ is object.__init__ or _takes_nothing(cls) else cls(self.param)  # type: ignore[call-arg]
        self.user.type, self.user.phase, self.user.blobs = self.type, Phase(self.phase), self.blobs
        self.user.param_str = self.user.param_str_ = self.param.python_param.param_str
        self.overwrites = [a == b for a, b in zip(self.param.bottom, self.param.top)]
        self.needs_bottom = not any(self.overwrites)
        self.user.setup(bottom, top)

    def _import(self) -> type[UserLayer]:
        param = self.param.python_param
        self.require(param.module and param.layer, "python_param needs both a module and a layer.")
        import_own_caffe()
        folders = ["", *map(str, self.folders)]
        sys.path += folders
        try:
            module = importlib.import_module(param.module) if not param.module.startswith(".") else None
        except ModuleNotFoundError as error:
            if not f"{param.module}.".startswith(f"{error.name}."):
                raise  # something that the user's module imports
            module = None
        finally:
            for folder in folders:
                del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]
        self.require(module, f"there is no module {param.module!r}.", "Put it beside the prototxt, or on PYTHONPATH.")
        cls = getattr(module, param.layer, None)
        if not (isinstance(cls, type) and issubclass(cls, UserLayer)):
            raise self.error(f"module {param.module!r} has no subclass of caffe.Layer named {param.layer!r}.")
        return cls

    def _as_declared(self, bottom: Blobs, top: Blobs) -> Blobs:
        """In place, the user's code gets one blob as bottom and top, even if the plan keeps the input apart."""
        return [top[i] if i < len(self.overwrites) and self.overwrites[i] else x for i, x in enumerate(bottom)]

    def take_inputs(self, bottom: Blobs, top: Blobs) -> None:
        for x, y in zip(bottom, self._as_declared(bottom, top)):
            if x is not y:
                y.reshape(*x.shape)
                y.write(x.read())

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.user.reshape(self._as_declared(bottom, top), top)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.user.forward(self._as_declared(bottom, top), top)

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self.user.backward(top, propagate_down, self._as_declared(bottom, top))


def _takes_nothing(cls: type) -> bool:
    return cls.__init__.__code__.co_argcount == 1  # type: ignore[misc]


def register_layer(name: str, cls: type[UserLayer]) -> None:
    """Makes `type: name` run a subclass of `Layer`. Its settings come in `python_param { param_str: ... }`."""
    layer_classes()[name] = type(name, (Python,), {"user_class": cls, "__doc__": cls.__doc__})


def register_formula(name: str, function: Callable[..., Value], gradient: Callable[..., Value]) -> None:
    """Makes `type: name` a compiled pointwise layer: y = function(x, *c), and dx = gradient(x, dy, *c).

    Both are written with `pycaffe_lite.scalar`. The constants c are the numbers in the layer's `param_str`.
    """

    def constants(layer: Layer) -> Sequence[float]:
        text, count = layer.param.python_param.param_str, function.__code__.co_argcount - 1
        try:
            numbers = [float(word) for word in text.replace(",", " ").split()]
        except ValueError:
            numbers = None
        if numbers is None or len(numbers) != count:
            raise layer.error(f"python_param.param_str must hold {count} numbers, and is {text!r}.")
        return numbers

    members = {"function": function, "gradient": gradient, "constants": constants, "__doc__": function.__doc__}
    layer_classes()[name] = type(name, (Pointwise,), members)
