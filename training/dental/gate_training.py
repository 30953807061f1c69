"""Trains the network that tells dental radiographs from other pictures."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import skimage.data
import torch
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from services.evaluation.dental_labels import LABELS_JSON
from services.preprocessing.dental_gate import INTRAORAL, OTHER, THUMBNAIL_PX
from shared.imaging.contrast import stretched
from shared.phantoms.dental import Dentition, draw_panoramic
from shared.records.dental import GATE_NETWORK
from training.command_line import Run
from training.dental.augmentation import as_another_machine, random_view, smooth_noise
from training.dental.collection import HELD_OUT, pictures_of
from training.dental.networks import GateNetwork
from training.encoder import Encoder
from training.export import export_onnx
from training.layouts import Collections, Layout
from training.loop import DEVICE, Plan, Priorities, Task, draw_names, fit, stacked
from training.store import digest_of

SIZE = (THUMBNAIL_PX, THUMBNAIL_PX)
RECIPE = Plan(steps=700, batch=32, rate=1e-3)
VALIDATED_BATCHES = 10
# Those that scikit-image ships, which are in the public domain or CC0.
PHOTOGRAPHS = (
    *("astronaut", "brick", "camera", "cat", "cell", "clock", "coffee", "coins", "grass", "gravel"),
    *("hubble_deep_field", "immunohistochemistry", "retina", "rocket", "text"),
)
SHARES = {
    "panoramic": 0.3,
    "phantom": 0.02,
    "periapical": 0.16,
    "bitewing": 0.08,
    "photograph": 0.17,
    "head CT": 0.07,
    "toothless bone": 0.08,
    "drawn": 0.12,
}


def reduced(grey: np.ndarray, width: int) -> np.ndarray:
    """Returns a picture at this width, with its contrast stretched."""
    return cv2.resize(stretched(grey), (width, grey.shape[0] * width // grey.shape[1]), interpolation=cv2.INTER_AREA)


class Pictures:
    """Thumbnails of every class. Crops of panoramics stand in for bitewings, and for radiographs of other bones."""

    def __init__(self, dental: Path, head_ct: Path, split: str) -> None:
        self.rng = rng = np.random.default_rng(0)
        sets = {source: [reduced(p.grey(), 400) for p in pictures_of(dental, source, split)] for source in HELD_OUT}
        self.periapical = sets.pop("periapical")
        self.panoramics = [sets[source] for source in ("ufba", "ufba", "abdi", "opg", "opg", "dc1000", "dentex")]
        self.with_teeth = [
            (p.grey(), np.argwhere(p.mask("teeth"))[::200, ::-1])
            for source in ("ufba", "abdi")
            for p in pictures_of(dental, source, split)[:90]
        ]
        self.phantoms = [
            reduced(draw_panoramic(Dentition(missing=rng.integers(11, 49, 2 * n).tolist()), n).grey, 400)
            for n in range(4)
        ]
        part = np.s_[0::10] if split == "tune" else np.s_[1::2]
        self.photographs = [reduced(np.atleast_3d(getattr(skimage.data, name)()).mean(2), 400) for name in PHOTOGRAPHS]
        self.head_cts = [
            reduced(cv2.imread(str(path), 0), 256) for path in sorted(head_ct.glob("*/*.webp"))[::16][part]
        ]

    def pick(self, pool: list):
        """Returns a random item."""
        return pool[self.rng.integers(len(pool))]

    def crop(self, grey: np.ndarray, centre: np.ndarray, extent: np.ndarray, degrees: float) -> np.ndarray:
        """Returns a thumbnail of the part round `centre`, turned and perhaps mirrored."""
        size = int(extent[0]), int(extent[1])
        matrix = random_view(self.rng, centre, size, 1, degrees, self.rng.random() < 0.5)
        border = self.pick([cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE])
        return cv2.resize(cv2.warpAffine(grey, matrix, size, borderMode=border), SIZE, interpolation=cv2.INTER_AREA)

    def most_of(self, grey: np.ndarray, least: float, degrees: float) -> np.ndarray:
        """Returns a thumbnail of at least the share `least` of a picture's width and height."""
        extent = np.array(grey.shape[::-1])
        centre = extent * self.rng.normal(0.51, 0.03, 2)
        return self.crop(grey, centre, extent * self.rng.uniform(least, 1.05, 2), self.rng.normal(0, degrees))

    def collage(self) -> np.ndarray:
        """Returns a part of one photograph with shapes cut from others on it, so that a few make many scenes."""
        rng = self.rng

        def part() -> np.ndarray:
            grey = self.pick(self.photographs)
            extent = np.array(grey.shape[::-1])
            size = np.maximum(extent * rng.uniform(0.25, 1, 2), 32)
            return self.crop(grey, size / 2 + rng.random(2) * (extent - size), size, rng.normal(0, 20))

        image = part()
        for _ in range(rng.integers(4)):
            image = np.where(smooth_noise(rng, SIZE, rng.uniform(15, 70)) > rng.uniform(0, 1), part(), image)
        return image

    def drawn(self) -> np.ndarray:
        """Returns noise, text, or overlapping translucent bars and ovals like the bones of a limb or a chest."""
        rng, style = self.rng, self.rng.random()
        image = rng.uniform(0, 0.3) * smooth_noise(rng, SIZE, np.exp(rng.uniform(0, 4.5)))
        for _ in range(rng.integers(0 if style < 0.3 else 3, 14)):
            layer, (x, y) = np.zeros(SIZE, np.uint8), rng.integers(0, THUMBNAIL_PX, 2).tolist()
            if style < 0.15:
                cv2.putText(layer, str(rng.integers(10**9)), (x - 40, y), 0, rng.uniform(0.3, 1), 1)
            elif style < 0.3:
                cv2.rectangle(layer, (x, y), rng.integers(0, THUMBNAIL_PX, 2).tolist(), 1, -1)
            else:
                axes = rng.integers(3, (30, 90)).tolist()
                cv2.ellipse(layer, (x, y), axes, rng.normal(0, 40), 0, 360, 1, self.pick([-1, -1, 2, 5]))
            image += rng.uniform(-0.3, 1) * cv2.GaussianBlur(np.float32(layer), (0, 0), rng.uniform(0.3, 2))
        return stretched(100 * image)

    def of(self, name: str) -> tuple[np.ndarray, int]:
        """Returns a random thumbnail of one of SHARES, and its class."""
        rng = self.rng
        if name in ("panoramic", "phantom"):
            return self.most_of(
                self.pick(self.phantoms if name == "phantom" else self.pick(self.panoramics)), 0.68, 3
            ), 0
        if name == "periapical":
            return self.most_of(self.pick(self.periapical), 0.6, 12), INTRAORAL
        if name == "photograph":
            return self.collage(), OTHER
        if name == "head CT":
            return self.most_of(self.pick(self.head_cts), 0.4, 8), OTHER
        if name == "drawn":
            return self.drawn(), OTHER
        grey, teeth = self.pick(self.with_teeth)
        extent = grey.shape[1] * rng.uniform(0.14, 0.26) * np.array([1, rng.uniform(0.7, 1.1)])
        if name == "bitewing" and len(teeth) > 150:
            return self.crop(
                grey, (self.pick(teeth) + self.pick(teeth) * 0.2) / 1.2, extent, rng.normal(0, 6)
            ), INTRAORAL
        for _ in range(50):
            centre = grey.shape[::-1] * rng.uniform(0.05, 0.95, 2)
            if (np.abs(teeth - centre) > 0.55 * extent).any(1).all():
                return self.crop(grey, centre, extent, rng.normal(0, 6)), OTHER
        return self.drawn(), OTHER  # teeth fill this picture

    def framed(self, thumbnail: np.ndarray) -> np.ndarray:
        """Returns a thumbnail made smaller on a plain or busy ground, as in a photograph of a film or a screenshot."""
        rng = self.rng
        ground = np.full(SIZE, self.pick([0, 255, rng.integers(256)]), np.uint8)
        if rng.random() < 0.3:
            ground = cv2.blur(cv2.resize(self.pick(self.photographs), SIZE), (7, 7))
        width, height = (THUMBNAIL_PX * rng.uniform((0.6, 0.35), 1)).astype(int)
        x, y = (rng.uniform(0.2, 0.8, 2) * (THUMBNAIL_PX - width, THUMBNAIL_PX - height)).astype(int)
        ground[y : y + height, x : x + width] = cv2.resize(thumbnail, (width, height), interpolation=cv2.INTER_AREA)
        return ground

    def batch(self, rng: np.random.Generator, size: int) -> list[np.ndarray]:
        """Returns thumbnails, their classes, and whether each is a negative."""
        self.rng = rng
        rows = []
        for name in draw_names(rng, SHARES, size):
            thumbnail, kind = self.of(name)
            negative = rng.random() < 0.25
            thumbnail = 255 - stretched(thumbnail) if negative else stretched(thumbnail)
            thumbnail = self.framed(thumbnail) if rng.random() < 0.25 else thumbnail
            turns = int(rng.choice(4, p=(0.4, 0.15, 0.3, 0.15)))
            image = as_another_machine(rng, np.ascontiguousarray(np.rot90(thumbnail, turns)), 0.7)
            rows.append((image[None], kind or turns, np.float32(negative)))
        return stacked(rows)


class GateTask(Task):
    """Telling a thumbnail's kind, turn and polarity. Its pictures are small and few, and are held in memory."""

    def __init__(self, dental: Path, head_ct: Path, validated: int) -> None:
        self.identity = repr([digest_of(dental / source / LABELS_JSON) for source in HELD_OUT])
        self.pictures = Pictures(dental, head_ct, "train")
        self.tuning = Pictures(dental, head_ct, "tune").batch(np.random.default_rng(1), validated)

    @override
    def batch(self, rng: np.random.Generator, size: int, priorities: Priorities) -> list[np.ndarray]:
        return self.pictures.batch(rng, size)

    @override
    def loss(self, network: nn.Module, batch: Sequence[Tensor], priorities: Priorities) -> Tensor:
        images, kinds, negative = batch
        logits, negativity = network(images)
        polarity = functional.binary_cross_entropy_with_logits(negativity, negative, (kinds != OTHER).float())
        return functional.cross_entropy(logits, kinds, label_smoothing=0.02) + polarity

    @override
    def validate(self, network: nn.Module) -> str:
        images, kinds, negative = (torch.from_numpy(part).to(DEVICE) for part in self.tuning)
        logits, negativity = network(images)
        wrong_polarity = ((negativity > 0) != negative)[kinds != OTHER].sum()
        return f"of {len(kinds)}, wrong kind {(logits.argmax(1) != kinds).sum()}, wrong polarity {wrong_polarity}"


def train(collections: Collections, run: Run) -> None:
    """Trains the gate from an ImageNet encoder, and exports it."""
    plan = run.plan(RECIPE)
    encoder = Encoder()
    encoder.load_pretrained()
    dental, head_ct = collections[Layout.DENTAL_PICTURES][0], collections[Layout.HEAD_CT_PICTURES][0]
    task = GateTask(dental, head_ct, VALIDATED_BATCHES * plan.batch)
    network = fit(GateNetwork(encoder), task, plan, run.checkpoint(GATE_NETWORK))
    export_onnx(network, run.out / GATE_NETWORK, ["kinds", "negative"])
