"""Damaging files: byte by byte, or within their syntax, so that the damage gets past the parser."""

import copy
import json
import random
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import yaml
from google.protobuf import text_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from pycaffe_lite.proto import caffe_pb2

NUMBERS = [0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 7, -1, -1, -2, 100, 65536, 2**31 - 1, 2**32 - 1, -(2**31)]
FRACTIONS = [0, 0.1, 0.5, 0.5, 1, 1, 2, 16, -1, 1e-30, 1e30, float("inf"), float("nan")]
WORDS = "xavier", "bilinear", "gaussian"
TEXTS = ["", "a", "1", "-1", "1e400", "\0", "\ud800", "\udc80", "²", "a\nb", "a" * 5000, "9" * 5000, "(" * 300]
ODDITIES: list[object] = [None, True, 10**400, [], {}, [[]], [0], [0, 0], [1, [2]], ["a"], {"a": 1}]
VALUES = [*NUMBERS, *FRACTIONS, *TEXTS, *ODDITIES * 2]


def mutate_file(name: str, content: bytes, rng: random.Random) -> bytes:
    if rng.random() < 0.7:
        match name.rpartition(".")[2]:
            case "json":
                return json.dumps(mutate_tree(json.loads(content), rng)).encode()
            case "yaml":
                return yaml.safe_dump(mutate_tree(yaml.safe_load(content), rng)).encode()
            case "prototxt":
                return str(mutate_message(text_format.Parse(content, caffe_pb2.NetParameter()), rng)).encode()
            case "onnx":
                return mutate_message(onnx.ModelProto.FromString(content), rng).SerializeToString()
            case "cfg" | "param":
                return mutate_settings(content, rng)
            case "png":
                return _with_right_checksums(overwrite(content, rng))
            case "tif" | "mdb" | "weights" | "bin" | "pkl":
                return overwrite(content, rng)
            case "caffemodel":
                return mutate_message(caffe_pb2.NetParameter.FromString(content), rng).SerializePartialToString()
            case "solverstate":
                return mutate_message(caffe_pb2.SolverState.FromString(content), rng).SerializePartialToString()
            case "annotated":
                return mutate_message(caffe_pb2.AnnotatedDatum.FromString(content), rng).SerializeToString()
    return mutate(content, rng)


def _with_right_checksums(png: bytes) -> bytes:
    data, start = bytearray(png), 8
    while (end := start + 8 + int.from_bytes(data[start : start + 4])) + 4 <= len(data):
        data[end : end + 4] = zlib.crc32(data[start + 4 : end]).to_bytes(4)
        start = end + 4
    return bytes(data)


def mutate_settings(content: bytes, rng: random.Random) -> bytes:
    """Changes, drops or copies a few words of the form key=value."""
    parts = re.split(rb"(\S+=\S+)", content)  # every second part is one
    settings = parts[1::2]
    for place in rng.choices(range(1, len(parts), 2), k=rng.choice([1, 1, 2, 3])):
        key, way = settings[place // 2].partition(b"=")[0], rng.random()
        if way < 0.7:
            parts[place] = key + b"=" + str(rng.choice(NUMBERS * 2 + FRACTIONS)).encode()
        else:
            parts[place] = rng.choice(settings) if way < 0.85 else b""
    return b"".join(parts)


def overwrite(content: bytes, rng: random.Random) -> bytes:
    """Leaves everything in its place, and spends little on the zeros that pad a file."""
    data, used = bytearray(content), np.flatnonzero(np.frombuffer(content, np.uint8))
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = (used[rng.randrange(len(used))] if len(used) else 0) + rng.choice([0, 0, 0, -1, 1, 2, 3])
        data[at % len(data)] = rng.choice([0, 1, 2, 3, 4, 8, 16, 127, 128, 255, rng.randrange(256)])
    return bytes(data)


def mutate(content: bytes, rng: random.Random) -> bytes:
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, other, way = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1), rng.random()
        numbers = [match.span() for match in re.finditer(rb"\d+(\.\d+)?", data)] if data.isascii() else []
        if way < 0.5 and numbers:
            data[slice(*rng.choice(numbers))] = str(rng.choice(NUMBERS + FRACTIONS)).encode()
        elif way < 0.75:
            data[at : at + 1] = rng.choice([rng.randbytes(1), data[other : other + 1], b"\xff", b"\0"])
        elif way < 0.95:
            data[at : at + rng.randrange(9)] = data[other : other + rng.randrange(20)]
        else:
            del data[at:]
    return bytes(data)


def _places(node: Any) -> Iterator[tuple[Any, Any]]:
    """Each list or dictionary inside, with each of its keys."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _places(node[key])


def mutate_tree(tree: object, rng: random.Random) -> object:
    """Removes or replaces a part of what JSON or YAML holds."""
    root = [tree]
    places = list(_places(root))
    (node, key), (other, other_key), way = rng.choice(places), rng.choice(places), rng.random()
    if way < 0.15 and node is not root:
        del node[key]
    elif way < 0.3 and isinstance(node[key], str):
        node[key] = mutate(node[key].encode(), rng).decode(errors="surrogateescape")
    else:
        node[key] = copy.deepcopy(other[other_key] if way < 0.4 else rng.choice(VALUES))
    return root[0]


def _is_list(message: Message, field: FieldDescriptor) -> bool:
    return hasattr(getattr(message, field.name), "extend")


def _add_value(
    message: Message, field: FieldDescriptor, rng: random.Random, words: Sequence[str], numbers: Sequence[int] = NUMBERS
) -> None:
    held = getattr(message, field.name)
    if field.message_type:
        randomize(held.add() if _is_list(message, field) else held, rng, numbers)
        return
    choices: dict[int, Sequence[object]] = {
        field.TYPE_FLOAT: FRACTIONS,
        field.TYPE_BOOL: [True, False],
        field.TYPE_STRING: words,
        field.TYPE_BYTES: [b"", b"\xff" * 4, bytes(8)],
        field.TYPE_ENUM: list(field.enum_type.values_by_number) if field.enum_type else [],
    }
    value = rng.choice(choices.get(field.type, numbers))
    try:
        held.append(value) if _is_list(message, field) else setattr(message, field.name, value)
    except ValueError:  # out of the field's range
        return


def randomize(message: Message, rng: random.Random, numbers: Sequence[int] = NUMBERS) -> None:
    fraction = rng.choice([0.1, 0.3, 0.6])
    for field in message.DESCRIPTOR.fields:
        if rng.random() < (0.9 if field.name in ("num_output", "kernel_size", "shape", "dim") else fraction):
            for _ in range(rng.choice([1, 1, 1, 2, 3, 4]) if _is_list(message, field) else 1):
                _add_value(message, field, rng, WORDS, numbers)


def _values(message: Message) -> Iterator[object]:
    """The message, and all that is in it."""
    yield message
    for field, held in message.ListFields():
        for value in held if _is_list(message, field) else [held]:
            yield from _values(value) if field.message_type else [value]


def mutate_message(message: Message, rng: random.Random) -> Message:
    """Clears, sets or extends a few fields at any depth. Text comes from elsewhere in the message."""
    values = list(_values(message))
    words = ["", *(value for value in values if isinstance(value, str))]
    for part in rng.choices([value for value in values if isinstance(value, Message)], k=rng.choice([1, 1, 2, 4])):
        used = [field for field, _ in part.ListFields()]
        plain = [field for field in part.DESCRIPTOR.fields if not field.message_type]
        field = rng.choice((used if rng.random() < 0.5 else plain) or used + plain or part.DESCRIPTOR.fields)
        if rng.random() < 0.3:
            part.ClearField(field.name)
        if not field.message_type and rng.random() < 0.9:
            _add_value(part, field, rng, words)
    return message
