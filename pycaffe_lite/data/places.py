"""Saying which line of a list, or which record, an error came from."""

import contextlib
from collections.abc import Iterator

from pycaffe_lite.errors import CaffeError


@contextlib.contextmanager
def located(where: str) -> Iterator[None]:
    try:
        yield
    except CaffeError as error:
        error.where = ": ".join(filter(None, [where, error.where]))
        raise
