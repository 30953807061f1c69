import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from benchmarks.figures import Figures, Table, format_cell
from benchmarks.page import write_section
from benchmarks.sections import SECTIONS

TITLES = ["Reading, cold", "Reading"]


def figures(seconds):
    return Figures("The\n    method.", {"reading": Table(["Read, s", "Peer"], [[seconds, None]])})


def benchmarks(*arguments):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("cell", "text"),
    [(0.003141, "0.00314"), (1.5, "1.50"), (11300.8, "11,301"), (0.0, "0"), (7, "7"), (None, "not timed")],
)
def test_figures_keep_three_digits(cell, text):
    assert format_cell(cell) == text


def test_a_run_replaces_its_own_section_and_tables_and_keeps_the_others(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("## Retired\n\nIts figures.\n")
    for title, seconds, day in [
        ("Reading", 9.0, "Monday"),
        ("Reading, cold", 3.0, "Tuesday"),
        ("Reading", 1234.5, "Friday"),
    ]:
        write_section(page, TITLES, title, figures(seconds), day)

    assert page.read_text().endswith(
        "## Reading, cold\n\nThe method.\n\n[reading.csv](figures/reading.csv) (Tuesday)\n\n"
        "## Reading\n\nThe method.\n\n[reading.csv](figures/reading.csv) (Friday)\n"
    )
    assert "Retired" not in page.read_text()
    assert (tmp_path / "figures/reading.csv").read_text() == '"Read, s",Peer\n1234,not timed\n'


def test_every_section_has_a_module_and_a_title_of_its_own():
    assert all(find_spec(section.module) for section in SECTIONS.values())
    assert len({section.title for section in SECTIONS.values()}) == len(SECTIONS)


def test_a_section_that_cannot_run_costs_no_other(tmp_path):
    done = benchmarks("classifiers", "regions", "--page", tmp_path / "page.md")
    assert done.returncode == 1
    assert done.stderr.strip().endswith(": classifiers")
    page = (tmp_path / "page.md").read_text()
    assert "(figures/regions.csv)" in page
    assert "\nThinning," in (tmp_path / "figures/regions.csv").read_text()
    assert "## Classifiers" not in page
