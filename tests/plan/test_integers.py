"""Random quantised nets against float64. Their steps are powers of two, so the two must agree exactly."""

import itertools

import numpy as np
import pytest

from tests.helpers import inputs_text, layer_text, net_of


class Case:
    """A net's text and weights, beside the value of each blob."""

    def __init__(self, rng):
        self.rng, self.weights, self.grids = rng, {}, {}
        self.values = {"x": rng.standard_normal((rng.integers(1, 3), 3, *rng.integers(6, 20, 2))).astype(np.float32)}
        self.text = inputs_text(x=self.values["x"].shape)
        self.ready = [self.rounded("x")]

    def add(self, kind, bottoms, settings, value, in_place=False):
        name = f"{kind}{self.text.count('layer')}"
        top = bottoms if in_place else name
        self.text += layer_text(name, kind, bottoms, top, settings)
        self.values[top] = value
        return top

    def rounded(self, name, like=None, in_place=False):
        x = self.values[name].astype(float)
        step = 2.0 ** np.ceil(np.log2(np.abs(x).max() / 150 + 1e-3))
        step, zero = self.grids[like] if like else (step, int(self.rng.choice([0, 128, 91])))
        value = ((np.rint(x / step) + zero).clip(0, 255) - zero) * step
        top = self.add(
            "FakeQuantize", name, f"fake_quantize_param {{ scale: {step} zero_point: {zero} }}", value, in_place
        )
        self.grids[top] = step, zero
        return top

    def product(self, kind, name, settings, shape, multiply):
        steps = 2.0 ** self.rng.integers(-8, -6, shape[0])
        weights = (self.rng.integers(-128, 128, shape).T * steps).T
        bias = self.rng.integers(-8, 8, shape[0]) * self.grids[name][0]
        value = np.moveaxis(np.moveaxis(multiply(weights), 1, -1) + bias, -1, 1)
        top = self.add(kind, name, f"{settings} weight_scale_param {{ scale: {steps.tolist()} }}", value)
        self.weights[top] = weights, bias
        return top

    def convolution(self, name, outputs=None):
        x, size = self.values[name], int(self.rng.choice([1, 3]))
        groups = x.shape[1] if not outputs and self.rng.integers(3) == 0 else 1
        outputs = outputs or (groups if groups > 1 else int(self.rng.choice([5, 16, 24])))
        padded = np.pad(x, [(0, 0), (0, 0), *[(size // 2, size // 2)] * 2])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))
        settings = f"convolution_param {{ num_output: {outputs} kernel_size: {size} pad: {size // 2} group: {groups} }}"
        rule = "nchwij,ocij->nohw" if groups == 1 else "nchwij,ckij->nchw"
        shape = outputs, x.shape[1] // groups, size, size
        return self.product("Convolution", name, settings, shape, lambda w: np.einsum(rule, windows, w))

    def activated(self, name):
        x, in_place = self.values[name], bool(self.rng.integers(2))
        choices = [
            ("ReLU", "", x.clip(0)),
            ("ReLU", "relu_param { negative_slope: 0.25 }", np.maximum(x, x / 4)),
            ("Clip", "clip_param { min: 0 max: 6 }", x.clip(0, 6)),
            ("AbsVal", "", np.abs(x)),
        ]
        kind, settings, value = choices[self.rng.integers(len(choices))]
        return self.add(kind, name, settings, value, in_place and kind != "AbsVal")

    def grow(self):
        name = self.ready[-1]
        x, choice = self.values[name], self.rng.integers(8)
        if choice < 3:
            top = self.activated(self.convolution(name))
            return self.rounded(top, in_place=self.rng.integers(4) == 0)
        if choice < 5:
            branch = self.convolution(name, x.shape[1])
            branch = self.rounded(branch) if choice == 3 else branch
            return self.rounded(self.activated(self.add("Eltwise", f"{branch} {name}", "", self.values[branch] + x)))
        if choice == 5:
            other = self.rounded(self.convolution(name), like=name)
            top = self.add("Concat", f"{name} {other}", "", np.concatenate([x, self.values[other]], 1))
        elif choice == 6 and x.shape[1] > 3:
            top = f"slice{self.text.count('layer')}"
            self.text += layer_text(top, "Slice", name, f"{top}_rest {top}", "slice_param { slice_point: 2 }")
            self.values[top] = x[:, 2:]
        else:
            windows = np.lib.stride_tricks.sliding_window_view(x, (2, 2), (2, 3)) if min(x.shape[2:]) > 1 else None
            if windows is None:
                return name
            if self.rng.integers(2):
                settings = "pooling_param { pool: AVE kernel_size: 2 }"
                return self.rounded(self.add("Pooling", name, settings, windows.mean((4, 5))))
            top = self.add("Pooling", name, "pooling_param { kernel_size: 2 }", windows.max((4, 5)))
        self.grids[top] = self.grids[name]
        return top

    def end(self):
        """The top of an inner product, which stays in floats."""
        rows = self.values[self.ready[-1]].reshape(len(self.values["x"]), -1)
        settings = "inner_product_param { num_output: 7 }"
        return self.product("InnerProduct", self.ready[-1], settings, (7, rows.shape[1]), lambda w: rows @ w.T)


def built(seed, **options):
    case = Case(np.random.default_rng(seed))
    for _ in range(6):
        case.ready.append(case.grow())
    case.ready.append(case.end())
    net = net_of(case.text, **options)
    for name, arrays in case.weights.items():
        for blob, array in zip(net.params[name], arrays):
            blob.data[...] = array
    net.forward(x=case.values["x"])
    return case, net


@pytest.mark.parametrize("seed", range(40))
def test_a_random_quantised_net_is_exact(seed):
    case, net = built(seed)
    for name in case.ready[:-1]:
        np.testing.assert_array_equal(net.blobs[name].data, case.values[name], name)
    assert all(net.layer_dict[name].input_grid for name in case.weights)
    kept, last = case.ready[seed % 7], case.ready[-1]
    for keep in [], [kept]:
        _, net = built(seed, keep=keep)
        want = case.values[last]
        np.testing.assert_allclose(net.blobs[last].data, want, rtol=0, atol=2e-7 * np.abs(want).max())
    np.testing.assert_array_equal(net.blobs[kept].data, case.values[kept])


def test_blobs_between_quantised_products_are_bytes_unless_they_are_kept():
    def bytes_among(**options):
        case, net = built(0, **options)
        return [name for name in case.ready if net.blobs[name].values.dtype == np.uint8]

    assert not bytes_among()
    first, *_ = bytes_among(keep=[])
    assert first not in bytes_among(keep=[first])


@pytest.mark.parametrize("seed", range(6))
def test_a_pass_in_two_parts_and_another_batch_give_the_same(seed):
    case, net = built(seed, keep=[])
    x, last = case.values["x"], case.ready[-1]
    want = net.blobs[last].data.copy()
    net.blobs["x"].reshape(3 * len(x), *x.shape[1:])
    np.testing.assert_array_equal(net.forward(x=np.concatenate([x] * 3))[last], np.concatenate([want] * 3))
    for options in {}, {"keep": case.ready}:
        _, net = built(seed, **options)
        for end, start in itertools.pairwise(net.layer_dict):
            if not options or (end in case.ready and end.startswith("FakeQuantize")):
                net.forward(x=np.zeros_like(x))
                net.forward(end=end, x=x)
                np.testing.assert_array_equal(net.forward(start=start)[last], want)
