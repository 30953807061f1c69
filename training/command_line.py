"""The options that every training command takes, and how each reports a problem."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from shared.errors import InputError
from shared.models.folder import usable_cores
from training.loop import DEVICE, Plan
from training.workers import prepare_process

MOST_WORKERS = 16


@dataclass(frozen=True)
class Run:
    """Where a command writes, and what its user has changed of the recipe."""

    out: Path
    changes: dict[str, float] = field(default_factory=dict)  # to the fields of a Plan

    @property
    def work(self) -> Path:
        """The folder of the stores and the checkpoints."""
        return self.out / "work"

    def plan(self, recipe: Plan) -> Plan:
        """Returns a recipe's plan with the user's changes, and seeds PyTorch for the network's first weights."""
        plan = replace(recipe, **self.changes)
        torch.manual_seed(plan.seed)
        return plan

    def checkpoint(self, network_file: str) -> Path:
        """Returns the path of a network's checkpoint."""
        return (self.work / network_file).with_suffix(".pt")


def parser_for(description: str, program: str) -> argparse.ArgumentParser:
    """Returns a parser with the options that change a recipe's plan."""
    parser = argparse.ArgumentParser(program, description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=_at_least(1), help="for each network or round")
    parser.add_argument("--batch", type=_at_least(2), help="views a step")
    parser.add_argument("--rate", type=_at_least(1e-9), help="the highest learning rate")
    parser.add_argument("--seed", type=_at_least(0), help="0 unless given")
    parser.add_argument(
        "--workers",
        type=_at_least(0),
        default=min(usable_cores() - 1, MOST_WORKERS) if DEVICE == "cuda" else 0,
        help="processes that read images and make batches; by default the spare cores beside a GPU, else none",
    )
    return parser


def run_command(arguments: argparse.Namespace, work: Callable[[Run], None]) -> None:
    """Does a command's work in `arguments.out`. A problem with its input ends the process with a message."""
    options = {name: getattr(arguments, name) for name in ("steps", "batch", "rate", "seed", "workers")}
    prepare_process()
    try:
        arguments.out.mkdir(parents=True, exist_ok=True)
        work(Run(arguments.out, {name: value for name, value in options.items() if value is not None}))
    except (InputError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command goes on from the last checkpoint.")


def _at_least(least: float) -> Callable[[str], float]:
    """Returns a parser of numbers of the type of `least`."""

    def number(text: str) -> float:
        value = type(least)(text)
        if not value >= least:
            raise argparse.ArgumentTypeError(f"it must be at least {least}")
        return value

    return number
