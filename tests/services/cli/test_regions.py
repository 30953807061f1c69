import csv
import io
import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from services.cli.main import app
from shared.errors import InputError

LABELS = np.zeros((8, 9), np.uint8)
LABELS[:3, :7], LABELS[3:6, :7], LABELS[6, 7] = 2, 1, 1


@pytest.fixture
def run(tmp_path):
    def regions(*options, image=None, name="labels.png"):
        (image or Image.fromarray(LABELS)).save(tmp_path / name)
        result = CliRunner().invoke(app, ["regions", str(tmp_path / name), *map(str, options)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "json" in options else result.stdout

    return regions


def test_every_descriptor_of_a_block(run):
    block, _ = run("--format", "json", "--chain-code", "--scanlines", "--thin", "--connectivity", 4, "--min-area", 2)
    assert block == {
        "region": 1,
        "label": 2,
        "area": 21,
        "perimeter": 16,
        "centroid_row": 1,
        "centroid_column": 3,
        "major_axis": 8,
        "minor_axis": pytest.approx(4 * (2 / 3) ** 0.5),
        "orientation": 0,
        "radial_distance": 1.5,
        "normalised_radial_distance": pytest.approx(1.5 / (42 / np.pi) ** 0.5),
        "thinned_area": 4,
        "chain_code": [{"start": [0, 0], "code": "3300000011222222"}],
        "scanlines": [[0, 0, 6], [1, 0, 6], [2, 0, 6]],
    }


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], [(2, 21), (1, 22)]),
        (["--connectivity", 4], [(2, 21), (1, 21), (1, 1)]),
        (["--connectivity", 4, "--whole-labels"], [(1, 22), (2, 21)]),
        (["--background", "none"], [(2, 21), (0, 29), (1, 22)]),
        (["--background", 2], [(0, 29), (1, 22)]),
        (["--min-area", 99, "--scanlines", "--chain-code", "--thin"], []),
    ],
)
def test_what_counts_as_a_region(run, options, expected):
    assert [(row["label"], row["area"]) for row in run("--format", "json", *options)] == expected


def test_the_table_and_the_csv_file(run):
    assert run().splitlines()[1].split()[:7] == ["1", "2", "21", "16.00", "1.00", "3.00", "8.00"]
    row = next(csv.DictReader(io.StringIO(run("--format", "csv", "--chain-code", "--scanlines"))))
    assert (row["chain_code"], row["scanlines"]) == ("(0,0)6600000022444444", "0:0-6 1:0-6 2:0-6")


def test_touching_regions_are_thinned_apart(run, tmp_path):
    run("--thinned", tmp_path / "thin.png", "--connectivity", 4, "--min-area", 2)
    expected = [[row, column] for row in (1, 4) for column in range(1, 5)]
    assert np.argwhere(Image.open(tmp_path / "thin.png")).tolist() == expected


def test_labels_are_read_as_stored(run):
    palette = Image.fromarray(LABELS)
    palette.putpalette([9, 9, 9, 255, 0, 0, 0, 255, 0])
    colour = Image.fromarray(np.array([[0, 0, 0], [255, 0, 0], [0, 0, 255]], np.uint8)[LABELS])
    for image, name, expected in [
        (palette, "a.png", [2, 1]),
        (Image.fromarray(LABELS).convert("RGB"), "a.png", [2, 1]),
        (Image.fromarray(LABELS * np.uint16(30000)), "a.png", [60000, 30000]),
        (Image.fromarray(LABELS.astype(np.float32)), "a.tif", [2, 1]),
        (Image.fromarray(LABELS == 2), "a.png", [1]),
        (colour, "a.png", [0x0000FF, 0xFF0000]),
    ]:
        assert [row["label"] for row in run("--format", "json", image=image, name=name)] == expected


def test_pictures_that_hold_no_labels_are_refused(run):
    with pytest.raises(InputError, match="lossy"):
        run(name="labels.jpg")
    with pytest.raises(InputError, match="whole numbers"):
        run(image=Image.fromarray(LABELS / np.float32(4)), name="a.tif")
    with pytest.raises(InputError, match="limit is 200,000"):
        run(image=Image.fromarray(np.random.default_rng(0).integers(0, 256, (500, 500), np.uint8)))
