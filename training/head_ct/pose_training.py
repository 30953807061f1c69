"""Trains the network that finds a head's front and top.

It needs no labels. Every head of the collection lies roughly face up, the falx gives its exact turn, and the cranial
cavity gives each slice's level.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from services.preprocessing.outlines import outlines_of
from services.preprocessing.pose import LEVELS, NETWORK, RINGS, SMALLEST_SECTION, TURNS_DEGREES, rings_of
from services.segmentation.skull import find_anatomy
from shared.imaging.geometry import Geometry
from shared.phantoms.head_ct import Collection, Haematoma, Head, head_hu
from shared.records.head_ct import Volume
from training.command_line import Run
from training.head_ct.collection import load_slices
from training.head_ct.slices import NETWORK_MAX_HU, NETWORK_MIN_HU
from training.head_ct.splits import Scan, split_scans
from training.layouts import Collections, Layout
from training.loop import DEVICE, Plan, Priorities, Task, fit, stacked
from training.store import digest_of

SLICE_MM = 5.0
HIDDEN_CHANNELS = 48
RECIPE = Plan(steps=5000, batch=96, rate=4e-3, averaged_share=0.02)
PHANTOMS = 80
VIEWS_OF_A_SCAN = 4
MOST_VALIDATED = 100  # scans
JITTER = 0.08  # of the rings' scale, and of each value
RIGHT_WITHIN_DEGREES = 10
ALTERED_SHARE = 0.3
NOT_AXIAL_TARGET = np.eye(len(LEVELS) + 1)[-1]
ANY_LEVEL = (1 - NOT_AXIAL_TARGET) / len(LEVELS)
UNKNOWN_LEVEL = np.zeros(len(LEVELS) + 1)
ANY_TURN = np.full(len(TURNS_DEGREES), 1 / len(TURNS_DEGREES))


@dataclass(frozen=True)
class Example:
    """One slab's rings, with the turn and the level that the network should give it."""

    rings: NDArray[np.float32]
    turn: NDArray[np.float64]  # the probability of each of TURNS_DEGREES
    level: NDArray[np.float64]  # of each of LEVELS, then of "not axial"; all 0 for an axial slice of unknown level


class PoseNetwork(nn.Module):
    """Its convolutions run round the rings, so a turned head gives the same scores, turned."""

    def __init__(self) -> None:
        super().__init__()
        self.first = self._layer(3 * len(RINGS), 1)
        self.layers = nn.ModuleList(self._layer(HIDDEN_CHANNELS, dilation) for dilation in (1, 2, 4, 8))
        self.turn = nn.Conv1d(HIDDEN_CHANNELS, 1, 1)
        self.level = nn.Sequential(nn.Linear(2 * HIDDEN_CHANNELS, 64), nn.ReLU(), nn.Linear(64, len(LEVELS) + 1))

    @staticmethod
    def _layer(inputs: int, dilation: int) -> nn.Module:
        convolution = nn.Conv1d(
            inputs, HIDDEN_CHANNELS, 5, padding=2 * dilation, dilation=dilation, padding_mode="circular"
        )
        return nn.Sequential(convolution, nn.BatchNorm1d(HIDDEN_CHANNELS), nn.ReLU())

    def forward(self, rings: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the logits of each turn, and of each level."""
        features = self.first(rings)
        for layer in self.layers:
            features = features + layer(features)
        return self.turn(features)[:, 0], self.level(torch.cat([features.mean(2), features.amax(2)], 1))


def bell(distances: NDArray[np.float64], width: float) -> NDArray[np.float64]:
    """Returns Gaussian weights of these distances, which sum to 1."""
    weights = np.exp(-0.5 * (distances / width) ** 2)
    return weights / weights.sum()


def turned(degrees: float) -> NDArray[np.float64]:
    """Returns the target probabilities of the turns, for a head that is turned this far."""
    return bell((TURNS_DEGREES - degrees + 180) % 360 - 180, 5)


def volume_of(scan: Scan) -> Volume:
    """Returns a scan at half the resolution, with bone and air where the picture's window has cut them off."""
    windowed = np.array([one.hu[::2, ::2] for one in load_slices([scan])], np.int16)
    heads = [ndimage.binary_fill_holes(ndimage.binary_closing(hu > NETWORK_MIN_HU, iterations=2)) for hu in windowed]
    hu = np.select(
        [~np.array(heads), windowed <= NETWORK_MIN_HU, windowed >= NETWORK_MAX_HU], [-1000, -100, 800], windowed
    )
    positions = [(0.0, 0.0, SLICE_MM * index) for index in range(len(hu))]
    return Volume(
        hu=hu.astype(np.int16),
        thickness_mm=[SLICE_MM] * len(hu),
        slab_of_slice=list(range(len(hu))),
        geometry=Geometry(orientation=[1, 0, 0, 0, 1, 0], spacing_mm=(2 * scan.pixel_mm,) * 2, positions_mm=positions),
        gaps=[],
        blank_slices=[],
        bone_kernel=False,
    )


def cropped_or_opened(hu: NDArray[np.int16], rng: np.random.Generator) -> NDArray[np.int16]:
    """Returns a head with one side outside the field of view, or without its bone, as after a craniectomy."""
    rows, columns = np.ogrid[-1 : 1 : hu.shape[1] * 1j, -1 : 1 : hu.shape[2] * 1j]
    angle = rng.integers(4) * np.pi / 2
    beyond = rows * np.cos(angle) + columns * np.sin(angle) > rng.uniform(0.15, 0.6)
    if rng.random() < 0.6:
        return np.where(beyond, np.int16(-1000), hu)
    return np.where(beyond & (hu >= NETWORK_MAX_HU), np.int16(35), hu)


def views(hu: NDArray[np.int16], spacing_mm: tuple[float, float], rng: np.random.Generator) -> dict[int, NDArray]:
    """Returns the rings of each large enough slab, with other densities of bone and air, at another scale."""
    hu = np.select([hu == 800, hu == -100], [rng.integers(200, 1200), rng.integers(-350, -50)], hu).astype(np.int16)
    if rng.random() < ALTERED_SHARE:
        hu = cropped_or_opened(hu, rng)
    outlines = outlines_of(hu, tuple(np.multiply(spacing_mm, rng.uniform(0.7, 1.4))))
    slabs = np.flatnonzero(outlines.body_cm2 > SMALLEST_SECTION * outlines.body_cm2.max())
    return dict(zip(slabs.tolist(), rings_of(outlines, slabs), strict=True))


def examples_of(scan: Scan, rng: np.random.Generator) -> Iterator[Example]:
    """Yields a scan's axial slabs at their levels, and coronal and sagittal sections of it."""
    volume = volume_of(scan)
    anatomy = find_anatomy(volume)
    degrees, cavity_cm2 = np.degrees(np.arctan2(*anatomy.leftward)), np.array(anatomy.cavity_cm2)
    if len(volume.hu) == 1:
        if abs(degrees) < 25:  # one slice's symmetry is not to be trusted further
            for rings in views(volume.hu, volume.spacing_mm, rng).values():
                yield Example(rings, turned(degrees), UNKNOWN_LEVEL)
        return
    widest, radius_mm = np.flatnonzero(cavity_cm2 > 0.9 * cavity_cm2.max()).mean(), 10 * np.sqrt(cavity_cm2.max() / 3)
    for _ in range(VIEWS_OF_A_SCAN):
        for slab, rings in views(volume.hu, volume.spacing_mm, rng).items():
            level = np.clip((slab - widest) * SLICE_MM / radius_mm, LEVELS[0], LEVELS[-1])
            yield Example(rings, turned(degrees), np.r_[bell(LEVELS - level, 0.15), 0])
    for axis in (1, 2):  # coronal and sagittal
        sections = np.moveaxis(volume.hu, axis, 0)[rng.integers(8) :: 8]
        sections = np.pad(sections.repeat(5, 1), ((0, 0), (20, 20), (0, 0)), constant_values=-1000)
        for rings in views(sections, (SLICE_MM / 5, volume.spacing_mm[0]), rng).values():
            yield Example(rings, ANY_TURN, NOT_AXIAL_TARGET)


def phantom_examples(rng: np.random.Generator) -> Iterator[Example]:
    """Yields a drawn head's slabs. It has a long axis but no front or top, which the network must not invent."""
    bleed = Haematoma(tuple(rng.uniform(-35, 35, 3)), tuple(rng.uniform(5, 25, 3)))
    collection = Collection(rng.uniform(4, 20), tuple(rng.normal(size=3))) if rng.random() < 0.4 else None
    head = Head(rng.normal(0, 4), 0, rng.normal(0, 5), has_ventricles=rng.random() < 0.7, collection=collection)
    steps = np.linspace(-120, 120, 160, dtype=np.float32)
    heights = rng.uniform(-85, 70, (16, 1, 1)).astype(np.float32)
    hu = head_hu((steps * rng.uniform(0.9, 1.1), steps[:, None], heights), bleed if rng.random() < 0.7 else None, head)
    for rings in views(hu.astype(np.int16), (1.5, 1.5), rng).values():
        yield Example(rings, (turned(0) + turned(180)) / 2, ANY_LEVEL)


def _arrays(examples: list[Example]) -> list[np.ndarray]:
    rows = [(example.rings, example.turn, example.level) for example in examples]
    return [column.astype(np.float32) for column in stacked(rows)]


class PoseTask(Task):
    """Telling a slab's turn and level from its rings. They take a few kilobytes each, and are held in memory."""

    def __init__(self, roots: list[Path]) -> None:
        self.identity = repr([digest_of(root / "scans.csv") for root in roots])
        rng = np.random.default_rng(0)
        splits = [split_scans(root) for root in roots]
        training = [scan for split in splits for scan in split["train"]]
        examples = [example for scan in training for example in examples_of(scan, rng)]
        examples += [example for _ in range(PHANTOMS) for example in phantom_examples(rng)]
        self.rings, self.turns, self.levels = _arrays(examples)
        tuning = [scan for split in splits for scan in split["tune"]]
        sample = tuning[:: 1 + len(tuning) // MOST_VALIDATED]
        self.tuning = [example for scan in sample for example in examples_of(scan, rng) if not example.level[-1]]

    @override
    def batch(self, rng: np.random.Generator, size: int, priorities: Priorities) -> list[np.ndarray]:
        chosen = rng.integers(len(self.rings), size=size)
        rings, turns = self.rings[chosen], self.turns[chosen]
        if rng.random() < 0.5:  # in the mirror
            rings = np.roll(rings[..., ::-1], 1, axis=-1)
            turns = np.roll(turns[..., ::-1], 1, axis=-1)
        rings = rings * rng.normal(1, JITTER, (size, 1, 1)) + rng.normal(0, JITTER, rings.shape)
        return [rings.astype(np.float32), turns, self.levels[chosen]]

    @override
    def loss(self, network: nn.Module, batch: Sequence[Tensor], priorities: Priorities) -> Tensor:
        rings, turn, level = batch
        turn_logits, level_logits = network(rings)
        log_levels = functional.log_softmax(level_logits.float(), 1)
        log_axial = log_levels[:, :-1].logsumexp(1)
        level_loss = -(level * log_levels).sum(1) - (1 - level.sum(1)) * log_axial
        return functional.cross_entropy(turn_logits.float(), turn, label_smoothing=0.02) + level_loss.mean()

    @override
    def validate(self, network: nn.Module) -> str:
        if not self.tuning:
            return ""
        rings, turns, _ = _arrays(self.tuning)
        found = network(torch.from_numpy(rings).to(DEVICE))[0].argmax(1).cpu().numpy()
        error = (TURNS_DEGREES[found] - TURNS_DEGREES[turns.argmax(1)] + 180) % 360 - 180
        right = np.mean(np.abs(error) <= RIGHT_WITHIN_DEGREES)
        return f"{right:.3f} of {len(error)} slabs turned to within {RIGHT_WITHIN_DEGREES} degrees"


def train(collections: Collections, run: Run) -> None:
    """Trains the pose network, and exports it."""
    plan = run.plan(RECIPE)
    task = PoseTask(collections[Layout.HEAD_CT_PICTURES])
    torch.onnx.export(
        fit(PoseNetwork(), task, plan, run.checkpoint(NETWORK)),
        (torch.from_numpy(task.rings[:1]),),
        run.out / NETWORK,
        input_names=["rings"],
        output_names=["turn", "level"],
        dynamic_axes={"rings": {0: "slab"}},
        dynamo=False,
    )
