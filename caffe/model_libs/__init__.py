"""The NetSpec builders that scripts for SSD's fork import. Layers have the fork's names, so its weights load."""

import os

import caffe
from caffe.model_libs.blocks import ConvBNLayer, UnpackVariable
from caffe.model_libs.inception import InceptionTower, InceptionV3Body
from caffe.model_libs.multibox import CreateAnnotatedDataLayer, CreateMultiBoxHead
from caffe.model_libs.plain_nets import VGGNetBody, ZFNetBody
from caffe.model_libs.resnet import ResBody, ResNet101Body, ResNet152Body
from pycaffe_lite.net_spec import layers as L
from pycaffe_lite.net_spec import params as P
from pycaffe_lite.proto import caffe_pb2

# Scripts get L, P and the modules from `import *` too.
__all__ = [
    "ConvBNLayer", "CreateAnnotatedDataLayer", "CreateMultiBoxHead", "InceptionTower", "InceptionV3Body", "L", "P",
    "ResBody", "ResNet101Body", "ResNet152Body", "UnpackVariable", "VGGNetBody", "ZFNetBody", "caffe", "caffe_pb2",
    "check_if_exist", "make_if_not_exist", "os",
]  # fmt: skip

check_if_exist = os.path.exists


def make_if_not_exist(path: str) -> None:
    if not os.path.exists(path):
        os.makedirs(path)
