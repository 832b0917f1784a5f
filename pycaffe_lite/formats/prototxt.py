"""Reading nets and solvers, from files or messages, into today's format."""

import os
import re
from copy import deepcopy
from typing import Protocol

from google.protobuf import text_format
from google.protobuf.message import Message

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats import forks
from pycaffe_lite.formats.files import HEAD_BYTES, refuse_impostor
from pycaffe_lite.formats.text import read_text
from pycaffe_lite.formats.text_message import Block, parse_message
from pycaffe_lite.formats.upgrade import upgrade_net, upgrade_solver_type
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.paths import PathLike

MAX_CHARACTERS = 16 << 20

_KINDS = {"NetParameter": "a net", "SolverParameter": "a solver"}
_INLINE_NETS = ("net_param", "train_net_param", "test_net_param")


class HasProto(Protocol):
    """A NetSpec, or one of its tops."""

    def to_proto(self) -> Message: ...


MessageSource = PathLike | Message | HasProto


def read_net(source: MessageSource) -> caffe_pb2.NetParameter:
    """A new, upgraded NetParameter from a path, a message, or an object with `to_proto()`."""
    net = caffe_pb2.NetParameter()
    name, outline = _load(source, net)
    _finish_net(net, name, outline)
    return net


def parse_net(text: str, name: str = "<text>") -> caffe_pb2.NetParameter:
    """An upgraded NetParameter from a prototxt's text, which errors call `name`."""
    net = caffe_pb2.NetParameter()
    _finish_net(net, name, parse_message(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")), net, name))
    return net


def read_solver(source: MessageSource) -> caffe_pb2.SolverParameter:
    """A new, upgraded SolverParameter from a path, a message, or an object with `to_proto()`."""
    solver = caffe_pb2.SolverParameter()
    name, outline = _load(source, solver)
    upgrade_solver_type(solver, name)
    forks.check_solver(solver, name)
    for field in _INLINE_NETS:
        for index, net in enumerate(_nets_in(solver, field)):
            _finish_net(net, name, outline and outline.named(field)[index])
    return solver


def to_text(message: caffe_pb2.NetParameter | caffe_pb2.SolverParameter) -> str:
    """A net or a solver as a prototxt, without its layers' `origin`."""
    copy = deepcopy(message)
    if isinstance(copy, caffe_pb2.SolverParameter):
        nets = [net for field in _INLINE_NETS for net in _nets_in(copy, field)]
    else:
        nets = [copy]
    for net in nets:
        for layer in net.layer:
            layer.ClearField("origin")
    return text_format.MessageToString(copy, as_utf8=True)


def _nets_in(solver: caffe_pb2.SolverParameter, field: str) -> list[caffe_pb2.NetParameter]:
    if field == "test_net_param":
        return list(solver.test_net_param)
    return [getattr(solver, field)] if solver.HasField(field) else []


def _load(source: MessageSource, message: Message) -> tuple[str, Block | None]:
    """Fills `message`. Returns the file's name and outline, if it came from one."""
    kind = _KINDS[message.DESCRIPTOR.name]
    if isinstance(source, str | os.PathLike):
        hint = "If it holds weights or a snapshot, the arguments may be swapped: a prototxt belongs here."
        text = read_text(source, limit=MAX_CHARACTERS, binary_hint=hint)
        name = os.fspath(source).encode(errors="backslashreplace").decode()  # protobuf's strings are strict UTF-8
        refuse_impostor(text[:HEAD_BYTES].encode(errors="surrogateescape"), name, kind)
        outline = parse_message(text, message, name)
        if not message.ListFields():
            raise CaffeError(f"this file is empty but for comments and spaces; it should hold {kind}.", where=name)
        return name, outline

    if hasattr(source, "to_proto"):
        source = source.to_proto()
    if isinstance(source, type(message)):
        message.CopyFrom(source)
    elif isinstance(source, Message) and source.DESCRIPTOR.name == message.DESCRIPTOR.name:
        # Another caffe.proto may be a fork's, whose numbers differ from ours: go by names.
        parse_message(text_format.MessageToString(source), message, "<message>")
    else:
        hint = f"Give the path of a prototxt, or a {message.DESCRIPTOR.name}."
        raise CaffeError(f"{kind} is needed, but this is a {type(source).__name__}.", hint=hint)
    return "", None


def _finish_net(net: caffe_pb2.NetParameter, name: str, outline: Block | None) -> None:
    origins, input_origin = [], ""
    if outline:
        origins = [f"{name}:{block.line}" for block in outline.named("layers" if net.layers else "layer")]
        input_origin = f"{name}:{outline.first_lines.get('input', outline.line)}"
    upgrade_net(net, name, origins, input_origin)
    for layer in net.layer:
        if missing := layer.FindInitializationErrors():  # type: ignore[attr-defined]  # the stubs lack it
            raise CaffeError(f"layer {layer.name!r} ({layer.type}) needs {' and '.join(missing)}.", where=layer.origin)
    forks.check_net(net, name)
