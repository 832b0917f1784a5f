"""Ctrl-C can come at any line. Running the interrupted code again must give what it would have given."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.helpers import inputs_text, layer_text, net_of

CONV = 'convolution_param { num_output: 2 kernel_size: 2 weight_filler { type: "gaussian" } bias_filler { value: 1 } }'
TEXT = inputs_text(x=(1, 2, 3, 3)) + layer_text("y", "Convolution", "x", settings=CONV)
X = np.arange(18.0).reshape(1, 2, 3, 3)
STATEFUL = {"tensor.py", "storage.py", "user_array.py", "segments.py", "plan.py", "recording.py", "fillers.py"}


def interrupt_at(count, action):
    """Raises before that many distinct lines of the stateful modules have run. Returns the error, if it came."""
    seen = set()

    def trace(frame, event, argument):
        name = Path(frame.f_code.co_filename).name
        if name not in STATEFUL:
            return None
        # Python delivers no signal between a `with` block's end and its __exit__, which is traced as the same line.
        if event == "line" and (place := (name, frame.f_lineno)) not in seen:
            seen.add(place)
            if len(seen) == count:
                raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt as error:
        return error
    finally:
        sys.settrace(previous)
    return None


def convolved(net):
    windows = np.lib.stride_tricks.sliding_window_view(X, (2, 2), (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, net.params["y"][0].data) + 1


def test_a_first_pass_can_be_interrupted_anywhere():
    expected = convolved(net_of(TEXT))
    for count in itertools.count(1):
        net = net_of(TEXT)
        error = interrupt_at(count, lambda net=net: net.forward(x=X))  # a notebook keeps the traceback
        np.testing.assert_allclose(net.forward(x=X)["y"], expected, atol=1e-4, err_msg=str(count))
        if not error:
            break
    assert count > 100


@pytest.mark.parametrize("phase", [caffe.TEST, caffe.TRAIN])
def test_no_edit_is_lost_to_an_interrupt(phase):
    net = net_of(TEXT, phase)
    weights, x = net.params["y"][0].data, net.blobs["x"].data
    for count in itertools.count(1):
        weights.flat[0], x[...] = count, 0
        error = interrupt_at(count, net.forward)
        x[...] = X
        np.testing.assert_allclose(net.forward()["y"], convolved(net), atol=1e-3, err_msg=str(count))
        if not error:
            break
    assert count > 30
