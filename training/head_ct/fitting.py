"""The training loop, on a GPU where there is one. It resumes if interrupted."""

import hashlib
import math
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from shared.errors import InputError
from training.head_ct.batches import Sampler
from training.head_ct.losses import loss_of, peak
from training.head_ct.network import BloodNetwork
from training.head_ct.slices import UNKNOWN, Slice, View, view_of
from training.precision import mixed_precision

BATCH = 16
WARM_UP_STEPS = 60
SAVE_EVERY, VALIDATE_EVERY = 100, 600
NARROWER = np.s_[..., 16:-16]  # a head is longer than it is wide
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@dataclass(frozen=True)
class Plan:
    """The length and learning rate of a run."""

    steps: int
    rate: float
    without: Collection[str] = ()  # of the sampler's alterations


def as_tensors(views: list[View]) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the views' HU, masks and labels as batches."""
    parts = zip(*((view.hu[None][NARROWER], view.mask[None][NARROWER], view.labels) for view in views), strict=True)
    hu, mask, labels = (torch.from_numpy(np.stack(part)).to(DEVICE) for part in parts)
    return hu, mask, labels


@torch.no_grad()
def validate(network: torch.nn.Module, slices: list[Slice]) -> str:
    """Returns, as text, each source's slice AUC and the mean Dice of its outlined patients."""
    scores, overlaps = defaultdict(list), defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    for start in range(0, len(slices), BATCH):
        batch = slices[start : start + BATCH]
        hu, mask, _ = as_tensors([view_of(item) for item in batch])
        with mixed_precision(DEVICE):
            blood, _, evidence = network(hu)
        known = mask != UNKNOWN
        rows = zip(batch, evidence[:, 0] + peak(blood), (blood > 0) & known, (mask > 0) & known, strict=True)
        for item, score, found, true in rows:
            scores[item.source].append((item.labels[0], score.item()))
            overlaps[item.source][item.patient] += 2 * int((found & true).sum()), int(found.sum() + true.sum())
    outlined, figures = {item.patient for item in slices if item.bleeds and item.mask is not None}, []
    for source, pairs in scores.items():
        truth, values = np.transpose([pair for pair in pairs if not np.isnan(pair[0])])
        if 0 < truth.mean() < 1:
            figures.append(f"{source} AUC {roc_auc_score(truth, values):.3f}")
        if dice := [both / max(total, 1) for patient, (both, total) in overlaps[source].items() if patient in outlined]:
            figures.append(f"{source} Dice {np.mean(dice):.3f}")
    return ", ".join(figures)


def _optimiser(network: BloodNetwork) -> torch.optim.AdamW:
    groups = defaultdict(list)
    for name, weights in network.named_parameters():
        groups[network.encoder_rate if name.startswith("encoder") else 1.0, weights.ndim > 1].append(weights)
    return torch.optim.AdamW(
        [{"params": group, "share": share, "weight_decay": 0.05 * decays} for (share, decays), group in groups.items()],
        fused=True,
    )


def _purpose(network: BloodNetwork, train: list[Slice], plan: Plan) -> str:
    """Resuming with another split would let test patients into training."""
    return hashlib.sha256(
        repr((network.file, plan, [(item.patient, item.bleeds) for item in train])).encode()
    ).hexdigest()


def fit(network: BloodNetwork, train: list[Slice], tune: list[Slice], run: Path, plan: Plan) -> BloodNetwork:
    """Trains a network, and returns a moving average of its weights."""
    steps = plan.steps
    network.to(DEVICE, memory_format=torch.channels_last).train()
    average = AveragedModel(
        network, multi_avg_fn=get_ema_multi_avg_fn(1 - min(0.5, 16 / steps)), use_buffers=True
    ).eval()
    optimiser = _optimiser(network)
    parts = {"network": network, "average": average, "optimiser": optimiser}
    first, checkpoint, purpose = 0, run / "checkpoint.pt", _purpose(network, train, plan)
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=DEVICE)
        if saved["purpose"] != purpose:
            raise InputError(f"{run} holds a run on other scans, or with other options. Choose a new folder.")
        first = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    sampler = Sampler(train, np.random.default_rng([first, steps]), plan.without)
    run.mkdir(parents=True, exist_ok=True)
    started, losses = time.monotonic(), []
    for step in range(first + 1, steps + 1):
        schedule = min(step / WARM_UP_STEPS, 0.02 + 0.49 * (1 + math.cos(math.pi * step / steps)))
        for group in optimiser.param_groups:
            group["lr"] = plan.rate * schedule * group["share"]
        indices, views = sampler.batch(BATCH)
        hu, mask, labels = as_tensors(views)
        with mixed_precision(DEVICE):
            outputs = network(hu)
        loss = loss_of(outputs, mask, labels)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 3.0)
        optimiser.step()
        if step % 2 == 0:
            average.update_parameters(network)
        sampler.note(indices, views, torch.maximum(peak(outputs[0]), outputs[2][:, 0]).sigmoid().tolist())
        losses.append(loss.item())
        if step % SAVE_EVERY == 0 or step == steps:
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save({"step": step, "purpose": purpose, **states}, run / "next.pt")
            (run / "next.pt").replace(checkpoint)
            figures = validate(average, tune) if step % VALIDATE_EVERY == 0 or step == steps else ""
            seconds, mean_loss = time.monotonic() - started, np.mean(losses[-SAVE_EVERY:])
            print(f"step {step}, {seconds:.0f} s, loss {mean_loss:.3f} {figures}", flush=True)
    return average.module.cpu()
