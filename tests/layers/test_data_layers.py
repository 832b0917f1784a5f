import gc
import gzip
import struct
import threading
from pathlib import Path

import h5py
import lmdb
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.proto import caffe_pb2

IMAGES = np.random.default_rng(2).integers(0, 256, (10, 3, 6, 9), np.uint8)
MEAN = np.random.default_rng(3).uniform(0, 255, (3, 6, 9)).astype(np.float32)
DATA = 'type: "Data" data_param { source: "db" backend: LMDB batch_size: 4 }'
IMAGE_DATA = 'type: "ImageData" image_data_param { source: "list.txt" root_folder: "pics/" batch_size: 4 }'
HDF5_DATA = 'type: "HDF5Data" hdf5_data_param { source: "files.txt" batch_size: 4 }'
WINDOW_DATA = 'type: "WindowData" window_data_param { source: "windows.txt" batch_size: 4 }'


def datum(image, label, **changes):
    channels, height, width = image.shape
    fields = {"channels": channels, "height": height, "width": width, "data": image.tobytes(), "label": label}
    return caffe_pb2.Datum(**fields | changes).SerializeToString()


def put_records(records, path="db"):
    with lmdb.open(path) as environment, environment.begin(write=True) as transaction:
        for number, value in records:
            transaction.put(b"%04d" % number, value)


def write_windows(*windows):
    Path("windows.txt").write_text(f"# 0\npics/0 a.png\n3\n6\n9\n{len(windows)}\n" + "\n".join(windows))


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    """The same ten images, labelled 0 to 9, in every kind of source."""
    monkeypatch.chdir(tmp_path)
    put_records((label, datum(image, label)) for label, image in enumerate(IMAGES))
    Path("pics").mkdir()
    for label, image in enumerate(IMAGES):
        Image.fromarray(image[::-1].transpose(1, 2, 0)).save(f"pics/{label} a.png")
    Path("list.txt").write_text("".join(f"{label} a.png {label}\n" for label in range(10)))
    for name, rows in [("a.h5", np.s_[:3]), ("none.h5", np.s_[:0]), ("b c.h5", np.s_[3:])]:
        with h5py.File(name, "w") as file:
            file["data"], file["label"] = IMAGES[rows], np.arange(10.0)[rows]
    Path("files.txt").write_text("a.h5 none.h5\nb c.h5\n")
    write_windows("7 0.9 1 1 4 4", "2 0.8 2 0 8 3", "5 0.1 5 2 8 5", "5 0.2 0 0 2 5")
    Path("mean.bin").write_bytes(
        caffe_pb2.BlobProto(num=1, channels=3, height=6, width=9, data=MEAN.ravel()).SerializeToString()
    )


def with_field(layer, field):
    return layer.replace("batch_size", f"{field} batch_size")


def build(layer, transform="", phase=caffe.TRAIN):
    transform = transform and f"transform_param {{ {transform} }}"
    Path("net.prototxt").write_text(f'layer {{ name: "feed" top: "data" top: "label" {layer} {transform} }}')
    caffe.set_random_seed(5)
    return caffe.Net("net.prototxt", phase)


def draw(net, passes):
    batches = [{name: values.copy() for name, values in net.forward().items()} for _ in range(passes)]
    return np.concatenate([b["data"] for b in batches]), np.concatenate([b["label"] for b in batches]).astype(int)


@pytest.mark.parametrize("layer", [DATA, DATA.replace("backend: LMDB", ""), IMAGE_DATA, HDF5_DATA])
def test_records_come_in_order_and_wrap_within_a_batch(layer):
    data, labels = draw(build(layer), 6)

    assert_array_equal(labels, np.arange(24) % 10)
    assert_array_equal(data, IMAGES[labels])


@pytest.mark.parametrize("kind", ["float", "encoded"])
def test_float_and_encoded_records(kind):
    for label, image in enumerate(IMAGES):
        content = Path(f"pics/{label} a.png").read_bytes()
        fields = {"data": content, "encoded": True} if kind == "encoded" else {"data": b"", "float_data": image.ravel()}
        put_records([(label, datum(image, label, **fields))])

    assert_array_equal(draw(build(DATA), 2)[0], IMAGES[:8])


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress)])
def test_idx_files_are_read_directly(suffix, pack):
    images = Path(f"my-images-idx3-ubyte{suffix}")
    images.write_bytes(pack(struct.pack(">4I", 0x803, 10, 6, 9) + IMAGES[:, 0].tobytes()))
    layer = DATA.replace('"db"', f'"{images}"')
    with pytest.raises(CaffeError, match="labels"):
        build(layer)
    Path("my-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 10) + bytes(range(10)))

    data, labels = draw(build(layer), 3)

    assert_array_equal(labels, np.arange(12) % 10)
    assert_array_equal(data, IMAGES[labels, :1])
    images.write_bytes(images.read_bytes()[:-30])
    with pytest.raises(CaffeError, match=r"truncated|damaged"):
        build(layer)


@pytest.mark.parametrize("layer", [DATA, IMAGE_DATA])
@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        ("scale: 0.5 mean_value: 7", (IMAGES - 7.0) / 2),
        ("mean_value: [1, 2, 3] crop_size: 3", (IMAGES - np.reshape([1, 2, 3], (3, 1, 1)))[..., 1:4, 3:6]),
        ('mean_file: "mean.bin"', IMAGES - MEAN),
        ('mean_file: "mean.bin" crop_size: 4 scale: 2', 2 * (IMAGES - MEAN)[..., 1:5, 2:6]),
    ],
)
def test_mean_scale_and_centre_crop(layer, transform, expected):
    assert_array_equal(draw(build(layer, transform, caffe.TEST), 2)[0], expected[:8])


def test_training_draws_every_crop_and_mirror():
    crops = np.lib.stride_tricks.sliding_window_view(IMAGES - MEAN, (5, 5), (2, 3)).transpose(0, 2, 3, 1, 4, 5)
    candidates = np.stack([crops, crops[..., ::-1]], 1).reshape(10, 20, -1)

    data, labels = draw(build(DATA, 'crop_size: 5 mirror: true mean_file: "mean.bin"'), 60)

    matches = (candidates[labels] == data.reshape(240, 1, -1)).all(2)
    assert matches.any(1).all() and matches.any(0).all()


@pytest.mark.parametrize("layer", [IMAGE_DATA, HDF5_DATA])
def test_each_epoch_is_a_new_permutation(layer):
    data, labels = draw(build(with_field(layer, "shuffle: true")), 10)

    epochs = labels.reshape(4, 10)
    assert_array_equal(np.sort(epochs), [range(10)] * 4)
    assert len(set(map(tuple, epochs))) == 4
    assert_array_equal(data, IMAGES[labels])


@pytest.mark.parametrize(
    ("layer", "transform"),
    [
        (with_field(DATA, "rand_skip: 1000"), "crop_size: 4 mirror: true"),
        (with_field(IMAGE_DATA, "shuffle: true rand_skip: 7"), "crop_size: 4 mirror: true"),
        (with_field(HDF5_DATA, "shuffle: true"), ""),
        (WINDOW_DATA, "crop_size: 4 mirror: true"),
    ],
)
def test_the_seed_and_the_count_of_passes_fix_every_batch(layer, transform):
    unbroken, resumed = build(layer, transform), build(layer, transform)
    draw(unbroken, 7)
    resumed.layers[0].counters[0] += 1
    draw(resumed, 2)

    resumed.layers[0].counters[:] = unbroken.layers[0].counters

    for got, expected in zip(draw(resumed, 5), draw(unbroken, 5)):
        assert_array_equal(got, expected)


def test_lists_may_be_saved_in_any_usual_way():
    Path("list.txt").write_bytes(b"\xef\xbb\xbf0 a.png\t0\r\n\r\n 1 a.png  1 \r..\\pics\\2 a.png 2.0\n3 a.png 3")

    data, labels = draw(build(IMAGE_DATA), 1)

    assert_array_equal(labels, range(4))
    assert_array_equal(data, IMAGES[:4])


def test_the_size_may_change_between_batches_and_later_layers_follow():
    Image.fromarray(np.full((2, 4), 9, np.uint8)).save("pics/1 a.png")
    net = build(IMAGE_DATA.replace(": 4", ": 1") + '} layer { name: "relu" type: "ReLU" bottom: "data" top: "out"')

    for expected in [IMAGES[:1], np.full((1, 3, 2, 4), 9), IMAGES[2:3]]:
        assert_array_equal(net.forward()["out"], expected)


def test_images_are_resized():
    data, _ = draw(build(with_field(IMAGE_DATA, "new_height: 3 new_width: 3")), 1)

    assert_allclose(data, IMAGES[:4, :, :, 1::3].reshape(4, 3, 3, 2, 3).mean(3), atol=0.5)


def test_windows_are_background_then_foreground():
    write_windows("7 0.9 1 1 4 4", "5 0.1 5 2 8 5")

    data, labels = draw(build(with_field(WINDOW_DATA, "scale: 2"), "crop_size: 4 mean_value: 10"), 1)

    assert_array_equal(labels, [0, 0, 0, 7])
    assert_array_equal(data, 2 * (np.array([IMAGES[0, :, 2:6, 5:9]] * 3 + [IMAGES[0, :, 1:5, 1:5]]) - 10.0))


def test_context_beyond_the_image_is_zero():
    # Columns 0 to 1 grow to -1 to 3 and rows 2 to 3 to 1 to 5. One column of five rounds to one of four.
    write_windows("1 0.0 0 2 1 3")
    Image.fromarray(np.full((6, 9), 50, np.uint8)).save("pics/0 a.png")

    data, _ = draw(build(with_field(WINDOW_DATA, "context_pad: 1 fg_fraction: 0"), "crop_size: 4 mirror: true"), 5)

    assert {tuple(row) for row in data.reshape(-1, 4)} == {(0, 50, 50, 50), (50, 50, 50, 0)}


def test_hdf5_output_appends_and_keeps_an_earlier_file():
    Path("out.h5").write_text("earlier results")
    sink = 'name: "sink" type: "HDF5Output" bottom: "data" bottom: "label" hdf5_output_param { file_name: "out.h5" }'

    net = build(f"{DATA} }} layer {{ {sink}")
    for _ in range(2):
        net.forward()

    with h5py.File("out.h5") as file:
        assert_array_equal(file["data"], IMAGES[:8])
        assert_array_equal(file["label"], np.arange(8).reshape(8, 1, 1, 1))
    assert Path("replaced/out.h5").read_text() == "earlier results"


def test_the_thread_ends_with_the_net():
    before = set(threading.enumerate())
    net = build(IMAGE_DATA)
    net.forward()
    (thread,) = [thread for thread in set(threading.enumerate()) - before if thread.name.startswith("prefetch")]

    del net
    gc.collect()

    thread.join(30)
    assert not thread.is_alive()


@pytest.mark.parametrize(
    ("layer", "spoil", "message"),
    [
        (DATA, lambda: put_records([(5, datum(IMAGES[5], 5)[:40])]), "db: record '0005'.*damaged"),
        (DATA, lambda: put_records([(5, datum(IMAGES[5], 5, width=8))]), r"'0005'.*\(3, 6, 8\).*162 values"),
        (DATA, lambda: put_records([(5, datum(IMAGES[5, :, :2], 5))]), r"'0005'.*\(3, 2, 9\).*\(3, 6, 9\)"),
        (IMAGE_DATA, lambda: Path("pics/5 a.png").unlink(), r"list\.txt:6.*5 a\.png.*not exist"),
        (IMAGE_DATA, lambda: Path("pics/5 a.png").write_text("text"), r"list\.txt:6.*5 a\.png.*not a picture"),
    ],
)
def test_a_bad_record_is_named_when_its_batch_is_due(layer, spoil, message):
    spoil()
    net = build(layer)
    net.forward()

    with pytest.raises(CaffeError, match=message):
        net.forward()


@pytest.mark.parametrize(
    ("layer", "transform", "message"),
    [
        (DATA.replace('"db"', '"bd"'), "", "'bd' does not exist"),
        (DATA.replace('"db"', '"pics"'), "", "not an LMDB or LevelDB"),
        (DATA.replace('"db"', '"list.txt"'), "", "not a database"),
        (DATA.replace("batch_size: 4", ""), "", "batch_size"),
        (DATA.replace(": 4", ": 4000000000"), "", "4000000000|4,000,000,000"),
        (DATA, "crop_size: 7", "crop_size 7.*6x9"),
        (DATA, "mean_value: [1, 2]", "2 mean_value"),
        (DATA, 'mean_value: 1 mean_file: "mean.bin"', "both"),
        (with_field(IMAGE_DATA, "is_color: false"), 'mean_file: "mean.bin"', r"mean\.bin.*\(3, 6, 9\).*\(1, 6, 9\)"),
        (with_field(IMAGE_DATA, "new_height: 5"), "", "new_height and new_width are 5 and 0"),
        (IMAGE_DATA.replace("list.txt", "windows.txt"), "", r"windows\.txt:2.*label"),
        (HDF5_DATA.replace("files.txt", "a.h5"), "", "lists HDF5 files"),
        (HDF5_DATA + ' top: "lable"', "", r"(?s)files\.txt:1.*a\.h5.*'lable'.*Did you mean 'label'"),
        (HDF5_DATA, "scale: 2", "transform_param"),
        (WINDOW_DATA, "", "crop_size"),
        (WINDOW_DATA.replace("windows.txt", "list.txt"), "crop_size: 4", r"list\.txt:1"),
        (with_field(WINDOW_DATA, "fg_threshold: 0.95"), "crop_size: 4", "fg_threshold"),
    ],
)
def test_mistakes_are_found_when_the_net_is_built(layer, transform, message):
    with pytest.raises(CaffeError, match=message):
        build(layer, transform)
