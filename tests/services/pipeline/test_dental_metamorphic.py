"""Changes to a radiograph's tones or colour tags that must leave its findings as they are."""

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset
from skimage import data

from tests.dental import analyse, diseased

WHITE = 65535


def as_dicom(pixels, photometric, bits, **tags):
    dataset = diseased().dataset()
    dataset.set_pixel_data(np.ascontiguousarray(pixels), photometric, bits)
    dataset.update(tags)
    return dataset


def gamma(grey, rng):
    return np.rint(WHITE * (grey / 255) ** rng.choice([rng.uniform(0.3, 0.6), rng.uniform(1.6, 2)])).astype(np.uint16)


def sigmoid(grey, rng):
    return np.rint(WHITE / (1 + np.exp((rng.uniform(90, 160) - grey) / 35))).astype(np.uint16)


def narrow_window(grey, rng):
    tags = {"WindowCenter": int(rng.integers(1500, 2500)), "WindowWidth": 1200}
    return as_dicom(grey.astype(np.uint16) * 16, "MONOCHROME2", 12, **tags)


def lookup_table(grey, rng):
    table = Dataset()
    table.LUTDescriptor = [256, 0, 16]
    table.add_new("LUTData", "US", gamma(np.arange(256), rng).tolist())
    return as_dicom(grey, "MONOCHROME2", 8, VOILUTSequence=[table])


def wrong_polarity(grey, rng):
    return as_dicom(grey.astype(np.uint16) * int(rng.integers(1, 5)), "MONOCHROME1", 10)


def rgb_tagged_ybr(grey, _):
    return as_dicom(np.dstack([grey] * 3), "YBR_FULL", 8)


def ybr_tagged_rgb(grey, _):
    return as_dicom(np.dstack([grey, *np.full((2, *grey.shape), 128, np.uint8)]), "RGB", 8)


def pixels_tagged_as_planes(grey, _):
    return as_dicom(np.dstack([grey] * 3), "RGB", 8, PlanarConfiguration=1)


def planes_tagged_as_pixels(grey, _):
    return as_dicom(np.stack([grey] * 3).reshape(*grey.shape, 3), "RGB", 8)


def false_colour_palette(grey, _):
    dataset = as_dicom(grey, "PALETTE COLOR", 8)
    for index, colour in enumerate(("Red", "Green", "Blue")):
        ramp = 257 * np.clip(3 * np.arange(256) - 255 * index, 0, 255)
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", ramp.astype("<u2").tobytes())
    return dataset


def palette_tag_without_a_palette(grey, _):
    return as_dicom(grey, "PALETTE COLOR", 8)


CHANGES = (
    *(gamma, sigmoid, narrow_window, lookup_table, wrong_polarity, rgb_tagged_ybr, ybr_tagged_rgb),
    *(pixels_tagged_as_planes, planes_tagged_as_pixels, false_colour_palette, palette_tag_without_a_palette),
)


def assert_unchanged(folder, grey, changes, rng):
    original, _ = analyse(folder, grey)
    assert original.condition_scores
    for change in changes:
        changed = change(grey, rng)
        report, _ = analyse(folder, changed, "a.dcm" if isinstance(changed, Dataset) else "a.tif")
        places = [sorted((f.label, f.tooth or 0) for f in each.findings) for each in (report, original)]
        assert (report.outcome, places[0]) == (original.outcome, places[1]), change.__name__
        assert report.condition_scores == pytest.approx(original.condition_scores, abs=0.02), change.__name__


def test_every_change_leaves_a_drawn_intraoral_image_alone(tmp_path):
    assert_unchanged(tmp_path, diseased().grey[395:610, 355:585], CHANGES, np.random.default_rng(0))


def test_tone_curves_leave_a_drawn_panoramic_alone(tmp_path):
    assert_unchanged(tmp_path, diseased().grey, (gamma, narrow_window), np.random.default_rng(1))


@pytest.mark.parametrize(("seed", "source"), list(enumerate(["opg", "periapical", "periapical"])))
def test_changes_leave_real_images_alone(tmp_path, real_data, seed, source):
    rng = np.random.default_rng(seed)
    path = rng.choice(sorted((real_data / "dental" / source).glob("*.webp")))
    grey = np.asarray(Image.open(path).convert("L"))

    assert_unchanged(tmp_path, grey, (sigmoid, rng.choice(CHANGES[2:])), rng)


@pytest.mark.parametrize("name", ["camera", "cat", "clock", "coffee", "moon", "retina", "rocket"])
def test_no_turn_or_polarity_makes_a_grey_photograph_dental(tmp_path, name):
    rng = np.random.default_rng(len(name))
    grey = np.rot90(Image.fromarray(getattr(data, name)()).convert("L").resize((300, 240)), rng.integers(4))

    report, _ = analyse(tmp_path, 255 - grey if rng.random() < 0.5 else grey)

    assert report.reason.code == "not_dental"
