"""A SolverParameter from a file, a message or a net, and keyword settings."""

from typing import Any

from pycaffe_lite.formats.prototxt import read_net, read_solver
from pycaffe_lite.net_spec import assign_proto
from pycaffe_lite.proto import caffe_pb2


def _is_net(value: Any) -> bool:
    return hasattr(value, "to_proto") or type(value).__name__ == "NetParameter"


def solver_settings(source: Any, settings: dict[str, Any]) -> Any:
    """Each setting replaces its field. A net may be given as a NetSpec or a message wherever a path could be."""
    if _is_net(source):
        source, settings = None, {"net": source, **settings}
    param = caffe_pb2.SolverParameter() if source is None else read_solver(source)
    for name, value in settings.items():
        values = value if isinstance(value, list | tuple) else [value]
        if name in param.DESCRIPTOR.fields_by_name:
            param.ClearField(name)
        if not values or not all(map(_is_net, values)):
            assign_proto(param, name, value)
        elif name.startswith("test_net"):
            param.test_net_param.extend(map(read_net, values))
        else:
            getattr(param, "train_net_param" if name.startswith("train") else "net_param").CopyFrom(read_net(value))
    return read_solver(param) if settings else param
