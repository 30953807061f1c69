"""Fit the tree that tells implants: `python -m training.dental.implants DATA/dental FOLDER`.

FOLDER holds the exported networks and receives the tree. `implants.json` lists a model-labelled sample of training and
tuning radiographs, each with an x and y inside every implant that shows as a dense bar.
"""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from services.classification.learners.id3 import ID3
from services.classification.teeth.implants import DESCRIPTORS, IMPLANT, IMPLANTS_FILE, dense_bars
from services.clustering import dental as clustering
from services.pipeline.reading import readings_of
from services.preprocessing import dental as preprocessing
from services.segmentation import dental as segmentation
from shared.models.folder import Models
from shared.records.dental import Mouth, Outlines, Position, Radiograph

LABELS = Path(__file__).with_suffix(".json")
SAME_BAR_PX = 8  # in the source, between a label and a bar's centre
FEWEST_IN_A_LEAF = 4
DEEPEST = 5

Read = tuple[Radiograph, Mouth, Outlines]


def fit_tree(sample: Iterable[tuple[Read, list[Position]]]) -> ID3:
    """Returns the tree for the bars of these radiographs, each of which comes with its implants' positions."""
    rows, labels = [], []
    for (radiograph, mouth, outlines), implants in sample:
        for bar in dense_bars(radiograph, mouth, outlines):
            centre = radiograph.source_points(mouth.radiograph_points([bar.centre]))
            is_implant = (np.linalg.norm(np.reshape(implants, (-1, 2)) - centre, axis=1) < SAME_BAR_PX).any()
            rows.append(bar.descriptors)
            labels.append(IMPLANT if is_implant else "other")
    return ID3(DESCRIPTORS, max_depth=DEEPEST, min_cases=FEWEST_IN_A_LEAF).fit(rows, labels)


def _read(path: Path, models: Models) -> Read:
    [reading] = readings_of([str(path)])
    radiograph = preprocessing.run(reading.case.selection, reading.originals, models)
    mouth = segmentation.run(radiograph, models)
    return radiograph, mouth, clustering.run(mouth)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    tree = fit_tree(
        (_read(arguments.data / f"{name}.webp", Models(arguments.folder)), implants)
        for name, implants in json.loads(LABELS.read_bytes()).items()
    )
    (arguments.folder / IMPLANTS_FILE).write_text(tree.to_json() + "\n")
