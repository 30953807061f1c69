"""Matching a study's selections with the cases that it already has, and beginning the reads that are due."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Connection, select

from services.ingestion.copies import Copies, Correction
from services.ingestion.study import Selector, plan, plan_study
from shared.cases import arrivals, deliveries, jobs, labels, revisions, tables
from shared.cases.changes import is_emergency, may_page
from shared.cases.database import Database
from shared.cases.unsorted import unsorted_selections
from shared.logs import log
from shared.objects import ObjectStore
from shared.records.case import Case
from shared.records.identity import Identity
from shared.records.images import FAULTS_OF_ONE_SERIES, ImageHeader, Selection
from shared.settings import Settings
from shared.stages import STAGES


@dataclass(frozen=True)
class Known:
    """A case that the study has."""

    id: str
    patient: Identity
    latest: Case | None
    result: int | None
    listed_corrections: int
    is_being_read: bool
    was_read: bool  # or its reading has begun
    is_emergency: bool
    request: str | None  # an operator's

    @property
    def images(self) -> list[ImageHeader]:
        return [*self.latest.selection.images, *self.latest.selection.alternatives] if self.latest else []


@dataclass(frozen=True)
class Sorted:
    selections: list[Selection]
    corrections: list[Correction] = field(default_factory=list)
    superseded: set[str] = field(default_factory=set)  # the digests of copies that no longer count


def ingest(
    settings: Settings, database: Database, store: ObjectStore, selectors: Sequence[Selector], job: jobs.Job
) -> None:
    """Sort a study's images into cases, and begin a revision of each case that has changed or is asked for."""
    started, seen = time.perf_counter(), arrivals.arrived(database, job.subject)
    if seen is None:  # deleted while it was still arriving
        with jobs.finishing(database, job):
            return
    with database.reading() as connection:
        known = _known_cases(connection, job.subject, seen.last_image_at)
    if job.exhausted:
        found = _left_unsorted(seen, known)
    else:
        in_use = {image.digest for case in known for image in case.images}
        copies = Copies(arrivals.originals_in(store), dict(seen.arrived_at), in_use)
        found = _sort(seen, known, copies, settings, selectors)
    with jobs.finishing(database, job, job.subject) as connection:
        arrivals.record_sorted(connection, job.subject, seen, found.superseded, settings.quiet_s)
        begun = _apply(connection, settings, job.subject, found, seen.last_image_at, started)
    for case in begun:
        log.info("case started", case=case.id, revision=case.revision)


def _sort(
    seen: arrivals.Arrived, known: list[Known], copies: Copies, settings: Settings, selectors: Sequence[Selector]
) -> Sorted:
    newest = copies.newest(seen.images)
    corrections = copies.corrections(newest, partial(plan, selectors=selectors, rules=settings.series))
    corrected = {image.digest for correction in corrections for image in correction.images}
    images = [image for image in newest if image.digest not in corrected]
    accepted = [case.patient for case in known if case.was_read] + [each.after for each in corrections]
    selections = plan_study(images, selectors, settings.series, seen.notes_for, accepted)
    return Sorted(selections, corrections, seen.arrived_at.keys() - {image.digest for image in images})


def _left_unsorted(seen: arrivals.Arrived, known: list[Known]) -> Sorted:
    """Every attempt has failed. The cases that the study already has stay as they are."""
    earlier = [case.latest.selection for case in known if case.latest and case.latest.selection.exam]
    return Sorted([*earlier, *unsorted_selections(seen.images)])


def _apply(
    connection: Connection, settings: Settings, study_id: str, found: Sorted, last_image_at: float, started: float
) -> list[Case]:
    """Returns the revisions that it has begun."""
    known = _known_cases(connection, study_id, last_image_at)
    pairs = _pair(found, known)
    merged = {case.id for case in known} - {old.id for _, old in pairs if old}
    revisions.retire(connection, merged)
    of_merged = select(tables.revisions.c.id).where(tables.revisions.c.case_id.in_(merged))
    deliveries.withdraw(connection, tables.deliveries.c.revision_id.in_(of_merged))

    # Until its first sorting a study is one case, so what was asked of that was asked of them all.
    of_study = next((case.request for case in known if not case.latest), None)
    begun = []
    for selection, old in pairs:
        request = old.request if old else of_study
        if old and old.latest and not _needs_reading(selection, old, settings):
            labels.note_skipped(connection, old.latest, selection)
            continue
        case_id = old.id if old else labels.add_case(connection, study_id, selection.images[0])
        case = _next_revision(case_id, selection, old).timed("ingestion", started)
        # A result must not stand under another's name, so a corrected case is relabelled with its new result.
        if not (old and old.result and old.listed_corrections != case.corrections):
            labels.label_case(connection, case)
        revisions.start(connection, case.cancelled() if request == "cancel" else case, urgent=request == "force")
        begun.append(case)
    connection.execute(tables.cases.update().where(tables.cases.c.study_id == study_id).values(request=None))
    return begun


def _needs_reading(selection: Selection, old: Known, settings: Settings) -> bool:
    is_asked_for = old.request in ("retry", "force") and not old.is_being_read
    has_changed = not _same_reading(selection, old) or _has_new_alternative(selection, old)
    return is_asked_for or has_changed or _has_become_urgent(selection, old, settings.alert_within_days)


def _has_become_urgent(selection: Selection, old: Known, within_days: float) -> bool:
    """Whether a study that was too old to page anybody has come again as urgent. A new read then alerts."""
    if not (old.latest and (old.is_emergency or old.is_being_read)):
        return False
    return may_page(selection, within_days) and not may_page(old.latest.selection, within_days)


def _has_new_alternative(selection: Selection, old: Known) -> bool:
    """Whether more of another reconstruction has come, where the one that ingestion prefers proved unfit."""
    if not old.latest:
        return False
    was_declined = old.latest.reason is not None and old.latest.reason.code in FAULTS_OF_ONE_SERIES
    are_new = {image.digest for image in selection.alternatives} - {image.digest for image in old.images}
    return bool(are_new) and (was_declined or bool(old.latest.selection.first_choice))


def _next_revision(case_id: str, selection: Selection, old: Known | None) -> Case:
    case = Case(id=case_id, selection=selection, reason=selection.reason)
    if not (old and old.latest):
        return case
    before, after = old.latest.selection.typical_image, selection.typical_image
    has_new_order = after.accession_number not in ("", before.accession_number)
    has_got_a_name = bool(after.patient_name) and not before.patient_name
    is_correction = has_new_order or has_got_a_name or not old.patient.matches(Identity.of(after))
    corrections = old.latest.corrections + is_correction
    return case.replace(revision=old.latest.revision + 1, replaces=old.result, corrections=corrections)


def _pair(found: Sorted, known: list[Known]) -> list[tuple[Selection, Known | None]]:
    """Gives each selection the case that it continues, if any. A case that gets none has been merged into another."""
    emergencies = [case for case in known if case.is_emergency]  # they choose first, so that none is merged away
    others = sorted((case for case in known if not case.is_emergency), key=lambda case: not case.was_read)
    turns = [(rule, cases) for cases in (emergencies, others) for rule in (_same_reading, _same_acquisition)]
    owners: dict[int, Known] = {}
    for belongs, cases in (*turns, (lambda *_: True, [*emergencies, *others])):
        for at, selection in enumerate(found.selections):
            taken = {owner.id for owner in owners.values()}
            free = (case for case in cases if case.id not in taken and _may_continue(selection, case, found))
            if at not in owners and (owner := next((case for case in free if belongs(selection, case)), None)):
                owners[at] = owner
    pairs = [(selection, owners.get(at)) for at, selection in enumerate(found.selections)]
    for case in emergencies:
        is_told = any(old and old.is_emergency and _same_acquisition(new, case) for new, old in pairs)
        if case.latest and case not in owners.values() and not is_told:
            pairs.append((case.latest.selection, case))
    return pairs


def _may_continue(selection: Selection, case: Known, found: Sorted) -> bool:
    """A case never passes to another patient, except by a correction."""
    patient = Identity.of(selection.images[0])
    moved_to = [correction.after for correction in found.corrections if correction.before.matches(case.patient)]
    return any(map(patient.matches, [case.patient, *moved_to]))


def _same_reading(selection: Selection, case: Known) -> bool:
    def fingerprint(of: Selection) -> tuple[object, ...]:
        return of.exam, of.reason and of.reason.code, of.chosen_digests, bool(of.lost_slices)

    return case.latest is not None and fingerprint(selection) == fingerprint(case.latest.selection)


def _same_acquisition(selection: Selection, case: Known) -> bool:
    def instances(images: Iterable[ImageHeader]) -> set[str]:
        return {image.instance_key for image in images}

    return not instances([*selection.images, *selection.alternatives]).isdisjoint(instances(case.images))


def _known_cases(connection: Connection, study_id: str, last_image_at: float) -> list[Known]:
    query = (
        select(tables.cases, tables.revisions.c.record)
        .outerjoin(tables.revisions, revisions.IS_LATEST)
        .where(tables.cases.c.study_id == study_id, ~tables.cases.c.retired)
        .order_by(tables.cases.c.created_at)
    )
    known = []
    for row in connection.execute(query).all():
        latest = Case.model_validate(row.record) if row.record else None
        was_analysed = row.outcome not in (None, "not_analysed")
        has_suspicion = is_emergency(row.exam, row.outcome) or revisions.unreported_suspicions(connection, row.id)
        is_overtaken = row.request == "cancel" and row.asked_at < last_image_at  # by images that came afterwards
        case = Known(
            id=row.id,
            patient=Identity.of(latest.selection.images[0]) if latest else Identity.of(row),
            latest=latest,
            result=row.result,
            listed_corrections=row.corrections,
            is_being_read=bool(latest and row.state in STAGES and not latest.is_cancelled),
            was_read=was_analysed or bool(latest and not latest.selection.reason),
            is_emergency=bool(has_suspicion),
            request=None if is_overtaken else row.request,
        )
        known.append(case)
    return known
