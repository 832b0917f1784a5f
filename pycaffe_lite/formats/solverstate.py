"""Solver states (.solverstate), binary and HDF5, in the forms that Caffe reads and writes."""

import dataclasses
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from pycaffe_lite.formats import hdf5 as h5
from pycaffe_lite.formats import wire
from pycaffe_lite.formats.atomic import atomic_write
from pycaffe_lite.formats.blobs import decode_blob, encode_blob
from pycaffe_lite.formats.wrong_file import STATE, WEIGHTS, damaged, map_snapshot, wrong_kind
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.paths import PathLike

if TYPE_CHECKING:
    import h5py

Scalar = TypeVar("Scalar", int, bytes)

_ITER, _LEARNED_NET, _HISTORY, _CURRENT_STEP, _RESUME = (
    caffe_pb2.SolverState.DESCRIPTOR.fields_by_name[name].number
    for name in ("iter", "learned_net", "history", "current_step", "resume")
)


@dataclasses.dataclass
class State:
    iteration: int
    learned_net: str
    current_step: int
    history: list[np.ndarray]
    resume: caffe_pb2.ResumeState | None = None  # None in a state that Caffe wrote


def read_state(path: PathLike) -> State:
    """Copy the history: its arrays may be views of the file."""
    content = map_snapshot(path, STATE)
    try:
        state = _read_hdf5(path) if h5.is_hdf5(content) else _decode(content)
        if not all(0 <= count < 1 << 31 for count in (state.iteration, state.current_step)):
            raise DecodeError("it has no valid count of iterations")
    except DecodeError as error:
        raise damaged(path, STATE, error) from None
    return state


def write_state(path: PathLike, state: State, *, hdf5: bool = False, keep_old: bool = False) -> None:
    with atomic_write(path, keep_old) as temporary:
        if hdf5:
            with h5.writing(temporary) as file:
                _write_hdf5(file, state)
        else:
            wire.write_pieces(temporary, _encode(state))


def _decode(content: memoryview) -> State:
    state = State(-1, "", 0, [])
    for number, kind, value in wire.fields(content):
        if (number, kind) == (_ITER, wire.VARINT):
            state.iteration = wire.integer(value)
        elif (number, kind) == (_LEARNED_NET, wire.BYTES):
            state.learned_net = str(value, "utf-8", "surrogateescape")
        elif (number, kind) == (_HISTORY, wire.BYTES):
            state.history.append(decode_blob(value))
        elif (number, kind) == (_CURRENT_STEP, wire.VARINT):
            state.current_step = wire.integer(value)
        elif (number, kind) == (_RESUME, wire.BYTES):
            state.resume = caffe_pb2.ResumeState.FromString(bytes(value))
    return state


def _encode(state: State) -> Iterator[wire.Piece]:
    # The history goes last: wherever the file is then cut short, too little of it is left to pass for whole.
    header = caffe_pb2.SolverState(iter=state.iteration, current_step=state.current_step, resume=state.resume)
    yield header.SerializeToString()
    yield from wire.nest(_LEARNED_NET, [os.fsencode(state.learned_net)])
    for array in state.history:
        yield from wire.nest(_HISTORY, encode_blob(array))


def _read_hdf5(path: PathLike) -> State:
    with h5.reading(path) as file:
        datasets = h5.datasets(file)
        if "iter" not in datasets:
            raise wrong_kind(path, WEIGHTS if "data" in file and "data" not in datasets else "other HDF5 data", STATE)

        def value(name: str, kinds: str, default: Scalar) -> Scalar:
            return h5.read_array(datasets[name], kinds).item() if name in datasets else default

        learned_net = str(value("learned_net", "S", b""), "utf-8", "surrogateescape")
        count = sum(name.startswith("history/") for name in datasets)
        history = [h5.read_floats(datasets[f"history/{index}"]) for index in range(count)]
        state = State(value("iter", "iu", -1), learned_net, value("current_step", "iu", 0), history)
        if "resume" in datasets:
            state.resume = caffe_pb2.ResumeState.FromString(h5.read_array(datasets["resume"], "u").tobytes())
        return state


def _write_hdf5(file: "h5py.File", state: State) -> None:
    file["iter"] = np.array([state.iteration], np.int32)
    file["current_step"] = np.array([state.current_step], np.int32)
    learned_net = os.fsencode(state.learned_net)
    file["learned_net"] = np.array(learned_net, f"S{len(learned_net) + 1}")  # Caffe reads it as a C string
    history = file.create_group("history")
    for index, array in enumerate(state.history):
        h5.write_floats(history, index, array)
    if state.resume is not None:
        file["resume"] = np.frombuffer(state.resume.SerializeToString(), np.uint8)
