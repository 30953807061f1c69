"""The blood networks: one slice in; blood, subtype and slice-level evidence out."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from services.segmentation.head_ct import REFINING_NETWORK, SCREENING_NETWORK
from shared.records.head_ct import SUBTYPES
from training.convnext import WIDTHS, ChannelNorm, ConvNeXt
from training.encoder import Encoder, Up

Logits = tuple[Tensor, Tensor, Tensor]


def windowed(hu: Tensor, low: float, high: float) -> Tensor:
    """Returns HU clipped to a window and scaled to about the range of ImageNet's pictures."""
    return (hu.clamp(low, high) - low) * (5 / (high - low)) - 1.7


class BloodNetwork(nn.Module):
    """Takes HU as (slice, 1, rows, columns), and sees 0 to 90 of it: no training source holds much more.

    It returns logits: blood, at the same size; subtype given blood, at an eighth of it; and, for the whole slice, any
    blood and each subtype.
    """

    file: str
    encoder: Encoder | ConvNeXt
    encoder_share: float  # its learning rate, as a share of the decoder's
    steps: int  # of its recipe

    def __init__(self, finest_width: int, finest_stride: int) -> None:
        super().__init__()
        self.finest_stride = finest_stride
        self.up16, self.up8 = Up(512, 256, 128), Up(128, 128, 64)
        self.blood = nn.Conv2d(finest_width, finest_stride**2, 3, padding=1)  # the pixels under each feature
        self.subtype = nn.Conv2d(64, len(SUBTYPES), 1)
        self.evidence = nn.Conv2d(128, 1 + len(SUBTYPES), 1)
        nn.init.constant_(self.blood.bias, -5.0)
        nn.init.constant_(self.evidence.bias, -2.0)

    def logits(self, d16: Tensor, d8: Tensor, finest: Tensor) -> Logits:
        """Returns the three outputs, from the decoder's features at strides 16 and 8 and at its finest."""
        blood = functional.pixel_shuffle(self.blood(finest).float(), self.finest_stride)
        # A soft maximum over places: a small bleed counts as much as a large one.
        evidence = self.evidence(d16).float().flatten(2)
        return blood, self.subtype(d8).float(), (evidence * torch.softmax(evidence, 2)).sum(2)


class ScreeningNetwork(BloodNetwork):
    """A ResNet-18 U-Net, which screens every slab."""

    file = SCREENING_NETWORK
    encoder_share = 1.0
    steps = 3600

    def __init__(self) -> None:
        super().__init__(finest_width=16, finest_stride=2)
        self.encoder = Encoder()
        self.up4, self.up2 = Up(64, 64, 32), Up(32, 64, 16)

    def forward(self, hu: Tensor) -> Logits:
        """Returns the logits of blood, of its subtype and of the whole slice."""
        f2, f4, f8, f16, f32 = self.encoder(windowed(hu, 0, 90))
        d8 = self.up8(d16 := self.up16(f32, f16), f8)
        return self.logits(d16, d8, self.up2(self.up4(d8, f4), f2))


class RefiningNetwork(BloodNetwork):
    """A ConvNeXt U-Net for suspicious slabs, whose three colours are windows for brain, sulci and blood."""

    file = REFINING_NETWORK
    encoder_share = 0.35
    steps = 4200

    def __init__(self) -> None:
        super().__init__(finest_width=48, finest_stride=4)
        self.encoder = ConvNeXt()
        self.norms = nn.ModuleList(map(ChannelNorm, WIDTHS))
        self.up4 = Up(64, 64, 48)

    def forward(self, hu: Tensor) -> Logits:
        """Returns the logits of blood, of its subtype and of the whole slice."""
        colours = torch.cat([windowed(hu, 20, 90), windowed(hu, 0, 90), windowed(hu, 5, 65)], 1)
        features = self.encoder(colours.contiguous(memory_format=torch.channels_last))
        f4, f8, f16, f32 = (norm(feature) for norm, feature in zip(self.norms, features, strict=True))
        d8 = self.up8(d16 := self.up16(f32, f16), f8)
        return self.logits(d16, d8, self.up4(d8, f4))


NETWORKS = (ScreeningNetwork, RefiningNetwork)
