"""Teeth's names, the marks on a radiograph and the tooth diagram."""

import numpy as np
import pytest

from services.reporting.dental import _lines
from shared.charting.diagram import tooth_diagram
from shared.charting.marks import COLOURS, marks_on_image
from shared.charting.tooth_names import ToothNumbering
from shared.records.dental import ARCHES, LOWER_ARCH, UPPER_ARCH, ToothFinding
from shared.records.report import Verdict


def finding(label, tooth, **fields):
    x = 40 * (ARCHES.index(tooth) % 16)
    y = 0 if tooth in UPPER_ARCH else 150
    box = (x, y, x + 40, y + 140)
    return ToothFinding(label=label, score=0.9, side="left", explanation="", tooth=tooth, box=box, **fields)


def verdict(findings, **details):
    missing = {one.tooth for one in findings if one.label == "missing_tooth"}
    chart = {str(number): "missing" if number in missing else "present" for number in ARCHES}
    return Verdict(outcome="suspected", summary="", findings=findings, details={"tooth_chart": chart, **details})


def test_universal_numbers_run_along_the_upper_arch_and_back_along_the_lower():
    names = [ToothNumbering.UNIVERSAL.short_name(number) for number in (*UPPER_ARCH, *LOWER_ARCH[::-1])]
    assert names == [str(number) for number in range(1, 33)]


def test_palmer_names_give_the_patients_quadrant():
    assert [ToothNumbering.PALMER.short_name(number) for number in (18, 21, 36, 43)] == ["UR8", "UL1", "LL6", "LR3"]


def test_a_gap_is_a_small_mark_and_a_lesion_a_tinted_outline():
    outline = [(1.0, 2.0), (9.0, 2.0), (5.0, 8.0)]
    *cross, cavity = marks_on_image(verdict([finding("caries", 18, outline=outline), finding("missing_tooth", 36)]))
    points = np.vstack([line.points for line in cross])
    assert points.mean(0) == pytest.approx((13 * 40 + 20, 220))
    assert np.ptp(points, axis=0).max() < 20
    assert (cavity.points, cavity.colour, cavity.tint) == (outline, COLOURS["caries"], 0.25)


def test_a_toothless_jaw_is_one_line_in_the_image_and_in_words():
    gaps = [finding("missing_tooth", number) for number in UPPER_ARCH[1:-1]]
    toothless = verdict([*gaps, finding("caries", 46)], toothless_jaws=["upper"], tooth_numbering="universal")
    line, _ = marks_on_image(toothless)
    assert len(line.points) == 14
    assert _lines(toothless) == ["Toothless upper jaw.", "Caries: 30 (score 0.90)."]
    diagram = tooth_diagram(toothless)
    assert [label.text for label in diagram.legend_labels] == ["Universal numbers", "caries", "toothless jaw"]
    assert [tooth.description for tooth in diagram.teeth if tooth.number == 46] == ["Tooth 30: caries"]


def test_existing_work_is_charted_and_named_but_drawn_on_the_image_only_without_a_number():
    outline = [(1.0, 2.0), (9.0, 2.0), (5.0, 8.0)]
    kinds = [("crown", 35), ("root_filling", 35), ("filling", 16), ("filling", None)]
    work = [
        {"kind": kind, "tooth": tooth, "score": 1, "box": (0, 0, 9, 9), "outline": outline} for kind, tooth in kinds
    ]
    bridged = verdict([finding("missing_tooth", 36, replaced_by="pontic", outline=outline)], existing_work=work)

    described = {tooth.number: tooth.description for tooth in tooth_diagram(bridged).teeth}

    assert (described[35], described[36]) == ("Tooth 35: crown, root filling", "Tooth 36: pontic")
    assert _lines(bridged)[-1] == (
        "Existing work (blue): Fillings in 16, and an unnumbered tooth. Crowns on 35. Root fillings in 35."
        " Pontics at about 36."
    )
    assert [mark.colour for mark in marks_on_image(bridged)] == [COLOURS["pontic"], COLOURS["filling"]]


def test_no_work_is_said_to_be_absent_unless_it_was_assessed():
    assert _lines(verdict([], existing_work=[])) == ["No filling, crown or root filling was found."]
    assert _lines(verdict([])) == []
