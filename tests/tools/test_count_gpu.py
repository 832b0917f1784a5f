import pytest
from google.protobuf import text_format

from pycaffe_lite import Solver
from pycaffe_lite.proto import caffe_pb2
from tests.helpers import inputs_text, layer_text, net_of
from tools import benchmark, check_gpu
from tools.count_gpu import CountingDevice, count_model, count_step


def test_a_count_that_can_be_made_by_hand():
    text = inputs_text(x=(2, 4, 5, 5)) + layer_text("y", "TanH", "x")
    with check_gpu.running_on(device := CountingDevice()):
        net_of(text).forward()
        assert (device.counts.launches, device.counts.moved.total()) == ({"elementwise": 1}, 2 * 800)
        assert device.counts.waits == 1 and 800 <= sum(device.counts.downloads) <= 864  # with the alignment


@pytest.mark.parametrize(("precision", "launches", "gigabytes"), [("float32", 477, 44.4), ("bfloat16", 643, 23.6)])
def test_resnet50(precision, launches, gigabytes):
    with check_gpu.running_on(None, precision):
        counts = count_model("resnet50:64")
    assert counts.launches.total() <= launches and counts.moved.total() <= gigabytes * 1e9
    assert counts.launches["convolve (library)"] == 53 and "tiled" not in counts.launches
    assert counts.waits == 1 and sum(counts.downloads) <= 64


def test_yolo_waits_once_and_downloads_no_feature_map():
    counts = count_model(str(benchmark.ROOT / "models" / "yolo" / "yolo.cfg"))
    assert counts.waits == 1 and sum(counts.downloads) < 1000


def test_faster_rcnn_waits_three_times_and_downloads_no_feature_map():
    counts = count_model(str(benchmark.ROOT / "models" / "faster_rcnn" / "faster_rcnn.yaml"))
    assert counts.waits <= 3 and sum(counts.downloads) < 200_000  # the proposals' boxes and scores


def test_all_updates_are_one_launch_and_all_losses_one_wait():
    text = inputs_text(x=(2, 4))
    for name in "abc":
        text += layer_text(name, "InnerProduct", "x", settings="inner_product_param { num_output: 3 }")
        text += layer_text(f"{name}_loss", "Reduction", name, settings="loss_weight: 1")
    device, solvers = CountingDevice(), []

    def make():
        solvers.append(
            Solver(
                text_format.Parse(text, caffe_pb2.NetParameter()),
                base_lr=0.1,
                lr_policy="fixed",
                type="Adam",
                momentum=0.9,
            )
        )
        return solvers[0]

    counts = count_step(make, device)
    assert (counts.waits, len(counts.downloads)) == (1, 3)
    with check_gpu.running_on(device):
        solvers[0].apply_update()
        assert device.counts.launches == {"joined": 1}
