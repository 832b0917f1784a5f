"""Layers that read batches from files."""

from pathlib import Path

from pycaffe_lite.data.annotated import AnnotatedSource
from pycaffe_lite.data.batches import BatchSource
from pycaffe_lite.data.hdf5 import Hdf5Source
from pycaffe_lite.data.lists import ImageListSource
from pycaffe_lite.data.prefetch import Prefetcher
from pycaffe_lite.data.records import DatabaseSource, IdxSource
from pycaffe_lite.data.texts import TextDatabaseSource, TextListSource
from pycaffe_lite.data.transform import Transform
from pycaffe_lite.data.windows import WindowSource
from pycaffe_lite.layers.base import MANY, Blobs
from pycaffe_lite.layers.input import Source
from pycaffe_lite.layers.registry import register
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.log import warn_once
from pycaffe_lite.tensor import check_fits

FLOATS_PER_RECORD = 256  # the memory that Python needs to handle a record, however small it is


class FileSource(Source):
    """Has no position of its own: the seed and the count of passes say which batch is due."""

    tops = 1, 2
    on_host = True
    settings_field: str  # the part of the LayerParameter that holds `source` and `batch_size`
    unused_transforms: tuple[str, ...] = "distort_param", "expand_param", "emit_constraint"

    def open(self, path: Path) -> BatchSource:
        raise NotImplementedError

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        settings = getattr(self.param, self.settings_field)
        for name in ("source", "batch_size"):
            self.require(getattr(settings, name), f"it has no {name}.", f"Set one in {self.settings_field}.")
        check_fits(settings.batch_size * FLOATS_PER_RECORD, f"a batch_size of {settings.batch_size}")
        source = self.open(self.find(settings.source, "source"))
        for blob, shape in zip(top, source.shapes):
            blob.reshape(*shape)
        self.prefetcher = Prefetcher(source, self.param.data_param.prefetch)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for blob, values in zip(top, self.prefetcher.get(self.seed, self.passes, self.pass_step)):
            blob.reshape(*values.shape)
            blob.write(values)

    def transform(self, ignored: tuple[str, ...] = ("scale", "mean_file", "crop_size", "mirror")) -> Transform:
        """`ignored` are the fields that moved to transform_param, and count in their old place only in V1 nets."""
        for name in filter(getattr(self.param, self.settings_field).HasField, ignored):
            warn_once(
                f"{self.label}: as in Caffe, {name} is ignored in {self.settings_field}. Put it in transform_param."
            )
        for name in (field.name for field, _ in self.param.transform_param.ListFields()):
            if name in self.unused_transforms:
                warn_once(f"{self.label}: as in SSD's fork, this type of layer ignores {name}.")
        return Transform(self.param.transform_param, self.phase == caffe_pb2.TRAIN, self.folders)


@register()
class Data(FileSource):
    """Images and labels from an LMDB or a LevelDB, or from MNIST's IDX files."""

    settings_field = "data_param"

    def open(self, path: Path) -> BatchSource:
        return (DatabaseSource if path.is_dir() else IdxSource)(path, self.param.data_param, self.transform())


@register()
class AnnotatedData(FileSource):
    """SSD's augmented images, and their objects as rows of image, label, instance, box and difficult.

    The number of rows changes with each pass. If there is no object, there is one row of -1.
    """

    settings_field = "data_param"
    unused_transforms = ()

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        top[-1].images = self.param.data_param.batch_size

    def open(self, path: Path) -> BatchSource:
        return AnnotatedSource(path, self.param, self.transform())


@register()
class ImageData(FileSource):
    """Images and labels from a list of picture files."""

    settings_field = "image_data_param"

    def open(self, path: Path) -> BatchSource:
        return ImageListSource(path, self.param.image_data_param, self.transform(), self.folders)


@register()
class HDF5Data(FileSource):
    """For each top, rows of the dataset of that name, from a list of HDF5 files."""

    tops = 1, MANY
    settings_field = "hdf5_data_param"

    def open(self, path: Path) -> BatchSource:
        hint = "Transform the data before it is stored, or add a Power, Scale or Bias layer."
        self.require(not self.param.transform_param.ListFields(), "it takes no transform_param.", hint)
        return Hdf5Source(path, self.param.hdf5_data_param, self.param.top, self.folders)


@register()
class WindowData(FileSource):
    """Foreground and background windows of pictures, warped to squares, and their labels."""

    settings_field = "window_data_param"
    unused_transforms = (*FileSource.unused_transforms, "resize_param")

    def open(self, path: Path) -> BatchSource:
        if self.param.transform_param.scale != 1:
            warn_once(f"{self.label}: as in Caffe, scale is ignored in transform_param. Put it in window_data_param.")
        transform = self.transform(("mean_file", "crop_size", "mirror"))
        return WindowSource(path, self.param.window_data_param, transform, self.folders)


@register()
class TextData(FileSource):
    """caffe_ocr's Data, whose records have several labels. A Data layer that feeds a WarpCTCLoss runs as this."""

    settings_field = "data_param"

    def open(self, path: Path) -> BatchSource:
        return TextDatabaseSource(path, self.param.data_param, self.transform())


@register()
class TextImageData(FileSource):
    """caffe_ocr's ImageData, whose lines have several labels. An ImageData that feeds a WarpCTCLoss runs as this."""

    settings_field = "image_data_param"

    def open(self, path: Path) -> BatchSource:
        return TextListSource(path, self.param.image_data_param, self.transform(), self.folders)
