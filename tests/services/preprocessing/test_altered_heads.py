"""Heads as surgeons, converters and anonymisers leave them."""

import nibabel
import numpy as np
import pytest
from scipy import ndimage

from services.classification import head_ct as classification
from services.classification.bleeds.coverage import missing_parts
from services.clustering import head_ct as clustering
from services.segmentation import head_ct as segmentation
from services.segmentation.skull import find_anatomy
from shared.models.folder import Models
from shared.phantoms.head_ct import FIELD_MM, Haematoma
from tests.support.changed_scans import nifti_of, unpacked, with_hu
from tests.support.reading import report_on
from tests.support.scans import head, real_series, volume_of
from tests.support.storage_forms import files_of, hu_of


def places_mm(image):
    """How far each pixel lies behind and to the left of the middle of a phantom's slice."""
    steps = (np.arange(image.Rows) - (image.Rows - 1) / 2) * FIELD_MM / image.Rows
    return np.meshgrid(steps, steps, indexing="ij")


def height_mm(image):
    return image.ImagePositionPatient[2]


def test_a_bleed_keeps_its_side_when_the_other_half_of_the_skull_is_removed():
    scan = head(Haematoma(centre_mm=(-13.0, 20.0, 8.0), radii_mm=(9.0, 14.0, 14.0)))
    for image in scan:
        hu, (_, left_mm) = hu_of(image), places_mm(image)
        flap = ndimage.binary_dilation(hu > 90) & (left_mm > 15) & (-25 < height_mm(image) < 55)
        with_hu(image, np.where(flap, 30, hu))
    report = report_on(files_of(scan))
    assert (report.findings[0].side, report.partial) == ("right", False)


def test_slices_that_repeat_the_one_below_are_missing():
    scan = head(None)
    middle = len(scan) // 2
    with_hu(scan[middle + 1], hu_of(scan[middle]))
    assert [gap.code for gap in volume_of(scan).gaps] == ["missing_slices"]


def test_a_run_of_noise_in_the_posterior_fossa_is_damage():
    scan, rng = head(None), np.random.default_rng(0)
    for image in scan[2:11]:
        with_hu(image, rng.uniform(-1024, 3071, (image.Rows, image.Columns)))
    [gap] = volume_of(scan).gaps
    assert gap.message.startswith("Image 3 and 8 more are damaged")


def test_a_cavity_that_appears_all_at_once_is_not_whole():
    volume = volume_of(head(None))
    anatomy = find_anatomy(volume)
    lost = anatomy.replace(cavity_cm2=[0.0] * 11 + anatomy.cavity_cm2[11:])
    assert [reason.message for reason in missing_parts(volume, lost)] == ["The cranial cavity breaks off at image 12."]


def test_a_volume_resampled_to_the_nearest_slice_is_whole():
    nifti = nifti_of(head(None))
    finer = nibabel.Nifti1Image(nifti.get_fdata(dtype="f4").repeat(2, 2), nifti.affine * [1, 1, 0.5, 1])
    assert report_on({"scan.nii": finer.to_bytes()}).outcome == "nothing_detected"


@pytest.mark.parametrize("value", [0, -1024])
def test_a_box_that_is_blacked_out_of_the_brain_is_damage(value):
    scan = head(None)
    image = scan[len(scan) // 2]
    back_mm, left_mm = places_mm(image)
    with_hu(image, np.where((np.abs(back_mm) < 20) & (np.abs(left_mm - 25) < 20), value, hu_of(image)))
    assert [gap.code for gap in volume_of(scan).gaps] == ["unreadable_slices"]


@pytest.mark.parametrize(("off_centre_mm", "outcome"), [(0, "nothing_detected"), (55, "inconclusive")])
def test_a_round_field_of_view_must_hold_the_brain(off_centre_mm, outcome):
    scan = head(None)
    for image in scan:
        back_mm, left_mm = places_mm(image)
        with_hu(image, np.where(np.hypot(back_mm, left_mm - off_centre_mm) < 110, hu_of(image), -1024))
    assert report_on(files_of(scan)).outcome == outcome


def test_a_nifti_with_zeros_round_the_head_is_read():
    scan = head()
    expected = report_on(files_of(scan)).findings[0]
    nifti = nifti_of(scan)
    hu = nifti.get_fdata(dtype="f4")
    hu[hu < -500] = 0
    middle = hu.shape[0] // 2
    hu[middle - 4 : middle + 4, middle - 4 : middle + 4, 0] = -1000  # the pharynx
    [finding] = report_on({"scan.nii": nibabel.Nifti1Image(hu, nifti.affine).to_bytes()}).findings
    assert (finding.side, finding.volume_ml) == (expected.side, pytest.approx(expected.volume_ml, rel=0.1))


def test_the_blurred_skull_of_a_reformat_is_not_taken_for_contrast(real_data):
    scan = unpacked(real_series(real_data / "dicom/head-jpeg-lossless"))
    hu = np.array([hu_of(image) for image in scan])
    cubic = ndimage.zoom(hu[:, ::2, ::2], (5 / (2 * scan[0].PixelSpacing[0]), 1, 1), order=1)
    pitched = ndimage.rotate(cubic, -14, (0, 1), order=1, cval=-1024).astype(np.int16)
    affine = np.diag([*(np.array([-2, -2, 2]) * scan[0].PixelSpacing[0]), 1])
    assert report_on({"scan.nii": nibabel.Nifti1Image(pitched.T, affine).to_bytes()}).outcome != "not_analysed"


@pytest.mark.parametrize("place", ["neck", "scalp"])
def test_what_the_network_takes_for_blood_outside_the_cranial_cavity_is_rejected(place):
    volume = volume_of(head(None, heights_mm=np.arange(-150.0, 80, 5)))
    maps = segmentation.run(volume, Models())
    middle = volume.hu.shape[1] // 2
    slabs = slice(0, 4) if place == "neck" else slice(28, 32)
    if place == "neck":
        maps.blood[slabs, middle - 30 : middle + 30, middle - 30 : middle + 30] = 255
    else:
        scalp = ~ndimage.binary_fill_holes(volume.hu[30] > 300) & ndimage.binary_dilation(
            volume.hu[30] > 0, iterations=6
        )
        volume.hu[slabs, scalp], maps.blood[slabs, scalp] = 65, 255
    maps.slab_scores[slabs] = 0.99
    verdict = classification.run(volume, maps, clustering.run(volume, maps), Models()).verdict
    assert (verdict.outcome, verdict.findings) == ("inconclusive", [])
    assert "outside the cranial cavity" in verdict.reason.message
    assert verdict.details["rejected"][0]["volume_ml"] > 10
