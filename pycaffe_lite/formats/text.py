"""The one place where users' text files are decoded."""

import io

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.files import open_input
from pycaffe_lite.support.paths import PathLike

_CHUNK = 1 << 20


def read_text(path: PathLike, *, limit: int = 1 << 31, binary_hint: str = "") -> str:
    """A UTF-8 file's text, with no byte-order mark and every line end as "\\n". Split it on "\\n", not by splitlines().

    Bytes that are not UTF-8 become surrogates: harmless in a comment, and the same bytes again in a file name.
    A file of more than `limit` characters is refused.
    """
    chunks = []
    with open_input(path) as file, io.TextIOWrapper(file, "utf-8-sig", "surrogateescape") as text:
        while chunk := text.read(_CHUNK):
            if "\0" in chunk:
                hint = f"{binary_hint} If it is text, save it as UTF-8.".lstrip()
                raise CaffeError("this is not UTF-8 text: it is binary, or UTF-16.", where=path, hint=hint)
            chunks.append(chunk)
            if (len(chunks) - 1) * _CHUNK + len(chunk) > limit:
                raise CaffeError(f"this file is longer than the limit of {limit:,} characters.", where=path)
    return "".join(chunks)
