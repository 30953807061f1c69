"""Signs that are read from teeth's shapes: a child's first molar, a buried crown, a cavity's tooth and surface."""

import numpy as np
import pytest

from services.classification.teeth.cavities import one_per_cavity, reaches_inner_half, surface_of
from services.classification.teeth.children import permanent_numbers
from services.classification.teeth.eruption import crown_depths
from services.classification.teeth.shapes import tooth_shapes
from shared.records.dental import ARCHES, UNNUMBERED, Outlines


def drawn(boxes):
    """Labels, shapes and certain number probabilities, from a box for each FDI number."""
    teeth = np.zeros((200, 300), np.uint8)
    for label, (x0, y0, x1, y1) in enumerate(boxes.values(), 1):
        teeth[y0:y1, x0:x1] = label
    return teeth, tooth_shapes(teeth), np.eye(32)[[ARCHES.index(number) for number in boxes]]


def test_a_primary_molar_is_not_counted_as_a_childs_first():
    boxes = {36: (10, 20, 60, 80), 37: (70, 20, 130, 140), 38: (140, 40, 190, 90)}
    teeth, shapes, probabilities = drawn(boxes)
    assert permanent_numbers([*boxes], probabilities, shapes, np.bincount(teeth.ravel())[1:]) == [UNNUMBERED, 36, 37]


@pytest.mark.parametrize(
    "boxes",
    [
        {37: (10, 20, 70, 140), 38: (80, 48, 140, 160)},
        {47: (80, 20, 140, 140), 48: (10, 48, 70, 160)},
        {17: (80, 40, 140, 160), 18: (10, 20, 70, 132)},
    ],
)
def test_a_crowns_depth_is_taken_from_its_neighbour_towards_the_midline(boxes):
    _, shapes, probabilities = drawn(boxes)
    assert crown_depths(shapes, probabilities) == pytest.approx([0, 28 / 140])


@pytest.mark.parametrize(("reach", "kept"), [(1, [1, 2]), (9, [1, 0, 2])])
def test_a_cavity_at_a_contact_point_is_one_finding_unless_it_reaches_into_both_teeth(reach, kept):
    teeth, _, _ = drawn({45: (0, 0, 50, 140), 44: (50, 0, 100, 140), 43: (100, 0, 150, 140)})
    spots = np.array([(49.5, 30), (56, 30), (120, 30)])
    cavity = [(50 - reach, 20), (68, 20), (68, 40), (50 - reach, 40)]
    outlines = Outlines(teeth=teeth, features=np.zeros((3, 5)), cavities={1: cavity})
    assert one_per_cavity([0, 1, 2], np.array([0.7, 0.9, 0.6]), spots, outlines) == kept


@pytest.mark.parametrize(
    ("number", "centre", "surface"),
    [
        (46, (66, 40), "mesial"),
        (36, (66, 40), "distal"),
        (26, (14, 140), "mesial"),
        (46, (40, 30), "occlusal"),
        (16, (40, 30), None),  # in its root
        (41, (40, 30), None),
    ],
)
def test_mesial_is_towards_the_midline(number, centre, surface):
    teeth, [shape], _ = drawn({number: (10, 20, 70, 160)})
    assert surface_of(centre, teeth == 1, shape, number) == surface


@pytest.mark.parametrize(("reach", "answer"), [(10, False), (19, None), (29, True)])
def test_a_cavitys_depth_is_taken_from_the_surface_even_where_the_tooths_outline_leaves_it_out(reach, answer):
    teeth, _, _ = drawn({36: (10, 20, 70, 160)})
    outline = [(10, 50), (10 + reach, 50), (10 + reach, 70), (10, 70)]
    assert reaches_inner_half(outline, teeth == 1) is answer
    teeth[50:71, 10 : 10 + reach] = 0
    assert reaches_inner_half(outline, teeth == 1) is answer
