"""Blobs against a model of Caffe's: one flat array that is replaced by zeros when it must grow."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.plan.segments import Recorded
from pycaffe_lite.tensor.tensor import State
from pycaffe_lite.tensor.user_array import UserArray
from tests.helpers import assert_close, inputs_text, layer_text, net_of, randomize

SHAPES = [(4, 3, 2, 2), (2, 3, 2, 2), (3, 2, 3, 2), (1, 5, 1, 3), (6, 8), (7,), (2, 1, 4, 4), (0, 3), (2, 3, 4, 4), ()]
CONV = "convolution_param { num_output: 4 kernel_size: 3 pad: 1 }"
TWO_CONVS = inputs_text(x=(1, 4, 5, 5)) + layer_text("a", "Convolution", "x", settings=CONV)
TWO_CONVS += layer_text("y", "Convolution", "a", settings=CONV.replace("3", "1"))


@pytest.mark.parametrize("field", ["data", "diff"])
@pytest.mark.parametrize("seed", range(20))
def test_reshapes_follow_the_capacity_rule(seed, field):
    rng, blob, memory, held = np.random.default_rng(seed), caffe.Blob(), np.zeros(0), None
    read, write = (blob.read, blob.write) if field == "data" else (blob.read_diff, blob.write_diff)
    for _ in range(30):
        shape = SHAPES[rng.integers(len(SHAPES))]
        if (count := math.prod(shape)) > memory.size:
            memory, held = np.zeros(count), None
        blob.reshape(*shape)
        expected = memory[:count].reshape(shape)
        np.testing.assert_array_equal(read() if rng.integers(2) else getattr(blob, field), expected)
        if held is not None:
            np.testing.assert_array_equal(held[:count], memory[: min(count, held.size)])
        action, values = rng.integers(4), rng.integers(100, size=shape)
        if action == 0:
            write(values)
            expected[...] = values
        elif action == 1:
            getattr(blob, field)[...] = expected[...] = values
        elif action == 2:
            held = getattr(blob, field).reshape(-1) if held is None else None
        elif held is not None and held.size and count:
            held[0] = memory[0] = -1


def test_a_large_blob_keeps_its_order_through_a_reshape(rng):
    blob, values = caffe.Blob(shape=(3, 5, 90, 70)), rng.standard_normal((3, 5, 90, 70), np.float32)
    blob.write(values)
    blob.reshape(2, 7, 61, 83)
    np.testing.assert_array_equal(blob.data.ravel(), values.ravel()[: blob.count])


def test_fed_and_computed_values_survive_shrinking():
    net = net_of(inputs_text(x=(4, 3, 2, 2)) + layer_text("h", "Power", "x") + layer_text("y", "Power", "h"))
    net.forward(x=np.arange(48).reshape(4, 3, 2, 2))
    net.blobs["h"].reshape(1, 2, 3, 2)
    assert net.blobs["h"].data.ravel().tolist() == list(range(12))
    net.blobs["x"].reshape(2, 2, 1, 5)
    assert net.forward()["y"].ravel().tolist() == list(range(20))


def test_a_held_output_grows_with_the_parts_that_lie_inside_it():
    conv = CONV.replace("pad: 1", "pad: 1 bias_filler { value: 1 }")
    parts = "".join(layer_text(name, "Convolution", "x", settings=conv) for name in "ab")
    net = net_of(inputs_text(x=(1, 2, 1, 1)) + parts + layer_text("y", "Concat", "a b"), keep=[])
    results = []
    for size in 1, 3, 5, 2:
        net.blobs["x"].reshape(1, 2, size, size)
        results.append(net.forward()["y"])
        np.testing.assert_array_equal(results[-1], np.ones((1, 8, size, size)))


def test_the_state_says_who_has_the_latest_values():
    net = net_of(TWO_CONVS)
    blob = net.params["a"][0]
    assert blob.data_tensor.state is State.KERNELS_ONLY
    held = blob.data
    held[...] = 2
    assert blob.data_tensor.state is State.USER_AHEAD and (blob.read() == 2).all()
    blob.write(3)
    assert (held == 3).all()
    del held
    net.forward()
    assert blob.data_tensor.state is State.KERNELS_ONLY


def test_held_weights_are_packed_again_only_after_an_edit(rng, monkeypatch):
    net, other, x = net_of(TWO_CONVS), net_of(TWO_CONVS), rng.standard_normal((1, 4, 5, 5))
    randomize(net, rng)
    held = {(name, i): blob.data for name, blobs in net.params.items() for i, blob in enumerate(blobs)}
    for key, array in held.items():
        for _ in range(3):
            net.forward(x=x)
        with monkeypatch.context() as patch:
            patch.setattr(Recorded, "_refresh", lambda self: pytest.fail("nothing has changed"))
            net.forward(x=x)
        array.flat[-1] += 1
        for (name, i), values in held.items():
            other.params[name][i].data[...] = values
        assert_close(net.forward(x=x)["y"], other.forward(x=x)["y"], name=str(key))


@pytest.mark.parametrize("size", [5, 70_001, 70_002])
def test_a_snapshot_shows_any_changed_bit_and_nothing_else(size):
    user = UserArray(np.zeros(size, np.float32))
    user.memory[1] = np.nan
    user.take_snapshot()
    for index, value in (0, -0.0), (size // 2, 1e-45), (size - 2, 1), (size - 1, 1):
        assert user.matches_snapshot()
        user.memory[index] = value
        assert not user.matches_snapshot()
        user.memory[index] = 0


def test_an_edit_back_to_earlier_values_is_seen_after_a_load(rng, tmp_path):
    net, x = net_of(TWO_CONVS), rng.standard_normal((1, 4, 5, 5))
    net.save(tmp_path / "zeros")
    randomize(net, rng)
    held = [blob.data for blobs in net.params.values() for blob in blobs]
    before, expected = [array.copy() for array in held], [net.forward(x=x)["y"].copy() for _ in range(3)][-1]
    net.copy_from(tmp_path / "zeros")
    assert not any(array.any() for array in held)
    for array, values in zip(held, before):
        array[...] = values
    np.testing.assert_array_equal(net.forward(x=x)["y"], expected)


def test_nets_that_share_weights_run_in_threads(rng):
    text = TWO_CONVS.replace("pad: 1", 'pad: 1 weight_filler { type: "xavier" }')
    x = rng.standard_normal((1, 4, 5, 5))
    expected = net_of(text).forward(x=x)["y"]
    owner, *nets = (net_of(text) for _ in range(5))  # the threads meet fillers that have yet to run
    for net in nets:
        net.share_with(owner)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(50):
            for result in pool.map(lambda net: net.forward(x=x)["y"], nets):
                assert_close(result, expected)
            assert all(blobs[0].data.any() for blobs in owner.params.values())
