"""Labels as people write them are read like clean ones, or refused with their cause."""

import json

import nibabel
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from services.cli.main import app
from services.evaluation import dental_labels, head_ct_labels
from shared.errors import InputError
from tests.dental import diseased

BOX = [412, 380, 470, 505]


def one_box(label="caries", box=BOX):
    return json.dumps({"a": {"boxes": [{"label": label, "box": box}]}})


def dental(folder, text):
    (folder / "a.png").touch()
    (folder / "labels.json").write_bytes(text.encode() if isinstance(text, str) else text)
    return dental_labels.read_labels(folder)


@pytest.mark.parametrize(
    "text",
    [
        *map(one_box, ["Caries", " caries ", "CARIES\xa0", "Deep Caries", "deep-caries", "DeepCaries"]),
        one_box(box={"x": 412, "y": 380, "Width": 58, "Height": 125}),
        one_box(box=list(map(str, BOX))),
        one_box().encode("utf-8-sig"),
        one_box().encode("utf-16"),
        one_box().replace('"boxes"', '"Boxes "').replace('"label"', '"LABEL"'),
        one_box().replace('"a"', '"a.png"'),
    ],
)
def test_dental_labels_that_mean_the_same(tmp_path, text):
    [image] = dental(tmp_path, text)
    assert (image.path.name, image.boxes) == ("a.png", {"caries": [tuple(BOX)]})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (one_box(box=[412, 380, 58, 125]), "a boxes 1 box: .* x, y, width, height"),
        (one_box("healthy", [412, 380, 58, 125]), "x, y, width, height"),
        (one_box(box=[0.2, 0.3, 0.4, 0.5]), "in pixels"),
        (one_box(box=[412, np.nan, 470, 505]), "a boxes 1 box 2: .*finite"),
        (one_box(box=[412, 380, np.inf, 505]), "finite"),
        (one_box(box={"x": 1, "y": 2, "width": np.nan, "height": 4}), "width: .*finite"),
        (one_box(np.nan), "label: .*string"),
        (one_box(" "), "empty"),
        (one_box("carries"), "'carries' may mean"),
        (one_box("impacted teeth"), "may mean"),
        (one_box().replace('"boxes"', '"annotations"'), "'annotations', but labels go in"),
        ('{"a": {}, "a": {}}', "'a' is given 2 times"),
        ('{"a": {}, "a.png": {}}', "a.png twice"),
        (one_box()[:-1], "not valid JSON"),
    ],
)
def test_dental_labels_that_may_not(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"labels.json.*{cause}"):
        dental(tmp_path, text)


def test_a_box_outside_its_image_is_refused_and_unscored_labels_are_named(tmp_path):
    (tmp_path / "a.png").write_bytes(diseased().png())
    boxes = [{"label": "Calculus", "box": BOX}, {"label": "caries", "box": [4120, 3800, 4700, 5050]}]
    (tmp_path / "labels.json").write_text(json.dumps({"a": {"boxes": boxes}}))
    result = CliRunner().invoke(app, ["evaluate", str(tmp_path)])
    assert "not scored: calculus (1)" in result.stderr
    assert "[4120, 3800, 4700, 5050] lies outside" in str(result.exception)


def test_tooth_masks_hold_fdi_numbers_or_one_value(tmp_path):
    def saved(*values):
        Image.fromarray(np.array([values], np.uint8)).save(tmp_path / "a.teeth.png")
        return dental_labels.tooth_numbers(tmp_path / "a.teeth.png").tolist()

    assert saved(0, 11, 55, 255) == [[0, 11, 55, 255]]
    assert saved(0, 1) == [[0, 255]]
    with pytest.raises(InputError, match="holds 1, which is neither"):
        saved(0, 1, 11, 32)  # the Universal numbers


def head_ct(folder, text):
    (folder / "scan").mkdir()
    nibabel.save(nibabel.Nifti1Image(np.ones((2, 2, 2), np.uint8), np.eye(4)), folder / "blood.nii")
    (folder / "labels.csv").write_text(text)
    return head_ct_labels.read_labels(folder)


@pytest.mark.parametrize("unknown", ["", "NaN", "NA", "#N/A", "null"])
def test_head_ct_labels_that_are_unknown(tmp_path, unknown):
    [scan] = head_ct(tmp_path, f"\ufeff File ,ANY,Subdural,epidural,mask\n scan , Y ,1.0,{unknown},{unknown}\n")
    assert (scan.bleeds, scan.subtypes, scan.mask) == (True, {"subdural": True}, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,any\nscan,NaN", "'any' must say 1 or 0"),
        ("file,any,subdural\nscan,0,1", "line 2: 'any' says 0, but 'subdural' says 1"),
        ("file,any,mask\nscan,0,blood.nii", "'any' says 0, but .*blood.nii marks blood"),
        ("file,any,Any\nscan,0,1", "2 columns named 'any'"),
        ("file,any,masks\nscan,1,blood.nii", "'masks' may mean 'mask'"),
        ("file,any,Subdural hemorrhage\nscan,1,1", "may mean 'subdural'"),
        ("file,any\nscan,1\n./scan,1", "line 3: .* line 2 too"),
    ],
)
def test_head_ct_labels_that_may_be_misread(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        head_ct(tmp_path, text)
