"""Writes the page of benchmarks. The page is its own record: what a run does not measure again is kept as it stands."""

import platform
import re
import textwrap
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.figures import Figures
from shared.models.folder import usable_cores

WIDTH = 120
TABLES_FOLDER = "figures"  # beside the page
INTRODUCTION = """\
# Benchmarks

`make benchmarks` writes this page and its tables; run it on an idle Linux machine with GNU `time`.
`python -m benchmarks --help` lists the sections and the options for real images. Peers are timed in the same run, and
kernels are already compiled."""


def write_section(page: Path, titles: Sequence[str], title: str, figures: Figures, machine: str) -> None:
    """Replaces one section of the page, and writes its tables. `titles` gives all the sections, in order."""
    links = []
    for name, table in figures.tables.items():
        table.save(page.parent / TABLES_FOLDER / f"{name}.csv")
        links.append(f"[{name}.csv]({TABLES_FOLDER}/{name}.csv)")
    before = page.read_text(encoding="utf-8") if page.exists() else ""
    bodies = dict(re.findall(r"^## (.+?)\n(.*?)(?=^## |\Z)", before, re.MULTILINE | re.DOTALL))
    bodies[title] = f"{_refill(figures.text)}\n\n{', '.join(links)} ({machine})"
    sections = [f"## {each}\n\n{bodies[each].strip()}" for each in titles if each in bodies]
    page.write_text("\n\n".join([INTRODUCTION, *sections]) + "\n", encoding="utf-8")


def describe_machine() -> str:
    """Returns today's date with this machine's cores, processor and Python version.

    A virtual machine hides the processor's model, so its vector instructions are named too: they speed up the networks.
    """
    about = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.+)", about)
    processor = f"{model[1]} with{'' if 'avx512' in about else 'out'} AVX-512" if model else platform.machine()
    return f"{datetime.now(UTC):%Y-%m-%d}, {usable_cores()}-core {processor}, Python {platform.python_version()}"


def _refill(paragraph: str) -> str:
    return textwrap.fill(" ".join(paragraph.split()), WIDTH, break_long_words=False, break_on_hyphens=False)
