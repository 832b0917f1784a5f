"""The module in which pycaffe defined Net's methods. Scripts that replace a method call the original from here."""

# ruff: noqa: F403
from pycaffe_lite import *
from pycaffe_lite import Net

_Net_forward = Net.forward
_Net_backward = Net.backward
_Net_forward_all = Net.forward_all
_Net_forward_backward_all = Net.forward_backward_all
_Net_set_input_arrays = Net.set_input_arrays
_Net_batch = Net._batch
