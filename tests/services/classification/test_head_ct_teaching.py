"""Learning from marks on made-up regions: small dense nodules at the front of the falx, and bleeds elsewhere."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from services.classification.bleeds.regions import IMAGE_ATTRIBUTES
from services.classification.bleeds.rules import BleedRules
from services.classification.teaching import candidates, head_ct
from shared.models.folder import Models
from shared.records.marks import Mark, ShippedExamples, is_held_out

MODELS = Models()
INSTALLED = MODELS.read(head_ct.FILE)
SHIPPED = ShippedExamples.model_validate_json(MODELS.read(head_ct.EXAMPLES_FILE))
BLEED = max(
    (example for example in SHIPPED.learning if example.label == "intraparenchymal"),
    key=lambda example: example.descriptors["intraparenchymal_score"],
)
NODULE = {"mean_hu": 110, "contrast_hu": 80, "volume_ml": 1, "area_mm2": 150}
AT_THE_FALX = {"mean_depth_mm": 15, "midline_mm": 3, "leftward_mm": 1, "forward_mm": 60}


def nodule(**changes):
    return BLEED.replace(
        label=None, claimed=BLEED.label, descriptors=BLEED.descriptors | NODULE | AT_THE_FALX | changes
    )


def rejection(number):
    rng = np.random.default_rng(number)
    varied = {name: value * rng.uniform(0.9, 1.1) for name, value in (NODULE | AT_THE_FALX).items()}
    example = nodule(**varied).replace(patient=str(number))
    about = {"id": str(number), "case_id": f"case{number}", "at": "", "exam": "head_ct", "models": {}}
    return Mark(**about, action="reject", finding=0, by="reader", examples=[example])


def confirmation(mark, by="reader"):
    examples = [mark.examples[0].replace(label=BLEED.label)]
    return mark.replace(id=f"{mark.id}b", action="confirm", by=by, examples=examples)


MARKS = [rejection(number) for number in range(30)]
HELD_OUT = [mark for mark in MARKS if is_held_out(mark.examples[0].patient)]
LEARNT_FROM = [mark for mark in MARKS if mark not in HELD_OUT]


@pytest.fixture(scope="module")
def learnt():
    return candidates.learn(head_ct, MARKS, MODELS, MODELS)


def test_the_nodule_becomes_one_exception_to_the_installed_rules(learnt):
    model, result = learnt
    assert (head_ct.judge(INSTALLED, [nodule()]), head_ct.judge(model, [nodule()])) == ([BLEED.label], [None])
    assert (len(result.added), result.removed, result.loses_sensitivity) == (1, [], False)
    assert "forward_mm" in str(BleedRules.from_bytes(model).rule_for(nodule().descriptors))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(name=st.sampled_from(["volume_ml", "area_mm2", *AT_THE_FALX]), far=st.floats(1, 40))
def test_a_site_rule_holds_only_within_the_sizes_and_places_that_were_marked(learnt, name, far):
    marked = nodule().descriptors[name]
    outside = (
        [marked + 11 * far, marked - 11 * far] if name in AT_THE_FALX else [marked * 1.4 * far, marked / 1.4 / far]
    )
    regions = [nodule(**{name: value}) for value in outside]
    assert head_ct.judge(learnt[0], regions) == head_ct.judge(INSTALLED, regions)


def test_a_candidate_is_judged_by_the_marks_as_they_are_now(learnt):
    def review(marks):
        result = candidates.review(head_ct, *learnt, marks, MODELS, MODELS)
        return sum(comparison.lost for comparison in result.comparisons), result.retracted

    assert review([*MARKS, rejection(99)]) == (0, 0)
    assert review([*LEARNT_FROM, *map(confirmation, HELD_OUT)]) == (len(HELD_OUT), 0)
    assert review([*MARKS, *(confirmation(rejection(number)) for number in range(100, 110))]) == (10, 0)
    assert review([*LEARNT_FROM[2:], *HELD_OUT]) == (0, 2)
    assert review([*MARKS, confirmation(LEARNT_FROM[0], by="a colleague")]) == (0, 1)


def test_marks_that_contradict_each_other_are_left_out_and_named():
    disputed = LEARNT_FROM[0]
    model, result = candidates.learn(head_ct, [*MARKS, confirmation(disputed, by="a colleague")], MODELS, MODELS)
    assert model == candidates.learn(head_ct, [mark for mark in MARKS if mark != disputed], MODELS, MODELS)[0]
    assert [[(one.case_id, one.by) for one in sides] for sides in result.contradictions] == [
        [(disputed.case_id, "reader"), (disputed.case_id, "a colleague")]
    ]


def test_marks_without_the_descriptors_of_shape_still_teach():
    def as_first_release(mark):
        kept = {*IMAGE_ATTRIBUTES, *AT_THE_FALX, "blood_score", *(f"{name}_score" for name in head_ct.LABELS)}
        descriptors = {name: value for name, value in mark.examples[0].descriptors.items() if name in kept}
        return mark.replace(examples=[mark.examples[0].replace(descriptors=descriptors)])

    model, _ = candidates.learn(head_ct, list(map(as_first_release, MARKS)), MODELS, MODELS)
    assert head_ct.judge(model, [nodule(), BLEED]) == [None, BLEED.label]


def test_a_site_can_rename_a_kind_that_shape_decides():
    lens = max(
        (example for example in SHIPPED.learning if example.label == "epidural"),
        key=lambda example: example.descriptors["inner_bulge"] * example.descriptors["thick_collection_ml"],
    )
    marks = []
    for mark in MARKS:
        descriptors = lens.descriptors | {"mean_hu": 90 + int(mark.id) / 10}
        example = lens.replace(patient=mark.id, label="subdural", claimed="epidural", descriptors=descriptors)
        marks.append(mark.replace(action="relabel", label="subdural", examples=[example]))
    model, _ = candidates.learn(head_ct, marks, MODELS, MODELS)
    assert head_ct.judge(model, [marks[15].examples[0], lens]) == ["subdural", "epidural"]
