"""The blood network: one slice in; blood, subtype and slice-level evidence out."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.encoder import Encoder, Up

WINDOW_HU = (0.0, 90.0)  # no training source holds much more
SIZE_PX = 256
PIXEL_MM = 0.8
SUBTYPES = 5


class BloodNetwork(nn.Module):
    """Takes HU as (slice, 1, 256, 256) and returns logits.

    They are blood (slice, 1, 256, 256); subtype, given blood (slice, 5, 32, 32); and, for the
    whole slice, any blood and each subtype (slice, 6).
    """

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.up16, self.up8 = Up(512, 256, 128), Up(128, 128, 64)
        self.up4, self.up2 = Up(64, 64, 32), Up(32, 64, 16)
        self.blood = nn.Conv2d(16, 4, 3, padding=1)  # the 2 x 2 pixels under each feature
        self.subtype = nn.Conv2d(64, SUBTYPES, 1)
        self.evidence = nn.Conv2d(128, 1 + SUBTYPES, 1)
        for head, rarity in ((self.blood, -5.0), (self.evidence, -2.0)):
            assert head.bias is not None
            nn.init.constant_(head.bias, rarity)

    def forward(self, hu: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        low, high = WINDOW_HU
        f2, f4, f8, f16, f32 = self.encoder((hu.clamp(low, high) - low) * (5 / (high - low)) - 1.7)
        d16 = self.up16(f32, f16)
        d8 = self.up8(d16, f8)
        blood = functional.pixel_shuffle(self.blood(self.up2(self.up4(d8, f4), f2)).float(), 2)
        # A soft maximum over places: a small bleed counts as much as a large one.
        evidence = self.evidence(d16).float().flatten(2)
        return blood, self.subtype(d8).float(), (evidence * torch.softmax(evidence, 2)).sum(2)
