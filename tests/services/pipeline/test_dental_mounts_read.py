"""Mounts of several intraoral images, from file to report."""

import numpy as np
import pytest
from PIL import Image
from skimage import data

from tests.dental import analyse, healthy
from tests.mounts import drawn_films, fitted, grid, mounted


def assert_read_as_if_alone(folder, report, teeth, films, boxes):
    assert report.details["kind"] == "intraoral"
    assert [tuple(image["box"]) for image in report.details["images"]] == boxes
    for number, (film, (x0, y0, x1, y1)) in enumerate(zip(films, boxes, strict=True), 1):
        alone, its_teeth = analyse(folder, fitted(film, (x0, y0, x1, y1)))
        in_mount = [finding for finding in report.findings if finding.image == number]
        assert [finding.score for finding in in_mount] == [finding.score for finding in alone.findings]
        for finding, lone_finding in zip(in_mount, alone.findings, strict=True):
            assert np.subtract(finding.box, (x0, y0, x0, y0)) == pytest.approx(lone_finding.box, abs=3)
            assert f"in image {number}" in finding.explanation
        assert (teeth[y0:y1, x0:x1] == its_teeth).mean() > 0.98


def test_four_bitewings_are_read_as_if_each_came_alone(tmp_path):
    boxes = grid(4, 1, gutter=10)
    mount = mounted(drawn_films(), boxes, card=0)

    report, teeth = analyse(tmp_path, mount)

    assert teeth.shape == mount.shape
    assert list(report.condition_scores) == ["caries"]
    assert 2 in {finding.image for finding in report.findings}
    assert_read_as_if_alone(tmp_path, report, teeth, drawn_films(), boxes)


def test_real_images_in_a_dicom_mount_are_read_as_if_alone_and_get_no_side(tmp_path, real_data):
    paths = sorted((real_data / "dental/periapical").glob("*.webp"))[:: 354 // 3][:3]
    films, boxes = [np.asarray(Image.open(path).convert("L")) for path in paths], grid(3, 1, gutter=3)
    dataset = healthy().dataset()
    dataset.set_pixel_data(4095 - 16 * mounted(films, boxes, card=255).astype(np.uint16), "MONOCHROME1", 12)
    dataset.Modality, dataset.ImageLaterality = "IO", "L"

    report, teeth = analyse(tmp_path, dataset, "mount.dcm")

    assert "Sides are unknown" in report.details["orientation"]
    assert_read_as_if_alone(tmp_path, report, teeth, films, boxes)


def test_a_mount_with_an_unread_image_is_no_negative(tmp_path):
    films = [healthy().grey[280:520, 780:1100], data.camera()]

    report, _ = analyse(tmp_path, mounted(films, grid(2, 1, gutter=10), card=255))

    assert (report.outcome, report.reason.code) == ("inconclusive", "partial")
    assert any(warning.startswith("Image 2 was not read") for warning in report.warnings)


@pytest.mark.parametrize(("columns", "rows", "degrees"), [(4, 1, 3), (2, 2, -4), (2, 1, 2)])
def test_a_mount_that_cannot_be_split_is_no_panoramic(tmp_path, columns, rows, degrees):
    films = [healthy().grey[270:530, x : x + 340] for x in (290, 770, 400, 660)][: columns * rows]
    touching = Image.fromarray(mounted(films, grid(columns, rows, gutter=0, margin=0), card=0))

    report, _ = analyse(tmp_path, touching.rotate(degrees, Image.Resampling.BILINEAR, expand=True))

    assert report.details.get("kind") != "panoramic"
