""".weights files: a header, and then bare float32 arrays in the order of the cfg's sections.

A Stored array's `form` may say more: "flipped" and "connected" can be transposed, "signs" is binarised, "optional" is
there only in AlexeyAB's files, "ones" starts at 1, and the gates of "gru" and "lstm" come in the dialect's order.
"""

import struct

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.darknet.builder import Builder, Stored
from pycaffe_lite.darknet.weighted import PASSES, VARIANCE
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.atomic import atomic_write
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
        if each.form == "ones":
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


def read_weights(path: PathLike, model: Builder, net: Net) -> int:
    """Fills the net as far as the file goes, which must be to the end of a section. Returns the images seen."""
    with open_input(path) as file:
        refuse_impostor(head := file.read(HEAD_BYTES), path, "Darknet weights")
        if len(head) < 16:
            raise CaffeError(f"it has {len(head)} bytes, which is less than a header.", where=path)
        major, minor, revision = struct.unpack_from("<3i", head)
        is_ancient = major > 1000 or minor > 1000  # floats were kept there
        header = 20 if major * 10 + minor >= 2 and major < 1000 and minor < 1000 else 16
        length, is_alexeyab = file.seek(0, 2) - header, not is_ancient and revision >= 5
        layouts = [_layout(model, net, is_alexeyab, optional) for optional in (is_alexeyab, not is_alexeyab)]
        whole = [each for each in layouts if length == _ends(each)[-1]]
        layout = next(iter(whole + [each for each in layouts if length > 0 and length in _ends(each)]), None)
        if layout is None:
            if length < 0 or (not length and _ends(layouts[0])[-1]):
                raise CaffeError("it has no arrays after its header.", where=path, hint="Fetch or save it again.")
            raise _misfit(model, path, _ends(layouts[0]), length, header)
        file.seek(header)
        filled = sum(end <= length for end in _ends(layout))
        arrays = [pair for section in layout[:filled] for pair in section]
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
    names = {each.layer for each, _ in arrays}
    net.unloaded = [name for name in net.unloaded if name not in names]
    if net.unloaded:
        logger.warning(f"{path} ends before section {filled}. From there on, the net keeps its random start.")
    return 0 if is_ancient else int.from_bytes(head[12:header], "little")


def write_weights(path: PathLike, model: Builder, net: Net, seen: int, keep_old: bool = False) -> None:
    """For a net that was read for training."""
    with atomic_write(path, keep_old) as temporary, open(temporary, "wb") as file:
        file.write(struct.pack("<3iQ", 0, 2, 0 if model.pjreddie else 5, seen))
        for section in _layout(model, net, not model.pjreddie, not model.pjreddie):
            for each, blob in section:
                values = blob.read().reshape(blob.shape[0], -1)
                file.write((values.T if "flipped" in each.form else values).astype("<f4").tobytes())
