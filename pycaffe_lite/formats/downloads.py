"""Fetching files from the web."""

import sys
from pathlib import Path

from pycaffe_lite.errors import CaffeError, import_extra


def download(url: str, folder: Path | None, hint: str, name: str | None = None, md5: str | None = None) -> Path:
    """Fetches a file unless it is there already. By default it goes in the user's cache, named after its URL."""
    pooch = import_extra("pooch", "hub")
    pooch.get_logger().setLevel("WARNING")
    try:
        folder = folder or pooch.os_cache("pycaffe_lite") / "downloads"
        return Path(pooch.retrieve(url, md5 and f"md5:{md5}", name, folder, progressbar=sys.stderr.isatty()))
    except (OSError, ValueError) as error:  # the network's errors, and a wrong checksum
        raise CaffeError(f"cannot download {url}: {error}", hint=hint) from None
