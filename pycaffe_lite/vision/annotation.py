"""Writing copies of pictures and videos that show the results. Each function passes the results on."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from pycaffe_lite.data import images
from pycaffe_lite.data.prefetch import parallel_map
from pycaffe_lite.errors import CaffeError, import_extra
from pycaffe_lite.formats.atomic import atomic_write, check_writable, write_file
from pycaffe_lite.vision.result import Result
from pycaffe_lite.vision.video import CONTAINERS, Frame, Video

if TYPE_CHECKING:
    from av import VideoStream
    from av.container import OutputContainer

# An encoder, its pixel format, and options that favour speed.
_H264 = "libx264", "yuv420p", {"preset": "veryfast", "crf": "20", "bf": "0"}
_VP8 = "libvpx", "yuv420p", {"deadline": "realtime", "crf": "10", "b": "20M"}
_MPEG2 = "mpeg2video", "yuv420p", {"b": "20M", "qmax": "4"}
_ENCODERS = {"mpeg": _MPEG2, "webm": _VP8, "ogg": _VP8, "gif": ("gif", "rgb8", {})}
BT601 = 6  # FFmpeg's number for the matrix by which PyAV turns RGB into YUV


def encoded_plot(result: Result, path: Path, default_format: str) -> bytes:
    return images.encode_picture(result.plot(), images.format_of(path.name) or default_format)


def write_copies(results: Iterable[Result], copies: Mapping[Path, Path]) -> Iterator[Result]:
    """`copies` has a name for each original."""

    def write_picture(result: Result) -> Result:
        copy = copies[cast("Path", result.path)]
        content = encoded_plot(result, copy, "PNG")
        check_writable(copy.parent)
        write_file(copy, content)
        return result

    for video, group in itertools.groupby(results, lambda result: None if result.frame is None else result.path):
        if video:
            yield from write_video(group, copies[video])
        else:
            yield from parallel_map(write_picture, group, 1)


def write_video(results: Iterable[Result], path: Path, keep_old: bool = False) -> Iterator[Result]:
    """For one video's results. The file appears after the last, with the original's timing and no sound."""
    av = import_extra("av", "video")
    if path.suffix.lower() not in CONTAINERS:
        raise CaffeError("this is not a video's name.", where=path, hint=f"End it with one of {' '.join(CONTAINERS)}")
    check_writable(path.parent)
    with atomic_write(path, keep_old) as temporary, temporary.open("wb") as file:
        container, stream = av.open(file, "w", CONTAINERS[path.suffix.lower()]), None
        try:
            for result, pixels in parallel_map(_plotted, results, 1):
                if not isinstance(frame := result.source, Frame):
                    raise CaffeError("only a video's frames can be written as a video.", where=path)
                stream = stream or _add_stream(container, frame.video, pixels.shape, path)
                picture = av.VideoFrame.from_ndarray(pixels, "rgb24")
                picture.pts, picture.time_base = frame.ticks, frame.video.time_base
                container.mux(stream.encode(picture))
                yield result
            if not stream:
                raise CaffeError("there are no frames to write.", where=path)
            container.mux(stream.encode())
            container.close()
        except av.FFmpegError as error:
            raise CaffeError(f"cannot write this video: {error.strerror}.", where=path) from None
        finally:
            with contextlib.suppress(av.FFmpegError, OSError):  # the first error is the one to report
                container.close()


def _plotted(result: Result) -> tuple[Result, np.ndarray]:
    """With even sides, as colours are stored for blocks of 2 x 2 pixels."""
    pixels = np.asarray(result.plot())
    return result, np.pad(pixels, [(0, len(pixels) % 2), (0, pixels.shape[1] % 2), (0, 0)], "edge")


def _add_stream(container: "OutputContainer", video: Video, shape: tuple[int, ...], path: Path) -> "VideoStream":
    if path.exists() and os.path.samefile(path, video.path):
        raise CaffeError("a copy would replace this original.", where=path, hint="Give the copy another name.")
    encoder, pixel_format, options = _ENCODERS.get(container.format.name, _H264)
    tick = 1 / video.rate if encoder == "mpeg2video" else video.time_base  # MPEG-2's rate is constant
    stream = cast("VideoStream", container.add_stream(encoder, video.rate, options, time_base=tick))
    codec = stream.codec_context
    codec.height, codec.width, codec.pix_fmt, codec.time_base = shape[0], shape[1], pixel_format, tick
    codec.sample_aspect_ratio = 1 / video.pixel_aspect if video.is_on_its_side else video.pixel_aspect
    codec.colorspace = BT601
    return stream
