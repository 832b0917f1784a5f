"""However a file is damaged, a reader gives a result or a CaffeError."""

import random

import numpy as np
import pytest

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.blobs import read_blob_file, write_blob_file
from pycaffe_lite.formats.prototxt import read_net, read_solver
from pycaffe_lite.formats.solverstate import State, read_state, write_state
from pycaffe_lite.formats.weights import SavedLayer, read_weights, write_weights
from pycaffe_lite.proto import caffe_pb2

TRIALS = 300
W = np.ones((2, 1), np.float32)
LAYERS = [SavedLayer("a/b", "T", ["x"], ["y"], [W, W[0]])] * 2
STATE = State(3, "a", 1, [W, W], caffe_pb2.ResumeState(seed=1))
NET = """input: "x" input_shape { dim: [1, - 2] } # note
layer { name: "a\\n" type: 'BatchNorm' param {} param {} param { lr_mult: 1e-2f } include < phase: TEST > }
layer: [{ clip_param { min: 0 max: 1 } }]"""
SOLVER = """solver_type: ADAM test_net_param { layers { type: DATA blobs_lr: 1 data_param { scale: 2 } } }
net_param { layers { layer { type: "padding" pad: 1 } bottom: "x" top: "y" }
            layers { layer { type: "conv" kernelsize: 3 } bottom: "y" } }"""

FORMATS = {
    "net": (lambda path: path.write_text(NET), read_net),
    "solver": (lambda path: path.write_text(SOLVER), read_solver),
    "weights": (lambda path: write_weights(path, "n", LAYERS), read_weights),
    "hdf5 weights": (lambda path: write_weights(path, "n", LAYERS, hdf5=True), read_weights),
    "state": (lambda path: write_state(path, STATE), read_state),
    "hdf5 state": (lambda path: write_state(path, STATE, hdf5=True), read_state),
    "blob": (lambda path: write_blob_file(path, W), read_blob_file),
}


def mutate(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        if rng.random() < 0.6:
            content[at : at + 1] = rng.choice([rng.randbytes(1), content[other : other + 1], b"\xff"])
        else:
            content[at : at + rng.randrange(9)] = content[other : other + rng.randrange(20)]
    return content


@pytest.mark.parametrize("name", FORMATS)
def test_only_our_errors_come_out(tmp_path, name):
    write, read = FORMATS[name]
    write(tmp_path / "whole")
    read(tmp_path / "whole")
    content, rng, refused = (tmp_path / "whole").read_bytes(), random.Random(1), 0
    for trial in range(TRIALS):
        path = tmp_path / str(trial)
        path.write_bytes(mutate(content, rng))
        try:
            read(path)
        except CaffeError as error:
            assert str(path) in error.where
            refused += 1
    assert refused > TRIALS // 10
