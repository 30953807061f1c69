"""Whether a volume's values are the Hounsfield units of a plain CT, judged from the values themselves."""

import numpy as np
from numpy.typing import NDArray

from services.preprocessing.outlines import Outlines
from shared.errors import DeclinedError, OtherExamError
from shared.imaging.ct_frames import AIR_HU, LIKE_AIR_HU, SOME_AIR
from shared.imaging.sections import BONE_MIN_HU
from shared.records.head_ct import Volume
from shared.records.images import ImageHeader

# The upper quartile lies in grey matter even beside large ventricles. In 131 real heads it was 24 to 55 HU.
BRAIN_QUARTILE_HU = (17, 57)
BRAIN_MEDIAN_HU = 50
DENSEST_BLOOD_HU = 100
LEAST_BRAIN_SPREAD_HU = 4  # from fluid to cortex; the least in those heads was 14
LEAST_MEASURED_BRAIN_CM2 = 50
LARGEST_WALLED_FACE_CM2 = 75  # bone walls in the nose and the throat too


def check_hounsfield_units(volume: Volume, first: ImageHeader) -> None:
    """Raises DeclinedError unless the values show air near -1000, soft tissue near 0, and bone."""
    sample = volume.hu[:, ::4, ::4]
    measured = (sample != AIR_HU).any(2, keepdims=True)  # a row of one value has been made air, whatever that was
    air = not measured.any() or np.mean((sample < LIKE_AIR_HU) & measured) > SOME_AIR * measured.mean()
    body = sample[sample > -500]
    if first.format == "dicom" and not first.has_rescale:  # then negative padding is no proof of air
        air &= np.mean((sample > AIR_HU) & (sample < -200)) > SOME_AIR / 10
    if len(sample) > 1 and body.size:
        _check_for_skull(body, first.name)
    if air and (body.size < 0.1 * sample.size or np.mean((body > -150) & (body < 150)) > 0.03):
        return
    message = f"{first.name}: its values are not Hounsfield units, which put air near -1000 and soft tissue near 0."
    if first.format == "nifti":
        raise OtherExamError("no_hu", f"{message} It may be an MR image, or a windowed CT.")
    raise DeclinedError("no_hu", f"{message} Check Rescale Slope and Rescale Intercept.")


def _check_for_skull(body: NDArray[np.int16], name: str) -> None:
    """Raises DeclinedError for brain without bone: stripped of its skull, or cut off at the top of a window."""
    tissue = body[(body != 0) & (body != body.min())]  # tools fill what they strip with air, zero or the least value
    if not tissue.size or not 15 < np.median(tissue) < 100:
        return
    highest = tissue.max()
    if highest <= BONE_MIN_HU and np.mean(tissue == highest) > 0.02:
        raise DeclinedError("no_hu", f"{name}: its values are cut off at {highest} HU, so it shows no bone.")
    lacks_bone_and_fat = np.mean((tissue < -20) | (tissue > BONE_MIN_HU + 100)) < 0.01
    measures_like_brain = np.median(tissue) < BRAIN_MEDIAN_HU and np.percentile(tissue, 95) < DENSEST_BLOOD_HU
    if lacks_bone_and_fat and measures_like_brain:  # an MR image of eight bits has brighter tissue
        message = (
            f"{name}: it is skull-stripped, which also removes blood along the skull. Give the scan as it was made."
        )
        raise DeclinedError("no_skull", message)


def check_brain(outlines: Outlines) -> None:
    """Raises DeclinedError if the skull holds something other than brain as a plain CT shows it."""
    area_cm2 = outlines.brain_cm2
    is_wide = area_cm2 > max(LEAST_MEASURED_BRAIN_CM2, 0.6 * area_cm2.max())
    is_no_face = (area_cm2 > LARGEST_WALLED_FACE_CM2) | (area_cm2 > 0.55 * outlines.body_cm2)
    hu = outlines.sections.hu[outlines.brain & (is_wide & is_no_face)[:, None, None]]
    if not hu.size:
        return
    low, median, upper_quartile, high = np.percentile(hu, (2, 50, 75, 98))
    if not BRAIN_QUARTILE_HU[0] <= upper_quartile <= BRAIN_QUARTILE_HU[1] or median > BRAIN_MEDIAN_HU:
        raise not_brain(f"measures {median:.0f} where a plain CT has 20 to 45 HU")
    if high - low < LEAST_BRAIN_SPREAD_HU:
        raise not_brain("is of one density throughout")


def not_brain(cause: str) -> DeclinedError:
    """Returns the refusal for a head whose brain is as `cause` says."""
    return DeclinedError(
        "not_plain_ct",
        f"The brain {cause}. The series may be a computed map, such as of iodine, or have a wrong Rescale Intercept.",
    )
