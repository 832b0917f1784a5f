"""The options of `train` that choose the layers of the training net."""

from pathlib import Path

import pytest

from pycaffe_lite import cli
from pycaffe_lite.formats.weights import read_weights
from tests.helpers import inputs_text, layer_text

RULES = {"always": "", "deep": "include { min_level: 2 }", "staged": 'include { stage: "a" }'}


@pytest.mark.parametrize(
    ("state", "options", "layers"),
    [
        ("", "", "always"),
        ("", "--level 2", "always deep"),
        ("", "--stage b,a", "always staged"),
        ("level: 2", "--stage a", "always deep staged"),
        ('stage: "a"', "--level 2 --stage b", "always deep staged"),
    ],
)
def test_level_and_stage_add_to_the_solvers_state(tmp_path, monkeypatch, state, options, layers):
    monkeypatch.chdir(tmp_path)
    settings = " loss_weight: 1 inner_product_param { num_output: 1 }"
    products = [layer_text(name, "InnerProduct", "x", None, rule + settings) for name, rule in RULES.items()]
    Path("net.prototxt").write_text(inputs_text(x=(1, 2)) + "".join(products))
    Path("s.prototxt").write_text(
        f'net: "net.prototxt" base_lr: 0.1 lr_policy: "fixed" max_iter: 1 solver_mode: CPU train_state {{ {state} }}'
    )
    assert cli.main(f"train --solver s.prototxt {options}".split()) == 0
    assert [name for name, _ in read_weights("s_iter_1.caffemodel")] == layers.split()
