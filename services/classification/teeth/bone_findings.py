"""Reports the bone loss of a panoramic: a measurement at every site, and a finding for each tooth that lost much."""

from collections import Counter
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from services.classification.teeth.assessment import Assessment
from services.classification.teeth.bone_loss import SEVERE_LOSS, BoneLoss, measure_bone_loss
from services.classification.teeth.bone_sites import NOT_WHOLE_AND_ERUPTED, sites_of
from shared.imaging.polygons import outline_of
from shared.models.folder import Models
from shared.records.dental import BoneLevelMeasurement, BoneLossMeasurement, side_of

USUAL_ERROR = 0.05  # as a share of the root; a loss this far past the limit adds one logit to the score


def judge_bone(assessment: Assessment, teeth: NDArray[np.uint8], models: Models) -> None:
    """Adds the bone's measurements and findings. The other findings must be there, since they rule teeth out."""
    sites = sites_of(assessment.shapes, assessment.numbers, assessment.findings)
    losses = measure_bone_loss(sites, assessment.mouth.grey, teeth, models)
    if not losses:
        assessment.not_assessed["bone_loss"] = "the crest could not be made out beside any tooth"
    elif unmeasured := _unmeasured_teeth(assessment, losses):
        assessment.warnings.append(
            f"Bone loss is not ruled out at {unmeasured} of the teeth, which could not be measured on both sides."
        )
    losses.sort(key=lambda loss: loss.site.number)
    for number, group in groupby(losses, key=lambda loss: loss.site.number):
        of_tooth = list(group)
        level = 1 - float(np.mean([loss.crest for loss in of_tooth]))
        assessment.measurements.append(BoneLevelMeasurement(tooth=number, value=round(level, 2)))
        assessment.measurements += [_measurement(assessment, loss) for loss in of_tooth]
        worst = max(of_tooth, key=lambda loss: loss.share_of_root)
        if assessment.score("bone_loss", _score(worst)):
            severe = [loss for loss in of_tooth if loss.share_of_root >= SEVERE_LOSS]
            _add_finding(assessment, worst, _bare_root(severe, teeth))


def _unmeasured_teeth(assessment: Assessment, losses: list[BoneLoss]) -> int:
    """Returns how many teeth lack a site's measurement, apart from those reported as buried or broken."""
    measured_sides = Counter(loss.site.tooth for loss in losses)
    reported = [finding.tooth for finding in assessment.findings if finding.label in NOT_WHOLE_AND_ERUPTED]
    lacking = [measured_sides[tooth] < 2 and number not in reported for tooth, number in enumerate(assessment.numbers)]
    return max(sum(lacking) - reported.count(None), 0)


def _score(loss: BoneLoss) -> float:
    return float(expit((loss.share_of_root - SEVERE_LOSS) / USUAL_ERROR))


def _measurement(assessment: Assessment, loss: BoneLoss) -> BoneLossMeasurement:
    loss_mm = None
    if spacing_mm := assessment.radiograph.calibrated_spacing_mm:
        ends = loss.site.points([loss.junction, max(loss.crest, loss.junction)])
        junction, crest = assessment.radiograph.source_points(assessment.mouth.radiograph_points(ends))
        loss_mm = round(float(np.linalg.norm((crest - junction) * spacing_mm[::-1])), 1)
    return BoneLossMeasurement(
        tooth=loss.site.number, surface=loss.site.surface, value=round(loss.share_of_root, 2), loss_mm=loss_mm
    )


def _bare_root(losses: list[BoneLoss], teeth: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Returns the pixels of one tooth that lie between the junction and the crest, on the sides of these sites."""
    rows, columns = np.nonzero(teeth == losses[0].site.tooth + 1)
    points = np.column_stack([columns, rows])
    bare = np.zeros(teeth.shape, bool)
    for loss in losses:
        levels = loss.site.levels(points)
        is_bare = (loss.junction <= levels) & (levels <= loss.crest) & loss.site.is_on_its_side(points)
        bare[rows[is_bare], columns[is_bare]] = True
    return bare


def _add_finding(assessment: Assessment, loss: BoneLoss, bare_root: NDArray[np.bool_]) -> None:
    site, measured = loss.site, _measurement(assessment, loss)
    length = "" if measured.loss_mm is None else f" ({measured.loss_mm:.0f} mm)"
    assessment.add(
        "bone_loss",
        _score(loss),
        site.number,
        side_of(site.number),
        site.shape.box,
        explanation=(
            f"Bone loss: on the {site.surface} side, about {measured.value:.0%} of the root's length{length} lies"
            " between the enamel junction and the crest. A third or more is reported."
        ),
        surface=site.surface,
        share_of_root=measured.value,
        loss_mm=measured.loss_mm,
        outline=assessment.in_source(outline_of(bare_root)) if bare_root.any() else [],
    )
