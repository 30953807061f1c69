"""Ship the mean of some of a run's weights: `python -m training.head_ct.export OUT.onnx RUN/weights-2000.pt ...`."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from training.export import export_onnx
from training.head_ct.network import SIZE_PX, BloodNetwork


def exported(weights: Path) -> onnx.ModelProto:
    network = BloodNetwork()
    network.load_state_dict(torch.load(weights, map_location="cpu"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "network.onnx")
        export_onnx(network, torch.zeros(2, 1, SIZE_PX, SIZE_PX), path, ["blood", "subtype", "evidence"])
        return onnx.load(path)


def mean_of(models: list[onnx.ModelProto]) -> onnx.ModelProto:
    """Taken after export has folded batch normalisation into the weights, so no statistics need measuring again."""
    for tensors in zip(*(model.graph.initializer for model in models), strict=True):
        values = [numpy_helper.to_array(tensor) for tensor in tensors]
        mean = np.mean(values, axis=0, dtype=np.float32).astype(values[0].dtype)
        tensors[0].CopyFrom(numpy_helper.from_array(mean, tensors[0].name))
    return models[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("onnx", type=Path)
    parser.add_argument("weights", type=Path, nargs="+")
    arguments = parser.parse_args()
    onnx.save(mean_of([exported(path) for path in arguments.weights]), arguments.onnx)
