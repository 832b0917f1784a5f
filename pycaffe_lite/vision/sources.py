"""Where pictures come from. Once read, each is uint8 (channels, height, width), in BGR or grey."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar, cast

import numpy as np
from PIL import Image

from pycaffe_lite.data import images
from pycaffe_lite.data.lists import explained_listing, listed_pictures
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.support.log import warn_once
from pycaffe_lite.support.paths import PathLike, find
from pycaffe_lite.vision.video import Frame, can_read_video, is_video, read_frames

Source = PathLike | Image.Image | np.ndarray | Frame
Prepared = TypeVar("Prepared")


def find_pictures(given: Iterable[Path], videos: bool = False) -> dict[Path, Path]:
    """Each picture, and video if those are wanted, and its name below the folder that was given."""
    files = {}
    for path in given:
        if not find(path, what="picture, video or folder" if videos else "picture or folder").is_dir():
            files[path] = Path(path.name)
            continue
        with explained_listing():
            names = listed_pictures(path, ".", _is_picture_or_video if videos else images.format_of)
            found = {path / name: Path(name) for name in names}
        if not found:
            raise CaffeError(f"this folder holds no pictures{' or videos' if videos else ''}.", where=path)
        files.update(found)
    return files


def _is_picture_or_video(name: str) -> bool:
    if images.format_of(name):
        return True
    if is_video(name) and not can_read_video():
        warn_once("The videos in folders are left out. To read them: pip install 'pycaffe-lite[video]'")
        return False
    return is_video(name)


def one_picture(source: Source) -> Source:
    """One in memory is copied, since a camera may fill the same buffer again."""
    if not isinstance(source, str | os.PathLike):
        return source if isinstance(source, Frame) else _rgb(source)
    if os.path.isdir(source) or (not images.format_of(os.fspath(source)) and is_video(source)):
        kind = "folder" if os.path.isdir(source) else "video"
        raise CaffeError(f"this is a {kind}.", where=source, hint="Give it to stream().")
    return source


def each_picture(sources: Source | Iterable[Source]) -> Iterator[Source | CaffeError]:
    """Folders give their pictures, and videos their frames. A video's error comes in its turn, after its frames."""
    is_one = isinstance(sources, str | os.PathLike | Image.Image) or getattr(sources, "ndim", 4) != 4
    for source in [sources] if is_one or not isinstance(sources, Iterable) else sources:
        if not isinstance(source, str | os.PathLike):
            yield one_picture(cast("Source", source))
            continue
        for path in find_pictures([Path(source)], videos=True) if os.path.isdir(source) else [source]:
            try:
                yield from read_frames(Path(path)) if is_video(path) else [path]
            except CaffeError as error:
                error.where = error.where or os.fspath(path)
                yield error


def returning_errors(prepare: Callable[[Source], Prepared]) -> Callable[[Source | CaffeError], Prepared | CaffeError]:
    """For work done ahead: a picture's error comes in its turn, so that those before it still get their results."""

    def attempt(source: Source | CaffeError) -> Prepared | CaffeError:
        try:
            return source if isinstance(source, CaffeError) else prepare(source)
        except CaffeError as error:
            error.where = error.where or str(source)
            return error

    return attempt


def read_picture(source: Source, color: bool = True) -> np.ndarray:
    if isinstance(source, str | os.PathLike):
        return images.read_image(Path(source), color)
    pixels = source.pixels() if isinstance(source, Frame) else _rgb(source)
    return pixels.transpose(2, 0, 1)[::-1] if color else np.asarray(Image.fromarray(pixels).convert("L"))[None]


def read_rgb(source: Source) -> np.ndarray:
    """As Pillow takes it: (height, width, 3)."""
    return read_picture(source)[::-1].transpose(1, 2, 0)


def _rgb(picture: object) -> np.ndarray:
    """A new array of (height, width, 3)."""
    if isinstance(picture, Image.Image):
        picture = np.asarray(picture if picture.mode == "F" else images.with_8_bits(picture).convert("RGB"))
    if not isinstance(picture, np.ndarray):
        raise CaffeError(f"a picture is a path, a PIL image or an array, not a {type(picture).__name__}.")
    if picture.dtype != np.uint8 or picture.ndim < 2 or picture.shape[2:] not in ((), (3,), (4,)) or not picture.size:
        message = f"a picture must be uint8 (height, width, 3), and this is {picture.dtype} {picture.shape}."
        raise CaffeError(message, hint="Give RGB values from 0 to 255.")
    return picture[..., None].repeat(3, 2) if picture.ndim == 2 else picture[..., :3].copy()
