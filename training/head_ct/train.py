"""Train the blood network: `python -m training.head_ct.train DATA/head-ct RUN_FOLDER`. Resumes if interrupted."""

import argparse
import math
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from training.head_ct.drawn_bleeds import draw_bleed, find_head
from training.head_ct.network import SUBTYPES, BloodNetwork
from training.head_ct.slices import UNKNOWN, UNKNOWN_SUBTYPE, Slice, View, as_another_scanner, load_slices, view_of
from training.head_ct.splits import split_scans

BATCH = 16
SHARES = {
    "ct-ich bleeding": 0.16,
    "ct-ich normal": 0.14,
    "rsna bleeding": 0.14,
    "rsna normal": 0.25,
    "phe-sich bleeding": 0.05,
    "phe-sich normal": 0.03,
    "bhsd bleeding": 0.03,
    "drawn": 0.20,
}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Sampler:
    """Draws from each source by its share, and more often the normal slices that the network gets wrong."""

    def __init__(self, slices: list[Slice], rng: np.random.Generator) -> None:
        self.slices, self.rng = slices, rng
        self.weights = np.ones(len(slices))
        self.pools = defaultdict(list)
        for index, item in enumerate(slices):
            self.pools[f"{item.scan.source} {'bleeding' if item.bleeds else 'normal'}"].append(index)
            if not item.bleeds and item.scan.source != "phe-sich" and find_head(view_of(item).hu):
                self.pools["drawn"].append(index)

    def batch(self) -> tuple[list[int], list[View]]:
        indices, views = [], []
        for name in self.rng.choice(list(SHARES), BATCH, p=list(SHARES.values())):
            weights = self.weights[self.pools[name]]
            indices.append(int(self.rng.choice(self.pools[name], p=weights / weights.sum())))
            view = view_of(self.slices[indices[-1]], self.rng)
            if name == "drawn":
                draw_bleed(view, self.rng)
            view.hu = as_another_scanner(view.hu, self.rng)
            views.append(view)
        return indices, views

    def note(self, indices: list[int], views: list[View], scores: Tensor) -> None:
        for index, view, score in zip(indices, views, scores.tolist(), strict=True):
            # Some of phe-sich's "normal" slices do hold blood.
            if view.labels[0] == 0 and self.slices[index].scan.source != "phe-sich":
                self.weights[index] = 0.5 * self.weights[index] + 0.5 * (0.3 + 3 * score)


def as_tensors(views: list[View]) -> tuple[Tensor, Tensor, Tensor]:
    hu, mask, labels = (
        torch.from_numpy(np.stack(part)) for part in zip(*((v.hu, v.mask, v.labels) for v in views), strict=True)
    )
    return hu[:, None].to(DEVICE), mask[:, None].to(DEVICE), labels.to(DEVICE)


def peak(blood: Tensor) -> Tensor:
    """The logit of a slice's most suspicious 0.2 square centimetres."""
    return functional.avg_pool2d(blood, 2).flatten(1).topk(8).values.mean(1)


def loss_of(outputs: tuple[Tensor, Tensor, Tensor], mask: Tensor, labels: Tensor) -> Tensor:
    blood, subtype, evidence = outputs
    known = (mask != UNKNOWN).float()
    target = (mask > 0) * known
    pixel = functional.binary_cross_entropy_with_logits(blood, target, known)
    probability = blood.sigmoid()
    overlap, total = ((term * known).sum((1, 2, 3)) for term in (probability * target, probability + target))
    outlined = target.sum((1, 2, 3)) > 0
    dice = ((1 - (2 * overlap + 1) / (total + 1)) * outlined).sum() / outlined.sum().clamp(min=2)

    slice_losses = functional.binary_cross_entropy_with_logits(
        evidence, labels.nan_to_num(), (~labels.isnan()).float(), reduction="none"
    )
    somewhere = functional.binary_cross_entropy_with_logits(peak(blood), labels[:, 0] * 0.98)

    # Outlined blood teaches its own subtype; other blood, any of the subtypes that its slice has.
    log_subtype = subtype.log_softmax(1)
    shares = functional.avg_pool2d(torch.cat([mask == k + 1 for k in range(SUBTYPES)], 1).float(), 8)
    unnamed = functional.avg_pool2d((mask == UNKNOWN_SUBTYPE) + (1 - known) * (probability.detach() > 0.4), 8)
    log_allowed = (log_subtype - 30 * (labels[:, 1:, None, None] == 0)).logsumexp(1, keepdim=True)
    naming = -((shares * log_subtype).sum((1, 2, 3)) + (unnamed * log_allowed).sum((1, 2, 3)))
    naming = naming / (shares.sum((1, 2, 3)) + unnamed.sum((1, 2, 3)) + 0.5)

    return (
        8 * pixel
        + dice
        + 0.6 * slice_losses[:, 0].mean()
        + slice_losses[:, 1:].mean()
        + 0.3 * somewhere
        + 0.4 * naming.mean()
    )


@torch.no_grad()
def validate(network: torch.nn.Module, slices: list[Slice]) -> str:
    scores, overlaps = [], defaultdict(lambda: np.zeros(2))
    for start in range(0, len(slices), BATCH):
        batch = slices[start : start + BATCH]
        hu, mask, _ = as_tensors([view_of(item) for item in batch])
        with torch.autocast(DEVICE, torch.bfloat16):
            blood, _, evidence = network(hu)
        scores += torch.stack([evidence[:, 0], peak(blood), evidence[:, 0] + peak(blood)], 1).tolist()
        for item, found, true in zip(batch, blood > 0, mask > 0, strict=True):
            if item.scan.source == "ct-ich" and item.scan.bleeds:
                overlaps[item.scan.name] += 2 * int((found & true).sum()), int(found.sum() + true.sum())
    figures = [f"Dice {np.round([shared / total for shared, total in overlaps.values()], 2)}"]
    for source in ("rsna", "ct-ich"):
        chosen = np.array([item.scan.source == source for item in slices])
        truth = np.array([item.bleeds for item in slices])[chosen]
        areas = [roc_auc_score(truth, column) for column in np.array(scores)[chosen].T]
        figures.append(f"{source} AUC (evidence, peak, both) {np.round(areas, 3)}")
    return "; ".join(figures)


def train(data: Path, run: Path, steps: int, rate: float, start_from: Path | None) -> None:
    torch.manual_seed(0)
    splits = split_scans(data)
    tuning = load_slices([scan for scan in splits["tune"] if scan.source != "phe-sich"])
    network = BloodNetwork()
    if start_from:
        network.load_state_dict(torch.load(start_from, map_location="cpu"))
    else:
        network.encoder.load_pretrained()
    network.to(DEVICE, memory_format=torch.channels_last)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.99), use_buffers=True).eval()
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)
    parts = {"network": network, "average": average, "optimiser": optimiser}
    first, checkpoint = 0, run / "checkpoint.pt"
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        first = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    sampler = Sampler(load_slices(splits["train"]), np.random.default_rng([first, steps]))
    run.mkdir(parents=True, exist_ok=True)
    started, losses = time.monotonic(), []
    for step in range(first + 1, steps + 1):
        optimiser.param_groups[0]["lr"] = rate * min(step / 60, 0.02 + 0.49 * (1 + math.cos(math.pi * step / steps)))
        indices, views = sampler.batch()
        hu, mask, labels = as_tensors(views)
        with torch.autocast(DEVICE, torch.bfloat16):
            outputs = network(hu)
        loss = loss_of(outputs, mask, labels)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 3.0)
        optimiser.step()
        if step % 2 == 0:
            average.update_parameters(network)
        sampler.note(indices, views, torch.maximum(peak(outputs[0]), outputs[2][:, 0]).detach().sigmoid())
        losses.append(loss.item())
        if step % 100 == 0 or step == steps:
            torch.save({"step": step} | {name: part.state_dict() for name, part in parts.items()}, checkpoint)
            torch.save(average.module.state_dict(), run / f"weights-{step}.pt")
            figures = validate(average, tuning) if step % 600 == 0 or step == steps else ""
            print(
                f"step {step}, {time.monotonic() - started:.0f} s, loss {np.mean(losses[-100:]):.3f} {figures}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--steps", type=int, default=4800)
    parser.add_argument("--rate", type=float, default=1e-3)
    parser.add_argument("--start-from", type=Path, help="weights to go on from, instead of the pretrained encoder")
    cv2.setNumThreads(1)
    train(**vars(parser.parse_args()))
