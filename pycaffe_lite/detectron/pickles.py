"""Detectron's .pkl files. Reading one calls nothing that the file names, not even in numpy."""

import pickle
from typing import Any, NamedTuple

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import atomic_write
from pycaffe_lite.formats.files import HEAD_BYTES, open_input, refuse_impostor
from pycaffe_lite.support.paths import PathLike


class Checkpoint(NamedTuple):
    arrays: dict[str, np.ndarray]
    classes: list[str]  # from class 1; Detectron's own files have none


class _Recipe:
    """Stands for a numpy array or dtype, and only notes what it was to be made from."""

    arguments: Any = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Ignored(_Recipe):
    pass


def _latin1(text: str, encoding: str = "latin1") -> bytes:
    return text.encode("latin1")


def _from_buffer(content: bytes, kind: _Recipe, shape: Any, order: str) -> _Recipe:
    array = _Recipe()
    array.state = 1, shape, kind, order == "F", content
    return array


_STAND_INS: dict[str, Any] = {
    **dict.fromkeys(["numpy.ndarray", "numpy.dtype", "numpy.core.multiarray._reconstruct"], _Recipe),
    **dict.fromkeys(["numpy.core.multiarray.scalar", "__builtin__.bytes"], _Ignored),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": _latin1,
    "collections.OrderedDict": dict,
}


class _Unpickler(pickle._Unpickler):  # the C one allocates whatever size a damaged memo index asks for
    def _load_bytearray(self: Any) -> None:
        """The standard one fills the stated length with zeros before it reads."""
        self.append(self.read(int.from_bytes(self.read(8), "little")))

    dispatch = pickle._Unpickler.dispatch | {pickle.BYTEARRAY8[0]: _load_bytearray}

    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get(f"{module}.{name}".replace("numpy._core.", "numpy.core."))
        if stand_in is None:
            hint = "Only arrays and plain containers are read, so that loading weights cannot run code."
            raise CaffeError(f"this pickle names {f'{module}.{name}'!r:.200}.", hint=hint)
        return lambda *arguments: stand_in(*arguments)  # a new function, so that the file can alter nothing shared


def _array(recipe: _Recipe) -> np.ndarray:
    _, shape, kind, is_fortran, content = recipe.state
    code = {"f2": "f2", "f4": "f4", "f8": "f8", "i4": "i4", "i8": "i8", "u1": "u1", "b1": "b1"}[kind.arguments[0]]
    values = np.frombuffer(_latin1(content) if isinstance(content, str) else content, "<>"[kind.state[1] == ">"] + code)
    return values.reshape(shape, order="F" if is_fortran else "C").astype(np.float32, copy=False)


def read_checkpoint(path: PathLike) -> Checkpoint:
    with open_input(path) as file:
        refuse_impostor(file.read(HEAD_BYTES), path, "Detectron's weights")
        file.seek(0)
        try:
            content = _Unpickler(file, encoding="latin1").load()
            named = content.get("blobs", content).items()
            arrays = {str.__str__(name): _array(value) for name, value in named if type(value) is _Recipe}
            return Checkpoint(arrays, [str.__str__(name) for name in content.get("classes", ())])
        except CaffeError as error:
            error.where = str(path)
            raise
        except Exception as error:  # a damaged pickle raises whatever its opcodes run into
            message = f"this is not a Detectron .pkl, or it is damaged or cut short ({type(error).__name__})."
            raise CaffeError(message, where=path, hint="Fetch or copy it again.") from None


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """numpy's own recipe names a private module, which older versions lack."""
        if isinstance(value, np.ndarray):
            return np.ndarray, (0,), (1, value.shape, value.dtype, False, value.tobytes())
        return NotImplemented


def write_pickle(path: PathLike, content: dict[str, Any], keep_old: bool = False) -> None:
    with atomic_write(path, keep_old) as temporary, open(temporary, "wb") as file:
        pickler = _Pickler(file, protocol=2)
        pickler.fast = True  # or its memo would keep two more copies of every array
        pickler.dump(content)


def write_checkpoint(path: PathLike, checkpoint: Checkpoint, config_text: str, keep_old: bool = False) -> None:
    write_pickle(path, {"blobs": checkpoint.arrays, "cfg": config_text, "classes": checkpoint.classes}, keep_old)
