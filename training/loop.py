"""The training loop of every network. It runs by steps, on a GPU where there is one, and resumes if interrupted.

A step's batch and dropout depend on the seed, the step's number and the last checkpoint alone. So neither an
interruption nor the number of worker processes changes the result.
"""

import math
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, Dataset

from shared.errors import InputError
from training.workers import START_METHOD, prepare_process

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WARM_UP_STEPS = 60
WEIGHT_DECAY = 0.05
MAX_GRADIENT_NORM = 3.0
VALIDATE_EVERY = 600  # steps

Priorities = dict[int, float]  # how often to draw a stored example, by its id; 1 where there is no entry


class Task(ABC):
    """What one network learns from, and what it is asked to get right. Each worker process gets a copy."""

    identity: str  # changes when the data does, so that a run is never resumed on other patients

    @abstractmethod
    def batch(self, rng: np.random.Generator, size: int, priorities: Priorities) -> Sequence[np.ndarray]:
        """Returns the inputs and targets of `size` random views, using no other source of chance than `rng`."""

    @abstractmethod
    def loss(self, network: nn.Module, batch: Sequence[Tensor], priorities: Priorities) -> Tensor:
        """Returns the network's loss on a batch. Changes to `priorities` count from the next checkpoint."""

    @abstractmethod
    def validate(self, network: nn.Module) -> str:
        """Returns the network's figures on the tuning patients, as a line of text."""


@dataclass(frozen=True)
class Plan:
    """The length, pace and seed of a run."""

    steps: int
    batch: int  # views a step
    rate: float  # the highest learning rate
    encoder_share: float = 1.0  # the encoder's learning rate, as a share of the rest's
    averaged_share: float = 1 / 8  # of the steps, which the moving average of the weights spans
    seed: int = 0
    save_every: int = 100  # steps
    workers: int = field(default=0, repr=False)  # processes that make batches; it may change when a run is resumed

    def rate_at(self, step: int) -> float:
        """Returns the learning rate of a step, counted from 1: a ramp up, then a cosine down to 2%."""
        ramp = step / min(WARM_UP_STEPS, math.ceil(self.steps / 10))
        return self.rate * min(ramp, 0.02 + 0.49 * (1 + math.cos(math.pi * step / self.steps)))


@dataclass(frozen=True)
class _Batches(Dataset):
    task: Task
    plan: Plan

    def __getitem__(self, request: tuple[int, Priorities]) -> Sequence[np.ndarray]:
        step, priorities = request
        return self.task.batch(np.random.default_rng([self.plan.seed, step]), self.plan.batch, priorities)


def fit(network: nn.Module, task: Task, plan: Plan, checkpoint: Path) -> nn.Module:
    """Trains a network, or goes on from `checkpoint`. Returns a moving average of its weights, on the CPU."""
    network.to(DEVICE, memory_format=torch.channels_last).train()
    decay = 1 - 1 / max(2, plan.averaged_share * plan.steps)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True).eval()
    optimiser = _optimiser(network, plan)
    parts = {"network": network, "average": average, "optimiser": optimiser}
    purpose = repr((type(network).__name__, plan, task.identity))
    done, priorities = _resume(checkpoint, purpose, parts)

    requests: list[tuple[int, Priorities]] = []  # those up to the next checkpoint
    batches = DataLoader(
        _Batches(task, plan),
        batch_size=None,
        sampler=requests,
        num_workers=plan.workers,
        multiprocessing_context=START_METHOD if plan.workers else None,
        persistent_workers=plan.workers > 0,
        worker_init_fn=prepare_process,
        pin_memory=DEVICE == "cuda",
    )
    started = time.monotonic()
    while done < plan.steps:
        steps = range(done + 1, min(done + plan.save_every, plan.steps) + 1)
        saved_priorities = dict(priorities)
        requests[:] = [(step, saved_priorities) for step in steps]
        losses = []
        for step, batch in zip(steps, batches, strict=True):
            torch.manual_seed(plan.seed * plan.steps + step)
            with _mixed_precision():
                loss = task.loss(network, [part.to(DEVICE, non_blocking=True) for part in batch], priorities)
            _descend(network, optimiser, loss, plan.rate_at(step))
            average.update_parameters(network)
            losses.append(loss.detach())
        done = steps[-1]
        mean_loss = torch.stack(losses).mean().item()
        if not math.isfinite(mean_loss):
            raise InputError(f"The loss is not a number by step {done}. Try a lower --rate, in a new folder.")
        _save(checkpoint, {"purpose": purpose, "step": done, "priorities": priorities}, parts)
        print(f"step {done} of {plan.steps}, {time.monotonic() - started:.0f} s, loss {mean_loss:.3f}", flush=True)
        if done % VALIDATE_EVERY == 0 or done == plan.steps:
            with torch.no_grad(), _mixed_precision():
                print(f"  tuning patients: {task.validate(average.module) or 'too few'}", flush=True)
    return average.module.cpu()


def _optimiser(network: nn.Module, plan: Plan) -> torch.optim.AdamW:
    groups = defaultdict(list)
    for name, weights in network.named_parameters():
        share = plan.encoder_share if name.startswith("encoder") else 1.0
        weight_decay = WEIGHT_DECAY if weights.ndim > 1 else 0.0  # biases and scales do not decay
        groups[share, weight_decay].append(weights)
    options = [{"params": group, "share": share, "weight_decay": decay} for (share, decay), group in groups.items()]
    return torch.optim.AdamW(options, fused=True)


def _descend(network: nn.Module, optimiser: torch.optim.AdamW, loss: Tensor, rate: float) -> None:
    for group in optimiser.param_groups:
        group["lr"] = rate * group["share"]
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
    optimiser.step()


def _mixed_precision() -> torch.autocast:
    """Returns a context that computes in bfloat16 where the device has it: emulated, it is many times slower."""
    if DEVICE == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        capabilities = torch.cpu.get_capabilities()
        is_native = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return torch.autocast(DEVICE, torch.bfloat16, enabled=is_native)


def _resume(checkpoint: Path, purpose: str, parts: dict) -> tuple[int, Priorities]:
    """Loads the checkpoint into `parts`, if there is one. Returns the steps that are done, and the priorities."""
    if not checkpoint.exists():
        return 0, {}
    saved = torch.load(checkpoint, map_location=DEVICE)
    if saved["purpose"] != purpose:
        raise InputError(f"{checkpoint} holds a run on other data, or with other options. Choose a new folder.")
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    print(f"resuming after step {saved['step']}", flush=True)
    return saved["step"], saved["priorities"]


def _save(checkpoint: Path, progress: dict, parts: dict) -> None:
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    unfinished = checkpoint.with_suffix(".unfinished")
    torch.save(progress | {name: part.state_dict() for name, part in parts.items()}, unfinished)
    unfinished.replace(checkpoint)


def stacked(rows: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Returns a batch from one row of arrays for each view."""
    return [np.stack(column) for column in zip(*rows, strict=True)]


def draw_names(rng: np.random.Generator, shares: dict[str, float], count: int) -> list[str]:
    """Returns random names, each in proportion to its share."""
    chances = np.array(list(shares.values()))
    return rng.choice(list(shares), count, p=chances / chances.sum()).tolist()
