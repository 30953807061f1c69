"""Fillings, crowns, root fillings and pontics: from the network's planes to the chart and its words."""

import numpy as np
import pytest

from services.classification.teeth.gaps import places_of, replacements_in
from services.classification.teeth.work import once_per_tooth
from services.segmentation.work_signs import PONTIC, pontics_in, without_pontics, work_signs
from shared.records.dental import WORK_PLANES, ExistingWork

GRID = (160, 200)
CELL_PX = 4


def quiet_planes():
    return np.full((len(WORK_PLANES), GRID[0] // CELL_PX, GRID[1] // CELL_PX), -6, np.float32)


def two_teeth():
    teeth = np.zeros(GRID, np.uint8)
    teeth[20:140, 20:80], teeth[20:140, 80:140] = 1, 2
    return teeth


def test_a_filling_at_a_contact_point_counts_for_its_own_tooth_alone():
    planes = quiet_planes()
    planes[0, 6:12, 14:20] = 5

    filled, neighbour = (sign for sign in work_signs(planes, two_teeth()) if sign.plane == "restoration")

    assert filled.logit == pytest.approx(5)
    assert np.mean(filled.outline, axis=0) == pytest.approx((68, 36), abs=3)
    assert (neighbour.logit, neighbour.outline) == (-6, [])


def test_a_bridges_pontics_are_parted_and_are_no_teeth():
    planes, teeth = quiet_planes(), two_teeth()
    teeth[60:, 80:] = 0  # a crown without a root
    teeth[20:140, 180:] = 3
    planes[PONTIC, 6:14, 21:44] = 1
    planes[PONTIC, 9, (27, 39)] = 5

    pontics = pontics_in(planes, GRID)
    kept = without_pontics(teeth, pontics)

    assert sorted(np.nonzero(pontic)[1].mean() for pontic in pontics) == pytest.approx([110, 156], abs=10)
    assert (kept[40, 50], kept[40, 100], kept[40, 190]) == (1, 0, 2)


def test_a_network_without_planes_of_work_assesses_none():
    assert work_signs(quiet_planes()[:0], two_teeth()) is None
    assert pontics_in(quiet_planes()[:0], GRID) == []


def test_each_replacement_takes_one_gap_and_a_distant_one_none():
    gaps = {35: (0, 0, 40, 140), 36: (40, 0, 100, 140)}
    near, further, distant = ([(x - 5, 20), (x + 5, 20), (x, 30)] for x in (60, 75, 400))

    assert places_of([further, distant, near], gaps) == {35: near, 36: further}
    assert places_of([distant], gaps) == places_of([], gaps) == {}


def rectangle(x0, y0, x1, y1):
    return [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]


def test_an_implants_crown_is_no_pontic_in_the_next_gap():
    gaps = {35: (0, 0, 40, 140), 36: (40, 0, 100, 140)}
    implant, its_crown = rectangle(20, 60, 50, 140), rectangle(28, 0, 68, 50)

    assert replacements_in(gaps, [implant], [its_crown]) == {"implant": {35: implant}, "pontic": {}}
    assert replacements_in({35: gaps[35]}, [implant], [its_crown]) == {"implant": {35: implant}, "pontic": {}}


def test_a_pontic_beside_an_implant_takes_the_gap_that_is_left():
    gaps = {35: (0, 0, 40, 140), 36: (40, 0, 100, 140)}
    implant, pontic = rectangle(60, 60, 85, 140), rectangle(30, 0, 70, 50)

    assert replacements_in(gaps, [implant], [pontic]) == {"implant": {36: implant}, "pontic": {35: pontic}}


def test_a_numbered_tooth_in_two_images_has_its_work_once():
    seen = [("filling", 36, 1), ("filling", 37, 1), ("filling", None, 1)]
    seen += [("crown", 36, 2), ("filling", 37, 2), ("filling", None, 2), ("crown", None, 2)]
    found = [
        ExistingWork(kind=kind, tooth=tooth, image=image, score=0.5 + image / 10, box=(0, 0, 9, 9))
        for kind, tooth, image in seen
    ]

    assert once_per_tooth(found) == found[2:]
