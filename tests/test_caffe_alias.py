import importlib
import subprocess
import sys

import pytest


@pytest.mark.parametrize("name", ["io", "draw", "coord_map", "net_spec", "proto", "proto.caffe_pb2"])
def test_modules_are_the_same_objects_under_both_names(name):
    module = importlib.import_module(f"caffe.{name}")
    assert module is importlib.import_module(f"pycaffe_lite.{name}")
    assert module.__spec__.name == f"pycaffe_lite.{name}"


def test_old_imports_work_in_a_new_process_and_load_no_numba():
    script = """
import sys, caffe
assert caffe.proto.caffe_pb2.TEST == caffe.TEST and caffe.io.Transformer and caffe.coord_map.crop
from caffe import layers as L, params as P
from caffe.proto.caffe_pb2 import NetParameter
assert isinstance(L.Pooling(pool=P.Pooling.AVE).to_proto(), NetParameter)
assert "numba" not in sys.modules
import caffe._caffe, caffe.pycaffe, pycaffe_lite
from caffe import *
assert Net is caffe._caffe.Net is caffe.pycaffe.Net is pycaffe_lite.Net
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_unknown_names_fail_as_usual():
    assert not hasattr(importlib.import_module("caffe"), "nothing")
    with pytest.raises(ModuleNotFoundError, match=r"caffe\.nothing"):
        importlib.import_module("caffe.nothing")


@pytest.mark.parametrize("package", ["caffe", "pycaffe_lite"])
def test_the_documented_imports_work_as_a_scripts_first_lines(package):
    script = f"""
from {package}.scalar import where
from {package} import layers as L
import {package}.layers
assert where(True, 1, 2) == 1 and L is {package}.layers
assert [layer.type for layer in L.ReLU(L.Input()).to_proto().layer] == ["Input", "ReLU"]
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
