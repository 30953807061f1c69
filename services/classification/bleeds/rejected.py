"""Lists the regions that a rule rejected, so that nothing that was seen is hidden."""

import numpy as np

from services.classification.bleeds.regions import Region
from services.classification.bleeds.wording import rule_in_words
from services.classification.learners.rules import Rule
from shared.records.base import Record
from shared.records.head_ct import Volume
from shared.records.report import Side


class Rejected(Record):
    """An entry of a report's `details.rejected`."""

    side: Side | None
    key_slice: int  # where it is largest
    box: tuple[int, int, int, int]  # x0, y0, x1, y1 in that slice's source pixels
    volume_ml: float
    score: float  # the network's, as a finding's is
    rule: str
    explanation: str


def describe_rejected(region: Region, rule: Rule, volume: Volume) -> Rejected:
    """Returns where the region lies, how large it is, and why it is no finding."""
    slabs, rows, columns = region.voxels
    section = np.zeros(volume.hu.shape[1:], bool)
    section[rows[slabs == region.key_slab], columns[slabs == region.key_slab]] = True
    down, across = np.nonzero(volume.geometry.as_stored(section))
    return Rejected(
        side=region.side,
        key_slice=volume.slice_of_slab(region.key_slab),
        box=(int(across.min()), int(down.min()), int(across.max()) + 1, int(down.max()) + 1),
        volume_ml=round(region.volume_ml, 2),
        score=region.descriptors["blood_score"],
        rule=str(rule),
        explanation=f"Rejected because {rule_in_words(rule)}.",
    )
