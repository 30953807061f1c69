"""Writing a trained network as the ONNX file that the product loads."""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

SMALLEST_HALVED = 1024  # biases and scales keep their precision


def write_onnx(network: torch.nn.Module, example: torch.Tensor, path: Path, outputs: list[str]) -> None:
    """Writes a network as ONNX. Its input is named `image`, and is of any batch, height and width."""
    axes = {"image": {0: "batch", 2: "height", 3: "width"}}
    torch.onnx.export(
        network.eval(), (example,), path, input_names=["image"], output_names=outputs, dynamic_axes=axes, dynamo=False
    )


def export_onnx(network: torch.nn.Module, path: Path, outputs: list[str]) -> None:
    """Writes a network as ONNX, with its larger weights in float16."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_onnx(network, torch.zeros(1, 1, 128, 128), path, outputs)
    model = onnx.load(path)
    _store_weights_as_float16(model.graph)
    onnx.checker.check_model(model)
    onnx.save(model, path)


def _store_weights_as_float16(graph: onnx.GraphProto) -> None:
    """Halves the file. ONNX Runtime folds the casts when it loads, and computes in float32."""
    for weights in graph.initializer:
        values, name = numpy_helper.to_array(weights), weights.name
        if values.dtype == np.float32 and values.size >= SMALLEST_HALVED:
            weights.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            graph.node.insert(0, helper.make_node("Cast", [f"{name}.half"], [name], to=onnx.TensorProto.FLOAT))
