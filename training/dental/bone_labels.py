"""The model-labelled sites in `bone_labels.csv`, and how to find each in a read of its radiograph.

A language model read the levels of the junction, crest and apex off enlarged crops with a ruler, without sight of any
measurement. Each is stored as a point on the tooth's axis, in the source's pixels; a site that it could not read has
none. `side` is the tooth's side in the picture. Teeth were drawn at random from those that the product numbered:

- `development`: both sites of 406 teeth of training and tuning patients, less the teeth with no readable site. 169
  are from 26 radiographs with much bone loss, and 120 had been called severe by an earlier network.
- `any_mouth`: one site of each tooth, from all 109 adult panoramics of test patients, until 50 were readable.
- `diseased_mouth`: the same, until 100 were readable, from the 12 of those that showed bone loss at a glance.
- `worse_site`: the worse site of 40 of the 253 teeth that the shipped network calls severe in those 109 panoramics,
  shuffled with that of 20 other teeth. It tells how many findings are right.
"""

import csv
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from services.classification import dental as classification
from services.classification.teeth.bone_loss import share_of_root
from services.classification.teeth.bone_sites import Site, sites_of
from services.classification.teeth.shapes import tooth_shapes
from services.clustering import dental as clustering
from services.pipeline.reading import readings_of
from services.preprocessing import dental as preprocessing
from services.segmentation import dental as segmentation
from shared.models.folder import Models
from shared.records.dental import Mouth, Outlines, Radiograph

LABELS = Path(__file__).with_suffix(".csv")
LANDMARKS = ("junction", "crest", "apex")
TEST_SAMPLES = ("any_mouth", "diseased_mouth")
FINDINGS_SAMPLE = "worse_site"


@dataclass(frozen=True)
class Label:
    """One site's landmarks."""

    sample: str
    rightwards: bool
    points: np.ndarray  # (LANDMARKS, 2): x and y in the source's pixels

    @property
    def share_of_root(self) -> float:
        """Returns the labelled loss."""
        junction, _, apex = self.points
        return share_of_root(*(self.points @ (apex - junction)).tolist())

    def mirrored(self, columns: int) -> "Label":
        """Returns the label of the same site in the mirrored picture."""
        return Label(self.sample, not self.rightwards, self.points * (-1, 1) + (columns, 0))


@dataclass(frozen=True)
class Read:
    """A panoramic as the product reads it, with the sites that it would measure."""

    radiograph: Radiograph
    mouth: Mouth
    outlines: Outlines
    sites: list[Site]

    def on_grid(self, points: np.ndarray) -> np.ndarray:
        """Returns points in the source's pixels as points on the mouth's grid."""
        start, end = np.reshape(self.mouth.box, (2, 2))
        return (self.radiograph.upright_points(points) - start) * self.mouth.grey.shape[::-1] / (end - start)

    def site_of(self, label: Label) -> Site | None:
        """Returns the labelled site, if the product has it. It goes by the place, since a number may be wrong."""
        x, y = self.on_grid(label.points)[0].astype(int)
        owner = self.mouth.territories[y : y + 1, x : x + 1].max(initial=0)  # 0 outside the grid too
        matching = (site for site in self.sites if site.tooth + 1 == owner and site.rightwards == label.rightwards)
        return next(matching, None)


def labels_of(samples: Collection[str]) -> dict[str, list[Label]]:
    """Returns the readable sites of these samples, by the radiograph's set and name."""
    labels = defaultdict(list)
    for row in csv.DictReader(LABELS.read_text().splitlines()):
        if row["sample"] in samples and row["crest_x"]:
            points = np.array([[float(row[f"{landmark}_{axis}"]) for axis in "xy"] for landmark in LANDMARKS])
            labels[row["radiograph"]].append(Label(row["sample"], row["side"] == "right", points))
    return dict(labels)


def read_panoramic(path: Path, models: Models) -> Read:
    """Returns the read of a picture, by the product's own stages."""
    [reading] = readings_of([str(path)])
    radiograph = preprocessing.run(reading.case.selection, reading.originals, models)
    mouth = segmentation.run(radiograph, models)
    outlines = clustering.run(mouth)
    read = classification.run(radiograph, mouth, outlines, models)
    return Read(
        radiograph, mouth, outlines, sites_of(tooth_shapes(outlines.teeth), read.numbers, read.verdict.findings)
    )
