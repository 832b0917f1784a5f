"""Fetching files from the web."""

import contextlib
import re
import sys
from pathlib import Path

from pycaffe_lite.errors import CaffeError, import_extra
from pycaffe_lite.formats.files import HEAD_BYTES, is_text, open_input

_TEXT_PICKLE = re.compile(rb"\(d|ccollections\n")  # protocol 0, the only text that is ever wanted


def download(url: str, folder: Path | None, hint: str, name: str | None = None, md5: str | None = None) -> Path:
    """Fetches a file unless it is there already. By default it goes in the user's cache, named after its URL."""
    pooch = import_extra("pooch", "hub")
    pooch.get_logger().setLevel("WARNING")
    try:
        folder = folder or pooch.os_cache("pycaffe_lite") / "downloads"
        path = Path(pooch.retrieve(url, md5 and f"md5:{md5}", name, folder, progressbar=sys.stderr.isatty()))
    except (OSError, ValueError) as error:  # the network's errors, and a wrong checksum
        raise CaffeError(f"cannot download {url}: {error}", hint=hint) from None
    if not md5:  # a file with the wrong checksum is never kept
        discard_web_page(path, url, hint)
    return path


def discard_web_page(path: Path, source: str, hint: str) -> None:
    """Deletes a download and raises if it is a server's message, which in a cache would hide the real file for good."""
    with open_input(path) as file:
        head = file.read(HEAD_BYTES)
    if not is_text(head) or _TEXT_PICKLE.match(head):
        return
    for name in path.resolve(), path:  # Hugging Face's cache has a link to the file
        with contextlib.suppress(OSError):  # a read-only cache
            name.unlink()
    found = f"a web page or other text, {head[:80].decode(errors='replace')!r}" if head else "an empty file"
    raise CaffeError(f"cannot download {source}: the server sent {found}.", hint=hint)
