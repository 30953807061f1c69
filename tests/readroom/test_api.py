"""The public package, used as a researcher would."""

import io
import json
import pickle
import subprocess
import sys

import nibabel
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset

import readroom
from tests.support.readroom import analyze
from tests.support.scans import head, save

STEPS = np.repeat(np.array([[40, 42, 120, 123, 200, 204]], np.uint8), 4, axis=0)
THIRDS = [[0, 0, 1, 1, 2, 2]] * 4


def test_importing_loads_nothing_heavy_and_changes_none_of_the_callers_state():
    script = """
import gc, logging, os, sys, warnings
state = lambda: (gc.get_threshold(), list(warnings.filters), logging.root.level, list(logging.root.handlers))
before = state()
import readroom
assert state() == before
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
assert not {"numpy", "pydicom", "pydantic", "onnxruntime", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, env={})


def test_every_public_name_resolves():
    assert all(getattr(readroom, name) for name in dir(readroom))
    assert not hasattr(readroom, "analyse")


def test_datasets_paths_and_the_command_give_the_same_result(tmp_path):
    scan = head()[14:17]
    save(scan, tmp_path / "scan")
    _, [line] = analyze(tmp_path / "scan", out=tmp_path / "out")
    del scan[0].file_meta  # as a dataset that is built in code has none
    for [result] in (readroom.analyze(tmp_path / "scan"), readroom.analyze(iter(scan))):
        assert result.report.model_dump(mode="json")["findings"] == line["report"]["findings"] != []
        assert np.array_equal(result.mask, nibabel.load(f"{line['output']}/mask.nii.gz").dataobj)
        assert readroom.Bleed.of(result.report.findings[0]).volume_ml > 0
        assert result._repr_png_().startswith(b"\x89PNG")
        assert result.overview.size == Image.open(f"{line['output']}/overview.png").size
        assert "suspected" in repr(pickle.loads(pickle.dumps(result)))
    assert not hasattr(scan[0], "file_meta")


def test_a_result_is_never_saved_over_another_cases(tmp_path):
    first, second = readroom.analyze(["first.dcm", "second.dcm"])
    assert (first.mask, first.is_unreadable) == (None, True)
    assert first.save(tmp_path) == first.save(str(tmp_path)) == tmp_path
    with pytest.raises(readroom.InputError, match="another case"):
        second.save(tmp_path)
    assert json.loads((tmp_path / "report.json").read_text())["source"]["name"] == "first.dcm"


@pytest.mark.parametrize("images", [STEPS, Image.fromarray(STEPS), b"scan.dcm", io.BytesIO(), None], ids=type)
def test_what_is_neither_a_path_nor_a_dataset_is_refused_by_its_type(images):
    with pytest.raises(TypeError, match=f"paths or pydicom datasets, not {type(images).__name__}"):
        readroom.analyze(images)


def test_a_dataset_that_cannot_be_encoded_stops_no_other_case():
    absent, broken = readroom.analyze(["absent.dcm", Dataset()])
    assert (absent.is_unreadable, broken.is_unreadable) == (True, True)
    assert "cannot be encoded as DICOM" in broken.report.reason.message


def test_an_empty_path_is_not_the_working_folder():
    with pytest.raises(readroom.InputError, match="empty"):
        readroom.analyze(["absent.dcm", ""])


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        Image.fromarray,
        lambda grey: grey / 255,
        lambda grey: grey.astype(np.int16) * 150 - 1000,
        lambda grey: grey.astype(">u2") * 16,
        lambda grey: np.dstack([grey] * 3),
        lambda grey: np.dstack([grey / 255] * 3),
    ],
)
def test_an_image_in_any_form_gets_the_same_labels(form):
    assert readroom.segment(form(STEPS), "fcm", 3).labels.tolist() == THIRDS


@pytest.mark.parametrize("method", ["fcm", "esfcm", "esfcm-otsu", "ssfcm", "ssfc-sc"])
def test_memberships_sum_to_one_and_are_greatest_in_each_pixels_label(method):
    image = np.random.default_rng(0).normal(np.kron(STEPS[:, ::-1], np.ones((4, 3))), 9).astype(np.uint8)
    result = readroom.segment(image, method, 3)
    assert result.memberships.sum(axis=0) == pytest.approx(1, abs=1e-5)
    assert np.array_equal(result.memberships.argmax(axis=0), result.labels)
    assert readroom.segment(image, "otsu").memberships is None
    copy = pickle.loads(pickle.dumps(result))  # as when it comes back from a pool of processes
    assert np.array_equal(copy.memberships, result.memberships)
    assert copy.summary() == result.summary()


def test_a_prior_and_options_may_be_python_values(tmp_path):
    prior = np.zeros(STEPS.shape, np.uint8)
    prior[0, [0, 4]] = 7, 9
    Image.fromarray(prior).save(tmp_path / "prior.png")
    priors = (prior, Image.fromarray(prior), tmp_path / "prior.png")
    [centres] = {tuple(readroom.segment(STEPS, "esfcm", prior=form, alpha=0.5).centres) for form in priors}
    assert len(centres) == 2
    for start in ([(0, 2)], (0, 2), np.array([[0, 2]])):
        grown = readroom.segment(STEPS, "grow", start=start, connectivity=8)
        assert grown.labels.tolist() == [[0, 0, 1, 1, 0, 0]] * 4
    assert not readroom.segment(STEPS, "esfcm-otsu", background=False).summary()["details"]["background_removed"]


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((5, 6, 7)), {}, "shape"),
        (STEPS * np.nan, {}, "not finite"),
        (STEPS, {"clusters": 1}, "clusters must be"),
        (STEPS, {"cluster": 3}, "no option 'cluster'"),
        (STEPS, {"method": "esfcm", "prior": STEPS / 255}, "whole number"),
        (STEPS, {"method": "esfcm", "prior": STEPS[1:]}, "shape"),
        ("absent.png", {}, "absent.png: No such file"),
    ],
)
def test_what_cannot_be_segmented_is_refused_with_the_cause(image, options, message):
    with pytest.raises(readroom.InputError, match=message):
        readroom.segment(image, **options)
