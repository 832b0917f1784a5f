"""Drawing what a net found on its picture."""

import colorsys
import functools
import math
from typing import NotRequired, TypedDict, cast

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Finding = TypedDict("Finding", {
    "class": int, "label": str, "score": float,
    "box": NotRequired[list[float]], "pixels": NotRequired[int], "mask": NotRequired[dict[str, list[int]]],
})  # fmt: skip

SMALLEST_SIDE = 192  # a smaller picture is enlarged, to make room for text


def draw_classes(image: Image.Image, findings: list[Finding], keep_size: bool = False) -> Image.Image:
    """Puts a bar for each class under the picture, or to keep its size, in its top left corner."""
    picture, _, font = _canvas(image)
    row = round(1.5 * font.size)
    page = Image.new("RGB", (picture.width, picture.height + (0 if keep_size else row * len(findings))), "white")
    page.paste(picture)
    pen = ImageDraw.Draw(page)
    start, width = picture.height, page.width
    if keep_size:
        start, width = 0, row // 2 + round(max((font.getlength(_caption(each)) for each in findings), default=0))
    for i, each in enumerate(findings):
        top, length = start + i * row, min(max(each["score"], 0), 1) * width
        pen.rectangle((0, top, width, top + row), "white")
        pen.rectangle((0, top + 1, length, top + row - 1), _colour(each["class"]))
        pen.text((row // 4, top + row // 2), _caption(each), "black", font, "lm")
    return page


def draw_boxes(image: Image.Image, findings: list[Finding]) -> Image.Image:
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
    return picture


def tint(image: Image.Image, classes: np.ndarray, masks: np.ndarray) -> Image.Image:
    """Mixes each mask's pixels with its class's colour."""
    colours = image.copy()
    for index, mask in zip(classes[::-1], masks[::-1]):  # the best on top
        rows, columns = np.flatnonzero(mask.any(1)).tolist(), np.flatnonzero(mask.any(0)).tolist()
        if rows:
            stencil = Image.fromarray(mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])
            colours.paste(_colour(index), (columns[0], rows[0]), stencil)
    return Image.blend(image, colours, 0.5)


def _canvas(picture: Image.Image) -> tuple[Image.Image, int, ImageFont.FreeTypeFont]:
    zoom = math.ceil(SMALLEST_SIDE / max(picture.size))
    picture = picture.resize((zoom * picture.width, zoom * picture.height), Image.Resampling.NEAREST)
    return picture, zoom, _font(max(13, min(picture.size) // 40))


@functools.lru_cache(16)
def _font(size: int) -> ImageFont.FreeTypeFont:
    return cast("ImageFont.FreeTypeFont", ImageFont.load_default(size))


def _caption(finding: Finding) -> str:
    name = f"class {finding['class']}" if finding["label"] == str(finding["class"]) else finding["label"][:60]
    return f"{finding['score']:.2f} {name}"


def _colour(index: int) -> tuple[int, ...]:
    """Light enough for black text. Steps of the golden ratio keep neighbouring classes' hues apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.55 + 0.618 * index) % 1, 0.55, 1))
