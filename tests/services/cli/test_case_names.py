"""`readroom analyze` names each case after its own source."""

import random
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from services.cli.main import app
from services.pipeline.reading import readings_of
from tests.support.readroom import analyze
from tests.support.scans import another_series, head, save
from tests.support.storage_forms import files_of, zipped


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def picture(path, grey):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (40, 30), grey).save(path)


def study(number, slices=2):
    return another_series(head(heights_mm=[5.0 * at for at in range(slices)]), StudyInstanceUID=f"1.2.{number}")


def names(*paths):
    return [reading.case.selection.source.name for reading in readings_of(list(paths))]


def test_a_bleed_is_not_given_to_the_file_before_it():
    another_series(head(None, [0.0]), StudyInstanceUID="1.2.1")[0].save_as("normal.dcm", enforce_file_format=True)
    another_series(head()[15:16], StudyInstanceUID="1.2.2")[0].save_as("bleed.dcm", enforce_file_format=True)
    _, lines = analyze("normal.dcm", "bleed.dcm", out="out")
    assert [(line["input"], line["report"]["source"]["name"], line["output"]) for line in lines] == [
        ("normal.dcm", "normal.dcm", "out/normal"),
        ("bleed.dcm", "bleed.dcm", "out/bleed"),
    ]
    assert [line["report"]["outcome"] for line in lines] == ["inconclusive", "suspected"]
    printed = CliRunner().invoke(app, ["analyze", "normal.dcm", "bleed.dcm", "--out", "out"]).stdout
    assert "INCONCLUSIVE  normal.dcm" in printed
    assert "SUSPECTED  bleed.dcm" in printed


def test_pictures_of_one_name_or_the_same_bytes_and_damaged_ones_are_each_named():
    for path, grey in {"den/a.png": 1, "den/a.tif": 2, "den/copy.png": 1, "den/x/a.png": 3, "b/den/a.png": 4}.items():
        picture(path, grey)
    Path("den/cut.png").write_bytes(Path("den/a.png").read_bytes()[:50])
    _, lines = analyze("den/", "b/den", out="out")
    assert {line["report"]["source"]["name"]: (line["input"], line["output"]) for line in lines} == {
        "den/a.png": ("den/", "out/den_a"),
        "den/a.tif": ("den/", "out/den_a.tif"),
        "den/copy.png": ("den/", "out/den_copy"),
        "den/x/a.png": ("den/", "out/den_x_a"),
        "den/cut.png": ("den/", "out/den_cut"),
        "b/den/a.png": ("b/den", "out/b_den_a.png"),
    }
    assert not any(line["report"]["skipped"] for line in lines)


def test_a_series_is_named_after_its_folder_or_zip_unless_it_shares_that():
    first, second = study(1), study(2)
    for scan, folder in ((first, "all/ann"), (second, "all/bob")):
        save(scan, Path(folder))
    Path("ann.zip").write_bytes(zipped(files_of(first)))
    together = {
        f"ct/{who}{name}": data for who, scan in (("a", first), ("b", second)) for name, data in files_of(scan).items()
    }
    Path("flat.zip").write_bytes(zipped(together))
    assert names("all", "all/ann", "ann.zip") == ["all/ann", "all/bob", "all/ann", "ann.zip"]
    assert names("flat.zip") == ["flat.zip/ct/a000.dcm", "flat.zip/ct/b000.dcm"]


@pytest.mark.parametrize("seed", range(5))
def test_loose_files_in_any_order_give_each_case_its_own_first_file(seed):
    paths = [str(path) for number in (1, 2, 3) for path in save(study(number, number), Path(str(number)))]
    random.Random(seed).shuffle(paths)
    for reading in (readings := list(readings_of(paths))):
        source = reading.case.selection.source
        first = next(path for path in paths if Path(path).parent.name == source.study_uid[-1])
        assert (reading.path, source.name) == (first, first)
    assert len(readings) == 3
