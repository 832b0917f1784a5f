from pycaffe_lite.plan.layer_filter import filter_layers

__all__ = ["filter_layers"]
