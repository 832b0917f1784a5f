"""Rewriting an old .caffemodel in today's format."""

from google.protobuf.message import DecodeError

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.formats.hdf5 import is_hdf5
from pycaffe_lite.formats.upgrade import upgrade_net
from pycaffe_lite.formats.wrong_file import WEIGHTS, damaged, map_snapshot
from pycaffe_lite.proto import caffe_pb2


def upgraded_weights(path: str) -> bytes:
    content = map_snapshot(path, WEIGHTS)
    if is_hdf5(content):
        raise CaffeError("these weights are HDF5, which has only one format and needs no upgrade.", where=path)
    try:
        net = caffe_pb2.NetParameter.FromString(bytes(content))
        content.release()  # Windows cannot replace a mapped file, and the result may take its place
        if not (net.layer or net.layers):
            raise DecodeError("it holds no layers")
        if not (net.input_dim or net.input_shape):
            net.ClearField("input")  # old snapshots name their inputs but give no shapes
        upgrade_net(net, path)
    except (DecodeError, ValueError) as error:  # a ValueError is a name that is not UTF-8
        raise damaged(path, WEIGHTS, error) from None
    return net.SerializePartialToString()
