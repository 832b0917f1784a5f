"""The HDF5Data layer's source: rows of the named datasets, from a list of files, one file in memory at a time."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pycaffe_lite.data.batches import Draw, empty_batch, permutation
from pycaffe_lite.data.lists import find_listed, numbered_lines
from pycaffe_lite.data.places import located
from pycaffe_lite.errors import CaffeError, did_you_mean
from pycaffe_lite.formats import hdf5
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.tensor import Shape, check_fits

if TYPE_CHECKING:
    import h5py


class Hdf5Source:
    is_slow = True

    def __init__(
        self, path: Path, param: caffe_pb2.HDF5DataParameter, names: Sequence[str], folders: Sequence[Path]
    ) -> None:
        self.names, self.batch_size, self.shuffle = list(names), param.batch_size, param.shuffle
        self.files: list[tuple[Path, str]] = []  # each with its place in the list
        self.row_shapes: list[Shape] = []
        for number, line in numbered_lines(path, "The source is a text file that lists HDF5 files, one a line."):
            with located(f"{path}:{number}"):
                for file in _find_files(line, [*folders, path.parent]):
                    self.files.append((file.absolute(), f"{path}:{number}"))
        self.row_counts = np.array([self._count_rows(file) for file in range(len(self.files))])
        self.total = int(self.row_counts.sum())
        if not self.total:
            raise CaffeError("the listed files are empty: their datasets have no rows.", where=path)
        self.shapes = [(self.batch_size, *shape) for shape in self.row_shapes]
        self._file_order = functools.lru_cache(1)(permutation)
        self._row_order = functools.lru_cache(1)(permutation)
        self._loaded: dict[int, list[np.ndarray]] = {}

    def batch(self, seed: int, index: int) -> Sequence[np.ndarray]:
        tops = [empty_batch(shape) for shape in self.shapes]
        filled = 0
        while filled < self.batch_size:
            file, rows = self._rows_at(seed, index * self.batch_size + filled, self.batch_size - filled)
            for position, top in enumerate(tops):
                top[filled : filled + len(rows)] = self._load(file)[position][rows]
            filled += len(rows)
        return tops

    def _rows_at(self, seed: int, position: int, wanted: int) -> tuple[int, np.ndarray]:
        """A file and some of its rows. Shuffling reorders the files, and the rows within each, every epoch."""
        epoch, offset = divmod(position, self.total)
        count = len(self.files)
        files = self._file_order(count, seed, Draw.ORDER, epoch) if self.shuffle else np.arange(count)
        ends = np.cumsum(self.row_counts[files])
        slot = np.searchsorted(ends, offset, "right")
        file = int(files[slot])
        size = int(self.row_counts[file])
        first = offset - (ends[slot] - size)
        rows = np.arange(first, min(first + wanted, size))
        return file, self._row_order(size, seed, Draw.ROWS, epoch, file)[rows] if self.shuffle else rows

    def _load(self, file: int) -> list[np.ndarray]:
        if file not in self._loaded:
            self._loaded.clear()
            with self._datasets(file) as datasets:
                if len(datasets[0]) != self.row_counts[file]:
                    raise CaffeError(f"the file had {self.row_counts[file]} rows when the net was built.")
                self._loaded[file] = [dataset[()] for dataset in datasets]
        return self._loaded[file]

    def _count_rows(self, file: int) -> int:
        with self._datasets(file) as datasets:
            check_fits(sum(dataset.nbytes for dataset in datasets) // 4, "its datasets, which are read whole,")
            return len(datasets[0])

    @contextlib.contextmanager
    def _datasets(self, file: int) -> Iterator[list["h5py.Dataset"]]:
        """One for each top, checked against each other and against the first file's."""
        path, line = self.files[file]
        with located(line), hdf5.reading(path) as group, located(str(path)):
            datasets = [_numeric_dataset(group, name) for name in self.names]
            self._check_shapes([dataset.shape for dataset in datasets])
            yield datasets

    def _check_shapes(self, shapes: list[Shape]) -> None:
        self.row_shapes = self.row_shapes or [shape[1:] for shape in shapes]
        for name, shape, row_shape in zip(self.names, shapes, self.row_shapes):
            if shape[0] != shapes[0][0]:
                raise CaffeError(
                    f"dataset {name!r} has shape {shape}, but {self.names[0]!r} has {shapes[0]}.",
                    hint="The first axis counts the samples, and must be the same in every dataset.",
                )
            if shape[1:] != row_shape:
                raise CaffeError(f"dataset {name!r} has rows of shape {shape[1:]}, but the first file has {row_shape}.")


def _numeric_dataset(group: "h5py.Group", name: str) -> "h5py.Dataset":
    import h5py

    dataset = group.get(name)
    if not isinstance(dataset, h5py.Dataset):
        hint = f"Each top reads the dataset of its own name. The file has {list(group)[:20]}. "
        raise CaffeError(f"there is no dataset {name!r}.", hint=(hint + did_you_mean(name, map(str, group))).strip())
    if dataset.dtype.kind not in "fiub" or not dataset.shape:
        raise CaffeError(f"dataset {name!r} ({dataset.dtype}, shape {dataset.shape}) is not an array of numbers.")
    return dataset


def _find_files(line: str, folders: Sequence[Path]) -> list[Path]:
    """A line names one file, perhaps with spaces, or else several, as Caffe allows."""
    try:
        return [find_listed(line, folders, "HDF5 file")]
    except CaffeError as error:
        try:
            return [find_listed(word, folders, "HDF5 file") for word in line.split()]
        except CaffeError:
            raise error from None
