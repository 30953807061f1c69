"""Ordinary hospital events, one at a time. test_rules.py mixes them."""

from datetime import UTC, datetime, timedelta

import pytest
from pydicom import uid

from shared.cases import actions, deletion
from shared.cases.changes import differs_materially
from shared.cases.deletion_plan import NothingToDeleteError, OfCase
from shared.cases.worklist import worklist
from shared.errors import InputError
from shared.records.identity import Identity
from shared.records.report import Finding, Verdict
from shared.stages import STAGES
from tests.support.tiny import EVENT, TinySite, tiny_scan, tiny_slice

UNKNOWN = {"PatientID": "TRAUMA-7", "PatientName": "Unknown^Male", "AccessionNumber": "T7"}
OKAFOR = {"PatientID": "4711", "PatientName": "Okafor^Ben", "AccessionNumber": "A1"}


@pytest.fixture
def tiny(tmp_path):
    with TinySite(tmp_path) as tiny:
        yield tiny


def said(tiny):
    return [(alert["kind"], alert["summary"]) for alert in tiny.alerts]


def stored(tiny):
    tiny.database.drop_old_pages()
    return b"".join(path.read_bytes() for path in tiny.site.settings.data_dir.rglob("*") if path.is_file())


def days_ago(days):
    return f"{datetime.now(UTC) - timedelta(days=days):%Y%m%d}"


def test_a_bleed_stays_listed_through_a_forced_read_and_its_cancelling_and_reaches_the_archive(tiny):
    [before] = tiny.upload(tiny_scan(30)).work().cases
    assert "only if it differs" in actions.force(tiny.database, before.id)
    [row], _ = worklist(tiny.work(STAGES[:2]).database, outcome="suspected")
    assert (row.case.state, row.case.report, row.case.files) == ("segmentation", before.report, before.files)

    assert "keeps the result" in actions.cancel(tiny.database, before.id)
    [after] = tiny.finish().cases
    assert (after.state, after.report, after.later_read.code) == ("cancelled", before.report, "cancelled")
    assert [picture.SeriesDescription for picture in tiny.pictures] == ["Readroom rev 1: suspected (research use)"]


@pytest.mark.parametrize("stage", STAGES[:-1])
def test_a_failure_of_a_later_read_hides_no_bleed(tiny, stage):
    [before] = tiny.push(tiny_scan(30)[:2]).finish().cases
    tiny.push(tiny_scan(30)[2:]).work(STAGES[: STAGES.index(stage)]).exhaust(stage).finish()
    assert (tiny.cases[0].report, said(tiny)) == (before.report, [("suspicion", "20.0 mL")])
    assert tiny.cases[-1].state == "failed"


def test_a_bleed_whose_pictures_cannot_be_drawn_is_reported_all_the_same(tiny):
    [case] = tiny.upload(tiny_scan(30)).work(STAGES[:-1]).cases
    with pytest.raises(InputError, match="finished"):
        actions.cancel(tiny.database, case.id)
    [case] = tiny.exhaust("reporting").finish().cases
    assert (case.state, case.report["outcome"], len(tiny.pictures)) == ("failed", "suspected", 1)
    assert "failed to draw" in case.report["warnings"][0]


def test_a_few_slices_of_a_better_series_do_not_take_back_a_bleed_in_the_whole_head(tiny):
    tiny.push(tiny_scan(30, ConvolutionKernel="BONE")).finish()
    soft = tiny_scan(0, scan=2)
    [case] = tiny.push(soft[:2]).finish().cases
    assert (case.report["outcome"], case.later_read.code) == ("suspected", "partial")
    [case] = tiny.push(soft[2:]).finish().cases
    assert (case.report["outcome"], case.report["replaces"], case.later_read) == ("nothing_detected", 1, None)
    assert said(tiny) == [("suspicion", "30.0 mL"), ("retraction", "0.0 mL")]


def test_a_growing_scan_is_told_of_at_once_and_again_when_it_is_quiet_or_whole(tmp_path):
    with TinySite(tmp_path, hold_s=30) as tiny:
        for at, blood_ml in enumerate((0.7, 9, 12.3)):
            tiny.push([tiny_slice(at, blood_ml)]).work().deliver()
        assert said(tiny) == [("suspicion", "0.7 mL"), ("update", "22.0 mL")]
        assert [picture.SeriesNumber for picture in tiny.pictures] == [9001, 9003]


@pytest.mark.parametrize(("status", "kinds"), [(503, []), (504, ["suspicion", "retraction"])])
def test_an_alert_is_retracted_if_it_may_have_arrived_and_otherwise_withdrawn(tiny, status, kinds):
    tiny.hook.answers.append((status, b""))
    tiny.upload(tiny_scan(30)).work().deliver().upload(tiny_scan(0)).finish()
    assert [kind for kind, _ in said(tiny)] == kinds


def verdict(volume_ml, label="subdural", side="left", partial=False):
    finding = Finding(label=label, side=side, score=1, explanation="")
    details = {"total_volume_ml": volume_ml}
    return Verdict(outcome="suspected", summary="", findings=[finding], partial=partial, details=details)


@pytest.mark.parametrize(
    ("one", "other", "differs"),
    [
        (verdict(0.2), verdict(0.9), False),
        (verdict(0.7), verdict(1.8), True),
        (verdict(20), verdict(23), False),
        (verdict(20), verdict(24), True),
        (verdict(80), verdict(85), True),
        (verdict(9), verdict(9, label="epidural"), True),
        (verdict(9), verdict(9, side="right"), True),
        (verdict(9), verdict(9, partial=True), True),
    ],
)
def test_what_a_material_change_is(one, other, differs):
    assert differs_materially(one, other) == differs_materially(other, one) == differs


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize(
    ("day", "header", "pages"),
    [
        (days_ago(13), {}, True),
        (days_ago(16), {}, False),
        ("20190304", {"urgency": "urgent"}, True),
        ("", {}, True),
        ("20191345", {}, True),
        (days_ago(-400), {}, True),
    ],
)
def test_only_a_study_that_is_known_to_be_old_pages_nobody(tiny, day, header, pages):
    tiny.upload(tiny_scan(30, StudyDate=day), **header).finish()
    assert (len(tiny.alerts), len(tiny.pictures)) == (pages, 1)


@pytest.mark.parametrize("encoding", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize("stages_done", [STAGES, ("ingestion",)])
def test_an_old_study_pages_once_when_it_comes_again_as_urgent(tiny, encoding, stages_done):
    tiny.upload(tiny_scan(30, StudyDate="20190304")).work(stages_done).deliver()
    again = tiny_scan(30, StudyDate="20190304", encoding=encoding)
    paged = tiny.upload(again, urgency="urgent").finish().cases
    assert tiny.upload(again, urgency="urgent").finish().cases == paged
    assert (said(tiny), len(tiny.pictures)) == ([("suspicion", "30.0 mL")], 1)


def test_a_recent_study_that_comes_again_as_urgent_changes_nothing(tiny):
    scan = tiny_scan(30, StudyDate=days_ago(1))
    before = tiny.upload(scan).finish().cases
    assert tiny.upload(scan, urgency="urgent").finish().cases == before


@pytest.mark.parametrize("stray", [{"AccessionNumber": "STRAY"}, {"AccessionNumber": ""}, {"PatientName": ""}])
@pytest.mark.parametrize("odd", range(3))
def test_one_slices_odd_tags_do_not_label_the_case_or_its_result(tiny, stray, odd):
    scan = tiny_scan(30, **OKAFOR)
    scan[odd] = tiny_slice(odd, 10, **OKAFOR | stray)
    [case], [alert], [picture] = tiny.push(scan).finish().cases, tiny.alerts, tiny.pictures
    assert (case.accession_number, alert["study"]["accession"], picture.AccessionNumber) == ("A1",) * 3
    assert picture.PatientName == "Okafor^Ben"


def test_an_alert_has_the_sites_link_and_the_studys_time(tmp_path):
    with TinySite(tmp_path, public_url="https://ct.example/", alert_within_days=10_000) as tiny:
        [case] = tiny.upload(tiny_scan(30, StudyDate="20190304", StudyTime="0506")).finish().cases
        [alert] = tiny.alerts
    assert (alert["link"], alert["study"]["time"]) == (f"https://ct.example/cases/{case.id}", "2019-03-04T05:06:00")


@pytest.mark.parametrize("encoding", [uid.ExplicitVRLittleEndian, uid.RLELossless])
def test_a_correction_moves_the_case_once_it_is_whole_and_leaves_nothing_of_the_old_name(tiny, encoding):
    [before] = tiny.push(tiny_scan(30, **UNKNOWN)).finish().cases
    corrected = tiny_scan(30, encoding=encoding, **OKAFOR)
    unchanged, waiting = tiny.push(corrected[:2]).finish().cases
    assert (unchanged, waiting.report["reason"]["code"]) == (before, "identity_conflict")

    [moved] = tiny.push(corrected[2:]).finish().cases
    assert (moved.id, moved.accession_number, moved.report["outcome"]) == (before.id, "A1", "suspected")
    assert [(alert["kind"], alert["patient"]["id"]) for alert in tiny.alerts] == [
        ("suspicion", "TRAUMA-7"),
        ("correction", "4711"),
    ]
    assert [picture.PatientID for picture in tiny.pictures] == ["TRAUMA-7", "4711"]
    assert b"Unknown^Male" not in stored(tiny)
    with pytest.raises(NothingToDeleteError):
        deletion.preview(tiny.database, Identity(patient_id="TRAUMA-7"))


@pytest.mark.parametrize(
    ("before", "is_sent_again"),
    [({"PatientName": ""}, True), ({"AccessionNumber": "A0"}, True), ({"PatientBirthDate": ""}, False)],
)
def test_a_name_or_an_order_that_is_filled_in_is_sent_and_a_lesser_detail_only_listed(tiny, before, is_sent_again):
    known = OKAFOR | {"PatientBirthDate": "19600102"}
    [case] = tiny.push(tiny_scan(30, **known | before)).finish().push(tiny_scan(30, **known)).finish().cases
    assert (len(tiny.pictures), len(tiny.alerts)) == (1 + is_sent_again,) * 2
    assert [study.patient.birth_date for study in deletion.preview(tiny.database, OfCase(case.id)).studies] == [
        "1960-01-02"
    ]


@pytest.mark.parametrize("ending", ["failed", "cancelled"])
@pytest.mark.parametrize(("blood_ml", "outcome"), [(30, "suspected"), (0, "nothing_detected")])
def test_a_correction_whose_read_does_not_finish_moves_the_result_all_the_same(tiny, ending, blood_ml, outcome):
    [before] = tiny.upload(tiny_scan(blood_ml, **UNKNOWN), folder="Unknown^Male").finish().cases
    tiny.push(tiny_scan(blood_ml, **OKAFOR)).work(STAGES[:2])
    if ending == "failed":
        tiny.exhaust("segmentation")
    else:
        actions.cancel(tiny.database, before.id)
    [moved] = tiny.finish().cases
    assert (moved.id, moved.state, moved.accession_number) == (before.id, ending, "A1")
    assert (moved.report["outcome"], moved.report["findings"]) == (outcome, before.report["findings"])
    assert "before the patient or order was corrected" in moved.report["warnings"][0]
    assert [picture.PatientID for picture in tiny.pictures] == ["TRAUMA-7", "4711"]
    assert [kind for kind, _ in said(tiny)] == (["suspicion", "correction"] if blood_ml else [])
    assert b"Unknown^Male" not in stored(tiny)

    actions.retry(tiny.database, before.id)
    assert tiny.finish().cases[0].report["warnings"] == []


def test_a_renamed_destination_hears_of_each_change_to_the_alert_that_it_had(tmp_path, new_database):
    with TinySite(tmp_path, database_url=new_database()) as tiny:
        [case] = tiny.upload(tiny_scan(30)).finish().cases
        tiny.restart(hook_name="renamed")
        actions.force(tiny.database, case.id)
        assert said(tiny.finish()) == [("suspicion", "30.0 mL")]
        tiny.upload(tiny_scan(0)).work()
        actions.force(tiny.database, case.id)
        suspicion, retraction = tiny.work().finish().alerts
    assert (retraction["kind"], retraction["replaces"]) == ("retraction", suspicion["id"])


def test_a_result_that_waits_for_its_archive_goes_under_the_corrected_identity_alone(tiny):
    tiny.push(tiny_scan(30, **UNKNOWN)).work().push(tiny_scan(30, **OKAFOR)).work(STAGES[:2]).deliver().finish()
    assert (
        [picture.PatientID for picture in tiny.pictures]
        == [alert["patient"]["id"] for alert in tiny.alerts]
        == ["4711"]
    )


def test_other_pixels_under_the_same_uids_are_another_patient_and_no_correction(tiny):
    [bleeding] = tiny.push(tiny_scan(30, PatientID="", PatientName="Bleeding^Bea")).finish().cases
    unchanged, other = tiny.push(tiny_scan(0, PatientID="", PatientName="Normal^Nils")).finish().cases
    assert (unchanged, other.report["reason"]["code"], len(tiny.pictures)) == (bleeding, "identity_conflict", 1)
    with pytest.raises(InputError, match="Another patient"):
        actions.force(tiny.database, other.id)


def test_deleting_a_stray_image_lets_the_quarantined_scan_be_read(tiny):
    scan, stray = tiny.push([*tiny_scan(30, **OKAFOR), tiny_slice(0, scan=2, **UNKNOWN)]).finish().cases
    assert [(case.accession_number, case.report["outcome"]) for case in (scan, stray)] == [
        ("A1", "not_analysed"),
        ("T7", "not_analysed"),
    ]
    deletion.delete(tiny.database, tiny.store, OfCase(stray.id), EVENT)
    [case] = tiny.finish().cases
    assert (case.id, case.report["outcome"], b"TRAUMA" in stored(tiny)) == (scan.id, "suspected", False)


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": uid.ImplicitVRLittleEndian},
        {"encoding": uid.DeflatedExplicitVRLittleEndian},
        {"encoding": uid.RLELossless, "SOPInstanceUID": "1.9"},
        {"PatientName": "OKAFOR^BEN^^", "AccessionNumber": "", "InstitutionName": "added on the way"},
    ],
)
def test_the_same_pixels_in_another_file_change_nothing(tiny, options):
    before = tiny.push(tiny_scan(30, **OKAFOR)).finish().cases
    assert tiny.push([tiny_slice(1, 10, **OKAFOR | options)]).finish().cases == before
    assert (len(tiny.alerts), len(tiny.pictures)) == (1, 1)


def test_cancelling_a_case_that_is_receiving_more_stops_the_read_of_it(tiny):
    [before] = tiny.push(tiny_scan(30)[:2]).finish().cases
    tiny.push(tiny_scan(30)[2:], end=False)
    for _ in range(2):
        assert "keeps the result" in actions.cancel(tiny.database, before.id)
    [after] = tiny.finish().cases
    assert (after.state, after.report, len(tiny.pictures)) == ("cancelled", before.report, 1)

    for _ in range(2):
        actions.retry(tiny.database, before.id)
    [after] = tiny.finish().cases
    assert (after.report["revision"], after.report["replaces"], after.report["summary"]) == (3, 1, "30.0 mL")


def test_a_case_that_is_cancelled_while_it_is_received_counts_as_its_exam(tiny):
    actions.cancel(tiny.database, tiny.push(tiny_scan(30), end=False).cases[0].id)
    assert [(case.report["exam"], case.report["outcome"]) for case in tiny.finish().cases] == [
        ("head_ct", "not_analysed")
    ]


def test_a_suspicion_that_is_not_urgent_reaches_the_archive_and_pages_nobody(tiny):
    [case] = tiny.upload(tiny_scan(30, StudyDescription="fluid")).finish().cases
    assert (case.report["outcome"], len(tiny.pictures), tiny.alerts) == ("suspected", 1, [])
    waiting = Verdict.model_validate(case.report)
    assert differs_materially(waiting.replace(details=waiting.details | {"non_urgent": False}), waiting)
