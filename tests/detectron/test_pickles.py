"""Long strings, which go round the unpickler, and the sizes that it must never be given."""

import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pycaffe_lite.detectron.pickles import read_checkpoint
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.kernels.cpu.latin1 import utf8_to_latin1

VALUES = np.random.default_rng(0).standard_normal((130, 150)).astype(np.float32)


@pytest.mark.parametrize("protocol", range(6))
def test_large_arrays_are_read(tmp_path, protocol):
    arrays = {"c": VALUES, "fortran": VALUES.T, "double": VALUES.astype(">f8"), "again": VALUES}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"cfg": "€" * 70_000, "blobs": arrays, "classes": ["a"]}, protocol))

    found = read_checkpoint(tmp_path / "a.pkl")

    assert found.classes == ["a"]
    for name, array in arrays.items():
        assert_array_equal(found.arrays[name], array)
        assert found.arrays[name].flags.aligned


def test_a_large_array_from_python_2_is_read(tmp_path):
    content, size = pickle.dumps({"w": VALUES}, 3), VALUES.nbytes.to_bytes(4, "little")
    assert content.count(pickle.BINBYTES + size) == 1
    (tmp_path / "a.pkl").write_bytes(content.replace(pickle.BINBYTES + size, pickle.BINSTRING + size))
    assert_array_equal(read_checkpoint(tmp_path / "a.pkl").arrays["w"], VALUES)


def test_text_becomes_bytes_as_in_pythons_codecs():
    for text in map(bytes, itertools.product([0x41, 0x7F, 0x80, 0xBF, 0xC1, 0xC2, 0xC3, 0xC4, 0xE2], repeat=3)):
        try:
            expected = text.decode().encode("latin1")
        except ValueError:
            with pytest.raises(ValueError):
                utf8_to_latin1(memoryview(text))
        else:
            assert utf8_to_latin1(memoryview(text)).tobytes() == expected


@pytest.mark.parametrize(
    "opcodes",
    [
        pickle.LONG_BINPUT + b"\0\0\0\x08",
        pickle.PUT + b"100000000\n",
        pickle.BINBYTES + b"\0\0\0\x40",
        pickle.BYTEARRAY8 + b"\0\0\0\x40\0\0\0\0",
        pickle.LONG4 + b"\0\0\0\x40",
        pickle.EXT1 + b"\x01",
        pickle.BININT1 + b"\0" + pickle.BINPERSID,
    ],
)
def test_a_wild_size_or_an_outside_object_is_refused_in_little_memory(tmp_path, opcodes):
    (tmp_path / "a.pkl").write_bytes(b"\x80\x02}" + opcodes + b".")
    tracemalloc.start()
    try:
        with pytest.raises(CaffeError, match=r"a\.pkl.*damaged"):
            read_checkpoint(tmp_path / "a.pkl")
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()
