"""Small nets from text, and other things that tests share."""

import os
import subprocess
import sys
import sysconfig

import numpy as np

import pycaffe_lite as caffe
from pycaffe_lite.formats.prototxt import parse_net

MPIEXEC = os.path.join(sysconfig.get_path("scripts"), "mpiexec")


def inputs_text(**shapes):
    return "".join(
        f'layer {{ name: "{name}" type: "Input" top: "{name}" input_param {{ shape {{ dim: {list(shape)} }} }} }}\n'
        for name, shape in shapes.items()
    )


def layer_text(name, kind, bottoms, tops=None, settings=""):
    links = [f'bottom: "{b}"' for b in bottoms.split()] + [
        f'top: "{t}"' for t in (name if tops is None else tops).split()
    ]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(links)} {settings} }}\n'


def net_of(text, phase=caffe.TEST, **options):
    caffe.set_random_seed(0)
    return caffe.Net(parse_net(text), phase, **options)


def randomize(net, rng):
    """Parameters that keep values near 1, with valid statistics in BatchNorm."""
    for name, blobs in net.params.items():
        for blob in blobs:
            if net.layer_dict[name].type == "BatchNorm":
                blob.data[...] = rng.uniform(0.5, 1.5, blob.shape)
            else:
                blob.data[...] = rng.standard_normal(blob.shape) / np.sqrt(blob.count_from(1))


def assert_close(got, want, tolerance=1e-5, name=""):
    """Within a share of the largest magnitude."""
    want = np.asarray(want)
    assert np.shape(got) == want.shape, name
    limit = tolerance * max(np.abs(want).max(initial=0), 1e-3)
    np.testing.assert_allclose(got, want, rtol=0, atol=limit, equal_nan=False, err_msg=name)


def launch(count, *arguments):
    """Runs Python on that many ranks. MPICH ends a job that hangs."""
    command, environment = [MPIEXEC, "-n", str(count), sys.executable, *arguments], {"MPIEXEC_TIMEOUT": "200"}
    return subprocess.run(
        command, env=os.environ | environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
