"""Well-known data sets, fetched or found on disk, as train and test LMDBs like those of Caffe's examples."""

import hashlib
import os
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pycaffe_lite.data.databases import check_replaceable, write_database
from pycaffe_lite.data.idx import read_idx_pair
from pycaffe_lite.data.images import read_bytes
from pycaffe_lite.data.imageset import with_progress
from pycaffe_lite.data.records import raw_record
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.downloads import download
from pycaffe_lite.support.log import logger

Fetch = Callable[[str], Path]  # from a published file's name to its place on disk
Split = tuple[np.ndarray, np.ndarray]  # images and labels

_CIFAR_ARCHIVE = "cifar-10-binary.tar.gz"
_CIFAR_BATCHES = [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]
_CIFAR_RECORD = 1 + 3 * 32 * 32  # a label, then the red, green and blue planes


def _read_mnist(folder: Path, fetch: Fetch) -> Iterator[Split]:
    def find_or_fetch(name: str) -> Path:
        return folder / name if os.path.isfile(folder / name) else fetch(f"{name}.gz")

    for prefix in ("train", "t10k"):
        find_or_fetch(f"{prefix}-labels-idx1-ubyte")
        yield read_idx_pair(find_or_fetch(f"{prefix}-images-idx3-ubyte"))


def _read_cifar10(folder: Path, fetch: Fetch) -> Iterator[Split]:
    for place in (folder, folder / "cifar-10-batches-bin"):
        if all(os.path.isfile(place / name) for name in _CIFAR_BATCHES):
            contents = {name: read_bytes(place / name) for name in _CIFAR_BATCHES}
            break
    else:
        place = fetch(_CIFAR_ARCHIVE)
        contents = _read_cifar_archive(place)
    for name in _CIFAR_BATCHES:
        if not contents.get(name) or len(contents[name]) % _CIFAR_RECORD:
            raise CaffeError(f"{name} is missing or truncated.", where=place, hint="Download CIFAR-10 again.")
    for names in (_CIFAR_BATCHES[:-1], _CIFAR_BATCHES[-1:]):
        rows = np.frombuffer(b"".join(map(contents.pop, names)), np.uint8).reshape(-1, _CIFAR_RECORD)
        yield rows[:, 1:].reshape(-1, 3, 32, 32), rows[:, 0]


def _read_cifar_archive(path: Path) -> dict[str, bytes]:
    contents = {}
    try:
        with tarfile.open(path, "r|gz") as archive:
            for member in archive:
                name = member.name.rpartition("/")[2]
                is_batch = name in _CIFAR_BATCHES and member.isfile() and member.size <= 10_000 * _CIFAR_RECORD
                if is_batch and (file := archive.extractfile(member)):
                    contents[name] = file.read()
    except (tarfile.TarError, OSError, EOFError, zlib.error) as error:
        raise CaffeError(f"the archive is damaged: {error}", where=path, hint="Delete it and try again.") from None
    return contents


class Dataset(NamedTuple):
    read: Callable[[Path, Fetch], Iterator[Split]]
    url: str
    md5: dict[str, str]


DATASETS = {
    "mnist": Dataset(
        _read_mnist,
        "https://ossci-datasets.s3.amazonaws.com/mnist",
        {
            "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "fashion-mnist": Dataset(
        _read_mnist,
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
        {
            "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
        },
    ),
    "cifar10": Dataset(
        _read_cifar10, "https://www.cs.toronto.edu/~kriz", {_CIFAR_ARCHIVE: "c32a1d4ab5d03f1284b67883e8d87530"}
    ),
}


def build_dataset(
    name: str, folder: Path, *, source: Path | None = None, url: str = "", overwrite: bool = False
) -> dict[Path, int]:
    """Writes NAME_train_lmdb and NAME_test_lmdb in `folder`, and returns how many images each holds.

    The published files are taken from `source` if it is given. Otherwise those not in `folder` are downloaded to it.
    """
    dataset = DATASETS[name]
    outputs = [folder / f"{name.replace('-', '_')}_{split}_lmdb" for split in ("train", "test")]
    for output in outputs:
        check_replaceable(output, overwrite)

    def fetch(file: str) -> Path:
        path = (source or folder) / file
        if os.path.isfile(path):
            _warn_if_not_published(path, name)
        elif source:
            raise CaffeError(f"{str(path)!r} does not exist.", hint=f"It is published at {dataset.url}/{file}")
        else:
            _download(f"{(url or dataset.url).rstrip('/')}/{file}", dataset.md5[file], path)
        return path

    counts = {}
    for output, (images, labels) in zip(outputs, list(dataset.read(source or folder, fetch))):
        records = ((b"%08d" % row, raw_record(images[row], label)) for row, label in enumerate(labels.tolist()))
        counts[output] = write_database(output, with_progress(records, len(images)), overwrite=overwrite)
    return counts


def _warn_if_not_published(path: Path, name: str) -> None:
    """Only a warning, since gzipping a file again changes its sum. MNIST and Fashion-MNIST share their file names."""
    digest = hashlib.md5(read_bytes(path), usedforsecurity=False).hexdigest()
    for other, dataset in DATASETS.items():
        if other != name and dataset.md5.get(path.name) == digest:
            raise CaffeError(f"this file is from {other}, not {name}.", where=path, hint="Give each its own folder.")
    if digest != DATASETS[name].md5[path.name]:
        logger.warning(f"{path} does not have the published file's checksum. Using it as it is.")


def _download(url: str, md5: str, path: Path) -> None:
    hint = f"Try again, name a mirror with --url, or put the file in {str(path.parent)!r} yourself."
    download(url, path.parent, hint, path.name, md5)
