"""The rules of a case's life in docs/architecture.md, under any order of events. The comments give their numbers.

For a wide run, with fresh randomness: READROOM_TEST_HISTORIES=500 pytest -s tests/shared/cases/test_rules.py
"""

import io
import os
import shutil
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from unittest.mock import patch

import pydicom
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from sqlalchemy import select

from services.reporting.dicom_identity import derived_uid
from shared.cases import actions, arrivals, deletion, jobs, revisions, tables
from shared.cases.corrections import NOT_READ_AGAIN
from shared.cases.deletion_plan import OfCase
from shared.cases.deliveries import repeat_deliveries
from shared.cases.worklist import worklist
from shared.errors import InputError, UnavailableError
from shared.stages import STAGES
from tests.support.due_jobs import due_jobs
from tests.support.tiny import ENCODINGS, EVENT, SLICES, TinySite, tiny_slice

PATIENTS = {
    "Alice": {"PatientID": "1", "IssuerOfPatientID": "NORTH"},
    "Berta": {"PatientID": "1", "IssuerOfPatientID": "SOUTH"},
    "Carla": {"PatientID": ""},
    "Doris": {"PatientID": ""},
}
TODAY, OLD = 1, 2  # the two studies
DATES = {TODAY: f"{datetime.now(UTC):%Y%m%d}", OLD: "20190304"}

patients = st.sampled_from(["Alice", "Alice", *PATIENTS])
studies = st.sampled_from([TODAY, TODAY, OLD])
some_slices = st.sampled_from([range(SLICES), range(SLICES), [0], [0, 1], [2]])
blood = st.sampled_from([10, 0, 10.1, 20])  # in each slice; the first and third are materially the same
encodings = st.sampled_from(ENCODINGS)
picks = st.integers(0, 5)


def tags_of(patient, study):
    return {"PatientName": patient, "AccessionNumber": f"{patient}-{study}", **PATIENTS[patient]}


def named_in(thing):
    text = str(thing)
    return {patient for patient in PATIENTS if patient in text or patient.lower() in text}


def gist(report):
    """Of a report or an alert."""
    volume_ml = float(report["summary"].split()[0]) if report["outcome"] == "suspected" else 0
    return report["outcome"], report["partial"], round(volume_ml / 10)


def was_interrupted(report):
    return bool(report["reason"]) and report["reason"]["code"] in ("failed", "cancelled")


class CaseLife(RuleBasedStateMachine):
    def __init__(self, tiny, counts):
        super().__init__()
        self.tiny, self.counts = tiny, counts
        for table in reversed(tables.metadata.sorted_tables):
            if table is not tables.stages:
                tiny.change(table.delete())
        shutil.rmtree(tiny.site.settings.store, ignore_errors=True)
        for receiver in (tiny.archive, tiny.hook):
            receiver.received.clear()
            receiver.answers.clear()
        self.shown = {}  # each case as it was last listed
        self.sent = {}  # the blood of each slice, by study, scan and patient
        self.disturbed = set()  # studies whose last images need not have been read
        self.is_unsorted = False  # nor even looked at
        self.may_repeat = False  # someone asked for a repeat, or a confirmation was lost
        counts["histories"] += 1

    def pick(self, number):
        cases = self.tiny.cases
        return cases[number % len(cases)] if cases else None

    def rows(self, query):
        with self.tiny.database.reading() as connection:
            return [tuple(row) for row in connection.execute(query)]

    def send(self, study, scan, patient, blood_by_slice, encoding, door="upload"):
        options = {"study": study, "scan": scan, "encoding": encoding, "StudyDate": DATES[study]}
        files = [tiny_slice(at, ml, **options, **tags_of(patient, study)) for at, ml in blood_by_slice.items()]
        if door == "upload":
            self.tiny.upload(files, folder=patient)
        else:
            self.tiny.push(files, end=door == "push")
        self.sent.setdefault((study, scan, patient), {}).update(blood_by_slice)

    def as_last_read(self, case):
        """The study, scan, patient and blood of the case's latest revision, if that chose a scan."""
        [(number,)] = self.rows(select(tables.cases.c.revision).where(tables.cases.c.id == case.id))
        selection = revisions.load(self.tiny.database, f"{case.id}-{number}")[0].selection
        if not selection.exam:
            return None
        files = map(arrivals.originals_in(self.tiny.store).read, selection.images)
        slices = [pydicom.dcmread(io.BytesIO(data)) for data in files]
        study, scan = map(int, slices[0].SeriesInstanceUID.split(".")[2:])
        blood_by_slice = {each.InstanceNumber - 1: each.pixel_array[0, 0] / 10 for each in slices}
        return study, scan, str(slices[0].PatientName), blood_by_slice

    def has_one_patient(self, study):
        return len({patient for its_study, _, patient in self.sent if its_study == study}) == 1

    # What happens

    @initialize(slices=some_slices, stages=st.integers(0, len(STAGES)), is_delivered=st.booleans())
    def begin_with_a_bleed(self, slices, stages, is_delivered):
        self.send(TODAY, 1, "Alice", dict.fromkeys(slices, 10), ENCODINGS[0])
        self.tiny.work(STAGES[: len(STAGES) - stages])
        if is_delivered:
            self.tiny.deliver()

    @rule(
        study=studies,
        scan=st.sampled_from([1, 1, 2]),
        patient=patients,
        slices=some_slices,
        ml=blood,
        encoding=encodings,
        door=st.sampled_from(["upload", "push", "open association"]),
        stages=st.integers(0, len(STAGES)),
    )
    def arrive(self, study, scan, patient, slices, ml, encoding, door, stages):
        self.send(study, scan, patient, dict.fromkeys(slices, ml), encoding, door)
        self.tiny.work(STAGES[:stages])

    @rule(slices=some_slices, ml=blood, stages=st.integers(0, len(STAGES)), pick=picks)
    def more_of_a_scan_arrives(self, slices, ml, stages, pick):
        if self.sent:
            study, scan, patient = list(self.sent)[pick % len(self.sent)]
            self.send(study, scan, patient, dict.fromkeys(slices, ml), ENCODINGS[0], "push")
            self.tiny.work(STAGES[: len(STAGES) - stages])

    @rule(pick=picks, stages=st.integers(0, len(STAGES)))
    def come_again_without_blood(self, pick, stages):
        if self.sent:
            self.send(*list(self.sent)[pick % len(self.sent)], dict.fromkeys(range(SLICES), 0), ENCODINGS[0], "push")
            self.tiny.work(STAGES[: len(STAGES) - stages])

    @rule(pick=picks, patient=st.sampled_from(list(PATIENTS)), stages=st.integers(0, len(STAGES)))
    def come_again_under_any_name(self, pick, patient, stages):
        if self.sent:
            (study, scan, _), blood_by_slice = list(self.sent.items())[pick % len(self.sent)]
            self.send(study, scan, patient, dict(blood_by_slice), ENCODINGS[0], "push")
            self.tiny.work(STAGES[:stages])

    @rule(stages=st.lists(st.sampled_from(STAGES), min_size=1) | st.just(STAGES))
    def work(self, stages):
        self.tiny.work(stages)

    @rule(status=st.sampled_from([200, 200, 503, 504]))
    def deliver(self, status):
        """503 is an outage. After 504 the request has arrived, but Readroom cannot know."""
        self.may_repeat |= status == 504
        for receiver in (self.tiny.archive, self.tiny.hook):
            receiver.answers[:] = [(status, b"{}")]
        self.tiny.deliver()
        for receiver in (self.tiny.archive, self.tiny.hook):
            receiver.answers.clear()

    @rule(stage=st.sampled_from(STAGES))
    def fail_for_good(self, stage):
        self.disturbed |= set(DATES)
        self.is_unsorted |= stage == "ingestion"
        self.tiny.work(STAGES[: STAGES.index(stage)]).exhaust(stage).work([stage])

    @rule(method=st.sampled_from(["get", "put"]))
    def work_while_the_store_is_down(self, method):
        with patch.object(self.tiny.store, method, side_effect=UnavailableError("down")):
            self.tiny.work().deliver()

    @rule()
    def restart_with_jobs_in_hand(self):
        self.tiny.change(tables.jobs.update().values(attempts=0))  # five of these would be a failure
        for job in due_jobs(self.tiny.database, list(STAGES)):
            jobs.claim(self.tiny.database, job.stage, job.subject, 0)
        self.tiny.restart()

    @rule(pick=picks, action=st.sampled_from([actions.force, actions.cancel, actions.retry]), times=st.integers(1, 2))
    def act(self, pick, action, times):
        if case := self.pick(pick):
            self.disturbed |= set(DATES) if action is actions.cancel else set()
            for _ in range(times):
                with suppress(InputError):
                    action(self.tiny.database, case.id)
                    self.counts[action.__name__] += 1

    @rule(pick=picks, to=st.sampled_from([None, "hook"]))
    def resend(self, pick, to):
        if (case := self.pick(pick)) and case.study_uid == f"1.2.{TODAY}":
            with suppress(InputError):
                repeat_deliveries(self.tiny.database, self.tiny.site.settings, case.id, to)
                self.may_repeat = True

    # What happens, and must then hold

    @rule(pick=picks, patient=st.sampled_from(list(PATIENTS)[::-1]), encoding=encodings)
    def correct(self, pick, patient, encoding):  # 3
        self.come_to_rest()
        if not ((case := self.pick(pick)) and (read := self.as_last_read(case))):
            return
        study, scan, before, blood_by_slice = read
        if patient == before or not self.has_one_patient(study) or self.is_unsorted:
            return
        self.send(study, scan, patient, blood_by_slice, encoding, "push")
        self.come_to_rest()
        moved = self.shown[case.id]
        if sum(its_study == study for its_study, _, _ in self.sent) == 2:  # it had no other scan
            del self.sent[study, scan, before]
        assert named_in(moved) == {patient}
        assert self.last_picture(moved).PatientName == patient
        self.counts["corrections"] += 1

    @rule(pick=picks, encoding=encodings)
    def repeat_in_any_encoding(self, pick, encoding):  # 6
        self.come_to_rest()
        if not ((case := self.pick(pick)) and (read := self.as_last_read(case))):
            return
        if self.has_one_patient(read[0]) and not self.is_unsorted:
            before = self.summary()
            self.send(*read, encoding, "push")
            self.come_to_rest()
            assert self.summary() == before
            self.counts["repeats"] += 1

    @rule(pick=picks)
    def cancel_and_wait(self, pick):  # 7
        if not (case := self.pick(pick)):
            return
        try:
            answer = actions.cancel(self.tiny.database, case.id)
        except InputError:
            assert case.is_finished or case.state == "reporting"
            return
        self.disturbed |= set(DATES)
        with self.tiny.database.reading() as connection:
            found_already = {each.revision for each in revisions.unreported_suspicions(connection, case.id)}
        self.come_to_rest()
        if after := self.shown.get(case.id):
            is_kept = after.report == case.report or after.report["revision"] in found_already
            is_kept |= bool(case.report) and was_interrupted(case.report) and was_interrupted(after.report)
            is_kept |= NOT_READ_AGAIN in after.report["warnings"] and gist(after.report) == gist(case.report)
            assert is_kept if "keeps the result" in answer else after.report["outcome"] == "not_analysed"
            self.counts["cancel"] += 1

    @rule(pick=picks)
    def force_twice_and_wait(self, pick):  # 7
        self.come_to_rest()
        if (case := self.pick(pick)) and self.as_last_read(case) and not self.disturbed:
            count = select(tables.revisions.c.id).where(tables.revisions.c.case_id == case.id)
            before, messages = len(self.rows(count)), self.summary()[1:]
            for stages in (STAGES[:2], ()):
                actions.force(self.tiny.database, case.id)
                self.tiny.work(stages)
            self.come_to_rest()
            assert (len(self.rows(count)), self.summary()[1:]) == (before + 1, messages)
            self.counts["force"] += 1

    @rule(pick=picks, whole_patient=st.booleans())
    def delete(self, pick, whole_patient):  # 5
        if not (case := self.pick(pick)):
            return
        [patient], target = named_in(case), OfCase(case.id, whole_patient)
        its_studies = set(DATES) if whole_patient and PATIENTS[patient]["PatientID"] else {int(case.study_uid[-1])}
        others_images = select(tables.images.c.header).where(~tables.images.c.superseded)
        gone = [f"{patient}-{study}" for study in its_studies]
        spared = [header for (header,) in self.rows(others_images) if header["accession_number"] not in gone]

        preview = deletion.preview(self.tiny.database, target)
        deleted = deletion.delete(self.tiny.database, self.tiny.store, target, EVENT, preview.previewed)
        assert named_in(preview) == {patient}
        assert deleted.case_ids == [case_id for study in preview.studies for case_id in study.case_ids]
        assert case.id in deleted.case_ids
        assert sorted(map(str, spared)) == sorted(str(header) for (header,) in self.rows(others_images))
        remains = self.everything_stored()
        assert not [accession for accession in gone if accession in remains]
        self.shown = {key: each for key, each in self.shown.items() if key not in deleted.case_ids}
        self.sent = {key: each for key, each in self.sent.items() if f"{key[2]}-{key[0]}" not in gone}
        remaining = {int(header["study_uid"][-1]) for header in spared}
        self.disturbed |= its_studies & remaining
        self.is_unsorted |= bool(its_studies & remaining)  # `sent` no longer tells which copies count
        self.sent = {key: each for key, each in self.sent.items() if key[0] in remaining}
        self.counts["deletions"] += 1

    @rule()
    def come_to_rest(self):  # 2
        self.tiny.finish()
        self.results_stay_and_patients_do_not_mix()
        for case in self.shown.values():
            assert case.is_finished
            if "overview.dcm" in case.files and case.report["exam"]:
                self.check_archive(case)
            if case.report["exam"]:
                self.check_alerts(case)
        for (study, scan, _), blood_by_slice in self.sent.items():
            if self.has_one_patient(study) and study not in self.disturbed:
                [case] = (c for c in self.shown.values() if c.report["source"]["series_uid"] == f"1.2.{study}.{scan}")
                assert gist(case.report)[1:] == (len(blood_by_slice) < SLICES, round(sum(blood_by_slice.values()) / 10))
        self.counts["rests"] += 1

    def teardown(self):
        self.come_to_rest()
        self.counts.update(alert["kind"] + " alerts" for alert in self.tiny.alerts)

    # What must always hold

    @invariant()
    def results_stay_and_patients_do_not_mix(self):
        self.counts["checks"] += 1
        listed = {row.case.id: row for row in worklist(self.tiny.database)[0]}
        for before in self.shown.values():  # 1
            was_bleed = before.report and before.report["outcome"] == "suspected"
            if before.id not in listed:
                rivals = [row.case.report for row in listed.values() if row.case.study_uid == before.study_uid]
                assert not was_bleed or any(report and report["outcome"] == "suspected" for report in rivals)
            elif before.report and (after := listed[before.id].case.report) != before.report:
                assert after["revision"] > before.report["revision"]
                assert was_interrupted(before.report) or not was_interrupted(after)
                assert not (was_bleed and after["outcome"] == "not_analysed")
        pinned = {row.case.id for row in worklist(self.tiny.database, outcome="suspected")[0]}
        self.shown = {key: row.case for key, row in listed.items()}
        assert pinned == {key for key, case in self.shown.items() if (case.report or {}).get("outcome") == "suspected"}
        for key, row in listed.items():  # 4
            assert named_in(row) == {row.patient_name}
            if row.case.report:
                ended = tables.revisions.c.number <= row.case.report["revision"]
                ended &= tables.revisions.c.state.not_in(STAGES) & (tables.revisions.c.case_id == key)
                assert named_in(self.rows(select(tables.revisions).where(ended))) == {row.patient_name}

    def check_archive(self, case):
        picture = self.last_picture(case)
        report = self.report_of(case, picture.SeriesNumber - 9000)
        assert (gist(report), picture.AccessionNumber) == (gist(case.report), case.accession_number)

    def check_alerts(self, case):
        alerts = list({alert["id"]: alert for alert in self.tiny.alerts if alert["case"] == case.id}.values())
        if case.study_uid == f"1.2.{OLD}":
            assert alerts == []
        elif alerts or case.report["outcome"] == "suspected":
            assert (gist(alerts[-1]), alerts[-1]["study"]["accession"]) == (gist(case.report), case.accession_number)
            assert all(len(named_in(alert)) == 1 for alert in alerts)
        if alerts and not self.may_repeat:
            assert alerts[0]["kind"] == "suspicion"
            for first, second in pairwise(alerts):
                assert second["replaces"] == first["id"]
                assert gist(first) != gist(second) or self.was_corrected(case, first, second)

    def was_corrected(self, case, *alerts):
        numbers = tables.revisions.c.number.in_([alert["revision"] for alert in alerts])
        counts = select(tables.revisions.c.corrections).where(tables.revisions.c.case_id == case.id, numbers)
        return len(set(self.rows(counts))) > 1

    def last_picture(self, case):
        its_uids = {derived_uid(f"{case.id}-{number}", "overview") for number in range(case.report["revision"] + 1)}
        return [picture for picture in self.tiny.pictures if picture.SOPInstanceUID in its_uids][-1]

    def report_of(self, case, number):
        return self.rows(select(tables.revisions.c.report).where(tables.revisions.c.id == f"{case.id}-{number}"))[0][0]

    def summary(self):
        return {key: case.report for key, case in self.shown.items()}, len(self.tiny.pictures), len(self.tiny.alerts)

    def everything_stored(self):
        objects = [path.read_bytes() for path in self.tiny.site.settings.data_dir.glob("objects/*/*/*")]
        return str([objects, *(self.rows(table.select()) for table in tables.metadata.sorted_tables)])


def test_the_rules_hold_whatever_happens(tmp_path, new_database):
    histories, counts = os.environ.get("READROOM_TEST_HISTORIES"), Counter()
    options = settings(
        max_examples=int(histories or 8),
        stateful_step_count=20,
        derandomize=not histories,
        phases=[Phase.generate],  # shrinking a history takes minutes
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    with TinySite(tmp_path, database_url=new_database()) as tiny:
        run_state_machine_as_test(lambda: CaseLife(tiny, counts), settings=options)
    print(dict(counts))
    assert counts["rests"] >= counts["histories"] > 0
