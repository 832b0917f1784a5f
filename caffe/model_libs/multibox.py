"""SSD's own parts: its data layer, and the head that predicts boxes from several feature maps."""

import functools
from collections.abc import Mapping, Sequence

from caffe.model_libs.blocks import ConvBNLayer, constant
from pycaffe_lite.errors import WrongValueError
from pycaffe_lite.net_spec import NetSpec, Top
from pycaffe_lite.net_spec import layers as L

Numbers = float | list[float]


def CreateAnnotatedDataLayer(
    source: str, batch_size: int = 32, backend: int | str = "LMDB", output_label: bool = True, train: bool = True,
    label_map_file: str = "", anno_type: int | None = None, transform_param: Mapping[str, object] | None = None,
    batch_sampler: Sequence[Mapping[str, object]] = ({},),
) -> Top | tuple[Top, Top]:  # fmt: skip
    annotations = {"label_map_file": label_map_file, "batch_sampler": batch_sampler}
    if anno_type is not None:
        annotations["anno_type"] = anno_type
    return L.AnnotatedData(
        name="data",
        ntop=2 if output_label else 1,
        include={"phase": "TRAIN" if train else "TEST"},
        data_param={"source": source, "batch_size": batch_size, "backend": backend},
        transform_param=transform_param or {},
        annotated_data_param=annotations,
    )


def _of_map(values: Sequence[Numbers], index: int) -> list[float]:
    """One feature map's entry, as a list."""
    entry = values[index] if values else []
    return entry if isinstance(entry, list) else [entry]


def _image_size(height: int, width: int) -> dict[str, int]:
    if not (height and width):
        return {}
    return {"img_size": height} if height == width else {"img_h": height, "img_w": width}


def CreateMultiBoxHead(
    net: NetSpec, data_layer: str = "data", num_classes: int = 0, from_layers: Sequence[str] = (),
    use_objectness: bool = False, normalizations: Sequence[float] = (), use_batchnorm: bool = True, lr_mult: float = 1,
    use_scale: bool = True, min_sizes: Sequence[Numbers] = (), max_sizes: Sequence[Numbers] = (),
    prior_variance: Sequence[float] = (0.1,), aspect_ratios: Sequence[Numbers] = (), steps: Sequence[float] = (),
    img_height: int = 0, img_width: int = 0, share_location: bool = True, flip: bool = True, clip: bool = True,
    offset: float = 0.5, inter_layer_depth: Sequence[int] = (), kernel_size: int = 1, pad: int = 0,
    conf_postfix: str = "", loc_postfix: str = "", **bn_param: object,
) -> list[Top]:  # fmt: skip
    """Returns mbox_loc, mbox_conf, mbox_priorbox and, if asked, mbox_objectness. As in SSD, `use_scale` is unused."""
    lists = normalizations, min_sizes, max_sizes, aspect_ratios, steps, inter_layer_depth
    if not num_classes or not min_sizes or any(each and len(each) != len(from_layers) for each in lists):
        hint = "Each list of sizes, ratios, steps, depths or normalizations has an entry for each of from_layers."
        raise WrongValueError("the head needs num_classes, min_sizes, and lists of one length.", hint=hint)
    convolve = functools.partial(ConvBNLayer, net, use_bn=use_batchnorm, lr_mult=lr_mult, stride=1, **bn_param)

    def predict(source: str, suffix: str, channels: int) -> Top:
        name = f"{source}_mbox_{suffix}"
        convolve(source, name, use_relu=False, num_output=channels, kernel_size=kernel_size, pad=pad)
        net[f"{name}_perm"] = L.Permute(net[name], order=[0, 2, 3, 1])
        net[f"{name}_flat"] = L.Flatten(net[f"{name}_perm"], axis=1)
        return net[f"{name}_flat"]

    parts: dict[str, list[Top]] = {"loc": [], "conf": [], "priorbox": []}
    for index, source in enumerate(from_layers):
        if normalizations and (scale := normalizations[index]) != -1:
            top = L.Normalize(net[source], scale_filler=constant(scale), across_spatial=False, channel_shared=False)
            source += "_norm"
            net[source] = top
        if inter_layer_depth and (depth := inter_layer_depth[index]) > 0:
            convolve(source, f"{source}_inter", use_relu=True, num_output=depth, kernel_size=3, pad=1)
            source += "_inter"

        smallest, largest, ratios = (_of_map(each, index) for each in (min_sizes, max_sizes, aspect_ratios))
        if largest and len(largest) != len(smallest):
            raise WrongValueError(f"{source} has the min_sizes {smallest}, but the max_sizes {largest}.")
        count = len(smallest) * (1 + len(ratios) * (2 if flip else 1)) + len(largest)
        parts["loc"].append(predict(source, f"loc{loc_postfix}", 4 * count * (1 if share_location else num_classes)))
        parts["conf"].append(predict(source, f"conf{conf_postfix}", count * num_classes))

        boxes = {"min_size": smallest, "max_size": largest, "clip": clip, "variance": prior_variance, "offset": offset}
        if ratios:
            boxes |= {"aspect_ratio": ratios, "flip": flip}
        if steps and steps[index]:
            boxes["step"] = steps[index]
        priors = L.PriorBox(net[source], net[data_layer], **boxes, **_image_size(img_height, img_width))
        net[f"{source}_mbox_priorbox"] = priors
        parts["priorbox"].append(priors)
        if use_objectness:
            parts.setdefault("objectness", []).append(predict(source, "objectness", 2 * count))

    for kind, tops in parts.items():
        net[f"mbox_{kind}"] = L.Concat(*tops, axis=2 if kind == "priorbox" else 1)
    return [net[f"mbox_{kind}"] for kind in parts]
