"""Reading LMDB's data file, a B+ tree of pages, in the 64-bit layouts of its versions 0.9 and 1.0.

The library is used only for writing. It opens a file just once in a process, which would lock the user's script out,
and it follows a damaged page's pointers until the process dies.
"""

import contextlib
import mmap
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

_MAGIC = 0xBEEFC0DE
_BRANCH, _LEAF, _OVERFLOW = 1, 2, 4  # kinds of page
_KIND_BITS = 0x2F
_ON_OVERFLOW_PAGES = 1  # a node's flag
_NO_PAGE = 2**64 - 1
_META_PAGES = 2
_MAX_DEPTH = 32
_PAGE_SIZES = [1 << power for power in range(8, 17)]

# Magic, version, page size, the root of the free list, then the records' flags, count and root, last page, transaction.
_META = struct.Struct("=II16x I36xQ 4xH26xQQ QQ")
_NODE = struct.Struct("=IHH")  # the value's size, flags, the key's size. A branch has a page number in the first two.
_PAGE_NUMBER = struct.Struct("=Q")


class FormatError(Exception):
    """Completes the sentence "the database is ..."."""


class Layout(NamedTuple):
    version: int
    header: struct.Struct  # of a page: its number, its kind, and where its table of nodes ends
    origin: int  # the place in a page that its offsets count from
    key_padding: int  # 1 if keys are padded to an even length


_LAYOUTS = Layout(1, struct.Struct("=Q2xHH2x"), 0, 0), Layout(3, struct.Struct("=Q10xHH2x"), 24, 1)


class Commit(NamedTuple):
    """What a meta page says of the database after a transaction."""

    magic: int
    version: int
    page_size: int
    free_root: int
    flags: int
    entries: int
    root: int
    last_page: int
    transaction: int


class Leaf(NamedTuple):
    page: int
    offsets: tuple[int, ...]  # of its nodes


Entry = tuple[bytes, int, int]  # a key, and where its value starts and stops in the file


class LmdbFile:
    """The latest commit when the file was mapped. Every page number and size is checked before it is used."""

    def __init__(self, path: Path) -> None:
        with open(path, "rb") as file:
            head = file.read(_PAGE_SIZES[0])
            if len(head) < _PAGE_SIZES[0]:
                raise FormatError(f"truncated: data.mdb has {len(head)} bytes")
            self._layout, self._page_size = _identify(head)
            self.content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            if len(self.content) < _META_PAGES * self._page_size:
                raise FormatError(f"truncated: data.mdb has {len(self.content):,} bytes")
            self.commit = self._latest_commit()
            self.is_in_byte_order = not self.commit.flags
            if self.content.size() > len(self.content):  # that commit may have just made the file longer
                self.content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def release_pages(self) -> None:
        """Pages that have been read count as the process's memory, until the system is told otherwise."""
        if hasattr(mmap, "MADV_DONTNEED"):
            self.content.madvise(mmap.MADV_DONTNEED)

    def is_current(self) -> bool:
        """Whether the file is as it was."""
        return self.content.size() == len(self.content) and self._latest_commit() == self.commit

    def is_intact(self) -> bool:
        """A writer leaves the pages of the last two commits alone, and reuses older ones."""
        return self._latest_commit().transaction - self.commit.transaction in (0, 1)

    def check_length(self) -> None:
        """A sound file lacks its last pages if they were freed before they were written."""
        first_missing, end = len(self.content) // self._page_size, self.commit.last_page + 1
        if first_missing >= end:
            return
        missing = end - first_missing
        with contextlib.suppress(FormatError, ValueError, IndexError):  # the list of free pages may be cut off too
            for leaf in self._leaves(self.commit.free_root, set()):
                for _, start, stop in self._entries_on(leaf):
                    free = np.frombuffer(self.content[start:stop], np.uint64)  # a count, then page numbers
                    missing -= int(np.count_nonzero(free[1:][: free[0]] >= first_missing))
        if missing > 0:
            raise FormatError(f"truncated: data.mdb has {len(self.content):,} of its {end * self._page_size:,} bytes")

    def entries(self, skip: int = 0) -> Iterator[Entry]:
        """The records in order, but for the first `skip`."""
        count, previous = 0, b""
        for leaf in self._leaves(self.commit.root, set()):
            first, count = count, count + len(leaf.offsets)
            if count <= skip:
                continue
            for entry in self._entries_on(leaf)[max(skip - first, 0) :]:
                if entry[0] <= previous and self.is_in_byte_order:
                    raise FormatError(f"damaged: the keys on page {leaf.page} are out of order")
                previous = entry[0]
                yield entry
        if count != self.commit.entries:
            raise FormatError(f"damaged: it has {count:,} of its {self.commit.entries:,} records")

    def entries_after(self, key: bytes) -> Iterator[Entry]:
        """The records that follow a key, which is found without passing the earlier ones."""
        for leaf in self._leaves(self.commit.root, set(), key):
            yield from (entry for entry in self._entries_on(leaf) if entry[0] > key)

    def _entries_on(self, leaf: Leaf) -> list[Entry]:
        content, padding, entries = self.content, self._layout.key_padding, []
        first_node = leaf.page * self._page_size + self._layout.origin
        page_end = (leaf.page + 1) * self._page_size
        for offset in leaf.offsets:
            key_start = first_node + offset + _NODE.size
            size, flags, key_size = _NODE.unpack_from(content, first_node + offset)
            start = key_start + key_size + (key_size & padding)
            if flags > _ON_OVERFLOW_PAGES:
                raise FormatError(f"damaged, or has named databases or repeated keys, on page {leaf.page}")
            if start + (_PAGE_NUMBER.size if flags else size) > page_end:
                raise FormatError(f"damaged: a record runs past the end of page {leaf.page}")
            if flags:
                start = self._overflow_start(_PAGE_NUMBER.unpack_from(content, start)[0], size)
            entries.append((content[key_start : key_start + key_size], start, start + size))
        return entries

    def _latest_commit(self) -> Commit:
        places = (page * self._page_size + self._layout.header.size for page in range(_META_PAGES))
        first, second = (Commit(*_META.unpack_from(self.content, place)) for place in places)
        if (second.magic, second.version, second.page_size) != (_MAGIC, self._layout.version, self._page_size):
            raise FormatError("damaged: its two headers disagree")
        return second if second.transaction > first.transaction else first

    def _leaves(self, page: int, branches: set[int], from_key: bytes = b"", depth: int = 0) -> Iterator[Leaf]:
        if page == _NO_PAGE:
            return
        kind, table_end = self._header(page)
        start, origin, header_size = page * self._page_size, self._layout.origin, self._layout.header.size
        count = (origin + table_end - header_size) // 2
        if kind not in (_BRANCH, _LEAF) or count <= 0 or origin + table_end > self._page_size:
            raise FormatError(f"damaged: page {page} is no part of a tree")
        offsets = struct.unpack_from(f"={count}H", self.content, start + header_size)
        if min(offsets) < table_end or origin + max(offsets) + _NODE.size > self._page_size:
            raise FormatError(f"damaged: page {page} points outside itself")
        if kind == _LEAF:
            yield Leaf(page, offsets)
            return
        if page in branches or depth > _MAX_DEPTH:
            raise FormatError(f"damaged: its tree loops at page {page}")
        branches.add(page)
        children: list[int] = []
        for offset in offsets:
            low, high, key_size = _NODE.unpack_from(self.content, start + origin + offset)
            key_start = start + origin + offset + _NODE.size
            if from_key and self.content[key_start : key_start + key_size] <= from_key:  # this child's least key
                children.clear()
            children.append(high << 32 | low)
        for child in children:
            yield from self._leaves(child, branches, from_key, depth + 1)

    def _overflow_start(self, page: int, size: int) -> int:
        kind, _ = self._header(page)
        header_end = page * self._page_size + self._layout.header.size
        (pages,) = struct.unpack_from("=I", self.content, header_end - 4)
        if kind != _OVERFLOW or header_end + size > min((page + pages) * self._page_size, len(self.content)):
            raise FormatError(f"damaged: page {page} does not start a record of {size:,} bytes")
        return header_end

    def _header(self, page: int) -> tuple[int, int]:
        if not _META_PAGES <= page < len(self.content) // self._page_size:
            raise FormatError(f"damaged: it has no page {page}")
        number, flags, table_end = self._layout.header.unpack_from(self.content, page * self._page_size)
        if number != page:
            raise FormatError(f"damaged: page {page} has been overwritten")
        return flags & _KIND_BITS, table_end


def _identify(head: bytes) -> tuple[Layout, int]:
    """The layout and the page size, from the first meta page."""
    for layout in _LAYOUTS:
        commit = Commit(*_META.unpack_from(head, layout.header.size))
        if (commit.magic, commit.version) == (_MAGIC, layout.version) and commit.page_size in _PAGE_SIZES:
            return layout, commit.page_size
    raise FormatError("damaged, or was not written by a 64-bit LMDB 0.9 or 1.0")
