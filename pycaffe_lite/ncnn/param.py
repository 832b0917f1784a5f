"""The text of a .param file: one layer a line, with settings under small numbers."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.files import HEAD_BYTES, refuse_impostor
from pycaffe_lite.formats.text import read_text
from pycaffe_lite.layers.size_expressions import split_list
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import PathLike

MAGIC = "7767517"
UNSET = -233  # "not given", or "the rest"
ARRAY = -23300  # less its key, an array's key
MAX_CHARACTERS = 16 << 20
LONGEST_STRING = 255
MOST_LAYERS = 20_000

Settings = Mapping[int, float | str | Sequence[float]]
Option = TypeVar("Option")

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_WHOLE = re.compile(r"[-+]?\d{1,10}", re.ASCII)
_WORD = re.compile(r'[^\s=]+="[^"]*"|\S+', re.ASCII)


@dataclasses.dataclass
class Line:
    """One ncnn layer. Each setting is an int, a float, a string or a list of numbers."""

    type: str
    name: str
    inputs: list[str]
    outputs: list[str]
    settings: dict[int, float | str | Sequence[float]]
    origin: str = ""

    @property
    def label(self) -> str:
        return f"{self.origin}: layer {self.name!r} ({self.type})"

    def error(self, message: str, hint: str = "") -> CaffeError:
        return CaffeError(message, where=self.label, hint=hint)

    def require(self, condition: object, message: str, hint: str = "") -> None:
        if not condition:
            raise self.error(message, hint)

    def whole(self, key: int, default: int = 0) -> int:
        value = self.settings.get(key, default)
        self.require(isinstance(value, int) or value == 0, f"key {key} must be a whole number, not {value!r}.")
        return value if isinstance(value, int) else 0

    def height_and_width(self, height_key: int, width_key: int, default: int = 0) -> list[int]:
        """The height defaults to the width."""
        return [self.whole(height_key, width := self.whole(width_key, default)), width]

    def positive(self, key: int, default: int = 0) -> int:
        self.require((value := self.whole(key, default)) > 0, f"key {key} must be positive, not {value}.")
        return value

    def real(self, key: int, default: float = 0) -> float:
        value = self.settings.get(key, default)
        if not isinstance(value, int | float):
            raise self.error(f"key {key} must be a number, not {value!r}.")
        return float(value)

    def choice(self, key: int, options: Sequence[Option | None], default: int = 0) -> Option:
        """The option that the key's value numbers."""
        value = self.whole(key, default)
        if not 0 <= value < len(options) or (option := options[value]) is None:
            raise self.error(f"{key}={value} is not supported.")
        return option

    def expressions(self, key: int) -> list[str]:
        value = self.settings.get(key) or ""
        if not isinstance(value, str):
            raise self.error(f"key {key} must hold expressions in quotes, not {value!r}.")
        self.require(len(value) <= LONGEST_STRING, f"key {key} is longer than {LONGEST_STRING} characters.")
        return split_list(value)

    def _array(self, key: int) -> Sequence[float]:
        value = self.settings.get(key, [])
        if isinstance(value, str):
            raise self.error(f"key {key} must hold numbers, not {value!r}.")
        return [value] if isinstance(value, int | float) else value

    def wholes(self, key: int) -> list[int]:
        values = self._array(key)
        self.require(all(isinstance(value, int) for value in values), f"key {key} must hold whole numbers.")
        return [int(value) for value in values]

    def reals(self, key: int) -> list[float]:
        """ncnn takes a whole number in an array of floats as the float's bits."""
        return [float(np.int32(x).view(np.float32)) if isinstance(x, int) else x for x in self._array(key)]

    def __str__(self) -> str:
        words = [
            f"{self.type:<24}",
            f"{self.name:<24}",
            len(self.inputs),
            len(self.outputs),
            *self.inputs,
            *self.outputs,
        ]
        for key, value in self.settings.items():
            if isinstance(value, str):
                words.append(f'{key}="{value}"')
            elif isinstance(value, Sequence):
                words.append(f"{ARRAY - key}=" + ",".join(map(_spell, [len(value), *value])))
            else:
                words.append(f"{key}={_spell(value)}")
        return " ".join(map(str, words))


def _spell(number: float) -> str:
    """Nine digits give a float32 back, and fit the 15 characters that ncnn reads."""
    largest = float(np.finfo(np.float32).max)
    return f"{min(max(number, -largest), largest):.8e}" if isinstance(number, float) else str(int(number))


def to_text(lines: list[Line]) -> str:
    return "\n".join([MAGIC, f"{len(lines)} {sum(len(line.outputs) for line in lines)}", *map(str, lines), ""])


def read_lines(path: PathLike) -> list[Line]:
    hint = "The text .param comes first and the .bin second. A binary .param.bin cannot be read."
    text = read_text(path, limit=MAX_CHARACTERS, binary_hint=hint).encode(errors="backslashreplace").decode()
    name = os.fspath(path).encode(errors="backslashreplace").decode()  # protobuf's strings are strict UTF-8
    refuse_impostor(text[:HEAD_BYTES].encode(), name, "an ncnn graph")
    rows = [(f"{name}:{i}", words) for i, row in enumerate(text.split("\n"), 1) if (words := _WORD.findall(row))]
    if not rows or rows[0][1] != [MAGIC]:
        hint = "If it dates from before October 2017, convert it anew."
        raise CaffeError(f"this is not an ncnn graph, whose first line is {MAGIC}.", where=name, hint=hint)
    if len(rows) < 2 or len(counts := rows[1][1]) != 2 or not all(map(_WHOLE.fullmatch, counts)):
        raise CaffeError("the second line must hold the counts of layers and blobs.", where=name)
    if not 0 < (count := int(counts[0])) <= MOST_LAYERS:
        raise CaffeError(f"the count of layers is {count}, and must be from 1 to {MOST_LAYERS:,}.", where=rows[1][0])
    if len(rows) - 2 < count:
        hint = "The file may be cut short. If you edited it, correct the count."
        raise CaffeError(f"it declares {count} layers, but has {len(rows) - 2}.", where=rows[1][0], hint=hint)
    if len(rows) - 2 > count:
        logger.warning(f"{rows[count + 2][0]}: the file declares {count} layers, so like ncnn we ignore the rest.")
    return [_parse(*row) for row in rows[2 : count + 2]]


def _parse(origin: str, words: list[str]) -> Line:
    counts = [int(word) for word in words[2:4] if _WHOLE.fullmatch(word)]
    if len(counts) < 2 or min(counts) < 0 or len(words) < 4 + sum(counts):
        raise CaffeError("a layer needs a type, a name, two counts, and that many inputs and outputs.", where=origin)
    middle, end = 4 + counts[0], 4 + sum(counts)
    line = Line(words[0], words[1], words[4:middle], words[middle:end], {}, origin)
    for word in words[end:]:
        digits, _, text = word.partition("=")
        line.require(_WHOLE.fullmatch(digits) and text, f"{word[:40]!r} is not a setting, such as 0=16.")
        if (key := int(digits)) <= ARRAY:
            count, *values = (_number(line, part) for part in text.rstrip(",").split(","))
            line.require(count == len(values), f"array {key} declares {count} values, but has {len(values)}.")
            line.settings[ARRAY - key] = values
        elif text[0].isalpha() or text[0] == '"':
            line.settings[key] = text.strip('"')
        else:
            values = [_number(line, part) for part in text.rstrip(",").split(",")]
            line.settings[key] = values if "," in text else values[0]
    return line


def _number(line: Line, text: str) -> int | float:
    line.require(
        len(text) < 64 and _NUMBER.fullmatch(digits := text.removesuffix("f")), f"{text[:40]!r} is not a number."
    )
    if not digits.lstrip("+-").isdigit():
        return float(digits)
    return min(max(int(digits), -(1 << 31)), (1 << 31) - 1)  # converters write 2^63 - 1 for "to the end"
