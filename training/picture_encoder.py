"""Export an ImageNet-pretrained ResNet-18 as an encoder for `readroom classifier train --encoder`.

python -m training.picture_encoder resnet18.onnx
"""

import argparse
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from training.encoder import PRETRAINED, Encoder, ResidualBlock

SIDE = 224
IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
IMAGENET_DEVIATION = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


class PictureEncoder(nn.Module):
    """The whole ResNet-18, in colour, less its classifying layer."""

    def __init__(self) -> None:
        super().__init__()
        self.body = Encoder()
        self.body.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.body.layer4.append(ResidualBlock(512, 512, 1))
        weights = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
        self.body.load_state_dict({name: weights[name] for name in self.body.state_dict()})

    def forward(self, pictures: Tensor) -> Tensor:
        """Returns 512 features of each RGB picture, whose values run from 0 to 1."""
        return self.body((pictures - IMAGENET_MEAN) / IMAGENET_DEVIATION)[-1].mean((2, 3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    example = (torch.zeros(1, 3, SIDE, SIDE),)
    torch.onnx.export(
        PictureEncoder().eval(), example, out, input_names=["pictures"], output_names=["features"], dynamo=False
    )
