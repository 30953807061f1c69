"""Evaluating a labelled folder of either exam, and laying its figures out as text."""

import sys
from collections import Counter
from pathlib import Path

from rich.console import Console
from rich.progress import track

from services.evaluation import dental, dental_labels, head_ct, head_ct_labels
from services.evaluation.statistics import Figure
from shared.errors import InputError
from shared.models.folder import Models


def evaluate_folder(folder: Path, models: Models) -> list[Figure]:
    """Reads every labelled case of a folder, and returns the figures. Progress is shown on standard error.

    The name of the file of labels says which exam the folder holds.
    """
    console = Console(stderr=True)
    if (folder / head_ct_labels.LABELS_CSV).is_file():
        scans = track(head_ct_labels.read_labels(folder), "Reading", console=console, transient=True)
        return head_ct.figures([head_ct.try_scan(scan, models) for scan in scans])

    images = []
    for subfolder in dental_labels.labelled_folders(folder):
        images += dental_labels.read_labels(subfolder)
    if not images:
        raise InputError(
            f"{folder} has neither {head_ct_labels.LABELS_CSV} (head CT) nor {dental_labels.LABELS_JSON} (dental)"
        )
    if unscored := Counter(label for image in images for label in image.unscored):
        counts = ", ".join(f"{label} ({count})" for label, count in unscored.most_common())
        print(f"These labels are not scored: {counts}.", file=sys.stderr)
    tracked = track(images, "Reading", console=console, transient=True)
    return dental.figures([dental.try_image(image, models) for image in tracked])


def figures_as_text(figures: list[Figure], listed: str = "the worst cases") -> str:
    """Returns an aligned table of the figures and their intervals, followed by the cases that each one lists."""
    width = max(len(figure.name) for figure in figures)
    lines = [f"{'Measure':{width}}    Value  95% interval      Cases"]
    for figure in figures:
        interval = "" if figure.low is None else f"{figure.low:.3f} - {figure.high:.3f}"
        lines.append(f"{figure.name:{width}}  {figure.value:7.3f}  {interval:16}  {figure.count:5}")
    for figure in figures:
        if figure.worst:
            lines.append(f"\n{figure.name}: {listed}")
        for case in figure.worst:
            lines.append("  " + "; ".join(f"{name} {value}" for name, value in case.items() if value))
    return "\n".join(lines)
