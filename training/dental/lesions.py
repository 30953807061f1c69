"""Train the lesion network: `python -m training.dental.lesions DATA/dental TEETH.pt WEIGHTS.pt`.

Most labels only say that a tooth has a condition somewhere, so a tooth is scored by its most suspicious cells.
"""

import argparse
import pickle
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor
from torch.nn import functional

from services.segmentation.dental import PEAK_CELLS
from shared.models.folder import Models
from shared.records.dental import CONDITIONS
from training.dental.augmentation import as_another_machine, random_view
from training.dental.collection import pictures_of
from training.dental.drawn_lesions import draw_cavity, draw_lost_crown
from training.dental.fitting import fit
from training.dental.mouths import ABSENT, PRESENT, UNBOXED, UNKNOWN, Example, intraoral_example, panoramic_example
from training.dental.networks import LesionNetwork, ToothNetwork

SIZE = (144, 160)
BATCH = 12
SHARES = {
    "dc1000 caries": 0.17,
    "opg caries": 0.12,
    "dentex caries": 0.05,
    "periapical caries": 0.12,
    "impacted_tooth": 0.05,
    "root_fracture": 0.07,
    "periapical sound": 0.12,
    "sound": 0.3,
}
ANYWHERE_SHARE = 0.1  # views of the jaws at large, where the network must stay quiet
DRAWN_CAVITY_SHARE, LOST_CROWN_SHARE = 0.45, 0.12  # of the sound teeth


def pools_of(examples: list[Example]) -> dict[str, list[tuple[Example, int]]]:
    """Returns the examples' bags, grouped under the names of SHARES."""
    pools = defaultdict(list)
    for example in examples:
        for bag in example.centres:
            labels = example.labels[bag]
            names = [name for name, label in zip(CONDITIONS, labels, strict=True) if label == PRESENT]
            for name in names:
                pools[f"{example.source} caries" if name == "caries" else name].append((example, bag))
            if not names and labels[0] == ABSENT:
                name = "periapical sound" if example.source == "periapical" else "sound"
                pools[name] += [(example, bag)] * (1 if example.source == "opg" else 2)
    return pools


def view_of(rng: np.random.Generator, example: Example, bag: int) -> tuple[np.ndarray, np.ndarray, list[tuple]]:
    """Returns a picture round one bag, its cells' labels, and (condition, cells, label) for each bag in it."""
    intraoral = example.source == "periapical"
    degrees = 90 * rng.integers(4) + rng.normal(0, 12) if intraoral else rng.normal(0, 7)
    centre = example.centres[bag] + rng.normal(0, 20 if intraoral else (16, 9), 2)
    if not intraoral and rng.random() < ANYWHERE_SHARE:
        centre = rng.uniform(0.04, 0.96, 2) * example.grey.shape[::-1]
    matrix = random_view(rng, centre, SIZE, np.exp(rng.normal(0, 0.13)), degrees, rng.random() < 0.5)
    grey = cv2.warpAffine(example.grey, matrix, SIZE)
    teeth, depth, bags, pixels = (
        cv2.warpAffine(plane, matrix, SIZE, flags=cv2.INTER_NEAREST)
        for plane in (example.teeth, example.depth, example.bags, example.pixels)
    )
    labels, tooth, chance = example.labels.copy(), teeth == bag, rng.random()
    sound = PRESENT not in labels[bag] and (tooth & (depth < 90)).sum() > 200
    if sound and chance < DRAWN_CAVITY_SHARE + LOST_CROWN_SHARE:
        condition, draw = (0, draw_cavity) if chance < DRAWN_CAVITY_SHARE else (2, draw_lost_crown)
        drawn = draw(rng, grey, tooth, depth)
        near = cv2.dilate((tooth if condition else drawn).astype(np.uint8), np.ones((11, 11))) > 0
        pixels[near, 0] = pixels[near, condition] = UNKNOWN
        pixels[drawn, condition] = PRESENT
        labels[bag] = UNKNOWN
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


def loss_of(logits: Tensor, cells: Tensor, scored: list[tuple]) -> Tensor:
    """Returns the weighted sum of the losses on cells and on bags."""
    present = (cells == PRESENT).float()
    weights = (cells != UNKNOWN) * (1 + present * torch.tensor([7.0, 0.5, 1.5])[:, None, None])
    dense = functional.binary_cross_entropy_with_logits(logits, present, weights)
    view, condition, regions, labels = (torch.from_numpy(np.stack(part)) for part in zip(*scored, strict=True))
    bags = functional.binary_cross_entropy_with_logits(
        peaks(logits[view, condition], regions), 0.97 * labels, 1.0 + 1.5 * labels, reduction="sum"
    )
    return 25 * dense + bags / (4 * BATCH)


def validate(network: LesionNetwork, examples: list[Example]) -> str:
    """Returns, as text, the intraoral AUC and each condition's average precision."""
    results = defaultdict(list)
    for example in examples:
        logits = network(torch.from_numpy(example.grey)[None, None] / 255)[0]
        bags = torch.from_numpy(example.bags[2::4, 2::4])
        if example.source == "periapical":
            results["periapical"].append((PRESENT in example.labels[:, 0], float(peaks(logits[:1], bags[None] > 0))))
            continue
        for bag in example.centres:
            for name, label, score in zip(CONDITIONS, example.labels[bag], peaks(logits, bags == bag), strict=True):
                if label != UNKNOWN:
                    results[name].append((label, float(score)))
                    if name == "caries":
                        results[f"{example.source} caries"].append((label, float(score)))
    area = roc_auc_score(*zip(*results.pop("periapical"), strict=True))
    precisions = (f"{name} {average_precision_score(*zip(*rows, strict=True)):.2f}" for name, rows in results.items())
    return f"periapical AUC {area:.3f}; average precision: {', '.join(precisions)}"


def examples_of(data: Path, split: str, folder: Path) -> list[Example]:
    """Returns a split's examples, as the tooth network in `folder` finds them, and keeps them there."""
    kept = folder / f"mouths-{split}.pickle"
    if not kept.exists():
        examples = [
            intraoral_example(picture) if source == "periapical" else panoramic_example(picture, Models(folder, 1))
            for source in UNBOXED
            for picture in pictures_of(data, source, split)
        ]
        kept.write_bytes(pickle.dumps(examples))
    return pickle.loads(kept.read_bytes())


def train(data: Path, teeth: Path, weights: Path, minutes: float, rate: float) -> None:
    """Trains the lesion network, and saves its weights."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    pools, tuning = pools_of(examples_of(data, "train", weights.parent)), examples_of(data, "tune", weights.parent)
    tooth_network = ToothNetwork()
    tooth_network.load_state_dict(torch.load(teeth))
    network = LesionNetwork(tooth_network.encoder)

    def next_loss() -> Tensor:
        names = rng.choice(list(SHARES), BATCH, p=list(SHARES.values()))
        greys, cells, scored = zip(
            *(view_of(rng, *pools[name][rng.integers(len(pools[name]))]) for name in names), strict=True
        )
        bags = [(view, *bag) for view, shown in enumerate(scored) for bag in shown]
        return loss_of(network(torch.from_numpy(np.stack(greys))), torch.from_numpy(np.stack(cells)), bags)

    fit(network, next_loss, lambda average: validate(average, tuning), weights, minutes, rate)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("teeth", type=Path, help="the tooth network's weights, whose encoder is the start")
    parser.add_argument("weights", type=Path)
    parser.add_argument("--minutes", type=float, default=12)
    parser.add_argument("--rate", type=float, default=1e-3)
    cv2.setNumThreads(1)
    train(**vars(parser.parse_args()))
