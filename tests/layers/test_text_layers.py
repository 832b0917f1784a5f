import lmdb
import numpy as np
import pytest
from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.gradient_check import check_gradient
from pycaffe_lite.proto import caffe_pb2
from tests.helpers import assert_close, inputs_text, layer_text, net_of, randomize
from tests.reference.task_losses import by_every_path


def run(kind, settings="", backward=False, **arrays):
    shapes = {name: np.shape(array) for name, array in arrays.items()}
    text = "force_backward: true " + inputs_text(**shapes) + layer_text("y", kind, " ".join(arrays), None, settings)
    net = net_of(text)
    y = net.forward(**{name: np.array(array) for name, array in arrays.items()})["y"]
    return (y, net.backward()["x"]) if backward else y


def check_ctc(kind, settings, x, texts, times, blank, **given):
    loss, gradient = run(kind, settings, backward=True, x=x, **given)
    losses, gradients = [], np.zeros(x.shape)
    for n, (text, steps) in enumerate(zip(texts, times)):
        one, gradients[:steps, n] = by_every_path(x[:steps, n], text, blank)
        losses.append(one)
    assert_close(loss, np.mean(losses))
    assert_close(gradient, gradients)


@pytest.mark.parametrize(
    "kind, settings, blank, steps",
    [
        ("WarpCTCLoss", "", 0, 5),
        ("WarpCTCLoss", "blank_index: -1", 3, 5),
        ("CtcLoss", "blank_label: 1 alphabet_size: 4 time_step: 4", 1, 4),
    ],
)
def test_ctc_sums_every_path_and_skips_a_text_that_cannot_fit(rng, guard_bands, kind, settings, blank, steps):
    a, b, c = (symbol for symbol in range(4) if symbol != blank)
    texts = [[a, b, c], [b, b], [], [c], [a, a, a, a], [a, b, a, c]]
    labels = [[blank] * (4 - len(text)) + text for text in texts]
    x = rng.normal(0, 2, (5, len(texts), 4))
    check_ctc(kind, f"ctc_loss_param {{ {settings} }}", x, texts, [steps] * 6, blank, labels=labels)


def test_ctc_takes_lengths_or_markers(rng, guard_bands):
    x, texts, times = rng.normal(size=(5, 2, 3)), [[1, 1], [2]], [5, 3]
    check_ctc("WarpCTCLoss", "", x, texts, times, 0, steps=times, lengths=[2, 1], labels=[[1, 2], [1, 99]])
    markers, labels = [[0, 0], [1, 1], [1, 1], [1, 0], [1, 0]], [[0, 1], [0, -1], [-1, 99], [-1, -1], [-1, -1]]
    check_ctc("WarpCTCLoss", "", x, texts, times, 0, markers=markers, labels=labels)


def test_ctc_agrees_with_finite_differences_on_a_long_text(rng):
    check_gradient('type: "CtcLoss"', rng.normal(size=(60, 1, 9)), rng.integers(1, 9, (1, 20)), tolerance=3e-3)


@pytest.mark.parametrize("label", [3, -1, np.nan])
def test_ctc_names_a_label_that_is_no_class(guard_bands, label):
    with pytest.raises(CaffeError, match="outside 0 to 2"):
        run("CtcLoss", x=np.zeros((4, 1, 3)), labels=[[1, label]])


def test_decoders():
    x = np.eye(4)[np.transpose([[1, 1, 0, 1, 2, 2], [0, 0, 0, 0, 0, 0], [3, 0, 2, 2, 1, 0]])]
    assert run("CTCGreedyDecoder", x=x)[:, :4, 0, 0].tolist() == [[1, 1, 2, -1], [-1] * 4, [3, 2, 1, -1]]
    unmerged = run("CTCGreedyDecoder", "ctc_decoder_param { blank_index: -1 ctc_merge_repeated: false }", x=x)
    assert unmerged[2].ravel().tolist() == [0, 2, 2, 1, 0, -1]
    labels = [[1, 1, 2, 0], [2, 0, 0, 0], [3, 1, 1, 2]]
    assert_close(run("CTCGreedyDecoder", x=x, labels=labels).ravel(), [1 - (0 + 1 + 2 / 4) / 3, 1 / 3])
    assert_close(run("LabelsequenceAccuracy", x=x.swapaxes(0, 1), labels=labels), 1 / 3)


def test_lstm_is_caffes_with_its_parameters_reordered_and_no_memory_between_passes(rng):
    x, markers = rng.normal(size=(4, 2, 3, 2)), "continuation_indicator_param { time_step: 4 batch_size: 2 }"
    text = inputs_text(x=x.shape) + layer_text("m", "ContinuationIndicator", "", None, markers)
    text += layer_text("stock", "LSTM", "x m", None, "recurrent_param { num_output: 5 }")
    net = net_of(text + layer_text("fork", "Lstm", "x", None, "lstm_param { num_output: 5 }"))
    randomize(net, rng)
    for ours, theirs in enumerate([0, 2, 1]):
        net.params["fork"][ours].data[...] = net.params["stock"][theirs].data
    for _ in range(2):
        out = net.forward(x=x)
        assert_close(out["fork"], out["stock"])
    assert net.blobs["m"].data.tolist() == [[0, 0], [1, 1], [1, 1], [1, 1]]
    check_gradient('type: "Lstm" lstm_param { num_output: 3 }', x)


def test_lstm_does_not_take_the_features_of_a_flat_bottom_for_streams():
    with pytest.raises(CaffeError, match="caffe-lstm"):
        run("Lstm", "lstm_param { num_output: 3 }", x=np.zeros((6, 4)))


def test_lstm_clips_its_gates_gradients(rng):
    settings = "lstm_param { num_output: 3 clipping_threshold: 0.25 }"
    net = net_of("force_backward: true " + inputs_text(x=(1, 1, 4)) + layer_text("y", "Lstm", "x", None, settings))
    randomize(net, rng)
    net.forward(x=np.ones((1, 1, 4)))
    net.backward(y=np.full((1, 1, 3), 1e4))
    assert set(abs(net.params["y"][2].diff)) == {0, 0.25}  # the forget gate has nothing to act on


@pytest.mark.parametrize("kind", ["Data", "ImageData"])
def test_a_data_layer_that_feeds_the_loss_gives_whole_texts(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    texts = [[1, 2, 0], [2, 2, 1]]
    Image.new("L", (4, 2), 9).save("a.png")
    (tmp_path / "list.txt").write_text("a.png 1 2 0\na.png 2 2 1\n")
    picture = caffe_pb2.Datum(channels=1, height=2, width=4, data=bytes([9] * 8)).SerializeToString()
    with lmdb.open("db") as database, database.begin(write=True) as writer:
        for key, text in zip([b"0", b"1"], texts):
            writer.put(key, picture + b"".join(bytes([5 << 3, label]) for label in text))
    source = 'data_param { source: "db"' if kind == "Data" else 'image_data_param { source: "list.txt"'
    text = layer_text("d", kind, "", "x labels", source + " batch_size: 3 }") + inputs_text(scores=(5, 3, 3))
    net = net_of(text + layer_text("loss", "WarpCTCLoss", "scores labels"), caffe.TRAIN)
    assert (net.forward()["x"] == 9).all()
    assert net.blobs["labels"].data[:, :, 0, 0].tolist() == [*texts, texts[0]]
