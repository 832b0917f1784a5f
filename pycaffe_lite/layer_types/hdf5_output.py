"""A layer that saves blobs to a file."""

from pathlib import Path

import numpy as np

from pycaffe_lite.formats import hdf5
from pycaffe_lite.formats.atomic import atomic_write
from pycaffe_lite.layer_types.base import Blobs, Layer
from pycaffe_lite.layer_types.registry import register


@register()
class HDF5Output(Layer):
    """Appends its two bottoms to the datasets `data` and `label` of an HDF5 file."""

    bottoms, tops = (2, 2), (0, 0)
    on_host = True
    needs_bottom = needs_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        name = self.param.hdf5_output_param.file_name
        self.require(name, "it has no file_name.", "Set one in hdf5_output_param.")
        self.path = Path(name).absolute()
        self.is_created = False  # not until the first forward: merely building a net must leave an old file alone

    def has_gradient(self, bottom_index: int) -> bool:
        return False

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        data, label = bottom
        self.require(data.shape[:1] == label.shape[:1], f"bottoms {data} and {label} must have the same first axis.")

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        if self.first_pass:  # only rank 0 writes
            return
        # Caffe pads shapes to four axes. The file is closed between passes, so that it can be read at any time.
        arrays = [blob.read().reshape(blob.shape + (1,) * (4 - len(blob.shape))) for blob in bottom]
        named = dict(zip(("data", "label"), arrays))
        try:
            (self._append if self.is_created else self._create)(named)
        except (OSError, KeyError, ValueError, RuntimeError) as error:
            raise self.error(f"cannot write to {str(self.path)!r}: {error}") from None
        self.is_created = True

    def _create(self, arrays: dict[str, np.ndarray]) -> None:
        with atomic_write(self.path, keep_old=True) as temporary, hdf5.writing(temporary) as file:
            for name, array in arrays.items():
                file.create_dataset(name, data=array, maxshape=(None, *array.shape[1:]))

    def _append(self, arrays: dict[str, np.ndarray]) -> None:
        import h5py

        with open(self.path, "rb+") as raw, h5py.File(raw, "r+") as file:  # a Python file, as in `hdf5.writing`
            for name, array in arrays.items():
                shape = file[name].shape
                self.require(array.shape[1:] == shape[1:], f"cannot append shape {array.shape} to {name!r} {shape}.")
            for name, array in arrays.items():
                rows = len(file[name])
                file[name].resize(rows + len(array), axis=0)
                file[name][rows:] = array
