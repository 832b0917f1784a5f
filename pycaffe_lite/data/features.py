"""Writing blobs to databases, with a record for each sample."""

import contextlib
from collections.abc import Iterable, Sequence

import numpy as np

from pycaffe_lite.blob import Blob
from pycaffe_lite.data.databases import database_writer
from pycaffe_lite.formats import wire
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.support.paths import PathLike


def write_features(
    batches: Iterable[Sequence[Blob]], databases: Sequence[PathLike], backend: str, overwrite: bool
) -> list[int]:
    """Each batch has a blob for each database. Returns their counts of records."""
    counts = [0] * len(databases)
    with contextlib.ExitStack() as stack:
        writers = [stack.enter_context(database_writer(path, backend, overwrite)) for path in databases]
        for blobs in batches:
            for i, (blob, put) in enumerate(zip(blobs, writers)):
                header = caffe_pb2.Datum(channels=blob.channels, height=blob.height, width=blob.width)
                for sample in np.atleast_1d(blob.read()):
                    floats = wire.nest(header.FLOAT_DATA_FIELD_NUMBER, [np.atleast_1d(sample)])
                    put(b"%010d" % counts[i], b"".join([header.SerializeToString(), *map(wire.to_bytes, floats)]))
                    counts[i] += 1
    return counts
