"""Weights, solver states and blobs, judged by protobuf's own encoder and decoder, and by h5py."""

import gzip
import os
import struct
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pytest
from numpy.testing import assert_equal

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.blobs import array_to_blob, blob_to_array, read_blob_file, write_blob_file
from pycaffe_lite.formats.solverstate import State, read_state, write_state
from pycaffe_lite.formats.weights import SavedLayer, read_weights, write_weights
from pycaffe_lite.proto.caffe_pb2 import FLOAT16, BlobProto, NetParameter, ResumeState, SolverState

W = np.arange(6, dtype=np.float32).reshape(2, 3)
SCALAR = np.array(7, np.float32)
BLOB = BlobProto(shape={"dim": [2, 3]}, data=range(6))
OLD_BLOB = BlobProto(num=1, channels=1, height=2, width=3, data=range(6))
NET = NetParameter(name="n", layer=[{"name": "relu"}, {"name": "fc", "blobs": [BLOB]}]).SerializeToString()
STATE = SolverState(iter=4, learned_net="a.caffemodel", history=[BLOB], current_step=1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved é"


def field(tag, content):
    return tag + bytes([len(content)]) + content


def with_blob(blob):
    return field(b"\xa2\x06", field(b"\x0a", b"fc") + field(b"\x3a", blob))


def layer(name, *blobs, **others):
    return SavedLayer(name, "Type", ["x"], ["y"], list(blobs), **others)


SHAPE = BlobProto(shape={"dim": [2, 3]}).SerializeToString()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (NET, W),
        (NetParameter(layers=[{"name": "fc", "blobs": [OLD_BLOB]}]).SerializeToString(), W[None, None]),
        (NetParameter(layers=[{"layer": {"name": "fc", "blobs": [OLD_BLOB]}}]).SerializeToString(), W[None, None]),
        (with_blob(SHAPE + BlobProto(double_data=range(6)).SerializeToString()), W),
        (
            with_blob(SHAPE + BlobProto(raw_data_type=FLOAT16, raw_data=W.astype("<f2").tobytes()).SerializeToString()),
            W,
        ),
        (with_blob(SHAPE + b"".join(b"\x2d" + struct.pack("<f", value) for value in range(6))), W),
        (with_blob(field(b"\x2a", W[0].tobytes()) + SHAPE + field(b"\x2a", W[1].tobytes())), W),
        # A fork's own use of embed_param's number, which is no valid message.
        (field(b"\xa2\x06", field(b"\xca\x08", b"\xff") + with_blob(BLOB.SerializeToString())[3:]), W),
    ],
    ids=["new", "v1", "v0", "doubles", "nvcaffe", "unpacked", "two runs", "fork"],
)
def test_every_binary_form_is_read(path, content, expected):
    path.write_bytes(content)
    [(name, [array])] = read_weights(path)
    assert name == "fc"
    assert_equal(array, expected, strict=True)


def test_protobuf_reads_what_we_write(path):
    write_weights(path, "n", [layer("fc", np.asfortranarray(W), SCALAR, diffs=[-W, SCALAR]), layer("relu")])
    blobs = [
        {"shape": {"dim": [2, 3]}, "data": range(6), "diff": (-W).ravel()},
        {"shape": {}, "data": [7], "diff": [7]},
    ]
    common = {"type": "Type", "bottom": ["x"], "top": ["y"]}
    expected = NetParameter(name="n", layer=[{"name": "fc", "blobs": blobs, **common}, {"name": "relu", **common}])
    assert NetParameter.FromString(path.read_bytes()) == expected


def test_hdf5_has_caffes_layout(path):
    layers = [layer("a", W.T, SCALAR), layer("relu"), layer("b", W.T, W, diffs=[W.T, -W], shared=[True, False])]
    write_weights(path, "n", layers, hdf5=True)
    with h5py.File(path) as file:
        assert {name: list(group) for name, group in file["data"].items()} == {"a": ["0", "1"], "b": ["1"], "relu": []}
        assert_equal(file["data/a/0"][()], W.T, strict=True)
        assert_equal(file["diff/b/1"][()], -W)
    assert_equal(read_weights(path), [("a", [W.T, SCALAR]), ("b", [None, W])])


@pytest.mark.parametrize("hdf5", [False, True])
def test_awkward_and_repeated_names_come_back(path, hdf5):
    names = ["a/b", "a", "a/0", "a", "", "/", ".", "a//b", "#00000003", "é 层", "a/b", "a", "0"]
    write_weights(path, "n", [layer(name, W + i) for i, name in enumerate(names)], hdf5=hdf5)
    found = [(name, blobs[0][0, 0]) for name, blobs in read_weights(path)]
    assert sorted(found, key=lambda item: item[0]) == sorted((name, i) for i, name in enumerate(names))


def test_binary_weights_are_copied_one_blob_at_a_time_and_read_with_no_copy(path):
    blob = np.ones((512, 512), np.float32).T
    tracemalloc.start()
    write_weights(path, "n", [layer("fc", blob, blob, blob, blob)])
    [(_, arrays)] = read_weights(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * blob.nbytes
    assert_equal(arrays, [blob] * 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (NET[:-5], "truncated"),
        (b"\0" * 100, "damaged"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        (b"\n<!DOCTYPE html>\n", "web page"),
        (gzip.compress(NET, mtime=0), "archive"),
        (b'name: "n"\nlayer { }', "swapped"),
        (STATE.SerializeToString(), "is a solver state"),
        (OLD_BLOB.SerializeToString(), "mean image"),
        (with_blob(SHAPE), r"layer 'fc', a blob of shape \(2, 3\) holds 0"),
        (b"\x89HDF\r\n\x1a\n" + bytes(20), "truncated"),
    ],
)
def test_bad_weights_are_explained(path, content, message):
    path.write_bytes(content)
    with pytest.raises(CaffeError, match=f"(?s)saved é: .*{message}"):
        read_weights(path)


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [("data/fc/0", (1 << 20, 1 << 20), "lacks the values"), ("data/fc/999999", (), "limit"), ("data", (), "not hold")],
)
def test_bad_hdf5_weights_are_refused_before_allocating(path, name, shape, message):
    with h5py.File(path, "w") as file:
        file.create_dataset(name, shape, "f4")
    with pytest.raises(CaffeError, match=message):
        read_weights(path)


@pytest.mark.parametrize("hdf5", [False, True])
@pytest.mark.parametrize("resume", [None, ResumeState(seed=2**63, recent_losses=[0.1], layer=[{"blobs": [BLOB]}])])
def test_states_come_back(path, hdf5, resume):
    history = [W.T + i for i in range(12)] + [SCALAR]
    write_state(path, State(4, "é.caffemodel", 1, history, resume), hdf5=hdf5)
    state = read_state(path)
    assert (state.iteration, state.learned_net, state.current_step, state.resume) == (4, "é.caffemodel", 1, resume)
    assert_equal(state.history, history)


def test_states_have_caffes_layout(path):
    state = State(4, "a.caffemodel", 1, [W])
    write_state(path, state)
    assert SolverState.FromString(path.read_bytes()) == STATE
    write_state(path, state, hdf5=True)
    with h5py.File(path) as file:
        assert (file["iter"][0], file["current_step"][0], file["learned_net"][()]) == (4, 1, b"a.caffemodel")
        assert_equal(file["history/0"][()], W)


@pytest.mark.parametrize("hdf5", [False, True])
def test_weights_and_states_are_told_apart(path, hdf5):
    write_weights(path, "n", [layer("fc", W)], hdf5=hdf5)
    with pytest.raises(CaffeError, match=r"(?s)this is a weights file.*--weights"):
        read_state(path)
    write_state(path, State(0, "a", 0, [W]), hdf5=hdf5)
    with pytest.raises(CaffeError, match=r"(?s)this is a solver state.*--snapshot"):
        read_weights(path)


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
@pytest.mark.parametrize("hdf5", [False, True])
def test_a_full_disk_is_a_clean_error_and_leaves_nothing(tmp_path, hdf5):
    script = f"""
import resource, numpy
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.solverstate import State, write_state
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try:
    write_state({str(tmp_path / "snap")!r}, State(1, "a", 0, [numpy.ones(9000)] * 9), hdf5={hdf5})
except CaffeError as error:
    print(error)
"""
    run = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stderr, os.listdir(tmp_path)) == (0, "", [])
    assert "snap: cannot write this file: File too large" in run.stdout


def test_blobs_convert_both_ways():
    assert array_to_blob(W.astype(float)) == BLOB
    assert_equal(blob_to_array(OLD_BLOB), W[None, None], strict=True)
    assert_equal(blob_to_array(array_to_blob(W.T, -W.T), diff=True), -W.T, strict=True)
    for array in (SCALAR, W[:0]):
        assert_equal(blob_to_array(array_to_blob(array)), array, strict=True)
    with pytest.raises(CaffeError, match="holds 0 values"):
        blob_to_array(BLOB, diff=True)


def test_mean_files_use_the_old_dims(path):
    write_blob_file(path, W)
    assert BlobProto.FromString(path.read_bytes()) == OLD_BLOB
    assert_equal(read_blob_file(path), W[None, None], strict=True)
    path.write_bytes(NET)
    with pytest.raises(CaffeError, match="not a BlobProto"):
        read_blob_file(path)
