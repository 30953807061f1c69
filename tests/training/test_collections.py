import json
import random

import nibabel
import numpy as np
import pytest
from PIL import Image

pytest.importorskip("torch", reason="needs the `training` extra")

from shared.errors import InputError
from shared.records.head_ct import SUBTYPES
from tests.support.scans import another_series, encoded, head, set_pixels
from tests.training.generated import BLEED, blood_mask, carious_box, panoramic, patients_of, slice_hu
from training.dental.boxes import read_boxes
from training.dental.pictures import ABSENT, UNKNOWN, BoxedPicture
from training.head_ct import full_collections
from training.head_ct.slices import Slice
from training.head_ct.stored_slices import Experiment, store_collections
from training.layouts import BOXES, Layout, by_layout
from training.store import TUNING

[TRAINING], [TUNED], [TESTED] = (patients_of(split, 1) for split in ("train", "tune", "test"))


def rsna(folder):
    """Each patient has a bleeding slice and a normal one."""
    (folder / "stage_2_train").mkdir(parents=True)
    rows = []
    for number, patient in enumerate(2 * [TRAINING, TUNED, TESTED]):
        bleeds = number % 2
        [image] = another_series(head(BLEED if bleeds else None, (8.0,)), PatientID=patient)
        (folder / f"stage_2_train/ID_{number:09x}.dcm").write_bytes(encoded(image))
        values = dict.fromkeys(SUBTYPES, 0) | {"intraparenchymal": bleeds, "any": bleeds}
        rows += [f"ID_{number:09x}_{name},{value}" for name, value in values.items()]
    (folder / "stage_2_train/ID_6431af929.dcm").write_bytes(encoded(image)[:9000])  # as one of the real ones
    rows += [*rows[:6], "ID_6431af929_any,0", "ID_fffffffff_any,1"]
    random.Random(0).shuffle(rows)
    (folder / "stage_2_train.csv").write_text("\r\n".join(["ID,Label", *rows]))
    return folder


def bhsd(folder, patients, axes="LAS", value=2):
    """Each scan has a normal slice under a bleeding one."""
    planes = {"images": [slice_hu(False), slice_hu(True)], "ground truths": [0 * blood_mask(), value * blood_mask()]}
    for name, slices in planes.items():
        (folder / name).mkdir(parents=True)
        image = nibabel.Nifti1Image(np.int16(slices).T, np.diag([-0.9, -0.8, 5, 1]))
        turns = nibabel.orientations.ornt_transform(*map(nibabel.orientations.axcodes2ornt, ("LPS", axes)))
        for patient in patients:
            nibabel.save(image.as_reoriented(turns), folder / name / f"{patient}_ID_f91d6a7cd2.nii.gz")
    return folder


def stored(folder, *paths, **experiment):
    return store_collections(by_layout(list(paths), (), (Layout.RSNA, Layout.BHSD)), folder, Experiment(**experiment))


def test_a_patient_is_in_the_same_split_of_rsna_and_bhsd_and_test_patients_in_none(tmp_path, capsys):
    store = stored(tmp_path, rsna(tmp_path / "rsna"), bhsd(tmp_path / "bhsd", [TRAINING, TUNED, TESTED]))
    pools = dict.fromkeys(["rsna bleeding", "rsna normal", "bhsd-full bleeding", "bhsd-full normal", "donors"], 1)
    assert store.sizes == pools | {"hosts": 2, TUNING: 4}
    assert {item.patient for item in store.tuning(Slice, 9)} == {TUNED}
    drawn = {pool: store.load(store.pick(pool, np.random.default_rng(0))[0], Slice) for pool in pools}
    assert {item.patient for item in drawn.values()} == {TRAINING}
    for pool in ("rsna bleeding", "bhsd-full bleeding"):
        assert drawn[pool].labels.tolist() == [1, 0, 0, 0, 1, 0]
        assert np.array_equal(drawn[pool].hu, slice_hu(True).clip(-20, 100))
    printed = capsys.readouterr().out
    assert "Left out: ID_6431af929.dcm" in printed
    assert "1 images of stage_2_train.csv are not in" in printed


def test_a_source_that_is_left_out_only_validates(tmp_path):
    store = stored(tmp_path, bhsd(tmp_path / "bhsd", [TRAINING, TUNED, TESTED]), leave_out="bhsd-full")
    assert store.sizes == {TUNING: 4}


def test_rsnas_signed_pixels_that_are_tagged_as_unsigned_give_true_hu(tmp_path):
    [image] = another_series(head(BLEED, (8.0,)), RescaleIntercept=0)
    set_pixels(image, slice_hu(True).clip(-1000, 2000).astype(np.uint16) % 4096, bits=12)
    (tmp_path / "slice.dcm").write_bytes(encoded(image))
    [item] = full_collections.rsna_slices(tmp_path / "slice.dcm", np.ones(6))
    assert np.array_equal(item.hu, slice_hu(True).clip(-20, 100))


@pytest.mark.parametrize(("table", "cause"), [("ID,Label\nID_1_any,0.5", "line 2"), ("id;label", "columns ID and")])
def test_a_table_that_is_not_rsnas_is_refused(tmp_path, table, cause):
    (tmp_path / "stage_2_train").mkdir()
    (tmp_path / "stage_2_train.csv").write_text(table)
    with pytest.raises(InputError, match=cause):
        stored(tmp_path / "work", tmp_path)


@pytest.mark.parametrize(
    ("axes", "value", "subtype"),
    [
        ("LAS", 1, "epidural"),
        ("RAS", 2, "intraparenchymal"),
        ("LPS", 3, "intraventricular"),
        ("PLS", 4, "subarachnoid"),
        ("SRA", 5, "subdural"),
    ],
)
def test_bhsds_scans_stand_face_up_with_readrooms_subtypes(tmp_path, axes, value, subtype):
    [files] = full_collections.bhsd_files(bhsd(tmp_path, [TRAINING], axes, value))
    normal, bleeding = full_collections.bhsd_slices(*files)
    assert (normal.bleeds, normal.mask) == (False, None)
    assert np.array_equal(bleeding.mask, blood_mask() * (1 + SUBTYPES.index(subtype)))
    assert np.array_equal(bleeding.hu, slice_hu(True).clip(-20, 100))
    assert bleeding.pixel_mm == pytest.approx((0.8, 0.9))


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("L", (200, 100)).save(folder / name)
        else:
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def coco(width=200, label="Deep Caries", suffix=""):
    return {
        "images": [
            {"id": at, "file_name": f"{name}.png", "width": width, "height": 100} for at, name in enumerate("ab")
        ],
        "annotations": [{"image_id": 0, f"category_id{suffix}": 7, "bbox": [40, 20, 20, 60]}],
        f"categories{suffix}": [{"id": 1, "name": "crown"}, {"id": 7, "name": label}],
    }


def yolo(line="1 0.25 0.5 0.1 0.6", names="names: [crown, caries]"):
    return {"data.yaml": names, "images/val/a.png": None, "images/val/b.png": None, "labels/val/a.txt": line}


@pytest.mark.parametrize(
    "files",
    [
        {"annotations/instances_val.json": coco(), "val/a.png": None, "val/b.png": None},
        {"train/_annotations.coco.json": coco(), "train/a.png": None, "train/b.png": None, "notes.json": [1]},
        {"disease.json": coco(suffix="_3"), "xrays/a.png": None, "xrays/b.png": None},
        yolo(),
        yolo("\ufeff1 0.2 0.2 0.3 0.2 0.25 0.8\r\n\r\n0 0.5 0.5 0.1 0.1", "names:\n  0: crown\n  1: Caries"),
        {
            "data.yaml": "names: [caries]",
            "train/images/a.rf.01.jpg": None,
            "train/labels/a.rf.01.txt": "0 0.25 0.5 0.1 0.6",
            "valid/images/b.rf.02.jpg": None,
            "valid/labels/b.rf.02.txt": "",
        },
    ],
    ids=["coco", "coco by folder", "dentex", "yolo", "yolo polygon", "yolo by folder"],
)
def test_every_layout_of_boxes_gives_the_same_labels(tmp_path, files):
    boxed, healthy = read_boxes(by_layout([write(tmp_path, files)], (), BOXES))
    assert (boxed.group, boxed.boxes) == ("a", {"caries": [pytest.approx((40, 20, 60, 80))]})
    assert (healthy.group, healthy.boxes) == ("b", {"caries": []})


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"c.json": coco(width=400), "a.png": None, "b.png": None}, "not of the size that its boxes are for"),
        ({"c.json": coco(), "a.png": None}, "one picture named 'b.png', and has 0"),
        ({"c.json": coco(label="cavity"), "a.png": None, "b.png": None}, "'cavity' may mean"),
        ({"c.json": '{"annotations": ['}, "not valid JSON"),
        (yolo("1 50 50 20 60"), "line 1: its coordinates must be shares"),
        (yolo("1 0.25 0.5 0.1 0.6 0.93"), "line 1: it must hold a class"),
        (yolo("2 0.25 0.5 0.1 0.6"), "no class 2"),
        (yolo("0 0.25 0.5 0.1 0.6"), "has no box with one of the labels"),
        (yolo(names="nc: 2"), "under `names`"),
        ({"a.png": None}, "is not a collection"),
    ],
)
def test_doubtful_boxes_are_refused_with_the_cause(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        read_boxes(by_layout([write(tmp_path, files)], (), BOXES))


def test_a_box_stays_on_its_tooth_when_the_picture_is_stood_upright(tmp_path):
    Image.fromarray(np.rot90(255 - panoramic().grey)).save(tmp_path / "turned.png", compress_level=1)
    x0, y0, x1, y1 = carious_box()
    width = panoramic().grey.shape[1]
    write(
        tmp_path, {"labels.json": {"turned": {"boxes": [{"label": "caries", "box": [y0, width - x1, y1, width - x0]}]}}}
    )
    picture = BoxedPicture(*read_boxes(by_layout([tmp_path], (), BOXES)))
    assert picture.lesions == [(0, pytest.approx(carious_box()))]
    assert picture.unboxed == (ABSENT, UNKNOWN, UNKNOWN)
    assert np.corrcoef(picture.grey().ravel(), panoramic().grey.ravel())[0, 1] > 0.8
