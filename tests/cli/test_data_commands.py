import functools
import gzip
import hashlib
import http.server
import io
import os
import shutil
import tarfile
import threading
from pathlib import Path

import lmdb
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from pycaffe_lite.cli import main
from pycaffe_lite.data.databases import PLYVEL
from pycaffe_lite.data.datasets import DATASETS
from pycaffe_lite.proto import caffe_pb2

SAMPLE = Path(__file__).parents[2] / "models" / "lenet" / "data"
PIXELS = np.random.default_rng(1).integers(0, 256, (40, 6, 8, 3), np.uint8)
BGR_PLANES = PIXELS.transpose(0, 3, 1, 2)[:, ::-1]
NAMES = [f"{('cats', 'été dogs')[number % 2]}/{number:02} x.png" for number in range(40)]


@pytest.fixture(autouse=True)
def pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, pixels in zip(NAMES, PIXELS):
        Path("pics", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(Path("pics", name))
    Path("list.txt").write_text("".join(f"{name} {number}\n" for number, name in enumerate(NAMES)), "utf-8")


@pytest.fixture
def command(capsys):
    def run(line, fails=False):
        status, output = main(line.split()), capsys.readouterr().err
        assert status == int(fails), output
        return output

    return run


def stored(path="db"):
    with lmdb.open(path, readonly=True, lock=False) as environment, environment.begin() as transaction:
        return {key.decode(): caffe_pb2.Datum.FromString(value) for key, value in transaction.cursor()}


def raw_pixels(datum):
    return np.frombuffer(datum.data, np.uint8).reshape(datum.channels, datum.height, datum.width)


def test_a_list_becomes_records_with_caffes_keys(command):
    command("convert_imageset pics/ list.txt db")

    assert list(stored()) == [f"{number:08}_{name}" for number, name in enumerate(NAMES)]
    assert [datum.label for datum in stored().values()] == list(range(40))
    assert_array_equal([raw_pixels(datum) for datum in stored().values()], BGR_PLANES)


def test_shuffle_gray_and_resize(command):
    command("convert_imageset -shuffle --gray=true -resize_height=3 -resize_width 4 pics list.txt db")

    labels = [datum.label for datum in stored().values()]
    assert labels != sorted(labels) == list(range(40))
    halved = (PIXELS @ [0.299, 0.587, 0.114]).reshape(40, 1, 3, 2, 4, 2).mean((3, 5))
    assert_allclose([raw_pixels(datum) for datum in stored().values()], halved[labels], atol=1)


def test_encoded_records_keep_the_file_unless_it_must_change(command):
    command("convert_imageset --encoded pics/ list.txt db")
    command("convert_imageset --encode_type bmp pics/ list.txt bmp")

    kept, changed = next(iter(stored().values())), next(iter(stored("bmp").values()))
    assert kept.encoded and kept.data == Path("pics", NAMES[0]).read_bytes()
    assert changed.encoded and changed.data.startswith(b"BM")
    assert_array_equal(Image.open(io.BytesIO(changed.data)), PIXELS[0])


def test_subfolders_are_classes(command):
    Path("pics/cats/notes.txt").write_text("not a picture")
    Path("pics/cats/._00 x.png").write_text("left by macOS")

    command("convert_imageset pics db")

    assert Path("db_classes.txt").read_text("utf-8") == "cats\nété dogs\n"
    labels = {key[9:]: datum.label for key, datum in stored().items()}
    assert labels == {name: number % 2 for number, name in enumerate(NAMES)}
    assert list(labels.values()) != sorted(labels.values())


def test_an_unreadable_picture_fails_or_is_skipped(command):
    Path("pics", NAMES[20]).write_bytes(b"")

    assert "list.txt:21" in command("convert_imageset pics/ list.txt db", fails=True)
    assert sorted(os.listdir()) == ["list.txt", "pics"]
    assert "list.txt:21" in command("convert_imageset --skip_unreadable pics/ list.txt db")
    assert len(stored()) == 39


def test_unequal_sizes_fail_check_size_and_the_mean(command):
    Image.fromarray(PIXELS[0, :5]).save(Path("pics", NAMES[2]))

    assert "list.txt:3" in command("convert_imageset --check_size pics/ list.txt db", fails=True)
    command("convert_imageset pics/ list.txt db")
    assert "00000002_cats" in command("compute_image_mean db", fails=True)


@pytest.mark.parametrize("flags", ["", "--encoded", "--backend leveldb"])
def test_the_mean_is_written_as_caffe_writes_it(command, flags):
    if "leveldb" in flags:
        pytest.importorskip(PLYVEL)
    command(f"convert_imageset {flags} pics/ list.txt db")

    output = command("compute_image_mean db mean.binaryproto")

    blob = caffe_pb2.BlobProto.FromString(Path("mean.binaryproto").read_bytes())
    assert (blob.num, blob.channels, blob.height, blob.width) == (1, 3, 6, 8)
    assert_allclose(np.reshape(blob.data, (3, 6, 8)), BGR_PLANES.mean(0), rtol=1e-6)
    assert f"mean_value channel [2]: {PIXELS[..., 0].mean():.5g}"[:-1] in output


@pytest.mark.parametrize("line", ["convert_imageset pics/ list.txt out", "compute_image_mean db out"])
def test_nothing_is_overwritten_unasked(command, line):
    command("convert_imageset pics/ list.txt db")
    command(line)

    assert "--overwrite" in command(line, fails=True)
    command(f"{line} --overwrite")


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serves the folder `served` on loopback, in place of every data set's real address."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    shutil.copytree(SAMPLE, "served")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name, dataset in DATASETS.items():
            monkeypatch.setitem(DATASETS, name, dataset._replace(url=f"http://127.0.0.1:{server.server_port}"))
        yield
        server.shutdown()


def publish(name):
    """Makes the served files the ones that have the right checksums."""
    sums = {file: hashlib.md5(Path("served", file).read_bytes()).hexdigest() for file in DATASETS[name].md5}
    DATASETS[name] = DATASETS[name]._replace(md5=sums)


def test_mnist_is_downloaded_and_converted(command, mirror):
    pytest.importorskip("pooch")
    publish("mnist")

    command("dataset mnist out")

    for split, prefix in [("train", "train"), ("test", "t10k")]:
        datums = list(stored(f"out/mnist_{split}_lmdb").values())
        images, labels = (gzip.decompress(path.read_bytes()) for path in sorted(SAMPLE.glob(f"{prefix}-*")))
        assert {(datum.channels, datum.height, datum.width) for datum in datums} == {(1, 28, 28)}
        assert b"".join(datum.data for datum in datums) == images[16:]
        assert bytes(datum.label for datum in datums) == labels[8:]
    assert "--overwrite" in command("dataset mnist out", fails=True)
    assert "is from mnist" in command("dataset fashion-mnist out", fails=True)


def test_a_wrong_or_missing_download_leaves_nothing(command, mirror):
    pytest.importorskip("pooch")

    assert "MD5" in command("dataset mnist out", fails=True)
    assert "404" in command("dataset cifar10 out", fails=True)
    assert os.listdir("out") == []


def test_files_on_disk_are_used(command, mirror):
    command("dataset mnist out --source served")

    assert len(stored("out/mnist_test_lmdb")) == 2000
    assert "cifar-10-binary.tar.gz" in command("dataset cifar10 out --source served", fails=True)


def test_cifar10_is_read_from_its_archive(command, mirror):
    rows = np.random.default_rng(0).integers(0, 10, (6, 2, 3073), np.uint8)
    with tarfile.open("served/cifar-10-binary.tar.gz", "w:gz") as archive:
        for index in [3, 5, 0, 2, 1, 4]:
            member = tarfile.TarInfo(
                f"cifar-10-batches-bin/{f'data_batch_{index + 1}' if index < 5 else 'test_batch'}.bin"
            )
            member.size = rows[index].size
            archive.addfile(member, io.BytesIO(rows[index].tobytes()))

    command("dataset cifar10 out --source served")

    train, test = list(stored("out/cifar10_train_lmdb").values()), list(stored("out/cifar10_test_lmdb").values())
    assert (len(train), test[0].channels, test[0].height) == (10, 3, 32)
    assert b"".join(bytes([datum.label]) + datum.data for datum in train + test) == rows.tobytes()
