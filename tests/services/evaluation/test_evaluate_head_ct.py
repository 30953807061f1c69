import json

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from services.classification.bleeds.measurement_errors import MeasurementErrors
from services.cli.main import app
from services.evaluation.head_ct import try_scan
from services.evaluation.head_ct_labels import read_labels
from services.evaluation.head_ct_sizes import compare_sizes
from services.evaluation.statistics import auc, calibration_error, share
from shared.errors import InputError
from shared.models.folder import Models
from shared.phantoms.head_ct import Collection, Head, inside_collection_mm
from tests.support.scans import head, save, volume_of
from training.head_ct.measurement_errors import fit_errors


def evaluate(folder):
    result = CliRunner().invoke(app, ["evaluate", str(folder), "--json"], catch_exceptions=False)
    return {figure["name"]: figure for figure in json.loads(result.stdout)}


def test_figures_of_a_folder_with_a_hit_a_normal_and_an_unreadable_bleed(tmp_path):
    scan = head()[13:20]
    save(scan, tmp_path / "bleed")
    save(head(None)[13:16], tmp_path / "normal")
    (tmp_path / "broken.dcm").write_text("?")
    hu = np.array([image.pixel_array for image in scan]).T.astype(int) - 1024
    truth = np.zeros(hu.shape, np.uint8)
    truth[135:185, 95:150] = hu[135:185, 95:150] > 46
    mask = nibabel.Nifti1Image(truth, np.diag([-0.9375, -0.9375, 5, 1]))
    nibabel.save(nibabel.as_closest_canonical(mask), tmp_path / "truth.nii.gz")  # flipped, as editors save it
    (tmp_path / "labels.csv").write_text(
        "\ufeffFile;Any;Mask\r\nbleed;1;truth.nii.gz\r\nnormal;no;\r\nbroken.dcm;1;\r\n"
    )

    figures = evaluate(tmp_path)
    assert figures["Sensitivity (suspected)"]["value"] == 0.5
    assert figures["Specificity (not suspected)"]["value"] == 1
    assert figures["Normal scans with nothing_detected"]["value"] == 0  # it is partial
    assert figures["Dice per bleeding scan"]["value"] > 0.85
    assert figures["False alarms per 100 normal scans"]["value"] == 0
    assert figures["False alarms per 100 normal scans"]["high"] == pytest.approx(79.3, abs=0.1)
    assert 1 / 3 <= figures["Brier score"]["value"] < 0.4  # the unreadable bleed scores 0
    assert figures["Reported lesion volume: mean error, mL"]["value"] < 1.5
    [missed] = figures["Sensitivity (suspected)"]["worst"]
    assert (missed["file"], missed["outcome"]) == (str(tmp_path / "broken.dcm"), "not_analysed")


def test_a_sites_errors_are_fitted_and_then_stated(tmp_path):
    scan = head(None, (-2.5, 2.5), head=Head(collection=Collection(12, reach_degrees=35)))
    save(scan, tmp_path / "scan")
    steps = (np.arange(256) - 127.5) * 0.9375
    points = steps[:, None, None], steps[:, None], np.array([-2.5, 2.5])
    thinner = inside_collection_mm(points, Collection(7, reach_degrees=35)) > 0
    nibabel.save(
        nibabel.Nifti1Image(thinner.astype(np.uint8), np.diag([-0.9375, -0.9375, 5, 1])), tmp_path / "mask.nii"
    )
    for patient in "abcd":
        (tmp_path / patient).symlink_to(tmp_path / "scan")
    (tmp_path / "labels.csv").write_text("file,any,mask\n" + "".join(f"{name},1,mask.nii\n" for name in "abcd"))
    (models := tmp_path / "models").mkdir()

    errors = fit_errors([tmp_path], models)
    assert errors.thickness_range(12)[0] == pytest.approx(7, abs=2)
    [row, *_] = read_labels(tmp_path)
    trial = try_scan(row, Models(models))
    assert {size.measure for size in trial.sizes if size.stated_range} == {"total_volume", "lesion_volume", "thickness"}
    assert trial.report.findings[0].thickness_range_mm == errors.thickness_range(trial.report.findings[0].thickness_mm)


def test_lesions_are_paired_by_overlap():
    volume = volume_of(head(None)[13:16])
    found, true = np.zeros((2, *volume.hu.shape), np.uint8)
    found[:2, 100:110, 100:120] = found[0, 20:30, 20:30] = 4  # the second is false
    true[:2, 100:110, 100:105] = true[:2, 100:110, 115:125] = true[2, 200:210, 200:210] = 1  # the third is missed
    sizes = compare_sizes(found, true, volume, MeasurementErrors(networks={}, spreads={}))
    voxels = 1000 / (5 * volume.pixel_mm2)
    assert [(size.measure, round(size.reported * voxels), round(size.reference * voxels)) for size in sizes] == [
        ("total_volume", 500, 400),
        ("lesion_volume", 400, 300),
    ]


def test_calibration_error():
    assert calibration_error([True, False, False, False], [0.25] * 4) == 0
    assert calibration_error([True, False, True, False], [1, 0.9, 0.05, 0.05]) == pytest.approx(0.45)


@pytest.mark.parametrize(("row", "complaint"), [("labels.csv,maybe", "line 2.*maybe"), ("absent,1", "absent does not")])
def test_a_bad_label_is_named(tmp_path, row, complaint):
    (tmp_path / "labels.csv").write_text(f"file,any\n{row}\n")
    with pytest.raises(InputError, match=complaint):
        evaluate(tmp_path)


@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=8)] * 2)
def test_auc_is_the_share_of_pairs_in_order(positives, negatives):
    pairs = [(one > other) + (one == other) / 2 for one in positives for other in negatives]
    assert auc([1] * len(positives) + [0] * len(negatives), positives + negatives) == pytest.approx(np.mean(pairs))


def test_wilson_interval():
    [figure] = share("", [True] * 8 + [False] * 2)
    assert (figure.low, figure.high) == pytest.approx((0.4902, 0.9433), abs=1e-4)
