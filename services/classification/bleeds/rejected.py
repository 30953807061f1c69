"""Lists the regions that a rule rejected, and points at the candidate in a scan that is almost positive."""

import numpy as np

from services.classification.bleeds.judging import JudgedRegion
from services.classification.bleeds.morphology import density_of
from services.classification.bleeds.rules import OUTSIDE_THE_CAVITY, OWN_SCORE
from shared.bleed_wording import slice_name
from shared.records.base import Record
from shared.records.head_ct import Caliper, Segmentation, Volume
from shared.records.report import Reason, Side

CANDIDATE_MARGIN_MM = 5.0  # between a candidate and the box that is drawn round it


class Rejected(Record):
    """An entry of a report's `details.rejected`."""

    side: Side | None
    key_slice: int  # where it is largest
    key_image: int | None = None  # the PACS's number for that slice
    box: tuple[int, int, int, int]  # x0, y0, x1, y1 in that slice's source pixels
    volume_ml: float
    score: float  # the network's, as a finding's is
    rule: str
    explanation: str


def describe_rejected(judged: JudgedRegion, volume: Volume) -> Rejected:
    """Returns where the region lies, how large it is, and why it is no finding."""
    region = judged.region
    slabs, rows, columns = region.voxels
    section = np.zeros(volume.hu.shape[1:], bool)
    section[rows[slabs == region.key_slab], columns[slabs == region.key_slab]] = True
    down, across = np.nonzero(volume.geometry.as_stored(section))
    key_slice = volume.slice_of_slab(region.key_slab)
    return Rejected(
        side=region.side,
        key_slice=key_slice,
        key_image=volume.image_number(key_slice),
        box=(int(across.min()), int(down.min()), int(across.max()) + 1, int(down.max()) + 1),
        volume_ml=round(region.volume_ml, 2),
        score=region.descriptors["blood_score"],
        rule=str(judged.rule),
        explanation=f"Rejected because {_why_rejected(judged)}.",
    )


def show_candidate(
    rejected: list[JudgedRegion], volume: Volume, segmentation: Segmentation, *, is_borderline: bool
) -> tuple[Reason, Caliper]:
    """Returns why a suspicious scan without findings is no negative, and a box round its best candidate.

    `is_borderline` says that the scan's score is just under the threshold, and not above it.
    """
    what = "blood"
    if rejected:
        best = max(rejected, key=lambda judged: judged.region.descriptors[OWN_SCORE])
        slab, why = best.region.key_slab, _why_rejected(best)
        pixels = np.column_stack(best.region.voxels[1:])[best.region.voxels[0] == slab]
        if _is_fluid(best):
            what = "a low-density collection"
    else:
        slab, why = int(segmentation.slab_scores[:, 0].argmax()), "it is too faint to be outlined"
        pixels = np.array([np.unravel_index(segmentation.blood[slab].argmax(), volume.hu.shape[1:])])
    margin_px = CANDIDATE_MARGIN_MM / np.array(volume.spacing_mm)
    corners = [tuple(corner.tolist()) for corner in (pixels.min(0) - margin_px, pixels.max(0) + margin_px)]
    where = slice_name(volume.slice_of_slab(slab), volume.image_numbers)
    message = f"There may be {what} on {where}. It is not reported, because {why}."
    reason = Reason(code="borderline" if is_borderline else "rejected_candidate", message=message)
    return reason, Caliper(kind="candidate", slab=slab, ends_px=corners, text="Candidate")


def _why_rejected(judged: JudgedRegion) -> str:
    if judged.rule in OUTSIDE_THE_CAVITY:
        return "it lies outside the cranial cavity"
    if judged.is_taught:
        return "readers at this site have rejected regions of its size and place"
    if _is_fluid(judged):
        return "it cannot be told from a wide fluid space"
    return "it is too faint or too small to be called blood"


def _is_fluid(judged: JudgedRegion) -> bool:
    return density_of(judged.region.descriptors) == "hypodense"
