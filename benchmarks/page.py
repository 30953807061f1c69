"""The page of figures. It is its own record: what a run does not measure again is kept as it stands."""

import platform
import re
import textwrap
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.figures import Figures, row, table
from shared.models.folder import usable_cores

WIDTH = 120
INTRODUCTION = """\
# Benchmarks

One command measures everything on this page, and writes it. Run it on an otherwise idle Linux machine with GNU `time`.

```
make benchmarks                       # installs the `test` and `benchmarks` extras, then runs the next line
python -m benchmarks                  # all but the slow sections, on drawn images
python -m benchmarks fuzzy regions    # these sections; the others' figures stay
python -m benchmarks --help           # the sections, and the options for real images and BLAST-CT
```

A peer is timed in the same run as Readroom. One that is not installed is "not timed". Unless a section says otherwise,
kernels and bytecode are already compiled. The fault runs are in [Operating](operating.md).

## Targets

The ratio is how many times as good as the peer's our figure is. Each measure links to its method."""
TARGET_COLUMNS = ("Measure", "Readroom", "Peer", "Ratio", "Target", "Met")


def updated(page: str, titles: Sequence[str], title: str, figures: Figures, footer: str) -> str:
    """The page with one section replaced. `titles` gives the sections there are, in order."""
    bodies = dict(re.findall(r"^## (.+?)\n(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL))
    kept = bodies.get("Targets", "").splitlines()
    targets = {each: [line for line in kept if f"]({_anchor(each)}) |" in line] for each in titles}
    targets[title] = [row([f"[{target.measure}]({_anchor(title)})", *target.cells()]) for target in figures.targets]
    bodies[title] = "\n\n".join(map(_filled, [*figures.blocks, footer]))
    summary = "\n".join([table(TARGET_COLUMNS, []), *(line for each in titles for line in targets[each])])
    sections = [f"## {each}\n\n{bodies[each].strip()}" for each in titles if each in bodies]
    return "\n\n".join([INTRODUCTION, summary, *sections]) + "\n"


def with_section(page: str, title: str, figures: Figures, footer: str) -> str:
    """A page that is otherwise written by hand, with what is under one of its headings replaced."""
    before, _, rest = page.partition(f"## {title}\n")
    after = re.search(r"^## .*", rest, re.MULTILINE | re.DOTALL)
    body = "\n\n".join(map(_filled, [f"## {title}", *figures.blocks, footer]))
    return f"{before}{body}\n" + (f"\n{after[0]}" if after else "")


def provenance(section: str) -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return (
        f"`python -m benchmarks {section}`, {datetime.now(UTC):%Y-%m-%d}. Cores: {usable_cores()}, "
        f"{model[1] if model else platform.machine()}. Python {platform.python_version()}."
    )


def _anchor(title: str) -> str:
    return "#" + re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def _filled(block: str) -> str:
    if block.startswith(("|", "```", "- ")):
        return block
    return textwrap.fill(" ".join(block.split()), WIDTH, break_long_words=False, break_on_hyphens=False)
