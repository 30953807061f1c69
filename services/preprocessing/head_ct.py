"""Turns the chosen series into an upright volume in HU, or declines it with the reason."""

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

DEFAULT_MODELS = Models()
TURNED_BACK_FROM_DEGREES = 50  # the later stages find the midline of a head that is turned by up to 60
BELIEVABLE_DEGREES = 135  # nobody lies further from what the scanner was told; the header is wrong, perhaps mirrored


def run(selection: Selection, originals: Originals, models: Models = DEFAULT_MODELS) -> Volume:
    """Returns the series as an upright volume of slabs. Raises DeclinedError if it is no readable plain head CT."""
    first = selection.images[0]
    try:
        if first.format == "nifti":
            slices = nifti_slices(first, originals)
        else:
            slices = dicom_slices(selection.images, originals)
        volume, outlines = stack_slices(slices, selection.images, models.threads)
        check_hounsfield_units(volume, first)
    except DeclinedError as error:
        if shows_head(first) is False:  # it cannot be read, but nobody is waiting for it either
            raise OtherExamError(error.code, str(error)) from error
        raise
    check_head(volume, outlines, shows_head(first))

    head_pose = find_pose(outlines, volume.thickness_mm, models)
    if not head_pose.is_axial and (axial := _across_another_axis(first, originals, models)):
        slices, volume, outlines, head_pose = axial
    if head_pose.upside_down:
        slices = slices.reversed()
        volume, outlines = stack_slices(slices, selection.images, models.threads)
        head_pose = find_pose(outlines, volume.thickness_mm, models)
    warnings = _check_plain(volume, outlines, head_pose, first)
    check_brain(outlines)

    volume = volume.replace(warnings=[*volume.warnings, *warnings], models=models.version(pose.NETWORK))
    volume = _face_up(volume, head_pose)
    if selection.lost_slices:
        message = f"Files that may be slices of this scan could not be read: {explain(selection.lost_slices)}."
        return volume.replace(gaps=[*volume.gaps, Reason(code="unreadable_slices", message=message)])
    return volume


def warm_up(models: Models) -> None:
    """Opens the pose network, so that the first scan does not wait for it."""
    models.network(pose.NETWORK)


def _across_another_axis(
    image: ImageHeader, originals: Originals, models: Models
) -> tuple[Slices, Volume, Outlines, Pose] | None:
    """Returns a NIfTI volume cut along its true foot-to-head axis, if its header names the wrong one; else None."""
    if image.format != "nifti":
        return None
    for axis_rank in (1, 2):
        with suppress(DeclinedError):
            slices = nifti_slices(image, originals, axis_rank)
            volume, outlines = stack_slices(slices, [image], models.threads)
            head_pose = find_pose(outlines, volume.thickness_mm, models)
            if head_pose.is_axial:
                return slices, volume, outlines, head_pose
    return None


def _check_plain(volume: Volume, outlines: Outlines, head_pose: Pose, first: ImageHeader) -> list[str]:
    """Returns any warning about contrast, and raises DeclinedError for a contrast scan.

    A site's rule decides first, then the pixels, and the tags only where those leave it open.
    """
    by_rule, by_tags = contrast_by_site_rule(first), has_contrast(first)
    if by_rule is False:
        return []
    enhancement = find_enhancement(volume, outlines, head_pose.turn_degrees)
    if by_rule or enhancement.present or (enhancement.present is None and by_tags):
        evidence = enhancement.evidence if enhancement.present else "it is labelled so"
        raise DeclinedError(
            "contrast", f"This is a contrast series ({evidence}), in which enhancement looks like blood."
        )
    if by_tags:
        return [f"The series is labelled as a contrast scan, but {enhancement.evidence}. It was read as a plain one."]
    if enhancement.present is None and by_tags is None:
        return ["Neither the files nor the pixels show whether contrast was given. It was read as a plain scan."]
    return []


def _face_up(volume: Volume, head_pose: Pose) -> Volume:
    """Returns the volume turned by quarters until the face is up, without sides if they cannot be trusted."""
    from_header = _degrees_from_header(volume, head_pose.turn_degrees)
    if not head_pose.is_axial:
        doubt = Reason(code="not_axial", message="The slices do not look axial, though the header calls them so.")
        volume = _without_sides(volume.replace(gaps=[*volume.gaps, doubt]), "The head's front could not be found")
    elif not head_pose.front_is_known:
        volume = _without_sides(
            volume, "The head seems not to lie face up, and its front could not be told from its back"
        )
    elif from_header > BELIEVABLE_DEGREES:
        cause = f"The head lies {from_header:.0f} degrees from what the header says, so the header may be mirrored too"
        volume = _without_sides(volume, cause)
    if abs(head_pose.turn_degrees) < TURNED_BACK_FROM_DEGREES:
        return volume
    turns = round(head_pose.turn_degrees / 90) % 4
    hu = np.ascontiguousarray(np.rot90(volume.hu, turns, axes=(1, 2)))
    return volume.replace(hu=hu, geometry=volume.geometry.replace(quarter_turns=turns))


def _degrees_from_header(volume: Volume, turn_degrees: float) -> float:
    """Returns the angle of the one rotation that takes the header's left, back and head to the anatomy's."""
    across, down, up = volume.geometry.upright_axes
    cos, sin = np.cos(np.radians(turn_degrees)), np.sin(np.radians(turn_degrees))
    trace = np.trace([cos * across + sin * down, cos * down - sin * across, up])
    return float(np.degrees(np.arccos(np.clip((trace - 1) / 2, -1, 1))))


def _without_sides(volume: Volume, cause: str) -> Volume:
    return volume.replace(sides_known=False, warnings=[*volume.warnings, f"{cause}. No side is given."])
