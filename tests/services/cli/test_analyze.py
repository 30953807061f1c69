"""`readroom analyze` on head CTs: the files that it writes, and the four outcomes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.data import get_testdata_file
from typer.testing import CliRunner

from services.cli.main import app
from services.segmentation import head_ct as segmentation
from tests.support.readroom import analyze
from tests.support.scans import BLEED, HEIGHTS_MM, another_series, head, save, set_pixels


def report_on(scan, tmp_path):
    save(scan, tmp_path / "scan")
    code, [line] = analyze(tmp_path / "scan", out=tmp_path / "out")
    assert code == 0
    return line["report"], Path(line["output"])


def changed(scan, change):
    for image in scan:
        set_pixels(image, change(image.pixel_array))
    return scan


def blanked(scan, some):
    changed(some, np.zeros_like)
    return scan


def without(image, keyword):
    delattr(image, keyword)
    return image


@pytest.mark.parametrize("tilt", [0, 20])
def test_a_bleed_is_found_outlined_measured_and_explained(tmp_path, tilt):
    scan = head(heights_mm=np.arange(31) * 5.0 - 77.5, tilt_degrees=tilt)
    report, folder = report_on(scan[::-1], tmp_path)

    assert (report["schema"], report["exam"], report["outcome"], report["reason"]) == (1, "head_ct", "suspected", None)
    assert report["source"]["series_uid"] == scan[0].SeriesInstanceUID
    assert json.loads((folder / "report.json").read_text()) == report
    [finding] = report["findings"]
    assert (finding["label"], finding["side"]) == ("intraparenchymal", "left")
    assert finding["volume_ml"] == pytest.approx(BLEED.volume_ml, rel=0.1)
    assert "rounded, in the basal ganglia or thalamus" in finding["explanation"]
    assert report["slice_scores"][finding["key_slice"]] > 0.9 > 0.5 > report["slice_scores"][5]
    assert list(report["timings"]) == [
        *("ingestion", "preprocessing", "segmentation", "clustering", "classification", "reporting")
    ]

    mask = nibabel.load(folder / "mask.nii.gz")
    voxels = np.asarray(mask.dataobj)
    assert (voxels.shape, set(np.unique(voxels))) == ((256, 256, 31), {0, 4})
    centre_ras = nibabel.affines.apply_affine(mask.affine, np.argwhere(voxels).mean(0))
    assert centre_ras * (-1, -1, 1) == pytest.approx(BLEED.centre_mm, abs=1.5)
    picture = np.asarray(Image.open(folder / "overview.png"))
    assert np.array_equal(picture, pydicom.dcmread(folder / "overview.dcm").pixel_array)
    assert np.all(picture == (255, 70, 60), -1).sum() > 300  # the outlines


def test_a_nifti_in_any_axis_order_gives_the_same_finding(tmp_path):
    scan = head()
    hu = np.array([image.pixel_array for image in scan]).T.astype(np.int16) - 1024
    upright = nibabel.Nifti1Image(hu, np.diag([-0.9375, -0.9375, 5, 1]))
    nibabel.save(upright.as_reoriented([[2, -1], [0, -1], [1, -1]]), tmp_path / "turned.nii.gz")

    code, [line] = analyze(tmp_path / "turned.nii.gz", out=tmp_path / "out")
    [finding] = line["report"]["findings"]
    assert (code, finding["side"]) == (0, "left")
    assert finding["volume_ml"] == pytest.approx(BLEED.volume_ml, rel=0.1)
    mask = nibabel.load(Path(line["output"]) / "mask.nii.gz")
    blood = nibabel.affines.apply_affine(np.linalg.inv(upright.affine) @ mask.affine, np.argwhere(mask.dataobj[...]))
    assert hu[tuple(np.rint(blood).astype(int).T)].mean() > 55


def test_a_bleed_under_a_craniectomy_is_still_a_head(tmp_path):
    def open_skull(pixels):
        return np.where((pixels > 1024 + 100) & (np.arange(256) > 110), 1024 + 35, pixels).astype(np.uint16)

    report, _ = report_on(changed(another_series(head()[8:25], SeriesDescription=""), open_skull), tmp_path)
    assert report["outcome"] == "suspected"


def test_a_damaged_picture_in_a_folder_is_a_case_of_its_own(tmp_path):
    save(head()[15:16], tmp_path / "mixed")
    Image.new("L", (900, 500)).save(picture := tmp_path / "mixed/cut.png")
    picture.write_bytes(picture.read_bytes()[:100])
    code, lines = analyze(tmp_path / "mixed", "x" * 5000, out=tmp_path / "out")
    assert (code, [line["report"]["outcome"] for line in lines]) == (1, ["suspected", "not_analysed", "not_analysed"])
    assert ["cut.png" in json.dumps(line) for line in lines] == [False, True, False]


def test_a_whole_normal_head(tmp_path):
    report, folder = report_on(head(None, (*HEIGHTS_MM, 72.5)), tmp_path)
    assert (report["outcome"], report["findings"], report["warnings"]) == ("nothing_detected", [], [])
    assert not np.any(nibabel.load(folder / "mask.nii.gz").dataobj)


@pytest.mark.parametrize(
    ("part", "code"),
    [
        (lambda scan: scan[:16], "partial_head"),
        (lambda scan: scan[9:], "partial_head"),
        (lambda scan: scan[:14] + scan[15:], "missing_slices"),
        (lambda scan: scan[14:15], "single_slice"),
        (lambda scan: blanked(scan, scan[15:16]), "missing_slices"),
        (lambda scan: blanked(scan[:21], scan[18:21]), "missing_slices"),
        (lambda scan: changed(scan, lambda pixels: pixels[:, 90:]), "partial_head"),
        (lambda scan: [*scan[:-1], without(scan[-1], "ImagePositionPatient")], "unreadable_slices"),
        (lambda scan: another_series(scan, ConvolutionKernel="H70h"), "bone_kernel"),
    ],
)
def test_what_could_hide_a_bleed_is_inconclusive(tmp_path, part, code):
    report, _ = report_on(part(head(None)), tmp_path)
    assert (report["outcome"], report["reason"]["code"]) == ("inconclusive", code)
    assert 0 <= report["score"] <= 1


def test_a_child_with_metal_and_no_vertex_is_read_with_warnings(tmp_path):
    scan = another_series(head(None, HEIGHTS_MM[:-1]), PatientAge="007Y")
    pixels = scan[20].pixel_array.copy()
    pixels[126:131, 54:59] = 4095
    set_pixels(scan[20], pixels)
    report, _ = report_on(scan, tmp_path)
    assert report["outcome"] == "nothing_detected"
    assert [any(word in warning for warning in report["warnings"]) for word in ("child", "metal", "vertex")] == [
        True
    ] * 3


def test_a_truncated_slice_is_named_and_never_a_negative(tmp_path):
    last = save(head(None), tmp_path / "scan")[-1]
    last.write_bytes(last.read_bytes()[:9000])
    _, [line] = analyze(tmp_path / "scan", out=tmp_path / "out")
    assert line["report"]["outcome"] == "inconclusive"
    assert f"{last.name}: it is cut short" in line["report"]["reason"]["message"]


def test_a_file_too_damaged_to_place_is_never_a_negative(tmp_path):
    last = save(head(None), tmp_path / "scan")[-1]
    last.write_bytes(last.read_bytes()[:200])
    _, [line] = analyze(tmp_path / "scan", out=tmp_path / "out")
    assert line["report"]["outcome"] == "inconclusive"
    assert last.name in line["report"]["reason"]["message"]


def test_each_bad_input_gets_its_line_and_costs_no_other_case(tmp_path):
    slices = save(head()[14:17], tmp_path / "loose")
    (tmp_path / "empty").mkdir()
    bad = {"text.dcm": b"hello", "nothing.dcm": b"", "cut.zip": b"PK\3\4abc", "cut.nii.gz": b"\x1f\x8b\x08"}
    for name, data in bad.items():
        (tmp_path / name).write_bytes(data)
    unreadable = [tmp_path / name for name in (*bad, "empty", "absent.dcm")]

    code, lines = analyze(slices[0], *unreadable, *slices[1:], out=tmp_path / "out")
    reports = {line["input"]: line["report"] for line in lines}
    assert (code, len(lines), len({line["output"] for line in lines})) == (1, 7, 7)
    assert len(reports[str(slices[0])]["slice_scores"]) == 3
    for path in unreadable:
        assert reports[str(path)]["outcome"] == "not_analysed"
        assert path.name in reports[str(path)]["reason"]["message"]


@pytest.mark.parametrize("name", ["MR_small.dcm", "CT_small.dcm", "rtdose.dcm", "test-SR.dcm"])
def test_other_exams_are_declined_by_design(tmp_path, name):
    code, [line] = analyze(get_testdata_file(name), out=tmp_path)
    assert (code, line["report"]["outcome"], line["report"]["exam"]) == (0, "not_analysed", None)
    assert not (Path(line["output"]) / "overview.dcm").exists()


def test_a_bug_in_a_stage_is_a_failure_and_not_a_traceback(tmp_path, monkeypatch):
    monkeypatch.setattr(segmentation, "find_anatomy", lambda volume: 1 / 0)
    save(head()[14:16], tmp_path / "scan")
    code, [line] = analyze(tmp_path / "scan", out=tmp_path / "out")
    assert (code, line["report"]["outcome"], line["report"]["reason"]["code"]) == (1, "not_analysed", "failed")


def test_the_summary_shows_names_as_text(tmp_path):
    save(head()[14:17], tmp_path / "scan")
    archive = shutil.make_archive(tmp_path / "[bold]scan", "zip", tmp_path / "scan")
    result = CliRunner().invoke(app, ["analyze", archive, "--out", str(tmp_path / "out")])
    assert f"SUSPECTED  {archive}" in result.stdout
    assert "at least" in result.stdout  # the scan is partial


def test_a_read_loads_no_library_of_the_server_or_of_further_formats(tmp_path):
    save(head()[15:16], tmp_path / "scan")
    command = [sys.executable, "-X", "importtime", "-m", "services.cli", "analyze", "scan", "--out", "out"]
    imported = set(subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr.split())
    assert "onnxruntime" in imported
    assert not {"highdicom", "sqlalchemy", "celery", "flask", "pynetdicom", "typst", "sklearn"} & imported


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_damaged_network_fails_the_case_that_needs_it(tmp_path, monkeypatch):
    (tmp_path / segmentation.REFINING_NETWORK).write_bytes(b"half a file")
    monkeypatch.setenv("READROOM_MODEL_DIR", str(tmp_path))
    save(head()[15:16], tmp_path / "scan")
    code, [line] = analyze(tmp_path / "scan", out=tmp_path / "out")
    assert (code, line["report"]["outcome"], line["report"]["reason"]["code"]) == (1, "not_analysed", "failed")
