"""Writes docs/layers.md from the layer registry and the comments in proto/caffe.proto. Needs grpcio-tools."""

import inspect
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from google.protobuf import descriptor_pb2
from grpc_tools import protoc

from pycaffe_lite.formats.forks import TRANSFORMING_LAYERS
from pycaffe_lite.layers.base import MANY, Layer
from pycaffe_lite.layers.registry import layer_classes
from pycaffe_lite.net_spec import SETTINGS

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "layers.md"
Field = descriptor_pb2.FieldDescriptorProto

INTRODUCTION = """\
# Layers

Every layer type and its settings. `tools/generate_layer_reference.py` writes this page from the layers' docstrings and
the comments in `proto/caffe.proto`: edit those, and run it.

Any layer's top may have its bottom's name. One that works in place then uses one blob for both. Each layer's source
file is given relative to `pycaffe_lite/`."""


class Schema:
    def __init__(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "schema")
            options = f"--proto_path={ROOT / 'proto'}", f"--descriptor_set_out={output}", "--include_source_info"
            if protoc.main(["protoc", *options, "caffe.proto"]):
                sys.exit("proto/caffe.proto does not compile.")
            file = descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file[0]
        by_path = {tuple(place.path): place.leading_comments for place in file.source_code_info.location}
        self.messages = {message.name: message for message in file.message_type}
        self.enums = {f".caffe.{enum.name}": enum for enum in file.enum_type}
        self.comments: dict[str, str] = {}
        for i, message in enumerate(file.message_type):
            path = file.MESSAGE_TYPE_FIELD_NUMBER, i
            self.comments[message.name] = by_path[path]
            self.enums |= {f".caffe.{message.name}.{enum.name}": enum for enum in message.enum_type}
            for j, field in enumerate(message.field):
                self.comments[f"{message.name}.{field.name}"] = by_path[*path, message.FIELD_FIELD_NUMBER, j]

    def table(self, name: str) -> str:
        rows = ["| Field | Type | Default | Meaning |", "| --- | --- | --- | --- |"]
        for field in self.messages[name].field:
            default = f"`{field.default_value}`" if field.default_value else ""
            meaning = prose(self.comments[f"{name}.{field.name}"])
            rows.append(f"| `{field.name}` | {self._type(field)} | {default} | {meaning} |")
        return "\n".join(rows)

    def _type(self, field: Field) -> str:
        if field.type == Field.TYPE_ENUM:
            text = ", ".join(f"`{value.name}`" for value in self.enums[field.type_name].value)
        elif field.type == Field.TYPE_MESSAGE:
            text = link(message_of(field))
        else:
            text = Field.Type.Name(field.type).removeprefix("TYPE_").lower()
        return f"repeated {text}" if field.label == Field.LABEL_REPEATED else text


def message_of(field: Field) -> str:
    return field.type_name.removeprefix(".caffe.")


def link(heading: str) -> str:
    return f"[{heading}](#{heading.lower()})"


def prose(text: str) -> str:
    """On one line, and safe in a Markdown table. Code spans stay as they are, but for bars."""
    text = re.sub(r"(`[^`]*`)|([*<])", lambda match: match[1] or f"\\{match[2]}", " ".join(text.split()))
    return text.replace("|", "\\|")


def count(fewest: int, most: int) -> str:
    if fewest == most:
        return str(fewest)
    return f"{fewest} or more" if most == MANY else f"{fewest} to {most}"


def source_link(cls: type[Layer]) -> str:
    path = cls.__module__.removeprefix("pycaffe_lite.").replace(".", "/") + ".py"
    return f"[`{path}`](../pycaffe_lite/{path})"


def settings_of(name: str, schema: Schema) -> list[Field]:
    """The fields of LayerParameter that hold this type's settings."""
    stems = list(SETTINGS.get(name, []))
    if name in TRANSFORMING_LAYERS:
        stems.append("transform")
    fields = {field.name: field for field in schema.messages["LayerParameter"].field}
    settings = [fields[f"{stem}_param"] for stem in stems]
    return [field for field in settings if schema.messages[message_of(field)].field]


def sections(schema: Schema) -> Iterator[str]:
    built_in = {name: cls for name, cls in layer_classes().items() if is_built_in(cls)}
    settings = {name: settings_of(name, schema) for name in sorted(built_in, key=str.lower)}
    uses = [message_of(field) for fields in settings.values() for field in fields]
    shown = {message for message in uses if uses.count(message) == 1}  # the others get a section of their own
    yield from (INTRODUCTION, " · ".join(map(link, settings)), "## Types")
    for name, fields in settings.items():
        cls = built_in[name]
        yield f"### {name}"
        yield from map(prose, inspect.cleandoc(cls.__doc__ or "").split("\n\n"))
        yield (
            f"Bottoms: {count(*cls.bottoms)}. Tops: {count(*cls.tops)}. In place: {'yes' if cls.in_place else 'no'}."
            f" Source: {source_link(cls)}."
        )
        for field in fields:
            if message_of(field) in shown:
                yield from (f"`{field.name}`:", schema.table(message_of(field)))
            else:
                yield f"`{field.name}`: see {link(message_of(field))}."

    def inside(message: str) -> list[str]:
        return [message_of(field) for field in schema.messages[message].field if field.type == Field.TYPE_MESSAGE]

    linked = [message for message in uses if message not in shown] + [m for each in shown for m in inside(each)]
    for message in linked:
        linked += [inner for inner in inside(message) if inner not in linked]
    yield "## Shared settings"
    for message in sorted(set(linked)):
        yield from (f"### {message}", prose(schema.comments[message]), schema.table(message))


def is_built_in(cls: type[Layer]) -> bool:
    """Users' types are made at run time, and are no module's member."""
    return cls.__module__.startswith("pycaffe_lite.") and getattr(sys.modules[cls.__module__], cls.__name__, 0) is cls


def generate() -> str:
    return "\n\n".join(filter(None, sections(Schema()))) + "\n"


if __name__ == "__main__":
    PAGE.write_text(generate(), "utf-8", newline="\n")
