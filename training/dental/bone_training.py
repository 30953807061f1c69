"""Train the bone network: `python -m training.dental.bone_training DATA/dental FOLDER`.

FOLDER holds the other dental models and receives this one. It takes about three minutes on one core.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from services.classification.teeth.bone_loss import SCORED_LEVELS
from services.classification.teeth.bone_sites import VIEW_LEVELS, VIEW_OFFSETS, views_of
from shared.models.folder import Models
from shared.phantoms.dental import CROWN_SHARE, Dentition, draw_panoramic
from shared.records.dental import ARCHES, BONE_NETWORK
from training.dental.bone_labels import Label, Read, labels_of, read_panoramic
from training.export import write_onnx

# Examples are cut wider than a view, to leave room for the warps.
WIDE_LEVELS = np.linspace(-0.14, 1.18, 89)
WIDE_OFFSETS = np.linspace(-0.21, 0.54, 51)
DRAWN_CRESTS = (0.4, 0.4, 0.48, 0.56, 0.64, 0.7, 0.7)
FIRST_DRAWN_SEED = 100  # the tests draw with smaller ones
DRAWN_SITE_STEP = 5  # so that the drawn sites do not outweigh the real ones
CROWN_ROWS = 16  # left out of a view's mean and contrast, which a filling would set
WIDTH = 32
STEPS = 2400
BATCH = 32
LABEL_SPREAD = 0.022  # in levels


def _layer(inputs: int, outputs: int, stride: tuple[int, int]) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


def _along_the_tooth(dilation: int) -> nn.Module:
    convolution = nn.Conv1d(WIDTH, WIDTH, 3, padding=dilation, dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm1d(WIDTH), nn.ReLU(), nn.Dropout(0.1))


class BoneNetwork(nn.Module):
    """Turns views into (sites, 2, SCORED_LEVELS) logits: of the junction's level, and of the crest's."""

    def __init__(self) -> None:
        super().__init__()
        self.local = nn.Sequential(_layer(3, 16, (1, 2)), _layer(16, 16, (2, 2)), _layer(16, WIDTH, (1, 1)))
        self.rows = nn.Conv1d(2 * WIDTH + 1, WIDTH, 1)
        self.context = nn.ModuleList(_along_the_tooth(dilation) for dilation in (1, 2, 4, 8))
        self.logits = nn.Conv1d(WIDTH, 2, 3, padding=1)

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        """Returns the logits. Each row is told its level, so that the network can learn where a junction usually is."""
        root = views[:, :1, CROWN_ROWS:]
        picture = (views[:, :1] - root.mean((2, 3), keepdim=True)) / (root.std((2, 3), keepdim=True) + 0.02)
        local = self.local(torch.cat([picture, views[:, 1:]], 1).contiguous(memory_format=torch.channels_last))
        level = torch.linspace(-2, 2, len(SCORED_LEVELS)).expand(views.shape[0], 1, -1)
        rows = self.rows(torch.cat([local.mean(3), local.amax(3), level], 1))
        for layer in self.context:
            rows = rows + layer(rows)
        return self.logits(rows)


def examples_of(sample: Iterable[tuple[Read, list[Label]]]) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the wide views of the labelled sites, and the (sites, 2) levels of their junctions and crests."""
    views, levels = [], []
    for read, labels in sample:
        for label in labels:
            if site := read.site_of(label):
                views.append(views_of([site], read.mouth.grey, read.outlines.teeth, WIDE_LEVELS, WIDE_OFFSETS)[0])
                levels.append(site.levels(read.on_grid(label.points))[:2])
    return torch.tensor(np.array(views)), torch.tensor(np.array(levels), dtype=torch.float32)


def drawn_examples(models: Models) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the same for drawn mouths, whose levels are exact, and which have the deep loss that the sets lack."""
    views, levels = [], []
    with TemporaryDirectory() as folder:
        path = Path(folder) / "drawn.png"
        for seed, crest in enumerate(DRAWN_CRESTS, FIRST_DRAWN_SEED):
            path.write_bytes(draw_panoramic(Dentition(bone_levels=dict.fromkeys(ARCHES, 1 - crest)), seed).png())
            read = read_panoramic(path, models)
            sites = read.sites[seed % DRAWN_SITE_STEP :: DRAWN_SITE_STEP]
            views += list(views_of(sites, read.mouth.grey, read.outlines.teeth, WIDE_LEVELS, WIDE_OFFSETS))
            levels += [(CROWN_SHARE, crest)] * len(sites)
    return torch.tensor(np.array(views)), torch.tensor(levels)


def _uniform(count: int, low: float, high: float) -> torch.Tensor:
    return torch.empty(count, 1, 1).uniform_(low, high)


def _view_grid() -> tuple[torch.Tensor, torch.Tensor]:
    return torch.tensor(VIEW_LEVELS[:, None], dtype=torch.float32), torch.tensor(VIEW_OFFSETS, dtype=torch.float32)


def warped(wide_views: torch.Tensor, levels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns views with their (sites, 2, 1) levels. The bare root is stretched at random, since deep loss is rare."""
    count = len(wide_views)
    rows, columns = _view_grid()
    junction = levels[:, 0, None, None]
    crest = torch.maximum(levels[:, 1, None, None], junction + 0.01)
    new_junction = junction + _uniform(count, -0.03, 0.03)
    new_crest = (new_junction + (crest - junction) * _uniform(count, -0.36, 0.6).exp()).clamp(max=0.92)
    edge, apex = _uniform(count, -0.03, 0.03), _uniform(count, 0.96, 1.04)
    in_crown = junction + (rows - new_junction) * (junction - edge) / new_junction
    in_bare_root = junction + (rows - new_junction) * (crest - junction) / (new_crest - new_junction)
    in_bone = crest + (rows - new_crest) * (apex - crest).clamp(min=0.03) / (1 - new_crest)
    y = torch.where(rows < new_junction, in_crown, torch.where(rows < new_crest, in_bare_root, in_bone))
    y = y + _uniform(count, -0.12, 0.12) * (columns - 0.14)
    x = (
        columns * _uniform(count, -0.2, 0.2).exp()
        + _uniform(count, -0.02, 0.02)
        + _uniform(count, -0.06, 0.06) * (rows - 0.45)
    )
    shares = torch.stack([(x - WIDE_OFFSETS[0]) / np.ptp(WIDE_OFFSETS), (y - WIDE_LEVELS[0]) / np.ptp(WIDE_LEVELS)], -1)
    views = functional.grid_sample(wide_views, 2 * shares - 1, align_corners=True, padding_mode="border")
    return views, torch.cat([new_junction, new_crest], 1)


def _retoned(views: torch.Tensor) -> torch.Tensor:
    """Returns views with another tone, sharpness and grain, and with shadows like those of the lips and tongue."""
    count = len(views)
    rows, columns = _view_grid()
    picture = views[:, 0].clamp(min=1e-3) ** _uniform(count, -0.5, 0.5).exp()
    contrast = picture.std((1, 2), keepdim=True)
    picture += _uniform(count, -0.7, 1) * (picture - functional.avg_pool2d(picture, 5, 1, 2, count_include_pad=False))
    slope = _uniform(count, -2, 2) * (rows - 0.5) + _uniform(count, -2, 2) * (columns - 0.2)
    past_the_edge = rows - _uniform(count, 0.2, 0.95) + _uniform(count, -0.4, 0.4) * columns
    shadow = (
        _uniform(count, -1.2, 1.2)
        * (_uniform(count, 0, 1) < 0.4)
        * (past_the_edge / _uniform(count, 0.005, 0.03)).sigmoid()
    )
    picture += contrast * (slope + shadow + _uniform(count, 0, 0.15) * torch.randn_like(picture))
    return torch.cat([picture[:, None], views[:, 1:]], 1)


def train(wide_views: torch.Tensor, levels: torch.Tensor, folder: Path, steps: int = STEPS) -> None:
    """Trains the network on these examples, and writes it into the folder."""
    torch.manual_seed(0)
    network = BoneNetwork().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, foreach=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=steps, pct_start=0.15)
    scored = torch.tensor(SCORED_LEVELS, dtype=torch.float32)
    for _ in range(steps):
        batch = torch.randint(len(wide_views), (BATCH,))
        views, truth = warped(wide_views[batch], levels[batch])
        logits = network(_retoned(views))
        wanted = (-0.5 * ((scored - truth) / LABEL_SPREAD).square()).softmax(2)
        error = (logits.softmax(2) @ scored - truth[..., 0]).abs().mean()
        optimiser.zero_grad()
        (15 * error - (wanted * logits.log_softmax(2)).sum(2).mean()).backward()
        optimiser.step()
        schedule.step()
    write_onnx(network, views, folder / BONE_NETWORK, ["logits"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    models = Models(arguments.folder)
    labelled = labels_of(["development"]).items()
    real = examples_of((read_panoramic(arguments.data / f"{name}.webp", models), labels) for name, labels in labelled)
    views, levels = map(torch.cat, zip(real, drawn_examples(models), strict=True))
    train(views, levels, arguments.folder)
