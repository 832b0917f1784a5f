"""Compiled kernels on disk.

numba's own cache stamps one source file, confuses closures and races between processes. Here an entry's name holds
a digest of all that went into it, and its content a checksum, so a stale, torn or damaged entry is just a miss.
"""

import contextlib
import functools
import hashlib
import os
import re
import sys
from pathlib import Path

_IMPORT = re.compile(r"^from (pycaffe_lite\.kernels[\w.]*) import \(?([\w,\s]+?)\)?$", re.MULTILINE)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


@functools.cache
def _source(module: str) -> str:
    return Path(str(sys.modules[module].__file__)).read_text("utf-8")


@functools.cache
def source_digest(module: str) -> str:
    """Covers the module, and the modules of kernels that it imports."""
    sources, pending = {}, [module]
    while pending:
        name = pending.pop()
        if name in sys.modules and name not in sources and not hasattr(sys.modules[name], "__path__"):
            sources[name] = _source(name)
            for parent, members in _IMPORT.findall(sources[name]):
                pending += [parent, *(f"{parent}.{member.strip()}" for member in members.split(","))]
    return digest(sorted(sources.items()))


def _folders() -> list[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "pycaffe_lite")]
    return [Path(__file__).parent / "__pycache__" / "kernels", Path(os.path.expanduser("~/.cache/pycaffe_lite"))]


def read(name: str, version: str) -> bytes | None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            content = (folder / f"{name}-{version}.o").read_bytes()
            if hashlib.sha256(content[32:]).digest() == content[:32]:
                return content[32:]
    return None


def write(name: str, version: str, code: bytes) -> None:
    """Replaces the entry's older versions in the first folder that can be written. With none, nothing is kept."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            for older in folder.glob(f"{name}-*.o"):
                older.unlink(missing_ok=True)
            (folder / f"{name}-{version}.o").write_bytes(hashlib.sha256(code).digest() + code)
            return
