"""Ship trained weights: `python -m training.head_ct.export RUN_FOLDER/weights.pt shared/models/head_ct_blood.onnx`."""

import argparse
from pathlib import Path

import torch

from training.export import export_onnx
from training.head_ct.network import SIZE_PX, BloodNetwork

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("onnx", type=Path)
    arguments = parser.parse_args()
    network = BloodNetwork()
    network.load_state_dict(torch.load(arguments.weights, map_location="cpu"))
    export_onnx(network, torch.zeros(2, 1, SIZE_PX, SIZE_PX), arguments.onnx, ["blood", "subtype", "evidence"])
