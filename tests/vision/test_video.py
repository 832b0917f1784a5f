import json
import socket
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite.cli import main
from pycaffe_lite.vision.annotation import write_video
from pycaffe_lite.vision.video import CONTAINERS, read_frames
from tests.vision.models import BLUE, GREEN, MEANS, RED, copying_model, filled

av = pytest.importorskip("av")
COLOURS = [filled(colour, 32, 48) for colour in (RED, GREEN, BLUE, RED)]


def film(name, pictures=COLOURS, ticks=None, codec=None, pixels=None, turn=None, **options):
    """A tick is 1/25 s."""
    with av.open(f"file:{name}", "w", options=options) as container:
        stream = container.add_stream(codec or container.default_video_codec, 25)
        context = stream.codec_context
        context.height, context.width = pictures[0].shape[:2]
        context.pix_fmt = pixels or ("rgb8" if name.endswith(".gif") else "yuv420p")
        if turn:
            stream.set_display_rotation(*turn)
        for picture, tick in zip(pictures, ticks or range(len(pictures))):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return name


@pytest.fixture
def predict(tmp_path):
    return caffe.Predictor(*copying_model(tmp_path, MEANS), rgb=True, batch_size=3, top=1)


def classify(*words):
    return main(["classify", *words, "--model", "net.prototxt", "--weights", "net.caffemodel", "--rgb", "--top", "1"])


@pytest.mark.parametrize("suffix", CONTAINERS)
def test_a_video_and_its_copy_give_a_result_for_each_frame(predict, rng, suffix):
    pictures = [
        each // 2 + rng.integers(0, 100, each.shape, np.uint8) for each in COLOURS
    ]  # too few bytes tell no format
    name = film(f"clip{suffix}", pictures, codec="libx264" if suffix == ".3gp" else None)
    for results in write_video(predict.stream(name), Path("out", name)), predict.stream(f"out/{name}"):
        rows = [(each.frame, each.time, *each.classes) for each in results]
        np.testing.assert_allclose(rows, [(0, 0, 0), (1, 0.04, 1), (2, 0.08, 2), (3, 0.12, 0)])


@pytest.mark.parametrize("name", ["clip.mp4", "clip.webm", "clip.gif"])
def test_a_copy_keeps_uneven_times_and_takes_odd_sides(predict, name):
    pictures = [filled([36, 144, 170], 193, 201)] * 4
    film(name, pictures, [0, 1, 9, 12], pixels="yuv444p" if name == "clip.mp4" else None)
    assert classify(name, "--annotate", "out") == 0
    frames = list(read_frames(Path("out", name)))
    assert [frame.ticks * frame.video.time_base * 25 for frame in frames] == [0, 1, 9, 12]
    assert frames[0].pixels().shape == (194, 202, 3)
    np.testing.assert_allclose(frames[0].pixels()[100:].mean((0, 1)), [36, 144, 170], atol=8)


@pytest.mark.parametrize("degrees", [90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_frames_are_turned_as_a_player_turns_them(degrees, mirrored):
    picture = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
    (frame,) = read_frames(Path(film("phone.mov", [picture], codec="png", pixels="rgb24", turn=(degrees, mirrored))))
    np.testing.assert_array_equal(frame.pixels(), np.rot90(picture, degrees // 90)[:, :: -1 if mirrored else 1])


def test_a_folder_mixes_pictures_and_videos(predict, capsys):
    Path("all").mkdir()
    Image.fromarray(filled(BLUE)).save("all/a.gif")
    film("all/b:1.MP4", COLOURS[:2])
    film("all/c.gif", COLOURS[1:3])
    assert classify("all", "--json", "--annotate", "out") == 0
    found = [
        (each["file"], each.get("frame"), each["classes"][0]["class"]) for each in json.loads(capsys.readouterr().out)
    ]
    assert found == [
        ("all/a.gif", None, 2), ("all/b:1.MP4", 0, 0), ("all/b:1.MP4", 1, 1), ("all/c.gif", 0, 1), ("all/c.gif", 1, 2)
    ]  # fmt: skip
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.gif", "b:1.MP4", "c.gif"]


def test_without_pyav_a_folder_still_gives_its_pictures(predict, monkeypatch):
    film("a.gif"), film("b.mp4")
    monkeypatch.setitem(sys.modules, "av", None)
    assert [(result.path.name, result.frame) for result in predict.stream(".")] == [("a.gif", None)]
    with pytest.raises(caffe.CaffeError, match=r"(?s)b\.mp4.*pycaffe-lite\[video\]"):
        list(predict.stream("b.mp4"))


def test_a_copy_never_replaces_its_video(predict):
    before = Path(film("clip.mp4")).read_bytes()
    Path("link").symlink_to(".")
    assert classify("clip.mp4", "--annotate", "link", "--overwrite") == 1
    with pytest.raises(caffe.CaffeError, match="replace this original"):
        list(write_video(predict.stream("clip.mp4"), Path("clip.mp4")))
    assert Path("clip.mp4").read_bytes() == before and not list(Path().glob(".*"))


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv", "cut.avi"])
def test_a_video_that_is_cut_short_gives_its_frames_and_then_an_error(predict, rng, name):
    film(name, list(rng.integers(0, 256, (50, 32, 48, 3), np.uint8)), movflags="faststart")
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size * 2 // 3])
    results = []
    with pytest.raises(caffe.CaffeError, match="cut short") as caught:
        results.extend(predict.stream(name))
    assert 10 < len(results) < 50 and f"{len(results)} of its frames" in str(caught.value)
    assert classify(name, "--annotate", "out") == 1
    assert len(list(read_frames(Path("out", name)))) == len(results)


def test_files_with_no_frames_are_named(predict):
    with av.open("sound.mp4", "w") as container:
        stream = container.add_stream("aac", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 2048), np.float32), "fltp", "mono")
        silence.rate = 8000
        container.mux(stream.encode(silence) + stream.encode())
    Path("empty.mov").touch()
    Path("no index.mp4").write_bytes(Path(film("whole.mp4")).read_bytes()[:600])
    wanted = {
        "sound.mp4": "no video stream",
        "empty.mov": "empty",
        "no index.mp4": "cut short",
        "gone.avi": "not exist",
    }
    for name, message in wanted.items():
        with pytest.raises(caffe.CaffeError, match=message):
            list(predict.stream(name))
    with pytest.raises(caffe.CaffeError, match="this is a video"):
        predict("whole.mp4")


def test_playlists_and_urls_open_nothing_else(predict):
    film("other.ts")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        for text in "ffconcat version 1.0\nfile other.ts\n", hls.format("other.ts"), hls.format(url):
            for name in "list.mp4", "list.m3u8":
                Path(name).write_text(text)
                with pytest.raises(caffe.CaffeError, match="this is not a"):
                    list(predict.stream(name))
        for name in url, "concat:other.ts|other.ts":
            with pytest.raises(caffe.CaffeError, match="not exist"):
                list(predict.stream(name))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_tags_need_not_be_utf8():
    film("tagged.mkv")
    content = Path("tagged.mkv").read_bytes()
    assert b"Lavf" in content  # the muxer's name
    Path("tagged.mkv").write_bytes(content.replace(b"Lavf", b"L\xe9\xfff"))
    assert len(list(read_frames(Path("tagged.mkv")))) == len(COLOURS)
