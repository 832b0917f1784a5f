import h5py
import numpy as np
import pytest

from pycaffe_lite.data.hdf5 import Hdf5Source
from pycaffe_lite.formats import hdf5
from pycaffe_lite.proto import caffe_pb2


def first_batch(path):
    (listing := path.with_name("list.txt")).write_text(path.name)
    return Hdf5Source(listing, caffe_pb2.HDF5DataParameter(batch_size=2), ["data"], []).batch(0, 0)[0].tolist()


@pytest.mark.parametrize("options", [{}, {"libver": "latest"}, {"locking": False}])
def test_a_file_that_the_script_is_still_writing_is_read(tmp_path, options):
    with h5py.File(tmp_path / "a.h5", "w", **options) as file:
        rows = file.create_dataset("data", data=[1, 2], chunks=True)
        assert first_batch(tmp_path / "a.h5") == [1, 2]
        rows[0] = 5
        assert first_batch(tmp_path / "a.h5") == [5, 2]
        assert rows[0] == 5


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_the_script_may_open_a_file_before_or_after_us(tmp_path, mode):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["data"] = [1, 2]
    with h5py.File(path, mode) as file:
        assert first_batch(path) == file["data"][()].tolist() == [1, 2]
    with hdf5.reading(path) as ours, h5py.File(path, mode) as file:
        assert ours["data"][1] == file["data"][1] == 2


def test_datasets_that_live_in_other_files_are_read(tmp_path):
    with h5py.File(tmp_path / "part.h5", "w") as file:
        file["rows"] = np.float32([3, 4])
    with h5py.File(tmp_path / "linked.h5", "w") as file:
        file["data"] = h5py.ExternalLink("part.h5", "rows")
    with h5py.File(tmp_path / "virtual.h5", "w") as file:
        layout = h5py.VirtualLayout((2,), "f4")
        layout[:] = h5py.VirtualSource("part.h5", "rows", (2,))
        file.create_virtual_dataset("data", layout)
    with h5py.File(tmp_path / "part.h5"):
        assert first_batch(tmp_path / "linked.h5") == first_batch(tmp_path / "virtual.h5") == [3, 4]
