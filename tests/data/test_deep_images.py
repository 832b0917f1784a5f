"""`load_image` on pictures of more than 8 bits, which these tests write byte by byte."""

import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from pycaffe_lite.data.images import decode_image
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.io import load_image

SAMPLES = np.random.default_rng(0).integers(0, 1 << 16, (19, 21, 4), np.uint16)


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "picture").write_bytes(content)
        return load_image(tmp_path / "picture", **options)

    return load


def png(samples):
    height, width, channels = samples.shape
    header = struct.pack(">IIBB3x", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels])
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples))
    chunks = b"IHDR" + header, b"IDAT" + rows, b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)


def tiff(samples, order="<", planar=False, tiled=False, predictor=None):
    """Deflated if it has a predictor."""
    (height, width, channels), size = samples.shape, samples.itemsize
    rows, columns = (16, 16) if tiled else (7, width)
    padded = np.pad(samples, [(0, 16), (0, 16), (0, 0)]) if tiled else samples
    blocks = []
    for plane in np.split(padded, channels if planar else 1, 2):
        for top in range(0, height, rows):
            for left in range(0, width, columns):
                block = plane[top : top + rows, left : left + columns]
                if predictor == 3:
                    by_byte = block.astype(f">f{size}").reshape(len(block), -1, 1).view(np.uint8).swapaxes(1, 2)
                    block = by_byte.reshape(len(block), -1, block.shape[2])
                if predictor in (2, 3):
                    block = np.diff(block, axis=1, prepend=block.dtype.type(0))
                content = block.astype(block.dtype.newbyteorder(order)).tobytes()
                blocks.append(zlib.compress(content) if predictor else content)
    sizes = [len(block) for block in blocks]
    offsets = np.cumsum([8, *sizes[:-1]]).tolist()
    tags = {256: [width], 257: [height], 258: [8 * size] * channels, 259: [8 if predictor else 1], 277: [channels]}
    tags |= {262: [2 if channels > 2 else 1], 284: [2 if planar else 1], 317: [predictor or 1]}
    tags |= {339: [" uif".index(samples.dtype.kind)] * channels}
    tags |= (
        {322: [columns], 323: [rows], 324: offsets, 325: sizes} if tiled else {273: offsets, 278: [rows], 279: sizes}
    )
    body, entries = b"".join(blocks), b""
    for tag, values in sorted(tags.items()):
        entries += struct.pack(f"{order}HHII", tag, 4, len(values), values[0] if len(values) == 1 else 8 + len(body))
        body += struct.pack(f"{order}{len(values)}I", *values)
    header = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(f"{order}I", 8 + len(body))
    return header + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("write", [png, tiff])
@pytest.mark.parametrize(("channels", "rgb"), [(1, [0, 0, 0]), (2, [0, 0, 0]), (3, [0, 1, 2]), (4, [0, 1, 2])])
def test_sixteen_bits_are_kept(load, write, channels, rgb):
    content, values = write(SAMPLES[..., :channels]), SAMPLES / 65535
    alpha = values[..., channels - 1, None] if channels in (2, 4) else 1
    on_white = values[..., rgb] * alpha + (1 - alpha)

    assert_allclose(load(content), values[..., rgb], atol=1e-7)
    assert_allclose(load(content, color=False)[..., 0], on_white @ [0.2125, 0.7154, 0.0721], atol=1e-6)


@pytest.mark.parametrize("layout", [{}, {"order": ">"}, {"planar": True}, {"tiled": True}])
@pytest.mark.parametrize(
    ("dtype", "predictor", "white"),
    [("u2", 2, 65535), ("i2", 1, 32767), ("u4", 2, 2**32 - 1), ("f4", 3, 1), ("f8", None, 1)],
)
def test_every_layout_of_a_tiff(load, layout, dtype, predictor, white):
    samples = (SAMPLES[..., :3].astype(int) // 2 - 9000).astype(dtype)
    assert_allclose(load(tiff(samples, predictor=predictor, **layout)), samples / white, rtol=1e-6)


def test_tiffs_that_libtiff_wrote(tmp_path):
    for samples, white, predictor in (SAMPLES[..., 0], 65535, 2), (SAMPLES[..., 0] / np.float32(7), 1, 3):
        Image.fromarray(samples).save(tmp_path / "a.tif", compression="tiff_lzw", tiffinfo={317: predictor, 274: 3})
        assert_allclose(load_image(tmp_path / "a.tif")[::-1, ::-1, 0], samples / white, rtol=1e-6)


@pytest.mark.parametrize(("magic", "channels"), [(b"P5", 1), (b"P6", 3)])
def test_a_pnm_is_scaled_by_its_own_white(load, magic, channels):
    samples = SAMPLES[..., :channels] >> 4
    content = magic + b"\n21 19\n4095\n" + samples.astype(">u2").tobytes()
    assert_allclose(load(content)[..., :channels], samples / 4095, atol=1e-5)


def test_data_layers_get_the_high_bytes_of_separate_planes():
    planes = decode_image(tiff(SAMPLES[..., :3], planar=True), True)
    assert_array_equal(planes[::-1].transpose(1, 2, 0), SAMPLES[..., :3] >> 8)


def test_a_tiff_that_claims_more_than_it_holds_is_refused(load):
    for height, message in (1000, "missing"), (1 << 30, "2 GiB"):
        with pytest.raises(CaffeError, match=message):
            load(tiff(SAMPLES).replace(*(struct.pack("<HHII", 257, 4, 1, rows) for rows in (19, height))))
