"""The dental networks. Each takes grey pictures from 0 to 1."""

import torch
from torch import Tensor, nn

from shared.records.dental import CONDITIONS, WORK_PLANES
from training.encoder import Encoder, Up


def normalised(grey: Tensor) -> Tensor:
    """Returns grey levels from 0 to 1 on about the scale of ImageNet's pictures."""
    return (grey - 0.45) * 4


class ToothNetwork(nn.Module):
    """A U-Net that outlines and numbers teeth, and screens them for the conditions."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.squeeze = nn.Sequential(nn.Conv2d(512, 160, 1, bias=False), nn.BatchNorm2d(160), nn.ReLU(inplace=True))
        # Counting teeth from the midline takes a wide view.
        self.along_arch = nn.Sequential(nn.Conv2d(160, 160, (3, 9), 1, (1, 4), bias=False), nn.BatchNorm2d(160))
        self.up16, self.up8, self.up4, self.up2 = Up(160, 256, 128), Up(128, 128, 96), Up(96, 64, 48), Up(48, 64, 16)
        self.outline = nn.Conv2d(16, 2, 3, 1, 1)
        self.identity = nn.Conv2d(48, 32 + 2 + 4, 1)
        nn.init.constant_(self.identity.bias[34:], -4.0)

    def forward(self, grey: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Returns the outline, the numbers, the offsets and the conditions.

        The outline is logits of tooth and of border, at stride 2. The rest are at stride 4: logits of the 32 numbers,
        the way (x, y) to the tooth's centre in units of 16 pixels, and logits of the three conditions and of a mixed
        dentition.
        """
        at2, at4, at8, at16, at32 = self.encoder(normalised(grey))
        x = self.squeeze(at32)
        x = self.up4(self.up8(self.up16(torch.relu(x + self.along_arch(x)), at16), at8), at4)
        numbers, offsets, conditions = self.identity(x).float().split([32, 2, 4], 1)
        return self.outline(self.up2(x, at2)).float(), numbers, offsets, conditions


def _without_last_stage(encoder: Encoder) -> Encoder:
    encoder.layer4 = nn.Identity()
    return encoder


class LesionNetwork(nn.Module):
    """A U-Net that finds the conditions and existing work, in a closer view than the tooth network's."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = _without_last_stage(encoder)
        self.dropout = nn.Dropout2d(0.15)
        self.up8, self.up4 = Up(256, 128, 64), Up(64, 64, 32)
        self.conditions = nn.Conv2d(32, len(CONDITIONS) + len(WORK_PLANES), 1)
        nn.init.constant_(self.conditions.bias, -4.0)

    def forward(self, grey: Tensor) -> Tensor:
        """Returns logits of the three conditions and the four planes of work, at stride 4."""
        _, at4, at8, at16, _ = self.encoder(normalised(grey))
        return self.conditions(self.up4(self.up8(self.dropout(at16), at8), at4)).float()


class GateNetwork(nn.Module):
    """A classifier that tells dental radiographs from other pictures."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = _without_last_stage(encoder)
        self.pool = nn.Sequential(
            nn.Conv2d(256, 128, 3, 2, 1, bias=False),
            nn.BatchNorm2d(128),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
        )
        self.answers = nn.Linear(128, 7)

    def forward(self, grey: Tensor) -> tuple[Tensor, Tensor]:
        """Returns logits of six kinds (a panoramic turned 0-3 times, intraoral, other), and of being a negative."""
        answers = self.answers(self.pool(self.encoder(normalised(grey))[3])).float()
        return answers[:, :6], answers[:, 6]
