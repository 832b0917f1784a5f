"""Small nets that conversions are tried on."""

import numpy as np

from tests.helpers import inputs_text, layer_text, net_of, randomize

IMAGE = 2, 4, 6, 8
CONVOLUTION = "convolution_param { num_output: 4 kernel_size: 3 %s }"
# type, settings, and the bottoms' shapes if they are not one IMAGE
LAYERS = [
    *((kind, "") for kind in ("ReLU", "ReLU6", "Sigmoid", "TanH", "AbsVal", "BNLL", "ELU", "Swish", "Threshold")),
    *(
        (kind, "")
        for kind in ("Mish", "HardSigmoid", "HardSwish", "GELU", "Softmax", "Flatten", "PReLU", "MVN", "Bias")
    ),
    ("GELU", "gelu_param { approximate: true }"),
    ("Clip", "clip_param { min: -1 max: 2 }"),
    ("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }"),
    ("Log", "log_param { base: 3 shift: 30 }"),
    ("Power", "power_param { power: 2 scale: 0.5 shift: 1 }"),
    ("Dropout", "dropout_param { scale_train: false }"),
    ("Convolution", CONVOLUTION % "group: 2 dilation: 2 pad_h: 2 pad_w: 1"),
    ("Convolution", CONVOLUTION % "stride: 2 same_pad: SAME_END"),
    ("Convolution", CONVOLUTION % "pad: 2 pad_end: 0"),
    ("Convolution", CONVOLUTION % "axis: 2"),
    ("DepthwiseConvolution", CONVOLUTION % "pad: 1"),
    ("Deconvolution", CONVOLUTION % "stride: 2 pad: 1 output_pad: 1 group: 2"),
    ("Deconvolution", CONVOLUTION % "stride: 2 output_pad: 1"),
    ("Im2col", CONVOLUTION % "stride: 2"),
    ("InnerProduct", "inner_product_param { num_output: 3 axis: 2 transpose: true }"),
    ("BatchNorm", "batch_norm_param { scale_bias: true }"),
    ("BN", "bn_param { bn_mode: INFERENCE }"),
    ("BN", "bn_param { bn_mode: LEARN }"),
    ("Scale", "scale_param { bias_term: true num_axes: 2 }"),
    ("Scale", "scale_param { axis: 0 }", IMAGE, (2, 4)),
    ("Eltwise", "eltwise_param { coeff: 2 coeff: -1 }", IMAGE, IMAGE),
    ("Axpy", "", (2, 4, 1, 1), IMAGE, IMAGE),
    *(
        ("Pooling", f"pooling_param {{ pool: {pool} {window} }}")
        for pool in ("MAX", "AVE")
        for window in (
            "global_pooling: true",
            "kernel_size: 3 stride: 2",
            "kernel_size: 3 stride: 2 pad: 1",
            "kernel_size: 3 stride: 2 pad: 1 round_mode: FLOOR divisor: IMAGE",
            "kernel_size: 2 pad_end: [1, 1]",
            "kernel_h: 2 kernel_w: 3 stride: 3 pad_h: 1 pad_w: 0",
        )
    ),
    ("AdaptivePooling", "adaptive_pooling_param { height: 4 width: 3 }"),
    ("AdaptivePooling", "adaptive_pooling_param { pool: MAX height: 3 width: 2 }"),
    ("SPP", "spp_param { pyramid_height: 2 }"),
    ("LRN", "lrn_param { local_size: 3 }"),
    ("LRN", "lrn_param { local_size: 3 norm_region: WITHIN_CHANNEL }"),
    ("Normalize", "norm_param { across_spatial: false channel_shared: false }"),
    ("Normalize", ""),
    ("Standardize", "standardize_param { axis: 1 group: 2 }"),
    ("Reduction", "reduction_param { axis: 2 operation: ASUM coeff: 2 }"),
    *(("Reduce", f"reduce_param {{ operation: {name} axis: [1, 3] }}") for name in ("SUM", "SUMSQ", "MEAN", "MIN")),
    ("Reshape", "reshape_param { shape { dim: [0, -1, 4] } }"),
    ("Permute", "permute_param { order: [0, 2, 1, 3] }"),
    ("Concat", "", IMAGE, IMAGE),
    ("Tile", "tile_param { tiles: 2 }"),
    ("Crop", "crop_param { offset: 1 }", IMAGE, (2, 1, 3, 4)),
    ("Cut", "cut_param { axis: [2, 3] start: [1, 0] end: [99, -1] step: [2, 3] }"),
    ("Cut", "cut_param { axis: 1 start: -1 end: -99 step: -1 }"),
    ("Pad", "pad_param { before: [0, 2] after: [1, 1] value: 3 }"),
    ("Pad", "pad_param { before: [1, 2] after: [2, 0] mode: REFLECT }"),
    ("ShuffleChannel", "shuffle_channel_param { group: 2 }"),
    ("ArgMax", "argmax_param { top_k: 2 out_max_val: true }"),
    ("ArgMax", "argmax_param { axis: 1 }"),
    ("Upsample", "upsample_param { scale: 2 }"),
    ("Interp", "interp_param { zoom_factor: 2 pad_beg: -1 }"),
    ("Resample", "resample_param { height: 9 width: 5 }"),
    ("Resample", "resample_param { method: CUBIC scale_h: 1.7 scale_w: 2 exact_scale: true }"),
    ("Resample", "resample_param { method: NEAREST grid: ASYMMETRIC height: 9 width: 16 }"),
    *(
        ("PixelShuffle", f"pixel_shuffle_param {{ {settings} }}", (2, 8, 4, 6))
        for settings in ("", "inverse: true", "blocks_first: true", "inverse: true blocks_first: true")
    ),
    ("DarknetReorg", "darknet_reorg_param { stride: 2 }"),
    ("Reorg", "reorg_param { stride: 2 }"),
    ("Transpose", "transpose_param { dim: [0, 2, 1, 3] }"),
    ("Binary", "binary_param { operation: SUB scalar: 2 reverse: true }"),
    ("Binary", "binary_param { operation: MUL }", (2, 4, 1, 1), IMAGE),
    ("Binary", "binary_param { operation: SUB }", IMAGE, (2, 1, 6, 8)),
    ("Binary", "binary_param { operation: MIN align_first: true }", IMAGE, (2, 4)),
    ("Yolo", "yolo_param { classes: 2 anchors: [1, 2, 3, 4] scale_x_y: 1.2 }", (2, 14, 3, 4)),
    ("Yolo", "yolo_param { classes: 2 anchors: [1, 2, 3, 4] region: true softmax: true }", (2, 14, 3, 4)),
    ("LSTM", "recurrent_param { num_output: 3 }", (4, 2, 5), (4, 2)),
    ("RNN", "recurrent_param { num_output: 3 }", (4, 2, 5), (4, 2), (2, 3)),
]
NOT_STOCK = [
    ("AdaptivePooling", "adaptive_pooling_param { pool: MAX height: 4 width: 3 }"),
    ("Function", "function_param { name: TRUNC }"),
    ("GridDetection", "grid_detection_param { num_classes: 2 anchor: [9, 20, 30, 14] stride: 8 }", (2, 14, 3, 4)),
    ("LocallyConnected", "inner_product_param { num_output: 3 }"),
    ("LocallyConnected", "inner_product_param { num_output: 3 bias_term: false }"),
    ("MatMul", "mat_mul_param { transpose_b: true }", IMAGE, IMAGE),
    ("Quantize", "quantize_param { scale: 30 }"),
]
CHAIN = (
    inputs_text(x=IMAGE)
    + layer_text("conv", "Convolution", "x", "h", CONVOLUTION % "bias_term: false")
    + layer_text("norm", "BatchNorm", "h", "h")
    + layer_text("scale", "Scale", "h", "h", "scale_param { bias_term: true }")
    + layer_text("relu", "ReLU6", "h", "h")
    + layer_text("more", "TanH", "h", "h")
    + layer_text("up", "Deconvolution", "h", "up", CONVOLUTION % "group: 2")
    + layer_text("up_norm", "BatchNorm", "up", "normed")
    + layer_text("side", "Convolution", "normed", "side", CONVOLUTION % "pad: 1")
    + layer_text("side_norm", "BatchNorm", "side", "side_normed")
    + layer_text("y", "Eltwise", "side side_normed")
    + layer_text("last", "Swish", "y", "y")
)


def trained(text):
    randomize(net := net_of(text), np.random.default_rng(0))
    return net


def one_layer(kind, settings, *shapes):
    named = {f"x{i}": shape for i, shape in enumerate(shapes or [IMAGE])}
    return trained(inputs_text(**named) + layer_text("y", kind, " ".join(named), settings=settings))


def forward(net, inputs):
    for name, array in inputs.items():
        net.blobs[name].reshape(*array.shape)
    return net.forward(**inputs)


def new_inputs(net, batch):
    """Wider than the conversion's own, and with another batch."""
    rng, shapes = np.random.default_rng(1), {name: net.blobs[name].shape for name in net.inputs}
    first = shapes[net.inputs[0]][0]
    shapes = {name: (batch if shape[0] == first else shape[0], *shape[1:]) for name, shape in shapes.items()}
    inputs = {name: 3 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    if net.layers[-1].type in ("LSTM", "RNN"):
        inputs["x1"] = np.float32(inputs["x1"] > -1)
    return inputs
