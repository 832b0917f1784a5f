"""Reading a video's frames, with PyAV."""

import importlib.util
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from pycaffe_lite.errors import CaffeError, import_extra
from pycaffe_lite.formats.files import HEAD_BYTES, open_input, refuse_impostor
from pycaffe_lite.support import ranks
from pycaffe_lite.support.paths import PathLike

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

# FFmpeg's names for them, by file suffix.
CONTAINERS = {
    **dict.fromkeys((".mp4", ".m4v"), "mp4"),
    **dict.fromkeys((".mpg", ".mpeg"), "mpeg"),
    **dict.fromkeys((".ts", ".mts", ".m2ts"), "mpegts"),
    **{".mov": "mov", ".3gp": "3gp", ".mkv": "matroska", ".webm": "webm", ".avi": "avi", ".flv": "flv"},
    **{".wmv": "asf", ".ogv": "ogg", ".gif": "gif"},
}
# FFmpeg goes by a file's contents, and would open the files and URLs that a playlist names.
_THIS_FILE_ONLY = {"format_whitelist": ",".join(CONTAINERS.values()), "protocol_whitelist": "none"}
_STATING_THEIR_LENGTH = "mov", "matroska"  # that of the others may be a guess
LENGTH_TOLERANCE = 0.5  # seconds
USUAL_RATE = Fraction(25)


@dataclass(frozen=True)
class Video:
    path: Path
    time_base: Fraction  # the seconds in a tick
    rate: Fraction  # frames a second, on average
    pixel_aspect: Fraction  # a stored pixel's width over its height
    turn: tuple[int, ...]  # the 2 x 2 matrix that takes a stored pixel's x and y to where it is shown

    @property
    def is_on_its_side(self) -> bool:
        return abs(self.turn[1]) > abs(self.turn[0])


@dataclass(frozen=True)
class Frame:
    video: Video
    number: int
    ticks: int  # since the first frame
    decoded: "VideoFrame" = field(repr=False)

    def __str__(self) -> str:
        return f"{self.video.path}#{self.number}"

    def pixels(self) -> np.ndarray:
        """RGB (height, width, 3), the way up that a player shows it."""
        pixels = self.decoded.to_ndarray(format="rgb24", threads=1)
        a, b, c, d = (-1 if entry < 0 else 1 for entry in self.video.turn)
        return pixels.swapaxes(0, 1)[::b, ::c] if self.video.is_on_its_side else pixels[::d, ::a]


def can_read_video() -> bool:
    return importlib.util.find_spec("av") is not None


def is_video(path: PathLike) -> bool:
    """By its name. A GIF is a picture unless it moves, and PyAV is there to read it."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix != ".gif":
        return suffix in CONTAINERS
    try:
        with Image.open(path, formats=["GIF"]) as picture:
            return getattr(picture, "is_animated", False) and can_read_video()
    except Exception:  # reading it as a picture will say what is wrong
        return False


def read_frames(path: Path) -> Iterator[Frame]:
    """A damaged video gives all the frames that can be read, and then an error."""
    av = import_extra("av", "video")
    # PyAV 18 needs this keyword to accept tags that are not UTF-8. Later versions accept them, and refuse it.
    lenient = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
    with open_input(path) as file:
        try:
            container = av.open(file, "r", container_options=_THIS_FILE_ONLY, **lenient)
        except (av.FFmpegError, OSError):
            file.seek(0)
            refuse_impostor(file.read(HEAD_BYTES), path, "a video")
            hint = f"Playlists are not followed. These can be read: {' '.join(CONTAINERS)}"
            raise CaffeError("this is not a video, or it is damaged or cut short.", where=path, hint=hint) from None
        with container:
            stream = _main_stream(container, path)
            for number, decoded in enumerate(_decode(container, stream, path)):
                if not number:
                    video, start, ticks = _describe(stream, decoded, path), decoded.pts or 0, 0
                elif decoded.pts is not None and decoded.pts - start > ticks:
                    ticks = decoded.pts - start
                else:  # it has no time, or the clock went back, as where two recordings were joined
                    ticks += max(1, round(1 / (video.rate * video.time_base)))
                yield Frame(video, number, ticks, decoded)


def _main_stream(container: "InputContainer", path: Path) -> "VideoStream":
    from av.stream import Disposition

    streams = [each for each in container.streams.video if Disposition.attached_pic not in each.disposition]
    if not streams:
        raise CaffeError("this file has no video stream.", where=path)
    stream = max(streams, key=_area)
    if not (codec := stream.codec_context):
        raise CaffeError("PyAV has no decoder for this video's codec.", where=path)
    codec.thread_type, codec.thread_count = "AUTO", ranks.cores()  # its threads decode while the net runs
    return stream


def _area(stream: "VideoStream") -> int:
    codec = stream.codec_context
    return codec.width * codec.height if codec else -1


def _describe(stream: "VideoStream", first: "VideoFrame", path: Path) -> Video:
    matrix = first.side_data.get("DISPLAYMATRIX")
    turn = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].tolist() if matrix else (1, 0, 0, 1)
    rate = stream.guessed_rate or USUAL_RATE
    ratios = stream.time_base or 1 / rate, rate, stream.sample_aspect_ratio or Fraction(1)
    time_base, rate, aspect = (Fraction(each.numerator, each.denominator) for each in ratios)  # PyAV has its own type
    return Video(path, time_base, rate, aspect, tuple(turn))


def _decode(container: "InputContainer", stream: "VideoStream", path: Path) -> Iterator["VideoFrame"]:
    """As a player does, it goes on past a bad packet."""
    from av import FFmpegError, time_base

    count, seconds, is_damaged = 0, 0.0, False
    try:
        for packet in container.demux():  # of all streams, since the stated length is the longest one's
            if packet.pts is not None:
                seconds = max(seconds, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
            is_damaged |= packet.is_corrupt
            try:
                frames = stream.decode(packet) if packet.stream is stream else []
            except FFmpegError:
                frames, is_damaged = [], True
            count += len(frames)
            yield from frames
    except FFmpegError:
        is_damaged = True
    if container.format.name.startswith(_STATING_THEIR_LENGTH):
        is_damaged |= seconds < (container.duration or 0) / time_base - LENGTH_TOLERANCE
    if is_damaged or not count:
        raise CaffeError(f"this video is damaged or cut short: {count} of its frames could be read.", where=path)
