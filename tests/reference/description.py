"""Nets as plain data, and their prototxt."""

from dataclasses import dataclass, field

# The types whose settings are not in the field that their own name, in lower case, would suggest.
MESSAGES = {
    "BatchNorm": "batch_norm",
    "CtcLoss": "ctc_loss",
    "DarknetRecurrent": "darknet_recurrent",
    "Deconvolution": "convolution",
    "HardSigmoid": "hard_sigmoid",
    "HardSwish": "hard_sigmoid",
    "InnerProduct": "inner_product",
    "LayerNorm": "layer_norm",
    "MarginInnerProduct": "margin_inner_product",
    "MatMul": "mat_mul",
    "MultiBoxLoss": "multibox_loss",
    "NdPooling": "pooling",
    "ReLU6": "relu",
    "SelectSmoothL1Loss": "smooth_l1_loss",
    "ShuffleChannel": "shuffle_channel",
    "SigmoidFocalLoss": "sigmoid_focal_loss",
    "SoftmaxWithLoss": "loss",
    "WarpCTCLoss": "ctc_loss",
    "XnorConvolution": "convolution",
}


class UnsuitableError(Exception):
    """The net cannot tell a right engine from a wrong one."""


class Constant(str):
    """An enum's value, which is written without quotes."""


@dataclass(frozen=True)
class Parameter:
    """Layers share a parameter by listing the same one."""

    name: str
    lr_mult: float = 1
    decay_mult: float = 1
    is_statistic: bool = False


@dataclass
class Layer:
    name: str
    type: str
    bottoms: list[str]
    tops: list[str]
    settings: dict = field(default_factory=dict)
    parameters: list[Parameter] = field(default_factory=list)
    loss_weight: float = 0
    propagate_down: list[bool] = field(default_factory=list)


@dataclass
class Description:
    inputs: dict[str, tuple[int, ...]]
    layers: list[Layer]
    phase: str
    force_backward: bool

    def outputs(self):
        unread = {}
        for layer in self.layers:
            for name in layer.bottoms:
                unread.pop(name, None)
            unread.update(dict.fromkeys(layer.tops))
        return list(unread)

    def prototxt(self):
        layers = [
            {"name": name, "type": "Input", "top": name, "input_param": {"shape": {"dim": list(shape)}}}
            for name, shape in self.inputs.items()
        ]
        layers += map(self._fields, self.layers)
        lines = [{"force_backward": self.force_backward}, *({"layer": layer} for layer in layers)]
        return "\n".join(map(as_text, lines)) + "\n"

    def _fields(self, layer):
        fields = {"name": layer.name, "type": layer.type, "bottom": layer.bottoms, "top": layer.tops}
        if layer.settings:
            fields[MESSAGES.get(layer.type, layer.type.lower()) + "_param"] = layer.settings
        if layer.loss_weight:
            fields["loss_weight"] = [layer.loss_weight] + [0] * (len(layer.tops) - 1)
        if not all(parameter.is_statistic for parameter in layer.parameters):
            fields["param"] = [self._spec(parameter) for parameter in layer.parameters]
        return fields | {"propagate_down": layer.propagate_down}

    def _spec(self, parameter):
        spec = {name: value for name in ("lr_mult", "decay_mult") if (value := getattr(parameter, name)) != 1}
        if sum(parameter in layer.parameters for layer in self.layers) > 1:
            spec["name"] = parameter.name
        return spec


def as_text(fields):
    """A dict as a message in protobuf's text format. A list is a repeated field."""
    parts = []
    for name, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, dict):
                parts.append(f"{name} {{ {as_text(value)} }}")
            elif isinstance(value, bool):
                parts.append(f"{name}: {str(value).lower()}")
            elif type(value) is str:
                parts.append(f'{name}: "{value}"')
            else:
                parts.append(f"{name}: {value}")
    return " ".join(parts)
