"""Timing functions and commands, and finding peers."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

READROOM = Path(sys.executable).with_name("readroom")
LONG_S = 1  # noise is a small share of a run this long, so it is not repeated


class Run(NamedTuple):
    """The time, memory and standard output of one command."""

    seconds: float
    megabytes: float  # the peak resident memory of the largest process
    output: str


def seconds_of(function: Callable[..., object], *arguments: object) -> float:
    """Returns the seconds that one call takes."""
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def least(measure: Callable[..., float], *arguments: object) -> float:
    """Returns the least of three measurements in seconds, or the first alone if it is long."""
    first = measure(*arguments)
    return first if first > LONG_S else min(first, measure(*arguments), measure(*arguments))


def command(*arguments: object, **environment: object) -> Run:
    """Runs and measures a command. GNU time starts it, since Linux counts a parent's memory in its child's peak."""
    variables = {name: str(value) for name, value in {**os.environ, **environment}.items()}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    started = time.perf_counter()
    done = subprocess.run(["time", "-f", "\n%M", *map(str, arguments)], capture_output=True, text=True, env=variables)
    seconds = time.perf_counter() - started
    if done.returncode:
        raise RuntimeError(f"{arguments} failed:\n{done.stdout}{done.stderr}")
    return Run(seconds, int(done.stderr.split()[-1]) * 1024 / 1e6, done.stdout)


def read_afresh(path: Path, **environment: object) -> Run:
    """Measures `readroom analyze` into a new folder, since it would skip a case that it found done."""
    with tempfile.TemporaryDirectory() as out:
        return command(READROOM, "analyze", path, "--out", out, **environment)


def typical(runs: int, measure: Callable[..., Run], *arguments: object) -> Run:
    """Returns the median time and memory of several runs of a command."""
    seconds, megabytes, outputs = zip(*(measure(*arguments) for _ in range(runs)), strict=True)
    return Run(statistics.median(seconds), statistics.median(megabytes), outputs[-1])


def installed(module: str) -> ModuleType | None:
    """Returns a module, or None if it is not installed."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        return None
