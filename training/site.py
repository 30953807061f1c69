"""What adapting to a site has in common for every exam: its command line, its splits and its comparison."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from services.evaluation.statistics import Figure
from shared.models.folder import Models
from training.command_line import Run, parser_for, run_command
from training.patients import deal

Case = TypeVar("Case")

TEST_SHARE = TUNE_SHARE = 0.2  # of the patients
SITE_STEPS = 1000
SITE_RATE = 2e-4


def split_cases(patients: Mapping[str, Sequence[Case]], diseased: Collection[str]) -> dict[str, list[Case]]:
    """Returns the patients' cases by split. The diseased patients and the others are each dealt out alike."""
    splits = defaultdict(list)
    for group in (diseased, patients.keys() - diseased):
        for patient, split in deal(group, TEST_SHARE, TUNE_SHARE).items():
            splits[split] += patients[patient]
    return splits


def models_folder(run: Run) -> Path:
    """Returns the folder that receives the adapted models, and makes it if need be."""
    folder = run.out / "models"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def compare(run: Run, tested_on: str, measure: Callable[[Models], list[Figure]]) -> None:
    """Prints the shipped and the adapted models' figures side by side, and writes them to `comparison.md`."""
    folder = models_folder(run)
    before = {figure.name: figure for figure in measure(Models())}
    after = {figure.name: figure for figure in measure(Models(folder))}
    rows = [f"| {name} | {_cell(before.get(name))} | {_cell(after.get(name))} |" for name in before | after]
    table = "\n".join([f"| On {tested_on} kept apart | Shipped | Adapted |", "|---|---|---|", *rows])
    (run.out / "comparison.md").write_text(table + "\n", encoding="utf-8")
    print(f"{table}\nIf the adapted models do better, set READROOM_MODEL_DIR to {folder.resolve()}")


def _cell(figure: Figure | None) -> str:
    if figure is None:
        return ""
    if figure.low is None:
        return f"{figure.value:.3f}"
    return f"{figure.value:.3f} ({figure.low:.3f} to {figure.high:.3f})"


def site_command(adapt: Callable[[Path, Run], None], description: str, program: str) -> None:
    """Runs an exam's `adapt` on the folders that the command line names."""
    parser = parser_for(description, program)
    parser.add_argument("labelled", type=Path, help="the site's labelled images")
    parser.add_argument("out", type=Path, help="receives `models`, for READROOM_MODEL_DIR, and `comparison.md`")
    arguments = parser.parse_args()
    run_command(arguments, lambda run: adapt(arguments.labelled, run))
