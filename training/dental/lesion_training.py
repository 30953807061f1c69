"""Trains the lesion network.

Most labels only say that a tooth has a condition or work somewhere, so a tooth is scored by its strongest cells.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from sklearn.metrics import average_precision_score
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from services.evaluation.statistics import auc
from services.segmentation.dental import PEAK_CELLS
from shared.models.folder import Models
from shared.records.dental import CONDITIONS, LESION_NETWORK, TOOTH_NETWORK, WORK_PLANES
from training.command_line import Run
from training.dental.augmentation import as_another_machine, random_view
from training.dental.collection import HELD_OUT, WORK_LABELS
from training.dental.drawn_lesions import draw_cavity, draw_lost_crown
from training.dental.mouths import Example, intraoral_example, panoramic_example
from training.dental.networks import LesionNetwork, ToothNetwork
from training.dental.pictures import ABSENT, OTHER_SOURCE, PRESENT, UNKNOWN, Picture
from training.dental.stored_pictures import store_collections
from training.dental.work_labels import NECK_DEPTH
from training.export import export_onnx
from training.from_onnx import load_onnx, restore_batch_norms
from training.layouts import Collections
from training.loop import DEVICE, Plan, Priorities, Task, draw_names, fit, stacked
from training.store import TUNING, Entry, Store, digest_of

SIZE = (144, 160)
RECIPE = Plan(steps=7200, batch=12, rate=1e-3, averaged_share=0.1)
MOST_VALIDATED = 200  # pictures
SHIPPED_WEIGHT = 0.1  # of the squared distance from the shipped network's logits
SHARES = {
    "dc1000 caries": 0.17,
    "opg caries": 0.12,
    "dentex caries": 0.05,
    "periapical caries": 0.14,
    f"{OTHER_SOURCE} caries": 0.3,
    "impacted_tooth": 0.05,
    "root_fracture": 0.07,
    "intraoral sound": 0.16,
    "sound": 0.28,
    "restoration": 0.07,
    "root_filling": 0.04,
    "crown": 0.04,
    "pontic": 0.04,
    "no work": 0.04,
    "small restoration": 0.1,
    "like a restoration": 0.12,
}
NAMES = (*CONDITIONS, *WORK_PLANES)
RESTORATION = NAMES.index("restoration")
SMALL_RESTORATION_PX = 145  # in area
SPOT_WIDTH_PX, SPOT_CONTRAST, SPOT_AREA_PX = 15, 80, 25  # of a bright spot on a crown, such as a bracket
PLANE_WEIGHTS = (1.0, 1.0, 1.0, 1.0, 0.5, 0.4, 0.4)  # in the order of NAMES
PRESENT_WEIGHTS = (7.0, 0.5, 1.5, 2.0, 4.0, 1.0, 3.0)  # what a cell that holds it counts, more than one that does not
OWN_TONES_SHARE = 0.45
SIDEWAYS_SHARE = 0.15  # of the panoramics' views, so that they teach about intraoral images too
ANYWHERE_SHARE = 0.1  # views of the jaws at large, where the network must stay quiet
DRAWN_CAVITY_SHARE, LOST_CROWN_SHARE = 0.45, 0.12  # of the sound teeth


def pools_of(example: Example, unboxed: tuple[int, ...]) -> list[tuple[str, int]]:
    """Returns the pools of SHARES that an example's bags are drawn from, each with its bag."""
    labelled = [index for index, label in enumerate(unboxed) if label == ABSENT]
    pools = []
    for bag in example.centres:
        labels = example.labels[bag]
        names = [name for name, label in zip(NAMES, labels, strict=True) if label == PRESENT]
        if example.kind == "intraoral":  # its work is met in the pools of caries and of sound images
            names = [name for name in names if name in CONDITIONS]
        pools += [(f"{example.source} caries" if name == "caries" else name, bag) for name in names]
        if not names and labels[len(CONDITIONS)] == ABSENT and not labelled:
            pools.append(("no work", bag))
        if labelled and labels[labelled[0]] == ABSENT and PRESENT not in labels[: len(CONDITIONS)]:
            name = "intraoral sound" if example.kind == "intraoral" else "sound"
            copies = 1 if example.source == "opg" else 2  # its photographed films would outnumber the rest
            pools += [(name, bag)] * copies
    return pools


def hard_pools_of(example: Example) -> list[tuple[str, int]]:
    """Returns the pools of a panoramic's teeth whose restorations are easily missed or imagined, each with its bag."""
    raised = cv2.morphologyEx(example.grey, cv2.MORPH_TOPHAT, np.ones((SPOT_WIDTH_PX,) * 2))
    on_spots = (raised > SPOT_CONTRAST) & (example.depth < NECK_DEPTH)
    restored = example.pixels[..., RESTORATION] == PRESENT
    pools = []
    for tooth in range(1, example.teeth.max() + 1):
        label, inside = example.labels[tooth, RESTORATION], example.teeth == tooth
        if label == ABSENT and np.count_nonzero(inside & on_spots) >= SPOT_AREA_PX:
            pools.append(("like a restoration", tooth))
        if label == PRESENT and np.count_nonzero(inside & restored) < SMALL_RESTORATION_PX:
            pools.append(("small restoration", tooth))
    return [(pool, tooth) for pool, tooth in pools if tooth in example.centres]


def entries_of(models: Models, picture: Picture, split: str) -> list[Entry]:
    """Returns a picture for the store, with the teeth that the models find on it."""
    if ABSENT not in picture.unboxed and picture.work is None:
        return []
    example = intraoral_example(picture) if picture.kind == "intraoral" else panoramic_example(picture, models)
    if split == "tune":
        return [Entry(example, [(TUNING, 0)])]
    return [Entry(example, pools_of(example, picture.unboxed) + hard_pools_of(example))]


def view_of(rng: np.random.Generator, example: Example, bag: int) -> tuple[np.ndarray, np.ndarray, list[tuple]]:
    """Returns a picture round one bag, its cells' labels, and (condition, cells, label) for each bag in it."""
    intraoral = example.kind == "intraoral"
    sideways = not intraoral and rng.random() < SIDEWAYS_SHARE
    degrees = 90 * rng.integers(4) + rng.normal(0, 15) if intraoral or sideways else rng.normal(0, 7)
    zoom = np.exp(rng.normal(0.2 if sideways else 0, 0.17 if intraoral else 0.13))
    centre = example.centres[bag] + rng.normal(0, 20 if intraoral else (16, 9), 2)
    if not intraoral and rng.random() < ANYWHERE_SHARE:
        centre = rng.uniform(0.04, 0.96, 2) * example.grey.shape[::-1]
    matrix = random_view(rng, centre, SIZE, zoom, degrees, rng.random() < 0.5)
    grey = cv2.warpAffine(example.own_tones if rng.random() < OWN_TONES_SHARE else example.grey, matrix, SIZE)
    teeth, depth, bags, pixels = (
        cv2.warpAffine(plane, matrix, SIZE, flags=cv2.INTER_NEAREST)
        for plane in (example.teeth, example.depth, example.bags, example.pixels)
    )
    labels, tooth, chance = example.labels.copy(), teeth == bag, rng.random()
    if sideways:  # a turned tooth looks impacted
        pixels[..., 1] = labels[:, 1] = UNKNOWN
    sound = labels[bag, 0] == ABSENT and PRESENT not in labels[bag] and (tooth & (depth < 90)).sum() > 200
    if sound and chance < DRAWN_CAVITY_SHARE + LOST_CROWN_SHARE:
        condition, draw = (0, draw_cavity) if chance < DRAWN_CAVITY_SHARE else (2, draw_lost_crown)
        drawn = draw(rng, grey, tooth, depth)
        near = cv2.dilate((tooth if condition else drawn).astype(np.uint8), np.ones((11, 11))) > 0
        pixels[near, 0] = pixels[near, condition] = UNKNOWN
        pixels[drawn, condition] = PRESENT
        labels[bag, : len(CONDITIONS)] = UNKNOWN
    cells, bags = pixels[2::4, 2::4].transpose(2, 0, 1), bags[2::4, 2::4]
    shown = np.bincount(bags.ravel()) * 16 / np.abs(np.linalg.det(matrix[:, :2]))
    scored = []
    for other in np.flatnonzero(shown[1:]) + 1:
        for condition, label in enumerate(labels[other]):
            region = (bags == other) & ((cells[condition] == ABSENT) == (label == ABSENT))
            whole_enough = label == ABSENT or (label == PRESENT and shown[other] > 0.75 * example.areas[other])
            if whole_enough and region.sum() >= PEAK_CELLS:
                scored.append((condition, region, label))
    return as_another_machine(rng, grey, 0.7)[None], cells, scored


def peaks(logits: Tensor, regions: Tensor) -> Tensor:
    """Returns the mean logit of each region's most suspicious cells."""
    return logits.masked_fill(~regions, -30).flatten(1).topk(PEAK_CELLS).values.mean(1)


class LesionTask(Task):
    """Finding the conditions and the work in views round stored teeth.

    The planes in `kept_as_shipped`, by index, are held to the shipped network's answers. Where nobody labels
    them, nothing else would keep them from drifting.
    """

    def __init__(self, store: Store, kept_as_shipped: Sequence[int] = ()) -> None:
        self.store = store
        self.shares = store.present(SHARES)
        self.kept_as_shipped = list(kept_as_shipped)
        self.identity = store.path.name

    @override
    def batch(self, rng: np.random.Generator, size: int, priorities: Priorities) -> list[np.ndarray]:
        views, bags, regions = [], [], []
        for number, pool in enumerate(draw_names(rng, self.shares, size)):
            example_id, bag = self.store.pick(pool, rng)
            grey, cells, scored = view_of(rng, self.store.load(example_id, Example), bag)
            views.append((grey, cells))
            bags += [(number, condition, label) for condition, _, label in scored]
            regions += [region for _, region, _ in scored]
        greys, cells = stacked(views)
        shipped = np.zeros(0, np.float32)
        if self.kept_as_shipped:
            [logits] = Models(threads=1).network(LESION_NETWORK).run(None, {"image": greys})
            shipped = logits[:, self.kept_as_shipped]
        region_masks = np.array(regions, bool).reshape(-1, *cells.shape[2:])
        return [greys, cells, np.array(bags, np.int64).reshape(-1, 3), region_masks, shipped]

    @override
    def loss(self, network: nn.Module, batch: Sequence[Tensor], priorities: Priorities) -> Tensor:
        greys, cells, bags, regions, shipped = batch
        logits = network(greys)
        present = (cells == PRESENT).float()
        of_planes, of_present = (logits.new_tensor(weights) for weights in (PLANE_WEIGHTS, PRESENT_WEIGHTS))
        weights = (cells != UNKNOWN) * of_planes[:, None, None] * (1 + present * of_present[:, None, None])
        on_cells = len(NAMES) * functional.binary_cross_entropy_with_logits(logits, present, weights)
        view, plane, labels = bags.T
        on_bags = functional.binary_cross_entropy_with_logits(
            peaks(logits[view, plane], regions), 0.97 * labels, of_planes[plane] * (1 + 1.5 * labels), reduction="sum"
        )
        loss = 8 * on_cells + on_bags / (4 * len(greys))
        if self.kept_as_shipped:
            loss = loss + SHIPPED_WEIGHT * functional.mse_loss(logits[:, self.kept_as_shipped], shipped)
        return loss

    @override
    def validate(self, network: nn.Module) -> str:
        """Returns the AUC of intraoral images, and each plane's average precision on panoramics' teeth."""
        images, teeth = [], defaultdict(list)
        for example in self.store.tuning(Example, MOST_VALIDATED):
            logits = network(torch.from_numpy(example.grey)[None, None].to(DEVICE) / 255)[0].cpu()
            bags = torch.from_numpy(example.bags[2::4, 2::4])
            if example.kind == "intraoral":
                images.append((PRESENT in example.labels[:, 0], float(peaks(logits[:1], bags[None] > 0))))
                continue
            for bag in example.centres:
                for name, label, score in zip(NAMES, example.labels[bag], peaks(logits, bags == bag), strict=True):
                    if label != UNKNOWN:
                        teeth[name].append((label, float(score)))
        figures = [f"intraoral AUC {auc(*np.transpose(images)):.3f}"] if images else []
        for name, rows in teeth.items():
            labels, scores = np.transpose(rows)
            if labels.any():
                figures.append(f"{name} average precision {average_precision_score(labels, scores):.2f}")
        return ", ".join(figures)


def fit_and_export(network: LesionNetwork, task: LesionTask, plan: Plan, run: Run, folder: Path) -> None:
    """Trains the lesion network, and writes it into a folder."""
    export_onnx(fit(network, task, plan, run.checkpoint(LESION_NETWORK)), folder / LESION_NETWORK, ["conditions"])


def train(collections: Collections, run: Run) -> None:
    """Trains the lesion network from the encoder of the output folder's tooth network, or else of the shipped one."""
    plan = run.plan(RECIPE)
    models = Models(run.out, threads=1)
    purpose = "lesions on the teeth of", models.version_of(TOOTH_NETWORK), digest_of(WORK_LABELS)
    store = store_collections(collections, HELD_OUT, partial(entries_of, models), purpose, run.work, plan.workers)
    task = LesionTask(store)
    network = LesionNetwork(load_onnx(ToothNetwork(), models.path(TOOTH_NETWORK)).encoder)
    restore_batch_norms(network.encoder, network, task, plan.batch)
    fit_and_export(network, task, plan, run, run.out)
