"""Where pictures come from. Once read, each is uint8 (channels, height, width), in BGR or grey."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from pycaffe_lite.data import images
from pycaffe_lite.data.lists import listed_pictures
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.support.paths import PathLike, find

Source = PathLike | Image.Image | np.ndarray
Prepared = TypeVar("Prepared")


def find_pictures(given: Iterable[Path]) -> dict[Path, Path]:
    """Each picture, and its name below the folder that was given."""
    files = {}
    for path in given:
        if not find(path, what="picture or folder").is_dir():
            files[path] = Path(path.name)
            continue
        try:
            found = {path / name: Path(name) for name in listed_pictures(path, ".")}
        except OSError as error:
            raise CaffeError(f"cannot list {error.filename!r}: {error.strerror}.") from None
        if not found:
            raise CaffeError("this folder holds no pictures.", where=path)
        files.update(found)
    return files


def each_picture(sources: Source | Iterable[Source]) -> Iterator[Source]:
    """Folders give their pictures. One in memory is copied, since a camera may fill the same buffer again."""
    is_one = isinstance(sources, str | os.PathLike | Image.Image) or getattr(sources, "ndim", 4) != 4
    for source in [sources] if is_one or not isinstance(sources, Iterable) else sources:
        if isinstance(source, str | os.PathLike):
            yield from find_pictures([Path(source)]) if os.path.isdir(source) else [source]
        else:
            yield _rgb(source)


def skipping_errors(
    prepare: Callable[[Source], Prepared], on_error: Callable[[CaffeError], None]
) -> Callable[[Source], Prepared | None]:
    """For a picture that cannot be read, the new function reports an error that names it, and gives None."""

    def attempt(source: Source) -> Prepared | None:
        try:
            return prepare(source)
        except CaffeError as error:
            error.where = error.where or str(source)
            on_error(error)
            return None

    return attempt


def read_picture(source: Source, color: bool = True) -> np.ndarray:
    if isinstance(source, str | os.PathLike):
        return images.read_image(Path(source), color)
    if not color:
        return np.asarray(Image.fromarray(_rgb(source)).convert("L"))[None]
    return _rgb(source).transpose(2, 0, 1)[::-1]


def _rgb(picture: object) -> np.ndarray:
    """A new array of (height, width, 3)."""
    if isinstance(picture, Image.Image):
        if picture.mode.startswith("I"):  # 16 bits, which Pillow would clip rather than scale
            return _rgb((np.asarray(picture) >> 8).astype(np.uint8))
        picture = np.asarray(picture if picture.mode == "F" else picture.convert("RGB"))
    if not isinstance(picture, np.ndarray):
        raise CaffeError(f"a picture is a path, a PIL image or an array, not a {type(picture).__name__}.")
    if picture.dtype != np.uint8 or picture.ndim < 2 or picture.shape[2:] not in ((), (3,), (4,)) or not picture.size:
        message = f"a picture must be uint8 (height, width, 3), and this is {picture.dtype} {picture.shape}."
        raise CaffeError(message, hint="Give RGB values from 0 to 255.")
    return picture[..., None].repeat(3, 2) if picture.ndim == 2 else picture[..., :3].copy()
