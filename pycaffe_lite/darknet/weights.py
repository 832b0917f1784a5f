""".weights files: a header, and then bare float32 arrays in the order of the cfg's sections.

A Stored array's `form` may say more: "flipped" and "connected" can be transposed, "signs" is binarised, "optional" is
there only in AlexeyAB's files, "ones" starts at 1, and the gates of "gru" and "lstm" come in the dialect's order.
"""

import struct
from collections.abc import Mapping
from typing import BinaryIO, NamedTuple

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.darknet.builder import Builder, Stored
from pycaffe_lite.darknet.weighted import PASSES, VARIANCE
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import atomic_write, write_file
from pycaffe_lite.formats.files import HEAD_BYTES, open_input, refuse_impostor
from pycaffe_lite.layers.batch_norm import BatchNorm
from pycaffe_lite.net import Net
from pycaffe_lite.support.log import logger
from pycaffe_lite.support.paths import PathLike

# The layer's block that each of the file's is, where the two differ. The key's flag is for AlexeyAB's files.
_GATE_ORDERS = {("gru", True): [3, 4, 5, 0, 1, 2], ("lstm", False): [1, 0, 3, 2, 5, 4, 7, 6]}

Layout = list[list[tuple[Stored, Blob]]]  # by section


def start_weights(model: Builder, net: Net) -> None:
    """Completes the random start. Only the layers that a file can fill count as unloaded."""
    arrays = [each for section in model.stored for each in section]
    for each in arrays:
        layer = net.layer_dict[each.layer]
        never_learned = model.training and each.blob == VARIANCE and isinstance(layer, BatchNorm) and layer.frozen
        if each.form == "ones" or never_learned:
            net.params[each.layer][each.blob].write(1)
    names = {each.layer for each in arrays}
    net.unloaded = [name for name in net.params if name in names]


def _layout(model: Builder, net: Net, is_alexeyab: bool, optional: bool) -> Layout:
    layout = []
    for section in model.stored:
        if section and (order := _GATE_ORDERS.get((section[0].form, is_alexeyab))):
            size = len(section) // len(order)
            section = [each for block in order for each in section[block * size : (block + 1) * size]]
        kept = [each for each in section if optional or each.form != "optional"]
        layout.append([(each, net.params[each.layer][each.blob]) for each in kept])
    return layout


def _ends(layout: Layout) -> list[int]:
    """The bytes after the header at which each section ends."""
    return np.cumsum([4 * sum(blob.count for _, blob in section) for section in layout], dtype=object).tolist()


def _misfit(model: Builder, path: PathLike, ends: list[int], length: int, header: int) -> CaffeError:
    other = 36 - header
    if length + header - other in ends:
        message = f"its version says that the header has {header} bytes, but the arrays fit only after {other}."
        hint = "From version 0.2 on, `seen` has 8 bytes, and before it 4. Fix the program that wrote this file."
        return CaffeError(message, where=path, hint=hint)
    hint = "Use the cfg that these weights were trained with: check its classes and filters."
    if length > ends[-1]:
        message = f"{length - ends[-1]:,} bytes are left over after all that {model.options.path} takes."
        return CaffeError(message, where=path, hint=hint)
    index = next(i for i, end in enumerate(ends) if end > max(0, length))
    section = model.sections[index]
    message = (
        f"it ends within section {index}, [{section.kind}] at {section.where()}, {ends[-1] - length:,} bytes early."
    )
    return CaffeError(message, where=path, hint=f"Its download may be incomplete. If not: {hint[0].lower()}{hint[1:]}")


class Contents(NamedTuple):
    """Where a file's arrays lie, for a given cfg."""

    head: bytes  # the header
    is_ancient: bool
    layout: Layout  # the sections that the file reaches
    ends: list[int]  # of each of them, after the header
    misfits: list[int]  # those that are sized for another number of classes


def _ends_with_other_classes(model: Builder, layout: Layout, length: int) -> list[int] | None:
    """The file has no shapes, but each class adds the same bytes, so its length tells how many it was made for."""
    sizes, per_class = np.diff([0, *_ends(layout)]), np.zeros(len(layout), np.int64)
    for index, filters in model.class_filters.items():
        per_class[index] = sizes[index] // model.shapes[index][0] * filters
    if not per_class.any():
        return None
    more, rest = divmod(length - sizes.sum(), per_class.sum())
    sizes += more * per_class
    return None if rest or (sizes[per_class > 0] <= 0).any() else np.cumsum(sizes).tolist()


def _contents(file: BinaryIO, path: PathLike, model: Builder, net: Net, other_classes: bool) -> Contents:
    refuse_impostor(head := file.read(HEAD_BYTES), path, "Darknet weights")
    if len(head) < 16:
        raise CaffeError(f"it has {len(head)} bytes, which is less than a header.", where=path)
    major, minor, revision = struct.unpack_from("<3i", head)
    is_ancient = major > 1000 or minor > 1000  # floats were kept there
    header = 20 if major * 10 + minor >= 2 and major < 1000 and minor < 1000 else 16
    length, is_alexeyab = file.seek(0, 2) - header, not is_ancient and revision >= 5
    layouts = [_layout(model, net, is_alexeyab, optional) for optional in (is_alexeyab, not is_alexeyab)]
    whole = [each for each in layouts if length == _ends(each)[-1]]
    for layout in whole + [each for each in layouts if length > 0 and length in _ends(each)]:
        ends = [end for end in _ends(layout) if end <= length]
        return Contents(head[:header], is_ancient, layout[: len(ends)], ends, [])
    if length < 0 or (not length and _ends(layouts[0])[-1]):
        raise CaffeError("it has no arrays after its header.", where=path, hint="Fetch or save it again.")
    error = _misfit(model, path, _ends(layouts[0]), length, header)
    if other_ends := _ends_with_other_classes(model, layouts[0], length):
        if other_classes:
            return Contents(head[:header], is_ancient, layouts[0], other_ends, list(model.class_filters))
        error.hint += " To fine-tune on another number of classes, train with -clear."
    raise error


def cut_weights(path: PathLike, model: Builder, net: Net, count: int, output: PathLike) -> None:
    """Copies the first `count` sections, with no images seen."""
    with open_input(path) as file:
        contents = _contents(file, path, model, net, other_classes=True)
        if count > (most := min(contents.misfits, default=len(contents.ends))):
            raise CaffeError(f"it holds {most} sections of {model.options.path}, and not {count}.", where=path)
        file.seek(len(contents.head))
        arrays = file.read(contents.ends[count - 1])
    write_file(output, contents.head[:12].ljust(len(contents.head), b"\0") + arrays, keep_old=True)


def read_weights(path: PathLike, model: Builder, net: Net, other_classes: bool = False) -> int:
    """Fills the net as far as the file goes, which must be to the end of a section. Returns the images seen.

    With `other_classes`, the file may be for another number of classes, and the sections that this sizes are skipped.
    """
    names = set()
    with open_input(path) as file:
        head, is_ancient, layout, ends, misfits = _contents(file, path, model, net, other_classes)
        for index, start in enumerate([0, *ends[:-1]]):
            if index not in misfits:
                file.seek(len(head) + start)
                _read_section(file, layout[index], net, is_ancient)
                names.update({each.layer for each, _ in layout[index]})
    net.unloaded = [name for name in net.unloaded if name not in names]
    if misfits:
        listed = ", ".join(f"{index} ({model.sections[index].where()})" for index in misfits)
        logger.warning(f"{path} is for another number of classes, so these sections start afresh: {listed}.")
    elif net.unloaded:
        logger.warning(f"{path} ends before section {len(ends)}. From there on, the net keeps its random start.")
    return 0 if is_ancient else int.from_bytes(head[12:], "little")


def _read_section(file: BinaryIO, arrays: list[tuple[Stored, Blob]], net: Net, is_ancient: bool) -> None:
    for each, blob in arrays:
        values = np.frombuffer(file.read(4 * blob.count), "<f4")
        if "flipped" in each.form or (each.form == "connected" and is_ancient):
            values = values.reshape(-1, blob.shape[0]).T
        values = values.reshape(blob.shape)
        if "signs" in each.form:
            values = np.where(values > 0, 1, -1) * abs(values).mean((1, 2, 3), keepdims=True)
        blob.write(values)
        if each.blob == VARIANCE and isinstance(net.layer_dict[each.layer], BatchNorm):
            net.params[each.layer][PASSES].write(1)


def write_weights(
    path: PathLike, model: Builder, net: Net, seen: int, keep_old: bool = False, instead: Mapping[Blob, np.ndarray] = {}
) -> None:
    """For a net that was read for training. `instead` has values to write in place of some blobs' own."""
    with atomic_write(path, keep_old) as temporary, open(temporary, "wb") as file:
        file.write(struct.pack("<3iQ", 0, 2, 0 if model.pjreddie else 5, seen))
        for section in _layout(model, net, not model.pjreddie, not model.pjreddie):
            for each, blob in section:
                values = instead.get(blob, blob.read()).reshape(blob.shape[0], -1)
                file.write((values.T if "flipped" in each.form else values).astype("<f4").tobytes())
