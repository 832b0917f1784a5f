"""Drawing what a net found on its picture. Pictures are uint8 BGR (channels, height, width)."""

import colorsys
import math
from typing import TYPE_CHECKING, cast

import numpy as np

from pycaffe_lite.cli.pictures import Finding

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFont import FreeTypeFont

SMALLEST_SIDE = 192  # a smaller picture is enlarged, to make room for text


def draw_classes(image: np.ndarray, findings: list[Finding]) -> np.ndarray:
    """Puts a bar for each class under the picture."""
    from PIL import Image, ImageDraw

    picture, _, font = _canvas(image)
    row = round(1.5 * font.size)
    page = Image.new("RGB", (picture.width, picture.height + row * len(findings)), "white")
    page.paste(picture)
    pen = ImageDraw.Draw(page)
    for i, each in enumerate(findings):
        top, length = picture.height + i * row, min(max(each["score"], 0), 1) * page.width
        pen.rectangle((0, top + 1, length, top + row - 1), _colour(each["class"]))
        pen.text((row // 4, top + row // 2), _caption(each), "black", font, "lm")
    return np.asarray(page).transpose(2, 0, 1)[::-1]


def draw_boxes(image: np.ndarray, findings: list[Finding]) -> np.ndarray:
    from PIL import ImageDraw

    picture, zoom, font = _canvas(image)
    pen, row = ImageDraw.Draw(picture), round(1.3 * font.size)
    line = int(font.size) // 6
    for each in reversed(findings):  # the best on top
        box, colour, caption = [zoom * edge for edge in each["box"]], _colour(each["class"]), _caption(each)
        pen.rectangle(box, outline="black", width=line + 1)  # shows on a pale picture
        pen.rectangle(box, outline=colour, width=line)
        length = font.getlength(caption) + 4
        left, top = max(0, min(box[0], picture.width - length)), max(0, box[1] - row)
        pen.rectangle((left, top, left + length, top + row), colour)
        pen.text((left + 2, top + row // 2), caption, "black", font, "lm")
    return np.asarray(picture).transpose(2, 0, 1)[::-1]


def _canvas(image: np.ndarray) -> "tuple[Image, int, FreeTypeFont]":
    from PIL import Image, ImageFont

    zoom = math.ceil(SMALLEST_SIDE / max(image.shape[1:]))
    picture = Image.fromarray(image[::-1].transpose(1, 2, 0))
    picture = picture.resize((zoom * picture.width, zoom * picture.height), Image.Resampling.NEAREST)
    return picture, zoom, cast("FreeTypeFont", ImageFont.load_default(max(13, min(picture.size) // 40)))


def _caption(finding: Finding) -> str:
    name = f"class {finding['class']}" if finding["label"] == str(finding["class"]) else finding["label"][:60]
    return f"{finding['score']:.2f} {name}"


def _colour(index: int) -> tuple[int, ...]:
    """Light enough for black text. Steps of the golden ratio keep neighbouring classes' hues apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.55 + 0.618 * index) % 1, 0.55, 1))
