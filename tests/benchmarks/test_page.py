import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from benchmarks.figures import Figures, Lead, Limit, shown, table
from benchmarks.page import updated
from benchmarks.sections import SECTIONS

TITLES = ["Reading, cold", "Reading"]


def figures(seconds):
    return Figures(["The\n    method.", table(["s"], [[seconds]])], [Limit(f"At {seconds}", seconds, "s", at_most=2)])


def benchmarks(*arguments):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("cell", "text"),
    [(0.003141, "0.00314"), (1.5, "1.50"), (11300.8, "11,301"), (0.0, "0"), (7, "7"), (None, "not timed")],
)
def test_figures_keep_three_digits(cell, text):
    assert shown(cell) == text


@pytest.mark.parametrize(
    ("target", "ratio", "met"),
    [
        (Lead("time", 2.0, "s", "Peer", 240.0, times=120), 120, "yes"),
        (Lead("time", 2.5, "s", "Peer", 240.0, times=120), 96, "**no**"),
        (Lead("rate", 150.0, "/s", "Peer", 100.0, times=2, more_is_better=True), 1.5, "**no**"),
        (Lead("time", 2.0, "s", "Peer", None, times=120), "", "not judged"),
        (Limit("time", 0.31, "s", at_most=0.3), "", "**no**"),
    ],
)
def test_a_target_is_judged_by_what_was_timed(target, ratio, met):
    assert target.cells()[2::2] == [ratio, met]


def test_a_run_replaces_its_own_section_and_targets_and_keeps_the_others():
    def after(*runs):
        page = "## Retired\n\nIts figures.\n"
        for title, seconds in runs:
            page = updated(page, TITLES, title, figures(seconds), "Today.")
        return page

    page = after(("Reading", 9.0), ("Reading, cold", 3.0), ("Reading", 1.0))
    assert page == after(("Reading, cold", 3.0), ("Reading", 1.0))
    assert page.endswith(
        "| [At 3.0](#reading-cold) | 3.00 s |  |  | 2 s | **no** |\n"
        "| [At 1.0](#reading) | 1.00 s |  |  | 2 s | yes |\n\n"
        "## Reading, cold\n\nThe method.\n\n| s |\n|---|\n| 3.00 |\n\nToday.\n\n"
        "## Reading\n\nThe method.\n\n| s |\n|---|\n| 1.00 |\n\nToday.\n"
    )
    assert "Retired" not in page


def test_every_section_has_a_module_and_a_title_of_its_own():
    assert all(find_spec(section.module) for section in SECTIONS.values())
    assert len({section.title for section in SECTIONS.values()}) == len(SECTIONS)


def test_a_section_that_cannot_run_costs_no_other(tmp_path):
    done = benchmarks("classifiers", "regions", "--page", tmp_path / "page.md")
    assert done.returncode == 1
    assert done.stderr.strip().endswith(": classifiers")
    page = (tmp_path / "page.md").read_text()
    assert "| Thinning | " in page
    assert "## Classifiers" not in page
