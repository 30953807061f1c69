"""The chosen series to an upright volume in HU, or the reason why it is not read."""

from contextlib import suppress

import numpy as np

from services.preprocessing import pose
from services.preprocessing.body_part import check_head
from services.preprocessing.ct_slices import Slices, dicom_slices
from services.preprocessing.enhancement import find_enhancement
from services.preprocessing.hounsfield import check_brain, check_hounsfield_units
from services.preprocessing.nifti_slices import nifti_slices
from services.preprocessing.outlines import Outlines
from services.preprocessing.pose import Pose, find_pose
from services.preprocessing.stacking import stack_slices
from shared.errors import DeclinedError, OtherExamError
from shared.imaging.protocols import contrast_by_site_rule, has_contrast, shows_head
from shared.intake.files import explain
from shared.models.folder import Models
from shared.records.head_ct import Volume
from shared.records.images import ImageHeader, Originals, Selection
from shared.records.report import Reason

ON_EVERY_CORE = Models()
TURNED_BACK_FROM_DEGREES = 50  # the later stages find the midline of a head that is turned by up to 60
BELIEVABLE_DEGREES = 135  # nobody lies further from what the scanner was told; the header is wrong, perhaps mirrored


def run(selection: Selection, originals: Originals, models: Models = ON_EVERY_CORE) -> Volume:
    first = selection.images[0]
    try:
        slices = (
            nifti_slices(first, originals) if first.format == "nifti" else dicom_slices(selection.images, originals)
        )
        volume, outlines = stack_slices(slices, selection.images, models.threads)
        check_hounsfield_units(volume, first)
    except DeclinedError as error:
        if shows_head(first) is False:  # it cannot be read, but nobody is waiting for it either
            raise OtherExamError(error.code, str(error)) from error
        raise
    check_head(volume, outlines, shows_head(first))

    lying = find_pose(outlines, volume.thickness_mm, models)
    if not lying.is_axial and (axial := _across_another_axis(first, originals, models)):
        slices, volume, outlines, lying = axial
    if lying.upside_down:
        slices = slices.reversed()
        volume, outlines = stack_slices(slices, selection.images, models.threads)
        lying = find_pose(outlines, volume.thickness_mm, models)
    warnings = _check_plain(volume, outlines, lying, first)
    check_brain(outlines)

    volume = _face_up(
        volume.replace(warnings=[*volume.warnings, *warnings], models=models.version(pose.NETWORK)), lying
    )
    if selection.lost_slices:
        message = f"Files that may be slices of this scan could not be read: {explain(selection.lost_slices)}."
        return volume.replace(gaps=[*volume.gaps, Reason(code="unreadable_slices", message=message)])
    return volume


def warm_up(models: Models) -> None:
    models.network(pose.NETWORK)


def _across_another_axis(
    image: ImageHeader, originals: Originals, models: Models
) -> tuple[Slices, Volume, Outlines, Pose] | None:
    """A NIfTI volume whose header names the wrong axis as foot-to-head can be cut along the right one."""
    for axis_rank in (1, 2) if image.format == "nifti" else ():
        with suppress(DeclinedError):
            slices = nifti_slices(image, originals, axis_rank)
            volume, outlines = stack_slices(slices, [image], models.threads)
            if (lying := find_pose(outlines, volume.thickness_mm, models)).is_axial:
                return slices, volume, outlines, lying
    return None


def _check_plain(volume: Volume, outlines: Outlines, lying: Pose, first: ImageHeader) -> list[str]:
    """Raise DeclinedError for a contrast scan, else return any warning. A site's rule decides first, then the pixels,
    and the tags only where those leave it open."""
    by_rule, by_tags = contrast_by_site_rule(first), has_contrast(first)
    if by_rule is False:
        return []
    seen = find_enhancement(volume, outlines, lying.turn_degrees)
    if by_rule or seen.present or (seen.present is None and by_tags):
        evidence = seen.evidence if seen.present else "it is labelled so"
        raise DeclinedError(
            "contrast", f"This is a contrast series ({evidence}), in which enhancement looks like blood."
        )
    if by_tags:
        return [f"The series is labelled as a contrast scan, but {seen.evidence}. It was read as a plain one."]
    if seen.present is None and by_tags is None:
        return ["Neither the files nor the pixels show whether contrast was given. It was read as a plain scan."]
    return []


def _face_up(volume: Volume, lying: Pose) -> Volume:
    """Turn the volume by quarters until the face is up, and withhold the sides if they cannot be trusted."""
    from_header = _degrees_from_header(volume, lying.turn_degrees)
    if not lying.is_axial:
        doubt = Reason(code="not_axial", message="The slices do not look axial, though the header calls them so.")
        volume = _without_sides(volume.replace(gaps=[*volume.gaps, doubt]), "The head's front could not be found")
    elif not lying.front_is_known:
        volume = _without_sides(
            volume, "The head seems not to lie face up, and its front could not be told from its back"
        )
    elif from_header > BELIEVABLE_DEGREES:
        cause = f"The head lies {from_header:.0f} degrees from what the header says, so the header may be mirrored too"
        volume = _without_sides(volume, cause)
    if abs(lying.turn_degrees) < TURNED_BACK_FROM_DEGREES:
        return volume
    turns = round(lying.turn_degrees / 90) % 4
    hu = np.ascontiguousarray(np.rot90(volume.hu, turns, axes=(1, 2)))
    return volume.replace(hu=hu, geometry=volume.geometry.replace(quarter_turns=turns))


def _degrees_from_header(volume: Volume, turn_degrees: float) -> float:
    """The angle of the one rotation that takes the header's left, back and head to the anatomy's."""
    across, down, up = volume.geometry.upright_axes
    cos, sin = np.cos(np.radians(turn_degrees)), np.sin(np.radians(turn_degrees))
    trace = np.trace([cos * across + sin * down, cos * down - sin * across, up])
    return float(np.degrees(np.arccos(np.clip((trace - 1) / 2, -1, 1))))


def _without_sides(volume: Volume, cause: str) -> Volume:
    return volume.replace(sides_known=False, warnings=[*volume.warnings, f"{cause}. No side is given."])
