import json

import numpy as np
import pytest
from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite.cli import main
from pycaffe_lite.interchange.usage import usage_of
from pycaffe_lite.vision.heads import Found, best_classes
from pycaffe_lite.vision.result import Result
from tests.onnx.graphs import model_of, onnx
from tests.vision.models import BLUE, GREEN, MEANS, RED, copying_model, filled


def test_a_path_a_pil_image_and_an_array_give_the_same(tmp_path):
    predict = caffe.Predictor(*copying_model(tmp_path, MEANS), mean=[10, 20, 30], scale=0.5, labels=list("bgr"), top=2)
    Image.fromarray(pixels := filled([200, 40, 90])).save("picture.png")
    for source in "picture.png", Image.open("picture.png"), pixels:
        result = predict(source)
        assert (result.classes.tolist(), result.labels, result.boxes) == ([2, 0], ["r", "b"], None)
        assert result.scores.tolist() == [85, 40]
    assert json.loads(result.to_json())["classes"][0] == {"class": 2, "label": "r", "score": 85}


def test_a_stream_keeps_its_order_and_names_a_bad_picture(tmp_path):
    predict, errors = caffe.Predictor(*copying_model(tmp_path, MEANS), rgb=True, batch_size=2), []
    (tmp_path / "bad.png").write_text("not a picture")
    sources = [filled(BLUE), "bad.png", filled(RED), filled(GREEN)]
    assert [result.classes[0] for result in predict.stream(sources, errors.append)] == [2, 0, 1]
    assert ["bad.png" in str(error) for error in errors] == [True]
    with pytest.raises(caffe.CaffeError, match=r"bad\.png"):
        list(predict.stream(sources))


def test_a_map_of_scores_gives_masks_of_the_pictures_size(tmp_path):
    picture = filled(RED // 2, 16, 32)
    picture[:, 24:] = BLUE
    result = caffe.Predictor(*copying_model(tmp_path), rgb=True)(picture)
    assert result.classes.tolist() == [2, 0]
    np.testing.assert_array_equal(result.masks, [picture[..., 2] > 0, picture[..., 0] > 0])
    assert [each["pixels"] for each in json.loads(result.to_json())["masks"]] == [128, 384]
    assert result.plot().getpixel((0, 0)) != tuple(picture[0, 0])  # it is tinted


@pytest.mark.parametrize(
    ("names", "message"), [(b"a\nb\n", "2 names, and the model has 3"), (b"a\nb\xe9\nc\n", "names.txt:2.*not UTF-8")]
)
def test_names_that_cannot_be_the_classes_are_refused(tmp_path, names, message):
    (tmp_path / "names.txt").write_bytes(names)
    with pytest.raises(caffe.CaffeError, match=message):
        caffe.Predictor(*copying_model(tmp_path, MEANS), labels="names.txt")


def ultralytics_export(output, prototypes=None, **metadata):
    """A model of 64 x 64 pixels whose output is always this."""
    model = model_of(f"m = ReduceMean<keepdims=0>(x)  z = Mul(m, `0.0`)  y = Add(z, `{output.tolist()}`)", "1,3,64,64")
    if prototypes is not None:
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(prototypes), "p"))
        model.graph.node.append(onnx.helper.make_node("Add", ["z", "p"], ["prototypes"]))
        model.graph.output.append(onnx.helper.make_empty_tensor_value_info("prototypes"))
    onnx.helper.set_model_props(
        model, {"names": "{0: 'cat', 1: 'dog'}", "stride": "32", "imgsz": "[64, 64]"} | metadata
    )
    onnx.save(model, "yolo.onnx")
    return "yolo.onnx"


@pytest.mark.parametrize("head", ["yolov8", "yolov5", "end2end"])
def test_raw_yolo_heads_give_boxes_in_the_pictures_pixels(head):
    """The picture is halved and has 16 rows of grey above it. The second dog overlaps the first."""
    centres = np.array([[20, 30, 8, 12, 0.1, 0.9], [20.5, 30, 8, 12, 0, 0.8], [50, 24, 10, 6, 0.6, 0.2]])
    if head == "yolov8":
        output = np.pad(centres, [(0, 81), (0, 0)]).T
    elif head == "yolov5":
        output = np.pad(np.insert(centres, 4, 1, axis=1), [(0, 249), (0, 0)])
    else:
        output = np.array([[16, 24, 24, 36, 0.9, 1], [45, 21, 55, 27, 0.6, 0], [1, 1, 2, 2, 0.01, 0]])
    result = caffe.Predictor(ultralytics_export(output[None]))(filled(RED, 64, 128))
    assert result.labels == ["dog", "cat"]
    np.testing.assert_allclose(result.scores, [0.9, 0.6], rtol=1e-6)
    np.testing.assert_allclose(result.boxes, [[32, 16, 48, 40], [90, 10, 110, 22]], atol=1e-4)


@pytest.mark.parametrize("head", ["yolov8", "end2end"])
def test_a_seg_export_gives_each_box_the_part_of_its_mask_that_is_inside(head):
    """The first prototype is positive in the input's left half, and the box takes it away from a constant second."""
    prototypes = np.stack([np.tile(np.repeat([2.0, 0], 8), (16, 1)), np.ones((16, 16))])[None]
    output = np.array([[24, 20, 40, 30, 0.9, 1, -1, 1]])
    if head == "yolov8":
        output = np.pad([[32, 25, 16, 10, 0, 0.9, -1, 1]], [(0, 83), (0, 0)]).T
    result = caffe.Predictor(ultralytics_export(output[None], prototypes, task="segment"))(filled(RED, 64, 128))
    wanted = np.zeros((1, 64, 128), bool)
    wanted[0, 8:28, 64:80] = True
    assert (result.labels, result.boxes.tolist()) == (["dog"], [[48, 8, 80, 28]])
    np.testing.assert_array_equal(result.masks, wanted)


def test_a_head_of_logits_is_not_read_as_boxes():
    with pytest.raises(caffe.CaffeError, match="scores above 1"):
        caffe.Predictor(ultralytics_export(np.full((1, 6, 84), 3.0)))(filled(RED))


@pytest.mark.parametrize(("end", "classes"), [("Identity(d)", [1]), ("Sigmoid(d)", [1]), ("ArgMax<axis=1>(x)", [0, 2])])
def test_a_map_of_one_channel_gives_masks(end, classes):
    onnx.save(model_of(f"d = Conv(x, `[[[[-0.01]], [[0.0]], [[0.01]]]]`)  y = {end}", "1,3,8,8"), "m.onnx")
    picture = filled(RED, 16, 32)
    picture[:, 24:] = BLUE
    result = caffe.Predictor("m.onnx", rgb=True)(picture)
    assert result.classes.tolist() == classes
    np.testing.assert_array_equal(result.masks[-1], picture[..., 2] > 0)


def test_an_export_for_another_task_is_not_read_as_boxes():
    with pytest.raises(caffe.CaffeError, match="Ultralytics pose"):
        caffe.Predictor(ultralytics_export(np.zeros((1, 56, 84)), task="pose"))


@pytest.mark.parametrize("files", [["q.onnx"], ["q.param", "q.bin"], ["q.prototxt", "q.caffemodel"]])
def test_a_quantised_model_prepares_pictures_as_it_was_calibrated(tmp_path, rng, files):
    Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).save("noise.png")
    options = ["--calibrate", "noise.png", "--rgb", "--mean", "100", "--scale", "1/50", "--output", files[0]]
    assert main(["quantize", *copying_model(tmp_path), *options]) == 0
    result = caffe.Predictor(*files)(filled([200, 40, 90]))
    assert result.classes.tolist() == [0]
    np.testing.assert_allclose(result.scores, [2], atol=0.03)


def test_timms_weights_bring_imagenets_preparation():
    usage = usage_of(None, "timm/resnet18.a1_in1k")
    assert usage["rgb"]
    np.testing.assert_allclose(np.divide(usage["mean"], 255), [0.485, 0.456, 0.406])
    np.testing.assert_allclose(np.multiply(usage["scale"], 255), 1 / np.array([0.229, 0.224, 0.225]))


def test_a_box_with_a_mask_is_drawn_and_written_as_coco_reads_it():
    mask = np.zeros((200, 200), bool)
    mask[100:110, 2:4] = True
    result = Result(
        filled(RED, 200, 200), (200, 200), np.array([1]), np.array([0.5]), ["cat"], np.eye(4)[3:], mask[None]
    )
    (found,) = json.loads(result.to_json())["boxes"]
    assert (found["pixels"], found["mask"]) == (20, {"size": [200, 200], "counts": [500, 10, 190, 10, 39290]})
    result.masks = np.roll(result.masks, 100, 2)
    assert result.plot().getpixel((102, 105)) != result.plot().getpixel((110, 105)) == tuple(RED)


@pytest.mark.parametrize(("count", "classes"), [(1, [1]), (3, [1, 4, 0]), (9, [1, 4, 0, 3, 2])])
def test_classes_that_tie_come_in_order_of_their_numbers(count, classes):
    scores = np.array([0.1, 0.4, 0, 0.1, 0.4], np.float32)
    best = best_classes(Found(np.arange(5), scores), count)
    assert (best.classes.tolist(), best.scores.tolist()) == (classes, scores[classes].tolist())
