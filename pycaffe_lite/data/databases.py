"""Reading and writing LMDB and LevelDB folders as ordered (key, value) records."""

import contextlib
import importlib
import itertools
import os
import re
import shutil
import sys
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

from pycaffe_lite.errors import CaffeError, import_extra
from pycaffe_lite.support.paths import PathLike

Record = tuple[bytes, bytes]

BACKENDS = ("lmdb", "leveldb")
PLYVEL = "plyvel" if sys.version_info < (3, 12) else "plyvel_next"  # the one that has wheels
MAX_KEY_BYTES = 511  # LMDB's limit
MAX_VERIFIED_BYTES = 256 << 20  # checking a larger LMDB would delay every start by seconds
_BYTES_IN_MEMORY = 8 << 20  # between commits, and between remappings in a scan
_DATABASE_FILE = re.compile(r"(data|lock)\.mdb|CURRENT|LOCK|LOG(\.old)?|MANIFEST-\d+|\d+\.(log|ldb|sst)")
_REBUILD = "Copy or build the database again."

# The lmdb library refuses to open a file twice, and train and test nets often read the same one.
_environments: weakref.WeakValueDictionary[object, Any] = weakref.WeakValueDictionary()
_opening = threading.Lock()


class Database(ABC):
    """One reader's view of a database. The records come in byte order of their keys."""

    length: int | None = None  # LevelDB's is unknown until it has been read through
    failure: type[Exception]

    def __init__(self, path: Path) -> None:
        self.path = path
        self._position = -1
        self._landmark = 0, b""  # the last position that was sought, and its key
        self._endless: Iterator[Record] = iter(())

    @abstractmethod
    def _keys(self, start: bytes) -> Iterator[bytes]: ...

    @abstractmethod
    def _records(self, start: bytes = b"") -> Iterator[Record]: ...

    def read(self, position: int, count: int) -> list[Record]:
        """Records from a position on, wrapping at the end. Cheap when it is not far past the last call's."""
        with self._explained():
            if position != self._position:
                self._endless = self._records(self._key_at(position))
            self._position = -1
            records = list(itertools.islice(self._endless, count))
            while (found := len(records)) < count:
                self._endless = self._records()
                records.extend(itertools.islice(self._endless, count - found))
                if len(records) == found:
                    raise self._empty()
        self._position = position + count
        return records

    def scan(self) -> Iterator[Record]:
        """Every record, once."""
        with self._explained():
            yield from self._records()

    def locate(self, key: bytes) -> str:
        return f"{self.path}: record {key.decode(errors='backslashreplace')!r}"

    def _key_at(self, position: int) -> bytes:
        if self.length:
            position %= self.length
        seen, start = self._landmark if self._landmark[0] <= position else (0, b"")
        for key in self._keys(start):
            if seen == position:
                self._landmark = position, key
                return key
            seen += 1
        if not seen:
            raise self._empty()
        self.length = seen
        return self._key_at(position)

    def _empty(self) -> CaffeError:
        return CaffeError("the database is empty.", where=self.path, hint="Check the step that should have filled it.")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (self.failure, OSError) as error:
            is_open = "already open" in str(error)
            hint = "Call close() on the environment that lmdb.open() returned." if is_open else _REBUILD
            raise CaffeError(f"cannot read the database: {error}", where=self.path, hint=hint) from None


class Lmdb(Database):
    def __init__(self, path: Path) -> None:
        import lmdb

        super().__init__(path)
        self.failure = lmdb.Error
        self._file = (path / "data.mdb").absolute()
        with self._explained():
            self._environment = self._open()
            statistics = self._environment.stat()
            size = self._file.stat().st_size
            needed = (self._environment.info()["last_pgno"] + 1) * statistics["psize"]
        if size < needed:  # touching a mapped page past the file's end would kill the process
            message = f"the database is truncated: data.mdb has {size:,} of its {needed:,} bytes."
            raise CaffeError(message, where=path, hint=_REBUILD)
        self.length = statistics["entries"]
        if size <= MAX_VERIFIED_BYTES:
            self._verify()

    def _verify(self) -> None:
        """The library trusts the pages that it reads, and a damaged one can kill the process."""
        from lmdb.verify import VerifyError, verify

        try:
            # Readers never touch the list of free pages.
            problems = [problem for problem in verify(str(self._file.parent)) if "freeDB" not in problem]
        except (VerifyError, OSError) as error:
            problems = [str(error)]
        if problems:
            raise CaffeError(f"the database is damaged: {problems[0]}.", where=self.path, hint=_REBUILD)

    def _open(self) -> Any:
        import lmdb

        status = self._file.stat()
        identity = (status.st_dev, status.st_ino or self._file.resolve())
        with _opening:
            environment = _environments.get(identity)
            if environment is None:
                environment = lmdb.open(str(self._file.parent), readonly=True, lock=False)
                _environments[identity] = environment
        return environment

    def _keys(self, start: bytes) -> Iterator[bytes]:
        cursor = self._environment.begin().cursor()
        return cursor.iternext(values=False) if cursor.set_range(start) else iter(())

    def _records(self, start: bytes = b"") -> Iterator[Record]:
        cursor = self._environment.begin().cursor()
        return cursor.iternext() if cursor.set_range(start) else iter(())

    def scan(self) -> Iterator[Record]:
        # Mapped pages count as the process's memory until the file is closed, so reopen it now and then.
        self._position, self._endless = -1, iter(())  # a cursor would keep it open
        with self._explained():
            start = b""
            while start := (yield from self._scan_part(start)):
                del self._environment
                self._environment = self._open()

    def _scan_part(self, start: bytes) -> Generator[Record, None, bytes]:
        """Returns the key to go on from, which is empty at the end."""
        size = 0
        for key, value in self._records(start):
            if size > _BYTES_IN_MEMORY:
                return key
            size += len(key) + len(value)
            yield key, value
        return b""


class LevelDb(Database):
    """LevelDB locks and rewrites any folder that it opens, so it is given a scratch folder that mirrors the user's."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        plyvel = import_extra(PLYVEL, "leveldb")
        self.failure = plyvel.Error
        with self._explained(), contextlib.ExitStack() as cleanup:
            mirror = Path(tempfile.mkdtemp(prefix="leveldb-"))
            cleanup.callback(shutil.rmtree, mirror, ignore_errors=True)
            for file in path.iterdir():
                if file.suffix in (".ldb", ".sst"):  # tables hold nearly all the data, and are never changed
                    (mirror / file.name).symlink_to(file.absolute())
                elif _DATABASE_FILE.fullmatch(file.name):
                    shutil.copyfile(file, mirror / file.name)
            self._database = plyvel.DB(str(mirror), paranoid_checks=True, max_open_files=100)
            # plyvel crashes if the cycle collector takes an open iterator, so the clean-up holds on to them.
            self._iterators: set[Any] = set()
            cleanup.callback(self._iterators.clear)
            cleanup.callback(self._database.close)
            weakref.finalize(self, cleanup.pop_all().close)

    def _keys(self, start: bytes) -> Iterator[bytes]:
        return _held_in(self._iterators, self._database.iterator(start=start, include_value=False, fill_cache=False))

    def _records(self, start: bytes = b"") -> Iterator[Record]:
        return _held_in(self._iterators, self._database.iterator(start=start, verify_checksums=True, fill_cache=False))


def _held_in(iterators: set[Any], iterator: Any) -> Iterator[Any]:
    iterators.add(iterator)
    try:
        yield from iterator
    finally:
        iterators.discard(iterator)


def backend_of(path: Path) -> str | None:
    """Which kind of database a folder holds, going by its files."""
    return "lmdb" if os.path.isfile(path / "data.mdb") else "leveldb" if os.path.isfile(path / "CURRENT") else None


def open_database(path: Path) -> Database:
    if backend := backend_of(path):
        return Lmdb(path) if backend == "lmdb" else LevelDb(path)
    if not os.access(path, os.R_OK):
        raise CaffeError("cannot read the database: permission denied.", where=path)
    hint = "Name the folder that holds data.mdb (LMDB) or CURRENT (LevelDB). A list of images needs an ImageData layer."
    raise CaffeError("this is not an LMDB or LevelDB folder.", where=path, hint=hint)


def check_replaceable(path: Path, overwrite: bool) -> None:
    """Raises unless a new database may take this name."""
    try:
        names = os.listdir(path) if os.path.lexists(path) else []
    except OSError as error:
        raise CaffeError(f"cannot write a database here: {error.strerror}.", where=path) from None
    if others := [name for name in names if not _DATABASE_FILE.fullmatch(name)]:
        message = f"this folder holds {others[0]!r}, which is no part of a database."
        raise CaffeError(message, where=path, hint="Name a new folder for the database.")
    if names and not overwrite:
        raise CaffeError("the database already exists.", where=path, hint="Pass --overwrite to replace it.")


@contextlib.contextmanager
def database_writer(
    path: PathLike, backend: str = "lmdb", overwrite: bool = False
) -> Iterator[Callable[[bytes, bytes], None]]:
    """Yields `put(key, value)`. The database gets its name only once the block has ended without an error."""
    if backend not in BACKENDS:
        raise CaffeError(f"unknown database backend {backend!r}.", hint="Use lmdb or leveldb.")
    check_replaceable(Path(path), overwrite)
    final = Path(path).resolve()
    library = import_extra(PLYVEL, "leveldb") if backend == "leveldb" else importlib.import_module("lmdb")
    writer = _leveldb_writer if backend == "leveldb" else _lmdb_writer
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{final.name}.", suffix=".partial", dir=final.parent) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            with writer(library, new) as put:
                yield put
            check_replaceable(final, overwrite)
            try:
                if final.exists():
                    final.rename(old)
                new.rename(final)
            finally:
                if old.exists() and not final.exists():
                    old.rename(final)
    except (library.Error, OSError) as error:
        raise CaffeError(f"cannot write the database: {error}", where=path) from None


def write_database(path: PathLike, records: Iterable[Record], backend: str = "lmdb", overwrite: bool = False) -> int:
    """Returns the number of records."""
    count = 0
    with database_writer(path, backend, overwrite) as put:
        for key, value in records:
            put(key, value)
            count += 1
    return count


@contextlib.contextmanager
def _lmdb_writer(lmdb: Any, path: Path) -> Iterator[Callable[[bytes, bytes], None]]:
    pending: list[Record] = []
    size = 0

    def commit() -> None:
        nonlocal size
        while pending:
            try:
                with environment.begin(write=True) as transaction:
                    cursor = transaction.cursor()
                    for key, value in pending:
                        # Appending fills pages to the brim, but only takes keys that come in order.
                        if not cursor.put(key, value, append=True):
                            cursor.put(key, value)
                pending.clear()
                size = 0
            except lmdb.MapFullError:
                environment.set_mapsize(2 * environment.info()["map_size"])

    def put(key: bytes, value: bytes) -> None:
        nonlocal size
        pending.append((key, value))
        size += len(key) + len(value)
        if size > _BYTES_IN_MEMORY:
            commit()

    with lmdb.open(str(path), map_size=4 * _BYTES_IN_MEMORY, sync=False, lock=False) as environment:
        yield put
        commit()
        environment.sync(True)


@contextlib.contextmanager
def _leveldb_writer(plyvel: Any, path: Path) -> Iterator[Callable[[bytes, bytes], None]]:
    with contextlib.closing(plyvel.DB(str(path), create_if_missing=True)) as database:
        yield database.put
        database.write_batch(sync=True).write()
