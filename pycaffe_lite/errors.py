"""The one exception family for everything that a user can get wrong."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class CaffeError(Exception):
    """Says where (`file:line`, a layer, a record), what is wrong and, on a second line, the likely fix."""

    def __init__(self, message: str, *, where: object = "", hint: str = "") -> None:
        super().__init__(message)
        self.message, self.where, self.hint = message, str(where), hint

    def __str__(self) -> str:
        text = f"{self.where}: {self.message}" if self.where else self.message
        return f"{text}\n  {self.hint}" if self.hint else text


# Scripts catch the built-in types that pycaffe raises, so these errors are both.
class UnknownNameError(CaffeError, AttributeError, KeyError):
    pass


class WrongValueError(CaffeError, TypeError, ValueError):
    pass


class MissingFileError(CaffeError, RuntimeError):
    pass


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A hint that names the nearest known name, or "" if none is near, or if this one is known."""
    candidates = list(known)
    if name in candidates:  # a check that passes has its hint made too, and the search is slow
        return ""
    by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return f"Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        hint = f"Install the {extra!r} extra: pip install 'pycaffe-lite[{extra}]'"
        raise CaffeError(f"this needs the package {module!r} ({error}).", hint=hint) from None
