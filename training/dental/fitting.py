"""The training loop that the dental networks share."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from training.precision import mixed_precision


def fit(
    network: nn.Module,
    next_loss: Callable[[], Tensor],
    validate: Callable[[nn.Module], str],
    weights: Path,
    minutes: float,
    rate: float,
) -> None:
    """Train for `minutes` by the clock, saving and validating a running average of the weights six times."""
    network.to(memory_format=torch.channels_last).train()
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.96), use_buffers=True).eval()
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)
    weights.parent.mkdir(parents=True, exist_ok=True)
    started, losses = time.monotonic(), []
    for part in range(1, 7):
        while (progress := (time.monotonic() - started) / (60 * minutes)) < part / 6:
            warm_up = (len(losses) + 1) / 50
            optimiser.param_groups[0]["lr"] = rate * min(warm_up, 0.02 + 0.49 * (1 + math.cos(math.pi * progress)))
            with mixed_precision("cpu"):
                loss = next_loss()
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 3.0)
            optimiser.step()
            losses.append(loss.item())
            if len(losses) % 4 == 0:
                average.update_parameters(network)
        torch.save(average.module.state_dict(), weights)
        with torch.no_grad(), mixed_precision("cpu"):
            print(f"step {len(losses)}, loss {np.mean(losses[-100:]):.3f}, {validate(average.module)}", flush=True)
