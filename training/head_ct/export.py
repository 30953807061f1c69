"""A trained blood network as the product's ONNX file, in 8-bit integers, and as weights to train on from."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnxruntime import quantization
from safetensors.torch import load_file, save_file

from training.export import write_onnx
from training.head_ct.batches import Sampler
from training.head_ct.network import NETWORKS, BloodNetwork, ScreeningNetwork
from training.head_ct.slices import Slice

SHIPPED_WEIGHTS = Path(__file__).parent / "weights"
CALIBRATION_VIEWS = 96
# Weights keep 7 bits: with 8, processors without VNNI overflow, and would give other results.
INTEGERS = {"per_channel": True, "reduce_range": True}


class Views(quantization.CalibrationDataReader):
    """The altered views on which the ranges of a network's activations are measured."""

    def __init__(self, slices: list[Slice]) -> None:
        self.views = iter(Sampler(slices, np.random.default_rng(0)).batch(CALIBRATION_VIEWS)[1])

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        """Returns the next view as a network's input, or None after the last."""
        return {"image": view.hu[None, None]} if (view := next(self.views, None)) else None


def export(network: BloodNetwork, slices: list[Slice], folder: Path) -> None:
    """Writes a network into a folder. `slices` show the range of values that its convolutions meet."""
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
                Views(slices),
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=inner,
                extra_options={"CalibMovingAverage": True},
                **INTEGERS,
            )
        else:
            quantization.quantize_dynamic(exact, target, op_types_to_quantize=["MatMul"], **INTEGERS)
    weights = {name: values.contiguous() for name, values in network.state_dict().items()}
    halved = {name: values.half() if values.ndim > 1 else values for name, values in weights.items()}
    save_file(halved, target.with_suffix(".safetensors"))


def shipped(network_name: str) -> BloodNetwork:
    """Returns one of NETWORKS with its shipped weights."""
    network = NETWORKS[network_name]()
    network.load_state_dict(load_file((SHIPPED_WEIGHTS / network.file).with_suffix(".safetensors")))
    return network
