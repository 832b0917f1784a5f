"""Writing files so that no failure leaves a broken one, or harms an earlier one."""

import contextlib
import itertools
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import PathLike


@contextlib.contextmanager
def atomic_write(path: PathLike, keep_old: bool = False) -> Iterator[Path]:
    """Yields a temporary file to fill, which takes the place of `path` once it is whole and on disk.

    With `keep_old`, a file that it replaces is kept in a `replaced` folder beside it. A file that the caller has
    open for writing, as a NamedTemporaryFile is, gets the new content instead: its handle would not follow a rename.
    """
    if "\0" in os.fspath(path) or (os.path.exists(path) and not os.path.isfile(path)):
        raise CaffeError("cannot write here: this is not the name of an ordinary file.", where=path)
    final = Path(os.path.realpath(path) if os.path.islink(path) else path)
    temporary = final.parent / f".{uuid.uuid4().hex[:12]}.partial"
    try:
        temporary.touch(exist_ok=False)
        yield temporary
        if not keep_old and _is_open_for_writing(final):
            shutil.copyfile(temporary, final)
            return
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())
        if final.exists():
            with contextlib.suppress(OSError):  # some file systems have no permissions to copy
                shutil.copymode(final, temporary)
            if keep_old:
                logger.warning(f"{path} already exists: the old file is kept as {_keep(final)}")
        os.replace(temporary, final)
        _sync_folder(final.parent)
    except OSError as error:
        hint = "Check that its folder exists, can be written and has room. Any earlier file is unharmed."
        raise CaffeError(f"cannot write this file: {error.strerror or error}.", where=path, hint=hint) from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def write_file(path: PathLike, content: bytes, keep_old: bool = False) -> None:
    with atomic_write(path, keep_old) as temporary:
        temporary.write_bytes(content)


def write_lines(path: PathLike, lines: Iterable[str], keep_old: bool = False) -> None:
    """In UTF-8, but for the bytes of file names that are not."""
    with atomic_write(path, keep_old) as temporary, temporary.open("wb") as file:
        file.writelines(f"{line}\n".encode(errors="surrogateescape") for line in lines)


def check_writable(folder: PathLike) -> None:
    """Creates the folder if need be, and proves that a file can be written in it."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=Path(folder), buffering=0) as file:
            file.write(b"\0")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        hint = "Choose another folder, or change this one's permissions."
        raise CaffeError(f"cannot write in this folder: {reason}.", where=folder, hint=hint) from None


def _is_open_for_writing(path: Path) -> bool:
    """By this process, on systems that list its descriptors."""
    if sys.platform == "win32" or not (path.exists() and os.path.isdir("/dev/fd")):
        return False
    import fcntl  # Windows has none

    wanted = path.stat()
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):  # it has been closed since
            is_writable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
            if is_writable and os.path.samestat(os.fstat(descriptor), wanted):
                return True
    return False


def _keep(path: Path) -> Path:
    """Gives the file a second name in replaced/, or replaced/2/ and so on. Its first name never goes missing."""
    root = path.parent / "replaced"
    folders = itertools.chain([root], (root / str(number) for number in itertools.count(2)))
    kept = next(folder / path.name for folder in folders if not os.path.lexists(folder / path.name))
    kept.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(path, kept)
    except FileExistsError:  # another run took the name just now
        return _keep(path)
    except OSError:  # a file system without hard links
        with atomic_write(kept) as temporary:
            shutil.copyfile(path, temporary)
    return kept


def _sync_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Windows and some network file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
