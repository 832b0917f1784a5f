"""Each stock layer against its definition in numpy, and its gradients against finite differences."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.gradient_check import check_gradient
from pycaffe_lite.layers.registry import layer_classes
from tests.helpers import assert_close, inputs_text, layer_text, net_of, randomize


def spread(*shape):
    """Distinct values that keep clear of zero and of each other, so that no step crosses a kink or a tie."""

    def draw(rng):
        count = int(np.prod(shape))
        values = (rng.permutation(count) - count // 2 + 0.5) * max(0.05, 4 / count)
        return values.reshape(shape)

    return draw


def positive(*shape):
    return lambda rng: rng.uniform(0.5, 2, shape)


def integers(below, *shape):
    return lambda rng: rng.integers(below, size=shape)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def picked(x, labels):
    return np.take_along_axis(x, labels.astype(int)[:, None], 1)[:, 0]


def pooled(reduce, size, stride, pad, fill):
    def pool(x):
        x = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
        rows, columns = (range(0, n - size + stride, stride) for n in x.shape[2:])
        cells = [[reduce(x[:, :, i : i + size, j : j + size], (2, 3)) for j in columns] for i in rows]
        return np.moveaxis(cells, (0, 1), (2, 3))

    return pool


def windows(x, size, pad=0):
    x = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), (2, 3))


def deconvolution(x, w, b):
    y = np.zeros((len(x), w.shape[1], 2 * x.shape[2] + 1, 2 * x.shape[3] + 1))
    for i, j in np.ndindex(3, 3):
        y[:, :, i : i + 2 * x.shape[2] : 2, j : j + 2 * x.shape[3] : 2] += np.einsum("nchw,co->nohw", x, w[:, :, i, j])
    return y[:, :, 1:-1, 1:-1] + b[:, None, None]


def standardized(x, axes, inside=0.0, outside=0.0):
    return (x - x.mean(axes, keepdims=True)) / (np.sqrt(x.var(axes, keepdims=True) + inside) + outside)


def lrn_across(x):
    sums = np.stack([(x[:, max(0, c - 1) : c + 2] ** 2).sum(1) for c in range(x.shape[1])], 1)
    return x / (2 + 0.5 / 3 * sums) ** 0.75


def contrastive(a, b, similar):
    distance = np.linalg.norm(a - b, axis=1)
    return np.where(similar, distance**2, np.maximum(0, 3 - distance) ** 2).mean() / 2


def legacy_contrastive(a, b, similar):
    squares = ((a - b) ** 2).sum(1)
    return np.where(similar, squares, np.maximum(0, 14 - squares)).mean() / 2


def uneven_windows(x):
    """Of 3 x 2 pixels, with a stride of 2 x 1 and a pad of 1 x 0."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)]), (3, 2), (2, 3))[
        :, :, ::2
    ]


def softmax_loss_sum(x, labels):
    """Label 1 is ignored."""
    return -np.log(picked(softmax(x), labels))[labels != 1].sum()


def cross_entropy_sum(x, targets):
    """Target 2 is ignored."""
    return (np.logaddexp(0, x) - x * targets)[targets != 2].sum()


def accuracy_by_class(x, labels):
    hits = x.argmax(-1) == labels
    return hits[labels != 1].mean(), np.array([hits[labels == 0].mean(), 0, hits[labels == 2].mean()])


def lstm_unit(cell, gates, markers):
    i, f, o, g = np.split(gates, 4, -1)
    cell = markers[..., None] * sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
    return cell, sigmoid(o) * np.tanh(cell)


def lstm(x, markers, static, h, c, w, b, w_static, u):
    outputs = []
    for step, marker in zip(x, markers):
        c, h = lstm_unit(c, step @ w.T + b + static @ w_static.T + marker[:, None] * h @ u.T, marker)
        outputs.append(h[0])
    return np.array(outputs), h, c


def rnn(x, markers, w, b, u, v, c):
    h, outputs = np.zeros((x.shape[1], len(u))), []
    for step, marker in zip(x, markers):
        h = np.tanh(step @ w.T + b + marker[:, None] * h @ u.T)
        outputs.append(np.tanh(h @ v.T + c))
    return np.array(outputs)


X, SCORES, LABELS = spread(2, 19, 3, 2), spread(6, 5), integers(5, 6)
IMAGE, POSITIVE = spread(2, 3, 6, 5), positive(2, 19, 3, 2)
PIXEL_LABELS, TARGETS = integers(3, 2, 6, 5), integers(3, 6, 5)
UNEVEN = "kernel_h: 3 kernel_w: 2 stride_h: 2 stride_w: 1 pad_h: 1 pad_w: 0"

# A new pointwise layer is one line here: type, settings, input, definition.
POINTWISE = [
    ("ReLU", "", X, lambda x: np.maximum(x, 0)),
    ("ReLU", "relu_param { negative_slope: -0.5 }", X, lambda x: np.where(x > 0, x, -0.5 * x)),
    ("ReLU6", "", spread(3, 100), lambda x: x.clip(0, 6)),
    ("Sigmoid", "", X, sigmoid),
    ("TanH", "", X, np.tanh),
    ("AbsVal", "", X, np.abs),
    ("BNLL", "", X, lambda x: np.logaddexp(0, x)),
    ("ELU", "elu_param { alpha: 0.5 }", X, lambda x: np.where(x > 0, x, 0.5 * np.expm1(x))),
    ("Swish", "swish_param { beta: 1.5 }", X, lambda x: x * sigmoid(1.5 * x)),
    ("Clip", "clip_param { min: -1 max: 2 }", X, lambda x: x.clip(-1, 2)),
    ("Threshold", "threshold_param { threshold: 1 }", X, lambda x: 1.0 * (x > 1)),
    ("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }", X, lambda x: 2 ** (1 + 0.5 * x)),
    ("Log", "log_param { base: 10 scale: 2 shift: 1 }", POSITIVE, lambda x: np.log10(1 + 2 * x)),
    ("Power", "power_param { power: 3 scale: 0.5 shift: -1 }", X, lambda x: (0.5 * x - 1) ** 3),
    ("Power", "power_param { power: -0.5 }", POSITIVE, lambda x: x**-0.5),
]

# type, settings, inputs, and the tops as a function of the inputs and then the parameters
CASES = [(kind, settings, [x], definition) for kind, settings, x, definition in POINTWISE] + [
    ("Convolution", "convolution_param { num_output: 4 kernel_size: 3 pad: 1 }", [IMAGE],
     lambda x, w, b: np.einsum("nchwij,ocij->nohw", windows(x, 3, 1), w) + b[:, None, None]),
    ("Convolution", "convolution_param { num_output: 4 kernel_size: 1 axis: 2 bias_term: false }", [IMAGE],
     lambda x, w: np.einsum("abcw,oc->abow", x, w[..., 0])),
    ("DepthwiseConvolution", "convolution_param { num_output: 3 kernel_size: 3 bias_term: false }", [IMAGE],
     lambda x, w: np.einsum("nchwij,cij->nchw", windows(x, 3), w[:, 0])),
    ("Deconvolution", "convolution_param { num_output: 2 kernel_size: 3 stride: 2 pad: 1 }", [IMAGE], deconvolution),
    ("Im2col", "convolution_param { kernel_size: 2 pad: 1 }", [IMAGE],
     lambda x: windows(x, 2, 1).transpose(0, 1, 4, 5, 2, 3).reshape(2, 12, 7, 6)),
    ("InnerProduct", "inner_product_param { num_output: 7 }", [IMAGE], lambda x, w, b: x.reshape(2, -1) @ w.T + b),
    ("InnerProduct", "inner_product_param { num_output: 7 axis: 3 transpose: true }", [IMAGE],
     lambda x, w, b: x @ w + b),
    ("Embed", "embed_param { num_output: 3 input_dim: 5 }", [integers(5, 4, 2)], lambda i, w, b: w[i.astype(int)] + b),
    ("Pooling", "pooling_param { kernel_size: 3 stride: 2 }", [IMAGE], pooled(np.max, 3, 2, 0, 0)),
    ("Pooling", "pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 }", [IMAGE], pooled(np.mean, 3, 2, 1, 0)),
    ("Pooling", "pooling_param { kernel_size: 2 stride: 2 ceil_mode: false }", [IMAGE],
     lambda x: pooled(np.max, 2, 2, 0, 0)(x[..., :4])),
    ("Pooling", "phase: TEST pooling_param { pool: STOCHASTIC kernel_size: 3 stride: 2 }", [positive(2, 3, 6, 5)],
     lambda x: pooled(np.sum, 3, 2, 0, 0)(x * x) / pooled(np.sum, 3, 2, 0, 0)(x)),
    ("SPP", "spp_param { pyramid_height: 2 }", [spread(2, 3, 4, 4)],
     lambda x: np.hstack([x.max((2, 3)), pooled(np.max, 2, 2, 0, 0)(x).reshape(2, -1)])),
    ("LRN", "lrn_param { local_size: 3 alpha: 0.5 k: 2 }", [X], lrn_across),
    ("LRN", "lrn_param { local_size: 3 norm_region: WITHIN_CHANNEL }", [IMAGE],
     lambda x: x / (1 + windows(x * x, 3, 1).mean((4, 5))) ** 0.75),
    ("BatchNorm", "", [X], lambda x, *_: standardized(x, (0, 2, 3), inside=1e-5)),
    ("BatchNorm", "batch_norm_param { scale_bias: true }", [SCORES],
     lambda x, *p: standardized(x, 0, 1e-5) * p[3] + p[4]),
    ("MVN", "mvn_param { eps: 0.5 }", [IMAGE], lambda x: standardized(x, (2, 3), outside=0.5)),
    ("MVN", "mvn_param { normalize_variance: false across_channels: true }", [SCORES],
     lambda x: x - x.mean(1)[:, None]),
    ("Scale", "scale_param { bias_term: true }", [X], lambda x, g, b: x * g[:, None, None] + b[:, None, None]),
    ("Scale", "scale_param { axis: 0 }", [X, spread(2, 19)], lambda x, g: x * g[..., None, None]),
    ("Bias", "bias_param { axis: 2 num_axes: 2 }", [X], lambda x, b: x + b),
    ("PReLU", "", [X], lambda x, slope: np.where(x > 0, x, slope[:, None, None] * x)),
    ("Dropout", "phase: TEST dropout_param { dropout_ratio: 0.25 scale_train: false }", [X], lambda x: 0.75 * x),
    ("Eltwise", "eltwise_param { coeff: [1, -2, 3] }", [X, X, X], lambda a, b, c: a - 2 * b + 3 * c),
    ("Eltwise", "eltwise_param { operation: PROD }", [SCORES] * 3, lambda a, b, c: a * b * c),
    ("Eltwise", "eltwise_param { operation: MAX }", [SCORES, lambda rng: SCORES(rng) + 0.06], np.maximum),
    ("Split", "", [X], lambda x: (x, x)),
    ("Concat", "", [X, spread(2, 1, 3, 2)], lambda a, b: np.concatenate([a, b], 1)),
    ("Slice", "slice_param { axis: 2 slice_point: 1 }", [X], lambda x: (x[:, :, :1], x[:, :, 1:])),
    ("Tile", "tile_param { axis: 1 tiles: 3 }", [IMAGE], lambda x: np.tile(x, (1, 3, 1, 1))),
    ("Crop", "crop_param { offset: [2, 1] }", [IMAGE, spread(1, 1, 3, 4)], lambda x, _: x[:, :, 2:5, 1:5]),
    ("Reshape", "reshape_param { shape { dim: [0, -1, 2, 5] } }", [IMAGE], lambda x: x.reshape(2, 9, 2, 5)),
    ("Flatten", "", [IMAGE], lambda x: x.reshape(2, -1)),
    ("Permute", "permute_param { order: [0, 2, 3] }", [IMAGE], lambda x: x.transpose(0, 2, 3, 1)),
    ("Reduction", "reduction_param { operation: MEAN axis: 2 coeff: 3 }", [X], lambda x: 3 * x.mean((2, 3))),
    ("Reduction", "reduction_param { operation: ASUM axis: 1 }", [SCORES], lambda x: np.abs(x).sum(1)),
    ("Reduction", "reduction_param { operation: SUMSQ }", [SCORES], lambda x: (x * x).sum()),
    ("BatchReindex", "", [SCORES, integers(6, 9)], lambda x, i: x[i.astype(int)]),
    ("Filter", "", [SCORES, integers(2, 6)], lambda x, wanted: x[wanted != 0]),
    ("Parameter", "parameter_param { shape { dim: [2, 3, 2, 2] } }", [], lambda p: p),
    ("Softmax", "", [X], softmax),
    ("Softmax", "softmax_param { axis: 2 }", [IMAGE], lambda x: softmax(x, 2)),
    ("SoftmaxWithLoss", "loss_param { ignore_label: 1 }", [IMAGE, integers(3, 2, 6, 5)],
     lambda x, t: -np.log(picked(softmax(x), t))[t != 1].mean()),
    ("InfogainLoss", "", [SCORES, LABELS, positive(5, 5)],
     lambda x, t, h: -(h[t.astype(int)] * np.log(softmax(x))).sum() / 6),
    ("MultinomialLogisticLoss", "", [positive(6, 5), LABELS], lambda p, t: -np.log(picked(p, t)).mean()),
    ("HingeLoss", "hinge_loss_param { norm: L2 }", [SCORES, LABELS],
     lambda x, t: (np.maximum(0, 1 + x * (1 - 2 * np.eye(5)[t.astype(int)])) ** 2).sum() / 6),
    ("EuclideanLoss", "", [SCORES, spread(6, 5, 1)], lambda a, b: ((a - b[..., 0]) ** 2).sum() / 12),
    ("ContrastiveLoss", "contrastive_loss_param { margin: 3 }", [SCORES, SCORES, integers(2, 6)], contrastive),
    ("SigmoidCrossEntropyLoss", "", [SCORES, integers(2, 6, 5)], lambda x, t: (np.logaddexp(0, x) - x * t).sum() / 6),
    ("LSTMUnit", "", [spread(1, 2, 3), spread(1, 2, 12), integers(2, 1, 2)], lstm_unit),
    ("LSTM", "recurrent_param { num_output: 3 expose_hidden: true }",
     [spread(4, 2, 5), integers(2, 4, 2), spread(2, 6), spread(1, 2, 3), spread(1, 2, 3)], lstm),
    ("RNN", "recurrent_param { num_output: 3 }", [spread(4, 10, 2), integers(2, 4, 10)], rnn),
]  # fmt: skip

# The less usual settings
CASES += [
    ("Convolution", f"convolution_param {{ num_output: 4 {UNEVEN} bias_term: false }}", [IMAGE],
     lambda x, w: np.einsum("nchwij,ocij->nohw", uneven_windows(x), w)),
    ("Convolution", "convolution_param { num_output: 4 kernel_size: 2 bias_term: false }", [spread(2, 2, 3, 4, 3)],
     lambda x, w: np.einsum(
         "ncdhwijk,ocijk->nodhw", np.lib.stride_tricks.sliding_window_view(x, (2, 2, 2), (2, 3, 4)), w)),
    ("ConvolutionDepthwise", "convolution_param { num_output: 3 kernel_size: 3 pad: 1 }", [IMAGE],
     lambda x, w, b: np.einsum("nchwij,cij->nchw", windows(x, 3, 1), w[:, 0]) + b[:, None, None]),
    ("Im2col", "convolution_param { kernel_size: 2 stride: 2 dilation: 2 }", [IMAGE],
     lambda x: windows(x, 3)[:, :, ::2, ::2, ::2, ::2].transpose(0, 1, 4, 5, 2, 3).reshape(2, 12, 2, 2)),
    ("Pooling", f"pooling_param {{ pool: AVE {UNEVEN} }}", [spread(2, 3, 5, 4)],
     lambda x: uneven_windows(x).mean((4, 5))),
    ("SPP", "spp_param { pyramid_height: 2 pool: AVE }", [spread(2, 3, 5, 5)],
     lambda x: np.hstack([x.mean((2, 3)), pooled(np.mean, 3, 3, 1, 0)(x)[..., :2, :2].reshape(2, -1)])),
    ("BatchNorm", "batch_norm_param { unbiased: true eps: 0.1 }", [SCORES],
     lambda x, *_: (x - x.mean(0)) / np.sqrt(x.var(0, ddof=1) + 0.1)),
    ("MVN", "mvn_param { across_channels: true }", [IMAGE], lambda x: standardized(x, (1, 2, 3))),
    ("Eltwise", "eltwise_param { operation: PROD stable_prod_grad: false }", [SCORES] * 2, np.multiply),
    ("Concat", "concat_param { concat_dim: 0 }", [X, spread(1, 19, 3, 2)], lambda a, b: np.concatenate([a, b])),
    ("Concat", "concat_param { axis: -1 }", [X, spread(2, 19, 3, 1)], lambda a, b: np.concatenate([a, b], -1)),
    ("Slice", "slice_param { slice_dim: 0 }", [X], lambda x: (x[:1], x[1:])),
    ("Tile", "tile_param { axis: -1 tiles: 2 }", [IMAGE], lambda x: np.tile(x, 2)),
    ("Crop", "crop_param { axis: 1 offset: 1 }", [IMAGE, spread(1, 2, 3, 4)], lambda x, _: x[:, 1:3, 1:4, 1:5]),
    ("Reshape", "reshape_param { shape { dim: [2, 0, -1] } axis: 1 num_axes: 2 }", [spread(2, 4, 6, 5)],
     lambda x: x.reshape(2, 2, 6, 2, 5)),
    ("Flatten", "flatten_param { axis: 0 end_axis: -2 }", [IMAGE], lambda x: x.reshape(-1, 5)),
    ("Reduction", "reduction_param { operation: SUM axis: -1 coeff: -2 }", [X], lambda x: -2 * x.sum(-1)),
    ("SoftmaxWithLoss", "softmax_param { axis: -1 }", [IMAGE, integers(5, 2, 3, 6)],
     lambda x, t: -np.log(picked(softmax(np.moveaxis(x, -1, 1)), t)).mean()),
    *[("SoftmaxWithLoss", f"loss_param {{ ignore_label: 1 {setting} }}", [IMAGE, PIXEL_LABELS],
       lambda x, t, divisor=divisor: softmax_loss_sum(x, t) / divisor)
      for setting, divisor in [("normalization: FULL", 60), ("normalization: BATCH_SIZE", 2), ("normalize: false", 2)]],
    ("SoftmaxWithLoss", "loss_param { ignore_label: 1 normalization: NONE }", [SCORES, LABELS], softmax_loss_sum),
    ("SigmoidCrossEntropyLoss", "loss_param { ignore_label: 2 normalize: true }", [SCORES, TARGETS],
     lambda x, t: cross_entropy_sum(x, t) / (t != 2).sum()),
    ("SigmoidCrossEntropyLoss", "loss_param { ignore_label: 2 normalization: FULL }", [SCORES, TARGETS],
     lambda x, t: cross_entropy_sum(x, t) / 30),
    ("InfogainLoss", "loss_param { ignore_label: 1 }", [IMAGE, PIXEL_LABELS, positive(3, 3)],
     lambda x, t, h: -(h[t.astype(int)] * np.moveaxis(np.log(softmax(x)), 1, -1)).sum(-1)[t != 1].mean()),
    ("HingeLoss", "", [spread(6, 4), integers(4, 6)],
     lambda x, t: np.maximum(0, 1 + x * (1 - 2 * np.eye(4)[t.astype(int)])).sum() / 6),
    ("ContrastiveLoss", "contrastive_loss_param { margin: 14 legacy_version: true }",
     [SCORES, SCORES, lambda rng: np.array([0, 1, 0, 0, 0, 0])], legacy_contrastive),
    ("LocallyConnected", "inner_product_param { num_output: 4 }", [IMAGE],
     lambda x, w, b: np.einsum("nchw,hwoc->nohw", x, w.reshape(6, 5, 4, 3)) + b),
    ("LocallyConnected", "inner_product_param { num_output: 4 bias_term: false }", [IMAGE],
     lambda x, w: np.einsum("nchw,hwoc->nohw", x, w.reshape(6, 5, 4, 3))),
]  # fmt: skip

WITHOUT_GRADIENT = [
    ("ArgMax", "argmax_param { axis: 1 top_k: 2 }", [X], lambda x: np.argsort(-x, 1)[:, :2]),
    ("ArgMax", "argmax_param { out_max_val: true }", [SCORES],
     lambda x: np.stack([x.argmax(1), x.max(1)], 1)[..., None]),
    ("ArgMax", "argmax_param { axis: -1 top_k: 2 out_max_val: true }", [IMAGE], lambda x: -np.sort(-x)[..., :2]),
    ("ArgMax", "argmax_param { top_k: 3 }", [IMAGE], lambda x: np.argsort(-x.reshape(2, 1, -1))[..., :3, None]),
    ("Accuracy", "accuracy_param { top_k: 2 }", [SCORES, LABELS],
     lambda x, t: ((x > picked(x, t)[:, None]).sum(1) < 2).mean()),
]  # fmt: skip


def build(kind, settings, inputs, rng, tops=1, in_place=False):
    arrays = {f"x{i}": draw(rng).astype(np.float32) for i, draw in enumerate(inputs)}
    text = layer_text(
        "layer", kind, " ".join(arrays), "x0" if in_place else " ".join(f"y{i}" for i in range(tops)), settings
    )
    net = net_of(
        inputs_text(**{name: a.shape for name, a in arrays.items()}) + "force_backward: true " + text, caffe.TRAIN
    )
    randomize(net, rng)
    return net, arrays, text


TOPS = {"Split": 2, "Slice": 2, "LSTMUnit": 2, "LSTM": 3}


def cases(table):
    return pytest.mark.parametrize("case", table, ids=lambda case: case[0])


@cases(CASES + WITHOUT_GRADIENT)
def test_forward_matches_the_definition(guard_bands, rng, case):
    kind, settings, inputs, definition = case
    net, arrays, _ = build(kind, settings, inputs, rng, TOPS.get(kind, 1))
    operands = [*arrays.values(), *(blob.data for blob in net.params.get("layer", ()))]
    want = definition(*(a.astype(np.float64) for a in operands))
    got = net.forward(**arrays)
    for i, array in enumerate(want if isinstance(want, tuple) else [want]):
        assert_close(got[f"y{i}"], array)


@cases([*CASES, ("Dropout", "", [X], None), ("BatchNorm", "phase: TEST batch_norm_param { eps: 2 }", [X], None)])
def test_gradients_match_finite_differences(guard_bands, rng, case):
    kind, settings, inputs, _ = case
    _, arrays, text = build(kind, settings, inputs, rng, TOPS.get(kind, 1))
    check_gradient(text, *arrays.values(), samples=24)


@cases([c for c in CASES if c[2] and layer_classes()[c[0]].in_place])
def test_in_place_changes_nothing(case):
    results = []
    for in_place in False, True:
        rng = np.random.default_rng(0)
        net, arrays, _ = build(*case[:3], rng, in_place=in_place)
        ((name, y),) = net.forward(**arrays).items()
        gradients = net.backward(**{name: rng.standard_normal(y.shape)})
        results.append([y, *gradients.values(), *(blob.diff for blob in net.params.get("layer", ()))])
    for got, want in zip(*results, strict=True):
        assert_close(got, want)


CAFFE_LAYERS = """AbsVal Accuracy ArgMax BNLL BatchNorm BatchReindex Bias Concat ContrastiveLoss Convolution Crop Data
Deconvolution Dropout DummyData ELU Eltwise Embed EuclideanLoss Exp Filter Flatten HDF5Data HDF5Output HingeLoss Im2col
ImageData InfogainLoss InnerProduct Input LRN LSTM LSTMUnit Log MVN MemoryData MultinomialLogisticLoss PReLU Parameter
Pooling Power Python RNN ReLU Reduction Reshape SPP Scale Sigmoid SigmoidCrossEntropyLoss Silence Slice Softmax
SoftmaxWithLoss Split TanH Threshold Tile WindowData"""


def test_every_stock_layer_that_computes_something_is_in_a_table():
    stock = set(CAFFE_LAYERS.split())
    assert stock <= set(caffe.layer_type_list())
    untested = stock - {case[0] for case in CASES + WITHOUT_GRADIENT}
    assert {name for name in untested if not name.endswith("Data")} == {"Input", "HDF5Output", "Python", "Silence"}


def test_accuracy_of_each_class_along_another_axis_ignores_a_label(rng):
    settings = "accuracy_param { axis: -1 ignore_label: 1 }"
    net, arrays, _ = build("Accuracy", settings, [spread(4, 10, 3), integers(3, 4, 10)], rng, tops=2)
    for got, want in zip(net.forward(**arrays).values(), accuracy_by_class(*arrays.values()), strict=True):
        assert_close(got, want)


def test_dropout_zeroes_its_ratio_and_scales_the_rest_with_a_new_mask_each_pass(rng):
    net, arrays, _ = build("Dropout", "dropout_param { dropout_ratio: 0.2 }", [positive(8, 9, 10, 11)], rng)
    masks = []
    for _ in range(2):
        y = net.forward(**arrays)["y0"].copy()
        masks.append(y != 0)
        assert masks[-1].mean() == pytest.approx(0.8, abs=0.02)
        assert_close(y, arrays["x0"] * masks[-1] / 0.8)
        assert_close(net.backward(y0=np.ones_like(y))["x0"], masks[-1] / 0.8)
    assert (masks[0] & masks[1]).mean() == pytest.approx(0.64, abs=0.02)


@pytest.mark.parametrize(
    ("kind", "settings", "bottoms", "gradients"),
    [
        ("ReLU", "", [[0]], [[0]]),
        ("ReLU", "relu_param { negative_slope: 0.5 }", [[0]], [[0.5]]),
        ("AbsVal", "", [[0]], [[0]]),
        ("ELU", "elu_param { alpha: 0.5 }", [[0]], [[0.5]]),
        ("Clip", "clip_param { min: -1 max: 2 }", [[-1, 2]], [[1, 1]]),
        ("Pooling", "pooling_param { global_pooling: true }", [[1, 3, 3]], [[0, 1, 0]]),
        ("Eltwise", "eltwise_param { operation: MAX }", [[1, 1], [1, 0], [1, 1]], [[0, 1], [1, 0], [0, 0]]),
    ],
)
def test_a_gradient_on_a_kink_or_a_tie_is_caffes(rng, kind, settings, bottoms, gradients):
    inputs = [lambda rng, row=row: np.reshape(row, (1, 1, 1, -1)) for row in bottoms]
    net, arrays, _ = build(kind, settings, inputs, rng)
    got = net.backward(y0=np.ones_like(net.forward(**arrays)["y0"]))
    assert [dx.ravel().tolist() for dx in got.values()] == gradients


def test_stochastic_pooling_draws_in_proportion_and_routes_the_gradient_there():
    pool = layer_text("y", "Pooling", "x", settings="pooling_param { pool: STOCHASTIC kernel_size: 2 stride: 2 }")
    net = net_of("force_backward: true " + inputs_text(x=(50, 8, 10, 10)) + pool, caffe.TRAIN)
    x = np.tile([[0, 1], [3, 6]], (50, 8, 5, 5))
    y = net.forward(x=x)["y"].copy()
    np.testing.assert_allclose([(y == value).mean() for value in (0, 1, 3, 6)], [0, 0.1, 0.3, 0.6], atol=0.02)
    dx = net.backward(y=np.ones_like(y))["x"]
    assert_close((dx * x).reshape(50, 8, 5, 2, 5, 2).sum((3, 5)), y)


def test_a_pooling_window_outside_the_image_gives_zero():
    for method in "MAX", "AVE":
        settings = f"pooling_param {{ pool: {method} kernel_size: 1 stride: 3 }}"
        net = net_of(inputs_text(x=(1, 1, 1, 5)) + layer_text("y", "Pooling", "x", settings=settings))
        assert net.forward(x=[[[[1, 2, 3, 4, 5]]]])["y"].ravel().tolist() == [1, 4, 0]


def test_the_bilinear_filler_is_symmetric():
    settings = 'convolution_param { num_output: 1 kernel_size: 3 weight_filler { type: "bilinear" } }'
    net = net_of(inputs_text(x=(1, 1, 4, 4)) + layer_text("y", "Deconvolution", "x", settings=settings))
    assert_close(net.params["y"][0].data[0, 0], np.outer([0.5, 1, 0.5], [0.5, 1, 0.5]))


@pytest.mark.parametrize("label", [5, -1, np.nan])
@pytest.mark.parametrize("kind", ["SoftmaxWithLoss", "HingeLoss", "MultinomialLogisticLoss", "Accuracy"])
def test_a_label_out_of_range_is_named(kind, label):
    net = net_of(inputs_text(x=(2, 5), t=(2,)) + layer_text("judge", kind, "x t"))
    with pytest.raises(caffe.CaffeError, match=rf"<text>:3: layer 'judge'.*label {label} .*0 to 4"):
        net.forward(x=np.ones((2, 5)), t=[0, label])


@pytest.mark.parametrize("transpose", [False, True])
def test_an_inner_product_of_many_samples_follows_its_weights(guard_bands, rng, transpose):
    settings = f"inner_product_param {{ num_output: 70 axis: 2 transpose: {transpose} }}"
    net = net_of(inputs_text(x=(3, 20, 37)) + layer_text("y", "InnerProduct", "x", settings=settings))
    for _ in range(2):
        randomize(net, rng)
        x, (w, b) = rng.standard_normal((3, 20, 37)), (blob.data.copy() for blob in net.params["y"])
        assert_close(net.forward(x=x)["y"], x @ (w if transpose else w.T) + b)
