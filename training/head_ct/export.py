"""Writes a trained blood network as the product's ONNX file, in 8-bit integers."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnxruntime import quantization

from training.export import write_onnx
from training.head_ct.network import BloodNetwork, ScreeningNetwork
from training.head_ct.slices import View

# Weights keep 7 bits: with 8, processors without VNNI overflow, and would give other results.
INTEGERS = {"per_channel": True, "reduce_range": True}


class Views(quantization.CalibrationDataReader):
    """The altered views on which the ranges of a network's activations are measured."""

    def __init__(self, views: list[View]) -> None:
        self.views = iter(views)

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        """Returns the next view as a network's input, or None after the last."""
        return {"image": view.hu[None, None]} if (view := next(self.views, None)) else None


def export(network: BloodNetwork, views: list[View], folder: Path) -> None:
    """Writes a network into a folder. `views` show the range of values that its convolutions meet."""
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / network.file
    with tempfile.TemporaryDirectory() as scratch:
        exact = Path(scratch, network.file)
        write_onnx(network, torch.zeros(1, 1, 64, 64), exact, ["blood", "subtype", "evidence"])
        if isinstance(network, ScreeningNetwork):
            # The first layer tells HU apart and the last ones give the scores, so they stay exact.
            inner = [
                node.name for node in onnx.load(exact).graph.node if node.name.startswith(("/encoder/layer", "/up"))
            ]
            quantization.quantize_static(
                exact,
                target,
                Views(views),
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=inner,
                extra_options={"CalibMovingAverage": True},
                **INTEGERS,
            )
        else:
            quantization.quantize_dynamic(exact, target, op_types_to_quantize=["MatMul"], **INTEGERS)
