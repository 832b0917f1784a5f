"""Writes a torch module in the inference engines' formats."""

import copy
import subprocess
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn


class _OnnxLRN(torch.autograd.Function):
    """Exports as ONNX's own LRN. Torch's would become a dozen slow operators."""

    @staticmethod
    def forward(context: Any, x: Tensor, size: int, alpha: float, beta: float, k: float) -> Tensor:
        return nn.functional.local_response_norm(x, size, alpha, beta, k)

    @staticmethod
    def symbolic(graph: Any, x: Any, size: int, alpha: float, beta: float, k: float) -> Any:
        return graph.op("LRN", x, size_i=size, alpha_f=alpha, beta_f=beta, bias_f=k).setType(x.type())


def to_onnx(module: nn.Module, x: Tensor, folder: Path) -> None:
    module = copy.deepcopy(module)
    for lrn in module.modules():
        if isinstance(lrn, nn.LocalResponseNorm):
            lrn.forward = lambda x, lrn=lrn: _OnnxLRN.apply(x, lrn.size, lrn.alpha, lrn.beta, lrn.k)
    torch.onnx.export(module, (x,), folder / "model.onnx", input_names=["data"], opset_version=17, dynamo=False)


def to_ncnn(module: nn.Module, x: Tensor, folder: Path) -> None:
    """Through pnnx, ncnn's own converter, which folds BatchNorm and fuses activations."""
    import pnnx

    torch.jit.trace(module, (x,), check_trace=False).save(folder / "traced.pt")
    shape = ",".join(map(str, x.shape))
    command = [pnnx.EXEC_PATH, "traced.pt", f"inputshape=[{shape}]", "fp16=0"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
