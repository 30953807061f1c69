"""An ImageNet-pretrained ResNet-18 for grey pictures, and the decoder step that the networks share."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

PRETRAINED = "timm/resnet18.a1_in1k"


class ResidualBlock(nn.Module):
    """ResNet's basic block: two convolutions, added to their input."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        """Returns the block's features."""
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


class Encoder(nn.Module):
    """A ResNet-18 without its last residual block, which holds 40% of the weights."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(ResidualBlock(64, 64, 1), ResidualBlock(64, 64, 1))
        self.layer2 = nn.Sequential(ResidualBlock(64, 128, 2), ResidualBlock(128, 128, 1))
        self.layer3 = nn.Sequential(ResidualBlock(128, 256, 2), ResidualBlock(256, 256, 1))
        self.layer4 = nn.Sequential(ResidualBlock(256, 512, 2))

    def load_pretrained(self) -> None:
        """Loads the ImageNet weights, downloading them the first time."""
        weights = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
        weights["conv1.weight"] = weights["conv1.weight"].sum(1, keepdim=True)
        self.load_state_dict({name: weights[name] for name in self.state_dict()})

    def forward(self, x: Tensor) -> list[Tensor]:
        """Returns features at strides 2, 4, 8, 16 and 32, with 64, 64, 128, 256 and 512 channels."""
        features = [self.bn1(self.conv1(x)).relu_()]
        x = functional.max_pool2d(features[0], 3, 2, 1)
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4):
            x = layer(x)
            features.append(x)
        return features


class Up(nn.Module):
    """A decoder step, which doubles the resolution and adds the encoder's features of that size."""

    def __init__(self, coarse: int, skip: int, outputs: int) -> None:
        super().__init__()
        self.coarse = nn.Conv2d(coarse, outputs, 1, bias=False)
        self.skip = nn.Conv2d(skip, outputs, 1)
        self.mix = nn.Sequential(
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
        )

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        """Returns features of the size of `skip`."""
        merged = functional.interpolate(self.coarse(coarse), scale_factor=2.0) + self.skip(skip)
        mixed: Tensor = self.mix(torch.relu_(merged))
        return mixed
