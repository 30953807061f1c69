"""Train the tooth network: `python -m training.dental.teeth DATA/dental WEIGHTS.pt`."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from skimage.segmentation import expand_labels
from torch import Tensor
from torch.nn import functional

from shared.imaging.contrast import stretched
from shared.models.folder import Models
from training.dental.augmentation import as_another_machine, random_view
from training.dental.collection import Picture, pictures_of
from training.dental.fitting import fit
from training.dental.networks import ToothNetwork
from training.dental.self_labels import found_teeth

# The width at which each set's teeth have about the same size.
WIDTHS = {"ufba": 740, "abdi": 860, "opg": 760, "dentex": 880, "dc1000": 880}
SHARES = {"ufba": 0.46, "abdi": 0.2, "opg": 0.25, "dentex": 0.02, "dc1000": 0.07}
UNNUMBERED, UNKNOWN = 33, 34
CLASS_OF = np.zeros(256, np.uint8)
CLASS_OF[[10 * quadrant + place for quadrant in (1, 2, 3, 4) for place in range(1, 9)]] = range(1, 33)
CLASS_OF[255] = UNNUMBERED
MIRRORED = np.array([0, *(1 + (index ^ 8) for index in range(32)), UNNUMBERED, UNKNOWN], np.uint8)


@dataclass
class Example:
    """One panoramic, with a class and conditions for each pixel."""

    grey: np.ndarray
    classes: np.ndarray  # 0, 1-32, UNNUMBERED or UNKNOWN
    conditions: np.ndarray  # per condition 0, 1 or 2 for unknown
    zoom: float
    tooth_pixels: np.ndarray  # a sample of (x, y)


def ellipse(shape: tuple[int, int], box: list[int], share: float) -> np.ndarray:
    """Returns a mask of the ellipse whose axes are this share of a box's sides."""
    x0, y0, x1, y1 = box
    drawn = np.zeros(shape, np.uint8)
    cv2.ellipse(drawn, (((x0 + x1) / 2, (y0 + y1) / 2), (share * (x1 - x0), share * (y1 - y0)), 0), 1, -1)
    return drawn > 0


def example_of(picture: Picture, teacher: Models | None = None) -> Example:
    """Returns a picture's example. `teacher` outlines and numbers the teeth that people did not."""
    grey, zoom = stretched(picture.grey()), None
    classes = np.full(grey.shape, UNKNOWN, np.uint8)
    if picture.source == "ufba":
        classes = CLASS_OF[picture.mask("teeth")]
    elif teacher:
        numbers, doubt, zoom = found_teeth(grey, teacher)
        classes = np.where(doubt, UNKNOWN, CLASS_OF[numbers])
    if picture.source == "abdi":
        nearest = expand_labels(classes, 6)
        classes = (picture.mask("teeth") > 0) * np.where(nearest % UNKNOWN > 0, nearest, UNNUMBERED)
    boxed = picture.source in ("opg", "dentex")
    conditions = np.full((*grey.shape, 4), 0 if boxed else 2, np.uint8)
    for condition, box in picture.lesions if boxed else []:
        plane = conditions[..., condition]
        plane[ellipse(grey.shape, box, 1.2) & (plane == 0)] = 2
        plane[ellipse(grey.shape, box, 0.6)] = 1
        core = ellipse(grey.shape, box, 0.4)
        if (classes[core] % UNKNOWN > 0).mean() < 0.5:  # a tooth that the teacher missed, such as a root remnant
            classes[ellipse(grey.shape, box, 1.2) & (classes == 0)] = UNKNOWN
            classes[core] = UNNUMBERED
    conditions[..., 3] = 2
    if picture.is_child is not None:
        conditions[classes % UNKNOWN > 0, 3] = picture.is_child
    width = min(grey.shape[1], 960)
    zoom = zoom * grey.shape[1] / width if zoom else WIDTHS[picture.source] / width
    size = width, round(grey.shape[0] * width / grey.shape[1])
    classes, conditions = (cv2.resize(m, size, interpolation=cv2.INTER_NEAREST_EXACT) for m in (classes, conditions))
    pixels = np.argwhere(classes % UNKNOWN > 0)[::20, ::-1]
    return Example(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), classes, conditions, zoom, pixels)


def targets_of(classes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns the tooth share and border at stride 2, and the class and offset at stride 4."""
    half = classes.shape[1] // 2, classes.shape[0] // 2
    border = cv2.morphologyEx(classes, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    planes = classes % UNKNOWN > 0, border, classes != UNKNOWN, cv2.dilate(classes, np.ones((9, 9))) < UNNUMBERED
    outline = np.stack([cv2.resize(plane.astype(np.float32), half, interpolation=cv2.INTER_AREA) for plane in planes])
    coarse = classes[2::4, 2::4].astype(np.int64)
    grid = np.indices(coarse.shape)[::-1]
    counts = np.maximum(np.bincount(coarse.ravel()), 1)
    offsets = np.stack([(np.bincount(coarse.ravel(), axis.ravel()) / counts)[coarse] - axis for axis in grid]) / 4
    return outline, coarse, offsets.astype(np.float32)


def view_of(rng: np.random.Generator, example: Example, close_up: bool) -> tuple[np.ndarray, ...]:
    """Returns a view of most of the mouth, or of a few tilted teeth as on an intraoral image, with its targets."""
    mirror, extent = rng.random() < 0.5, np.array(example.grey.shape[::-1])
    if close_up:
        size, zoom, degrees = (128, 128), rng.uniform(1.0, 2.0), rng.normal(0, 20)
        centre = example.tooth_pixels[rng.integers(len(example.tooth_pixels))] + rng.normal(0, 6, 2)
    else:
        size, zoom, degrees = (448, 224), np.exp(rng.normal(0.02, 0.09)), rng.normal(0, 3.5)
        centre = extent * (rng.uniform(0.15, 0.85, 2) if rng.random() < 0.12 else rng.normal((0.5, 0.57), (0.09, 0.04)))
    matrix = random_view(rng, centre, size, zoom * example.zoom, degrees, mirror)
    grey = cv2.warpAffine(example.grey, matrix, size)
    classes = cv2.warpAffine(example.classes, matrix, size, flags=cv2.INTER_NEAREST)
    conditions = cv2.warpAffine(example.conditions, matrix, size, flags=cv2.INTER_NEAREST, borderValue=(2, 2, 2, 2))
    if close_up:
        grey, conditions = stretched(grey), np.full_like(conditions, 2)
        if rng.random() < 0.5:
            frame = cv2.getRotationMatrix2D((64, 64), rng.uniform(-20, 20), 1)
            inside = cv2.warpAffine(np.ones_like(grey), frame, size)
            grey, classes = grey * inside, classes * inside
    targets = targets_of(MIRRORED[classes] if mirror else classes)
    return (
        as_another_machine(rng, grey, rng.uniform(0.2, 1.1))[None],
        *targets,
        conditions[2::4, 2::4].transpose(2, 0, 1),
    )


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Returns a weighted mean that shrinks towards 0 where there is little weight."""
    return (values * weights).sum() / (weights.sum() + 10)


def loss_of(outputs: tuple[Tensor, ...], targets: list[Tensor], close_up: bool) -> Tensor:
    """Returns the sum of the losses on outlines and offsets and, except in close-ups, on numbers and conditions."""
    outline, numbers, offsets, conditions = outputs
    true_outline, classes, true_offsets, true_conditions = targets
    entropy = functional.binary_cross_entropy_with_logits(outline, true_outline[:, :2], reduction="none")
    loss = 4 * weighted_mean(entropy[:, 0], true_outline[:, 2]) + 3 * weighted_mean(entropy[:, 1], true_outline[:, 3])
    tooth, true_tooth = outline[:, 0].sigmoid() * true_outline[:, 2], true_outline[:, 0]
    loss = loss + 1 - (2 * (tooth * true_tooth).sum() + 1) / ((tooth + true_tooth).sum() + 1)
    numbered = (classes > 0) & (classes < UNNUMBERED)
    distance = functional.smooth_l1_loss(offsets, true_offsets, reduction="none", beta=0.1)
    loss = loss + weighted_mean(1.5 * distance[:, 0] + 0.7 * distance[:, 1], numbered)
    if close_up:
        return 0.6 * loss
    loss = loss + functional.cross_entropy(
        numbers.permute(0, 2, 3, 1)[numbered], classes[numbered] - 1, reduction="sum"
    ) / (numbered.sum() + 10)
    present = (true_conditions == 1).float()
    entropy = functional.binary_cross_entropy_with_logits(conditions, present, reduction="none")
    weights = (true_conditions != 2) * (1 + 4 * present) * torch.tensor([8, 8, 8, 2])[:, None, None]
    return loss + (entropy * weights).sum(1).mean()


def validate(network: ToothNetwork, examples: dict[str, list[Example]]) -> str:
    """Returns, as text, each set's Dice and its share of rightly numbered pixels."""
    figures = []
    for source, chosen in examples.items():
        dice, right = [], []
        for example in chosen:
            matrix = cv2.getRotationMatrix2D((0, 0), 0, example.zoom)
            matrix[:, 2] = np.array([320, 160]) - example.zoom * np.array(example.grey.shape[::-1]) * (0.5, 0.56)
            grey = cv2.warpAffine(example.grey, matrix, (640, 320)).astype(np.float32) / 255
            truth = torch.from_numpy(cv2.warpAffine(example.classes, matrix, (640, 320), flags=cv2.INTER_NEAREST))
            outline, numbers, *_ = network(torch.from_numpy(grey)[None, None])
            found = functional.interpolate(outline, scale_factor=2.0, mode="bilinear")[0, 0] > 0
            dice.append(float(2 * (found & (truth > 0)).sum() / (found.sum() + (truth > 0).sum())))
            right.append(float((numbers[0].argmax(0) + 1 == truth[2::4, 2::4])[truth[2::4, 2::4] > 0].float().mean()))
        figures.append(f"{source} Dice {np.mean(dice):.3f}, pixels rightly numbered {np.mean(right):.3f}")
    return "; ".join(figures)


def train(data: Path, weights: Path, minutes: float, rate: float, start_from: Path | None) -> None:
    """Trains the tooth network, and saves its weights."""
    torch.manual_seed(0)
    rng = np.random.default_rng(int(start_from is not None))
    teacher = Models(start_from.parent, 1) if start_from else None
    pools = {source: [example_of(p, teacher) for p in pictures_of(data, source, "train")] for source in SHARES}
    tuning = {source: [example_of(p) for p in pictures_of(data, source, "tune")] for source in ("ufba", "abdi")}
    network = ToothNetwork()
    if start_from:
        network.load_state_dict(torch.load(start_from))
    else:
        network.encoder.load_pretrained()

    def next_loss() -> Tensor:
        close_up = rng.random() < 0.1
        sources = (
            ["ufba"] * 9 + ["abdi"] * 3 if close_up else ["ufba", *rng.choice(list(SHARES), 3, p=list(SHARES.values()))]
        )
        views = [view_of(rng, pools[source][rng.integers(len(pools[source]))], close_up) for source in sources]
        grey, *targets = (torch.from_numpy(np.stack(part)) for part in zip(*views, strict=True))
        return loss_of(network(grey), targets, close_up)

    fit(network, next_loss, lambda average: validate(average, tuning), weights, minutes, rate)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--minutes", type=float, default=22)
    parser.add_argument("--rate", type=float, default=1.5e-3)
    parser.add_argument(
        "--start-from", type=Path, help="weights to go on from; their export, beside them, labels the other sets"
    )
    cv2.setNumThreads(1)
    train(**vars(parser.parse_args()))
