"""Trains the tooth network, in two rounds: the first outlines and numbers the unlabelled teeth for the second."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
import torch
from skimage.segmentation import expand_labels
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from shared.errors import InputError
from shared.imaging.contrast import stretched
from shared.models.folder import Models
from shared.records.dental import TOOTH_NETWORK
from training.command_line import Run
from training.dental.augmentation import as_another_machine, random_view
from training.dental.networks import ToothNetwork
from training.dental.pictures import OTHER_SOURCE, Picture
from training.dental.self_labels import found_teeth
from training.dental.stored_pictures import store_collections
from training.export import export_onnx
from training.layouts import Collections
from training.loop import DEVICE, Plan, Priorities, Task, draw_names, fit, stacked
from training.store import TUNING, Entry, Store

# The width at which each set's teeth have about the same size.
WIDTH_PX_BY_SOURCE = {"ufba": 740, "abdi": 860, "opg": 760, "dentex": 880, "dc1000": 880, OTHER_SOURCE: 860}
SHARES = {"ufba": 0.46, "abdi": 0.2, "opg": 0.25, "dentex": 0.02, "dc1000": 0.07, OTHER_SOURCE: 0.2}
CLOSE_UP_SHARES = {"ufba": 0.75, "abdi": 0.25}  # the sets whose teeth people outlined
CLOSE_UP_CHANCE = 0.1  # that a batch is of close-ups
CLOSE_UPS_PER_VIEW = 3
FIRST_ROUND = Plan(steps=3000, batch=4, rate=1.5e-3, averaged_share=0.03)
SECOND_ROUND = Plan(steps=5000, batch=4, rate=1.5e-3, averaged_share=0.02)
MOST_VALIDATED = 200  # pictures
OUTPUTS = ["outline", "numbers", "offsets", "conditions"]
UNNUMBERED_CLASS, UNKNOWN = 33, 34
CLASS_OF = np.zeros(256, np.uint8)
CLASS_OF[[10 * quadrant + place for quadrant in (1, 2, 3, 4) for place in range(1, 9)]] = range(1, 33)
CLASS_OF[255] = UNNUMBERED_CLASS
MIRRORED = np.array([0, *(1 + (index ^ 8) for index in range(32)), UNNUMBERED_CLASS, UNKNOWN], np.uint8)


@dataclass
class Example:
    """One panoramic, with a class and conditions for each pixel."""

    source: str
    grey: np.ndarray
    classes: np.ndarray  # 0, 1-32, UNNUMBERED_CLASS or UNKNOWN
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
        classes = (picture.mask("teeth") > 0) * np.where(nearest % UNKNOWN > 0, nearest, UNNUMBERED_CLASS)
    boxed = picture.source in ("opg", "dentex", OTHER_SOURCE)
    conditions = np.full((*grey.shape, 4), 0 if boxed else 2, np.uint8)
    if picture.source == OTHER_SOURCE:
        conditions[..., :3] = picture.unboxed
    for condition, box in picture.lesions if boxed else []:
        plane = conditions[..., condition]
        plane[ellipse(grey.shape, box, 1.2) & (plane == 0)] = 2
        plane[ellipse(grey.shape, box, 0.6)] = 1
        core = ellipse(grey.shape, box, 0.4)
        if (classes[core] % UNKNOWN > 0).mean() < 0.5:  # a tooth that the teacher missed, such as a root remnant
            classes[ellipse(grey.shape, box, 1.2) & (classes == 0)] = UNKNOWN
            classes[core] = UNNUMBERED_CLASS
    conditions[..., 3] = 2
    if picture.is_child is not None:
        conditions[classes % UNKNOWN > 0, 3] = picture.is_child
    width = min(grey.shape[1], 960)
    zoom = zoom * grey.shape[1] / width if zoom else WIDTH_PX_BY_SOURCE[picture.source] / width
    size = width, round(grey.shape[0] * width / grey.shape[1])
    classes, conditions = (cv2.resize(m, size, interpolation=cv2.INTER_NEAREST_EXACT) for m in (classes, conditions))
    pixels = np.argwhere(classes % UNKNOWN > 0)[::20, ::-1]
    return Example(
        picture.source, cv2.resize(grey, size, interpolation=cv2.INTER_AREA), classes, conditions, zoom, pixels
    )


def targets_of(classes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns the tooth share and border at stride 2, and the class and offset at stride 4."""
    half = classes.shape[1] // 2, classes.shape[0] // 2
    border = cv2.morphologyEx(classes, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    planes = classes % UNKNOWN > 0, border, classes != UNKNOWN, cv2.dilate(classes, np.ones((9, 9))) < UNNUMBERED_CLASS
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
    numbered = (classes > 0) & (classes < UNNUMBERED_CLASS)
    distance = functional.smooth_l1_loss(offsets, true_offsets, reduction="none", beta=0.1)
    loss = loss + weighted_mean(1.5 * distance[:, 0] + 0.7 * distance[:, 1], numbered)
    if close_up:
        return 0.6 * loss
    loss = loss + functional.cross_entropy(
        numbers.permute(0, 2, 3, 1)[numbered], classes[numbered] - 1, reduction="sum"
    ) / (numbered.sum() + 10)
    present = (true_conditions == 1).float()
    entropy = functional.binary_cross_entropy_with_logits(conditions, present, reduction="none")
    weights = (true_conditions != 2) * (1 + 4 * present) * conditions.new_tensor([8, 8, 8, 2])[:, None, None]
    return loss + (entropy * weights).sum(1).mean()


class ToothTask(Task):
    """Outlining and numbering the teeth of stored panoramics, and screening them for the conditions."""

    def __init__(self, store: Store) -> None:
        if not store.sizes["ufba"]:
            raise InputError("No picture of `ufba` could be read, and no other set numbers its teeth.")
        self.store = store
        self.identity = store.path.name

    @override
    def batch(self, rng: np.random.Generator, size: int, priorities: Priorities) -> list[np.ndarray]:
        close_up = rng.random() < CLOSE_UP_CHANCE
        if close_up:
            sources = draw_names(rng, self.store.present(CLOSE_UP_SHARES), CLOSE_UPS_PER_VIEW * size)
        else:  # one view always has numbers by people
            sources = ["ufba", *draw_names(rng, self.store.present(SHARES), size - 1)]
        examples = (self.store.load(self.store.pick(source, rng)[0], Example) for source in sources)
        return [np.array(close_up), *stacked([view_of(rng, example, close_up) for example in examples])]

    @override
    def loss(self, network: nn.Module, batch: Sequence[Tensor], priorities: Priorities) -> Tensor:
        close_up, grey, *targets = batch
        return loss_of(network(grey), targets, bool(close_up))

    @override
    def validate(self, network: nn.Module) -> str:
        """Returns each set's Dice and its share of rightly numbered pixels."""
        scores = defaultdict(list)
        for example in self.store.tuning(Example, MOST_VALIDATED):
            matrix = cv2.getRotationMatrix2D((0, 0), 0, example.zoom)
            matrix[:, 2] = np.array([320, 160]) - example.zoom * np.array(example.grey.shape[::-1]) * (0.5, 0.56)
            grey = cv2.warpAffine(example.grey, matrix, (640, 320)).astype(np.float32) / 255
            truth = cv2.warpAffine(example.classes, matrix, (640, 320), flags=cv2.INTER_NEAREST)
            outline, numbers, *_ = network(torch.from_numpy(grey)[None, None].to(DEVICE))
            found = (functional.interpolate(outline, scale_factor=2.0, mode="bilinear")[0, 0] > 0).cpu().numpy()
            dice = 2 * (found & (truth > 0)).sum() / (found.sum() + (truth > 0).sum())
            scores[f"{example.source} Dice"].append(dice)
            coarse = truth[2::4, 2::4]
            numbered = (coarse > 0) & (coarse < UNNUMBERED_CLASS)
            if numbered.any():
                right = numbers[0].argmax(0).cpu().numpy() + 1 == coarse
                scores[f"{example.source} pixels rightly numbered"].append(right[numbered].mean())
        return ", ".join(f"{name} {np.mean(values):.3f}" for name, values in scores.items())


def _entries(teacher: Models | None, picture: Picture, split: str) -> list[Entry]:
    if split == "tune":
        return [Entry(example_of(picture), [(TUNING, 0)])] if picture.source in CLOSE_UP_SHARES else []
    return [Entry(example_of(picture, teacher), [(picture.source, 0)])] if picture.kind == "panoramic" else []


def train(collections: Collections, run: Run) -> None:
    """Trains the tooth network from an ImageNet encoder, and exports it."""
    first = run.plan(FIRST_ROUND)
    second = replace(run.plan(SECOND_ROUND), seed=first.seed + 1)
    network = ToothNetwork()
    network.encoder.load_pretrained()

    def task_of(teacher: Models | None, purpose: object) -> ToothTask:
        prepare = partial(_entries, teacher)
        return ToothTask(store_collections(collections, SHARES, prepare, purpose, run.work, first.workers))

    first_folder = run.work / "first-round"
    network = fit(network, task_of(None, "teeth"), first, first_folder / "checkpoint.pt")
    export_onnx(network, first_folder / TOOTH_NETWORK, OUTPUTS)
    task = task_of(Models(first_folder, threads=1), ("teeth outlined by", first))
    export_onnx(fit(network, task, second, run.checkpoint(TOOTH_NETWORK)), run.out / TOOTH_NETWORK, OUTPUTS)
