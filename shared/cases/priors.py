"""Finds a head CT's prior scan, and has a case read again when another scan has become its prior."""

import hashlib
import time
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from sqlalchemy import Connection, select

from shared.cases import jobs, tables
from shared.cases.arrivals import study_id_of
from shared.cases.revisions import IS_LATEST, IS_RESULT
from shared.cases.tables import cases, revisions
from shared.records.case import Case
from shared.records.comparison import COMPARED_EXAM, WITHDRAWN
from shared.records.identity import Identity
from shared.records.scan_times import DATE_LENGTH, seconds_between, seconds_of
from shared.stages import STAGES

LONGEST_INTERVAL_S = 30 * 86_400
NEAREST_CASES = 10  # an anonymiser may give thousands of studies one Patient ID and one date
FEWEST_SLICES = 3  # a key image or two, sent by themselves, must not displace a whole scan
_LABELS = cases.c["id", "study_id", "studied_at", "patient_id", "issuer", "patient_name", "birth_date"]


@dataclass(frozen=True)
class StoredPrior:
    """The result of an earlier case."""

    case: Case
    seconds_earlier: float

    @property
    def digest(self) -> str:
        """Returns a hash of the images that were read, which another read of them leaves as it is."""
        return hashlib.sha256("".join(sorted(self.case.selection.chosen_digests)).encode()).hexdigest()[:32]


def may_be_compared(case: Case) -> bool:
    """Returns whether the case is a head CT that has been read, with a Patient ID and a date to find others by."""
    if case.selection.exam != COMPARED_EXAM or case.reason:
        return False
    image = case.selection.typical_image
    return bool(image.patient_id and image.studied_at)


def find_prior(connection: Connection, case: Case) -> StoredPrior | None:
    """Returns the same patient's latest earlier head CT within 30 days that could be read, if there is one."""
    if not may_be_compared(case):
        return None
    image = case.selection.typical_image
    patient = Identity.of(image)
    was_read = (cases.c.exam == COMPARED_EXAM) & (cases.c.outcome != "not_analysed")
    with_id = connection.execute(select(*_LABELS, was_read.label("was_read")).where(*_others(case))).all()
    identities = _surely_the_same(patient, {Identity.of(row) for row in with_id})
    candidates = [row for row in with_id if row.was_read and Identity.of(row) in identities]
    found = []
    for row in _nearest(candidates, case, is_earlier=True):
        prior, latest = _revision(connection, row.id, IS_RESULT), _revision(connection, row.id, IS_LATEST)
        # A correction counts from the moment that it is known, which is before its case is listed anew.
        if prior.reason or not Identity.of(latest.selection.typical_image).matches(patient):
            continue
        seconds = seconds_between(prior.selection.typical_image, image)
        slices = sum(each.frames for each in prior.selection.images)
        if seconds and 0 < seconds <= LONGEST_INTERVAL_S and slices >= FEWEST_SLICES:
            found.append(StoredPrior(prior, seconds))
    return min(found, key=_latest_first, default=None)


def is_outdated(connection: Connection, case: Case) -> bool:
    """Returns whether a read that has ended would be compared with another scan, or with none, if it were made now."""
    if not may_be_compared(case):
        return False
    prior = find_prior(connection, case)
    return case.comparison == WITHDRAWN or case.prior_digest != (prior.digest if prior else None)


def wake_outdated(connection: Connection, case: Case) -> None:
    """Has ingestion look again at each study whose comparison the end of this read may have put out of date."""
    affected = set(connection.scalars(select(revisions.c.case_id).where(revisions.c.prior_id == case.id)))
    if may_be_compared(case):
        others = select(*_LABELS).where(*_others(case))
        if connection.scalar(select(cases.c.delivery_scope).where(cases.c.id == case.id)) != "all":
            others = others.where(cases.c.delivery_scope != "all")  # a live case's new comparison would page someone
        with_id = connection.execute(others).all()
        affected |= {case.id, *(row.id for row in _nearest(with_id, case, is_earlier=False))}
    if not affected:
        return
    latest = select(cases.c.id, cases.c.study_id, *revisions.c["state", "record", "priority"]).join(
        revisions, IS_LATEST
    )
    in_order = latest.where(cases.c.id.in_(affected), ~cases.c.retired).order_by(cases.c.study_id)
    for row in connection.execute(in_order).all():
        # A read in progress may end in a transaction that does not see this one. Ingestion will see both.
        if row.state in STAGES or is_outdated(connection, Case.model_validate(row.record)):
            wake(connection, row.study_id, row.priority)


def wake(connection: Connection, study_id: str, priority: int) -> None:
    """Has ingestion look at a study, unless it waits for its images and so will be looked at anyway."""
    job = tables.jobs.c
    waiting = select(job.subject).where(job.stage == "ingestion", job.subject == study_id, job.lease.is_(None))
    if not connection.scalar(waiting.where(job.due_at > time.time())):
        jobs.schedule(connection, "ingestion", study_id, priority=priority)


def _others(case: Case) -> list[Any]:
    """Returns the conditions on a case that it is another one with this Patient ID."""
    patient_id = Identity.of(case.selection.typical_image).patient_id
    return [cases.c.patient_id == patient_id, cases.c.id != case.id, ~cases.c.retired]


def _surely_the_same(patient: Identity, with_id: set[Identity]) -> set[Identity]:
    """Returns the identities that are this patient. One that may as well be another patient of that ID is not."""
    others = {each for each in with_id if not each.matches(patient)}
    theirs = {each for each in with_id - others if each == patient or not any(map(each.matches, others))}
    return theirs if all(one.matches(other) for one, other in combinations(theirs, 2)) else set()


def _nearest(rows: Any, case: Case, *, is_earlier: bool) -> list[Any]:
    """Returns the cases whose studies may lie next before this one, or next after it, the nearest first."""
    studied_at = case.selection.typical_image.studied_at
    found = []
    for row in rows:
        if row.studied_at:
            seconds = (seconds_of(studied_at) - seconds_of(row.studied_at)) * (1 if is_earlier else -1)
            lacks_a_time = DATE_LENGTH in (len(studied_at), len(row.studied_at))
            may_be_either = lacks_a_time and studied_at[:DATE_LENGTH] == row.studied_at[:DATE_LENGTH]
            is_same_study = row.study_id == study_id_of(case.selection.images[0])
            if 0 < seconds <= LONGEST_INTERVAL_S or may_be_either or is_same_study:
                found.append((abs(seconds), row.id, row))
    return [row for *_, row in sorted(found)[:NEAREST_CASES]]


def _latest_first(prior: StoredPrior) -> tuple[float, float, str]:
    """Returns a key for sorting. Of one study's scans, the last to be acquired comes first."""
    return prior.seconds_earlier, -(prior.case.selection.typical_image.acquired_at_s or 0), prior.case.id


def _revision(connection: Connection, case_id: str, which: Any) -> Case:
    record = connection.execute(select(revisions.c.record).where(which, cases.c.id == case_id)).scalar_one()
    return Case.model_validate(record)
