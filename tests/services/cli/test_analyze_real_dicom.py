"""Every folder of untouched real files gets the result that its labels call for."""

import csv
from pathlib import Path

import nibabel
import numpy as np
import pydicom

from services.evaluation.statistics import auc
from shared.imaging.dicom import read_dataset, stored_frames
from tests.support.readroom import analyze


def labels(real_data):
    with (real_data / "dicom/labels.csv").open() as table:
        return {Path(row["file"]).name: row["any"] == "1" for row in csv.DictReader(table)}


def test_the_bleed_is_outlined_on_the_slices_that_hold_it(real_data, tmp_path):
    folder = real_data / "dicom/head-bleed"
    code, [line] = analyze(folder, out=tmp_path)
    report = line["report"]
    assert (code, report["outcome"], report["partial"]) == (0, "suspected", False)
    assert {finding["label"] for finding in report["findings"]} >= {"intraparenchymal", "intraventricular"}
    assert report["findings"][0]["side"] == "right"
    files = sorted(folder.iterdir(), key=lambda path: float(pydicom.dcmread(path).ImagePositionPatient[2]))
    truth = np.array([labels(real_data)[path.name] for path in files])
    area = np.count_nonzero(nibabel.load(Path(line["output"]) / "mask.nii.gz").dataobj, axis=(0, 1))
    assert area[truth].sum() > 0.9 * area.sum()
    assert auc(truth, report["slice_scores"]) > 0.95


def test_single_slices_are_scored_and_never_negative(real_data, tmp_path):
    files = sorted((real_data / "dicom/head-slices").iterdir())
    code, lines = analyze(*files, out=tmp_path)
    assert (code, len(lines)) == (0, 28)
    assert {line["report"]["outcome"] for line in lines} == {"suspected", "inconclusive"}
    assert auc([labels(real_data)[path.name] for path in files], [line["report"]["score"] for line in lines]) > 0.97


def test_compressed_tilted_and_uneven_scans_are_read_in_full(real_data, tmp_path):
    code, lines = analyze(real_data / "dicom/head-jpeg-lossless", real_data / "dicom/head-tilt-uneven", out=tmp_path)
    assert (code, [len(line["report"]["slice_scores"]) for line in lines]) == (0, [30, 28])
    # Both are whole, so only a score just under the threshold can leave one inconclusive.
    assert {(line["report"]["reason"] or {}).get("code") for line in lines} <= {None, "borderline"}


def test_a_study_cut_short_accounts_for_every_file(real_data, tmp_path):
    code, lines = analyze(real_data / "dicom/study-cut-short", out=tmp_path)
    reports = [line["report"] for line in lines]
    assert code == 0
    assert "nothing_detected" not in {report["outcome"] for report in reports}
    skipped = {name for entry in reports[0]["skipped"] for name in entry["files"]}
    assert len(skipped) + sum(report["source"]["images"] for report in reports) == 10


def test_other_exams_are_declined(real_data, tmp_path):
    for path in [*(real_data / "dicom/other").iterdir(), *(real_data / "dicom/chest-syntaxes").iterdir()]:
        code, [line] = analyze(path, out=tmp_path)
        assert (line["report"]["outcome"], line["report"]["exam"]) == ("not_analysed", None), path.name
        retired = path.name.endswith((".53.dcm", ".55.dcm"))
        assert code == ("transfer syntax, JPEG" in line["report"]["reason"]["message"]) == retired


def test_lossless_syntaxes_decode_alike(real_data):
    lossy = (".50.dcm", ".51.dcm", ".53.dcm", ".55.dcm", ".81.dcm", ".91.dcm")
    files = [path for path in (real_data / "dicom/chest-syntaxes").iterdir() if not path.name.endswith(lossy)]
    first, *others = (next(stored_frames(read_dataset(path.read_bytes()))) for path in files)
    assert [np.array_equal(first, other) for other in others] == [True] * 8
