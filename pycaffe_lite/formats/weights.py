"""Weights files (.caffemodel), binary and HDF5. Only names and blobs are read: forks agree on nothing else."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats import hdf5 as h5
from pycaffe_lite.formats import wire
from pycaffe_lite.formats.atomic import atomic_write
from pycaffe_lite.formats.blobs import decode_blob, encode_blob
from pycaffe_lite.formats.pretrained import is_pretrained, read_pretrained
from pycaffe_lite.formats.wrong_file import STATE, WEIGHTS, damaged, map_snapshot, wrong_kind
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.paths import PathLike

if TYPE_CHECKING:
    import h5py

StoredLayers = Sequence[tuple[str, Sequence[np.ndarray | None]]]

MAX_HDF5_BLOBS = 4096  # in one layer

_LAYER, _OLD_LAYERS = 100, 2  # in NetParameter
_NEW, _V1, _V0 = (1, 7), (4, 6), (1, 50)  # the numbers of a layer's name and blobs
_V0_IN_V1 = 1


class SavedLayer(NamedTuple):
    name: str
    type: str
    bottoms: Sequence[str]
    tops: Sequence[str]
    blobs: list[np.ndarray]
    diffs: list[np.ndarray] | None = None
    shared: Sequence[bool] = ()  # for each blob, whether an earlier layer owns it
    settings: caffe_pb2.LayerParameter | None = None  # tools that read only the weights look for these


def read_weights(path: PathLike) -> StoredLayers:
    """The name and float32 arrays of each layer that has any. Copy the arrays: they may be views of the file.

    HDF5 holds a shared blob only under its owner. Elsewhere it is None or, at the end of a layer's list, absent.
    """
    if is_pretrained(path):
        return read_pretrained(path)
    content = map_snapshot(path, WEIGHTS)
    if h5.is_hdf5(content):
        return _read_hdf5(path)
    try:
        layers = [
            _decode_layer(value, _NEW if number == _LAYER else _V1)
            for number, kind, value in wire.fields(content)
            if number in (_LAYER, _OLD_LAYERS) and kind == wire.BYTES
        ]
        if not layers:
            raise DecodeError("it holds no layers")
    except DecodeError as error:
        raise damaged(path, WEIGHTS, error) from None
    return [(name, blobs) for name, blobs in layers if blobs]


def write_weights(
    path: PathLike, net_name: str, layers: Iterable[SavedLayer], *, hdf5: bool = False, keep_old: bool = False
) -> None:
    with atomic_write(path, keep_old) as temporary:
        if hdf5:
            with h5.writing(temporary) as file:
                _write_hdf5(file, list(layers))
        else:
            wire.write_pieces(temporary, _encode_net(net_name, layers))


def _decode_layer(message: memoryview, numbers: tuple[int, int]) -> tuple[str, list[np.ndarray]]:
    name, blobs = "", []
    for number, kind, value in wire.fields(message):
        if kind != wire.BYTES:
            continue
        if numbers == _V1 and number == _V0_IN_V1:
            return _decode_layer(value, _V0)
        if number == numbers[0]:
            name = str(value, "utf-8", "replace")
        elif number == numbers[1]:
            blobs.append(value)
    try:
        return name, [decode_blob(blob) for blob in blobs]
    except DecodeError as error:
        raise DecodeError(f"in layer {name[:200]!r}, {error}") from None


def _encode_net(name: str, layers: Iterable[SavedLayer]) -> Iterator[wire.Piece]:
    yield caffe_pb2.NetParameter(name=name).SerializeToString()
    for layer in layers:
        header = caffe_pb2.LayerParameter()
        if layer.settings is not None:
            header.CopyFrom(layer.settings)
            header.ClearField("blobs")
            header.ClearField("origin")  # a path on this machine
        header.name, header.type, header.bottom[:], header.top[:] = layer.name, layer.type, layer.bottoms, layer.tops
        pieces: list[wire.Piece] = [header.SerializePartialToString()]
        for index, blob in enumerate(layer.blobs):
            pieces += wire.nest(_NEW[1], encode_blob(blob, layer.diffs[index] if layer.diffs else None))
        yield from wire.nest(_LAYER, pieces)


def _read_hdf5(path: PathLike) -> StoredLayers:
    with h5.reading(path) as file:
        datasets = h5.datasets(file)
        if "iter" in datasets:
            raise wrong_kind(path, STATE, WEIGHTS)
        if "data" not in file or "data" in datasets:
            hint = "Caffe keeps each blob at /data/LAYER/INDEX. Is this a data set, or another framework's model?"
            raise CaffeError("this HDF5 file does not hold Caffe weights.", where=path, hint=hint)
        groups: dict[str, dict[int, np.ndarray]] = {}
        for name, dataset in datasets.items():
            group, _, index = name.rpartition("/")
            if group.startswith("data/") and h5.is_index(index):
                if int(index) >= MAX_HDF5_BLOBS:
                    raise CaffeError(f"{name} is past the limit of {MAX_HDF5_BLOBS} blobs in a layer.", where=path)
                groups.setdefault(group, {})[int(index)] = h5.read_floats(dataset)
        layers = []
        for group in sorted(groups, key=lambda group: group.startswith("data/#")):  # a name's repeats come after it
            stored_name = file[group].attrs.get("layer_name")
            name = group.removeprefix("data/") if stored_name is None else str(stored_name, "utf-8", "replace")
            layers.append((name, [groups[group].get(index) for index in range(max(groups[group]) + 1)]))
        return layers


def _write_hdf5(file: "h5py.File", layers: list[SavedLayer]) -> None:
    """Each blob goes to /data/LAYER/INDEX. A layer whose name is taken, or is no path, goes by its position."""
    data = file.create_group("data")
    taken = set()
    for position, layer in enumerate(layers):
        is_path = _is_hdf5_path(layer.name)
        if not layer.blobs:
            if is_path and "/" not in layer.name:
                data.require_group(layer.name)
            continue
        key = layer.name if is_path and layer.name not in taken else f"#{position:08}"
        taken.add(key)
        group = data.require_group(key)
        if key != layer.name:
            group.attrs["layer_name"] = np.bytes_(layer.name.encode())
        for index, blob in enumerate(layer.blobs):
            if not (layer.shared and layer.shared[index]):
                h5.write_floats(group, index, blob)
        for index, diff in enumerate(layer.diffs or ()):
            h5.write_floats(file.require_group(f"diff/{key}"), index, diff)


def _is_hdf5_path(name: str) -> bool:
    parts = name.split("/")
    return not ({"", "."} & set(parts) or re.search("^#|\0", name) or any(map(h5.is_index, parts[1:])))
