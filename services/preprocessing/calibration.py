"""Reads whether a radiograph's pixel spacing holds in the patient, by DICOM's Basic Pixel Spacing Calibration Macro."""

from contextlib import suppress

from pydicom import Dataset

PLAUSIBLE_SPACING_MM = (0.02, 0.6)  # of a panoramic; some software writes 1 for a spacing that it does not know
LEAST_MAGNIFICATION = 1.05  # two spacings that are nearer to each other than this differ by rounding


def calibrated_spacing_mm(dataset: Dataset) -> tuple[float, float] | None:
    """Returns the spacing between rows and between columns in the patient, or None if the tags do not establish it.

    The spacing at the detector does not serve: a panoramic enlarges the teeth by about a quarter.
    """
    with suppress(Exception):  # pydicom raises many kinds for a malformed tag
        between_rows, between_columns = spacing = _in_patient(dataset)
        if all(PLAUSIBLE_SPACING_MM[0] <= step <= PLAUSIBLE_SPACING_MM[1] for step in spacing):
            return between_rows, between_columns
    return None


def _in_patient(dataset: Dataset) -> list[float]:
    stated, at_detector = (list(map(float, dataset.get(tag) or [])) for tag in ("PixelSpacing", "ImagerPixelSpacing"))
    # A stated spacing that is coarser than the detector's belongs to a reduced picture, and corrects nothing.
    is_corrected = at_detector and stated and at_detector[0] >= LEAST_MAGNIFICATION * stated[0]
    if stated and (dataset.get("PixelSpacingCalibrationType") or is_corrected):
        return stated
    magnification = float(dataset.get("EstimatedRadiographicMagnificationFactor") or 1)
    is_resampled = at_detector and stated and stated[0] >= LEAST_MAGNIFICATION * at_detector[0] > 0
    return [step / magnification for step in at_detector] if magnification > 1 and not is_resampled else []
