"""Write a dental network as the product's ONNX file: `python -m training.dental.export NAME WEIGHTS.pt FOLDER`."""

import argparse
from pathlib import Path

import torch

from training.dental.networks import GateNetwork, LesionNetwork, ToothNetwork
from training.encoder import Encoder
from training.export import export_onnx

NETWORKS = {
    "teeth": (ToothNetwork, ["outline", "numbers", "offsets", "conditions"]),
    "lesions": (lambda: LesionNetwork(Encoder()), ["conditions"]),
    "gate": (lambda: GateNetwork(Encoder()), ["kinds", "negative"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NETWORKS)
    parser.add_argument("weights", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    build, outputs = NETWORKS[arguments.name]
    network = build()
    network.load_state_dict(torch.load(arguments.weights))
    export_onnx(network, torch.zeros(1, 1, 128, 128), arguments.folder / f"dental_{arguments.name}.onnx", outputs)
