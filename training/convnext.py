"""An ImageNet-pretrained ConvNeXt-Pico (Liu et al., CVPR 2022), as an encoder."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

PRETRAINED = "timm/convnext_pico.d1_in1k"
WIDTHS, DEPTHS = (64, 128, 256, 512), (2, 2, 6, 2)
SKIPPED_SHARE = 0.1  # of the pictures pass each block by, in training


class ChannelNorm(nn.LayerNorm):
    """Layer normalisation over the channels of a (batch, channels, rows, columns) tensor."""

    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        """Returns the normalised tensor."""
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Block(nn.Module):
    """A depthwise convolution and a two-layer perceptron, added to their input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # On a CPU these filters' gradients would take 40% of a step, so they stay as pretrained.
        self.conv_dw = nn.Conv2d(width, width, 7, padding=3, groups=width).requires_grad_(False)
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)})
        self.gamma = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        """Returns features of the input's shape."""
        y = self.mlp["fc2"](functional.gelu(self.mlp["fc1"](self.norm(self.conv_dw(x).permute(0, 2, 3, 1)))))
        scale = self.gamma
        if self.training:
            scale = scale * functional.dropout(x.new_ones(len(x), 1, 1, 1), SKIPPED_SHARE)
        return x + (y * scale.to(y.dtype)).permute(0, 3, 1, 2)


class Stage(nn.Module):
    """Blocks of one width, after a halving of the resolution if the width changes."""

    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        halving = (ChannelNorm(inputs), nn.Conv2d(inputs, width, 2, 2)) if width != inputs else ()
        self.downsample = nn.Sequential(*halving)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(depth)))

    def forward(self, x: Tensor) -> Tensor:
        """Returns the last block's features."""
        return self.blocks(self.downsample(x))


class ConvNeXt(nn.Module):
    """An encoder of three-channel pictures."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, WIDTHS[0], 4, 4), ChannelNorm(WIDTHS[0]))
        self.stages = nn.ModuleList(map(Stage, (WIDTHS[0], *WIDTHS), WIDTHS, DEPTHS))

    def load_pretrained(self) -> None:
        """Loads the ImageNet weights, downloading them the first time."""
        weights = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
        self.load_state_dict({name: weights[name].view_as(own) for name, own in self.state_dict().items()})

    def forward(self, x: Tensor) -> list[Tensor]:
        """Returns features at strides 4, 8, 16 and 32."""
        x, features = self.stem(x), []
        for stage in self.stages:
            features.append(x := stage(x))
        return features
