"""Trains the two networks that find blood."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import override

from services.evaluation.statistics import auc
from training.command_line import Run
from training.head_ct.batches import Sampler, update_priorities
from training.head_ct.export import export
from training.head_ct.full_collections import BHSD_SOURCE
from training.head_ct.losses import loss_of, peak
from training.head_ct.network import BloodNetwork
from training.head_ct.slices import UNKNOWN, Slice, View, view_of
from training.head_ct.splits import HELD_OUT
from training.head_ct.stored_slices import Experiment, store_collections
from training.layouts import Collections
from training.loop import DEVICE, Plan, Priorities, Task, fit, stacked
from training.store import Store

SOURCES = (*HELD_OUT, BHSD_SOURCE)
NARROWER = np.s_[..., 16:-16]  # a head is longer than it is wide
MOST_VALIDATED = 2000  # slices
CALIBRATION_BATCHES = 6  # on which the 8-bit ranges are measured


def _arrays(views: list[View]) -> list[np.ndarray]:
    return stacked([(view.hu[None][NARROWER], view.mask[None][NARROWER], view.labels) for view in views])


class BloodTask(Task):
    """Finding and naming the blood on altered views of stored slices."""

    def __init__(self, store: Store, without: Collection[str] = ()) -> None:
        self.store = store
        self.sampler = Sampler(store, without)
        self.identity = repr((store.path.name, sorted(without)))

    @override
    def batch(self, rng: np.random.Generator, size: int, priorities: Priorities) -> list[np.ndarray]:
        views, normal_ids = self.sampler.views(rng, size, priorities)
        return [*_arrays(views), np.array(normal_ids)]

    @override
    def loss(self, network: nn.Module, batch: Sequence[Tensor], priorities: Priorities) -> Tensor:
        hu, mask, labels, normal_ids = batch
        blood, subtype, evidence = network(hu)
        scores = torch.maximum(peak(blood), evidence[:, 0]).sigmoid()
        update_priorities(priorities, normal_ids.tolist(), scores.nan_to_num().tolist())
        return loss_of((blood, subtype, evidence), mask, labels)

    @override
    def validate(self, network: nn.Module) -> str:
        """Returns each source's slice AUC, and the mean Dice of its outlined patients."""
        scores = defaultdict(list)
        overlaps = defaultdict(lambda: np.zeros(2))  # by source and patient: Dice's numerator and denominator
        outlined = set()
        for item in self.store.tuning(Slice, MOST_VALIDATED):
            hu, mask, _ = (torch.from_numpy(part).to(DEVICE) for part in _arrays([view_of(item)]))
            blood, _, evidence = network(hu)
            scores[item.source].append((item.bleeds, (evidence[:, 0] + peak(blood)).item()))
            known = mask != UNKNOWN
            found, true = (blood > 0) & known, (mask > 0) & known
            overlaps[item.source, item.patient] += 2 * int((found & true).sum()), int(found.sum() + true.sum())
            if true.any():
                outlined.add((item.source, item.patient))
        figures = {}
        for source, pairs in scores.items():
            figures[f"{source} AUC"] = auc(*np.transpose(pairs))
            dice = [np.divide(*overlaps[patient]) for patient in sorted(outlined) if patient[0] == source]
            figures[f"{source} Dice"] = np.mean(dice) if dice else np.nan
        return ", ".join(f"{name} {value:.3f}" for name, value in figures.items() if not np.isnan(value))


def fit_and_export(network: BloodNetwork, task: BloodTask, plan: Plan, run: Run, folder: Path) -> None:
    """Trains a blood network, and writes it into a folder in 8 bits."""
    plan = replace(plan, encoder_share=network.encoder_share)
    trained = fit(network, task, plan, run.checkpoint(network.file))
    views, _ = task.sampler.views(np.random.default_rng(0), CALIBRATION_BATCHES * plan.batch, {})
    export(trained, views, folder)


def train(
    kind: type[BloodNetwork], collections: Collections, run: Run, experiment: Experiment, without: Collection[str]
) -> None:
    """Trains a blood network from its ImageNet encoder, and exports it."""
    plan = run.plan(Plan(steps=kind.steps, batch=16, rate=1e-3))
    network = kind()
    network.encoder.load_pretrained()
    store = store_collections(collections, run.work, experiment, plan.workers)
    fit_and_export(network, BloodTask(store, without), plan, run, run.out)
