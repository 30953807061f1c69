"""Matching a study's selections with the cases that it already has, and beginning the reads that are due."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Connection, select

from services.ingestion.copies import Copies, Correction
from services.ingestion.study import Selector, plan, plan_study
from shared.cases import arrivals, deliveries, jobs, labels, priors, revisions, tables
from shared.cases.changes import INTERRUPTED, is_emergency, may_page
from shared.cases.database import Database
from shared.cases.sender_options import apply_options
from shared.cases.unsorted import unsorted_selections
from shared.logs import log
from shared.objects import ObjectStore
from shared.records.case import Case
from shared.records.identity import Identity
from shared.records.images import FAULTS_OF_ONE_SERIES, ImageHeader, Selection
from shared.settings import Settings
from shared.stages import STAGES


@dataclass(frozen=True)
class ExistingCase:
    """A case that the study has."""

    id: str
    patient: Identity
    latest: Case | None
    result: int | None
    listed_corrections: int
    is_being_read: bool
    was_read: bool  # or its reading has begun
    was_interrupted: bool  # its latest read failed, or has been cancelled
    is_emergency: bool
    request: str | None  # an operator's

    @property
    def images(self) -> list[ImageHeader]:
        """Returns the images of the latest revision, with those of its other reconstructions."""
        return [*self.latest.selection.images, *self.latest.selection.alternatives] if self.latest else []


@dataclass(frozen=True)
class StudyPlan:
    """What ingestion has made of a study's images: the cases to read, and what has been replaced."""

    selections: list[Selection]
    corrections: list[Correction] = field(default_factory=list)
    superseded: set[str] = field(default_factory=set)  # the digests of copies that no longer count


def ingest(
    settings: Settings, database: Database, store: ObjectStore, selectors: Sequence[Selector], job: jobs.Job
) -> None:
    """Sorts a study's images into cases, and begins a revision of each case that has changed or is asked for."""
    started = time.perf_counter()
    received = arrivals.received_study(database, job.subject)
    if received is None:  # deleted while it was still arriving
        with jobs.finishing(database, job):
            return
    with database.reading() as connection:
        existing = _existing_cases(connection, job.subject, received.last_image_at)
    if job.exhausted:
        study_plan = _left_unsorted(received, existing)
    else:
        study_plan = _sort(received, existing, store, settings, selectors)
    with jobs.finishing(database, job, job.subject) as connection:
        arrivals.record_ingested(connection, job.subject, received, study_plan.superseded, settings.quiet_s)
        begun = _apply(connection, settings, job.subject, study_plan, received, started)
    for case in begun:
        log.info("case started", case=case.id, revision=case.revision)


def unread_selections(
    settings: Settings, database: Database, store: ObjectStore, selectors: Sequence[Selector], study_id: str
) -> list[Selection]:
    """Returns the new selections that `ingest` would have read if it ran now. It changes nothing."""
    received = arrivals.received_study(database, study_id)
    if received is None:
        return []
    with database.reading() as connection:
        existing = _existing_cases(connection, study_id, received.last_image_at)
    planned = _sort(received, existing, store, settings, selectors).selections
    readable = [selection for selection in planned if not selection.reason]
    return [selection for selection in readable if not any(_same_reading(selection, case) for case in existing)]


def _sort(
    received: arrivals.ReceivedStudy,
    existing: list[ExistingCase],
    store: ObjectStore,
    settings: Settings,
    selectors: Sequence[Selector],
) -> StudyPlan:
    in_use = {image.digest for case in existing for image in case.images}
    copies = Copies(arrivals.originals_in(store), dict(received.arrived_at), in_use)
    newest = copies.newest(received.images)
    corrections = copies.corrections(newest, partial(plan, selectors=selectors, rules=settings.series))
    corrected = {image.digest for correction in corrections for image in correction.images}
    images = [image for image in newest if image.digest not in corrected]
    for correction in corrections:
        images = correction.pass_options_on(images)
    accepted = [case.patient for case in existing if case.was_read] + [each.after for each in corrections]
    selections = plan_study(images, selectors, settings.series, received.notes_for, accepted)
    return StudyPlan(selections, corrections, received.arrived_at.keys() - {image.digest for image in images})


def _left_unsorted(received: arrivals.ReceivedStudy, existing: list[ExistingCase]) -> StudyPlan:
    """Returns the plan for a study on which every attempt has failed. The cases that it has stay as they are."""
    earlier = [case.latest.selection for case in existing if case.latest and case.latest.selection.exam]
    return StudyPlan([*earlier, *unsorted_selections(received.images)])


def _apply(
    connection: Connection,
    settings: Settings,
    study_id: str,
    study_plan: StudyPlan,
    received: arrivals.ReceivedStudy,
    started: float,
) -> list[Case]:
    """Brings the study's cases in line with the plan, and returns the revisions that it has begun."""
    existing = _existing_cases(connection, study_id, received.last_image_at)
    pairs = _pair(study_plan, existing)
    merged = {case.id for case in existing} - {old.id for _, old in pairs if old}
    revisions.retire(connection, merged)
    of_merged = select(tables.revisions.c.id).where(tables.revisions.c.case_id.in_(merged))
    deliveries.withdraw(connection, tables.deliveries.c.revision_id.in_(of_merged))

    # Until its first sorting a study is one case, so what was asked of that was asked of them all.
    of_study = next((case.request for case in existing if not case.latest), None)
    begun = []
    for selection, old in pairs:
        request = old.request if old else of_study
        case_id = old.id if old else labels.add_case(connection, study_id, selection.images[0])
        has_widened = apply_options(
            connection, case_id, selection, received.arrived_at, is_new=not (old and old.latest)
        )
        # Stopping a back-fill's read says nothing of the live study that follows it.
        is_asked_anew = bool(has_widened and old and old.was_interrupted)
        if has_widened and not is_asked_anew:
            _catch_up(connection, settings, case_id, selection, old)
        if old and old.latest and not (is_asked_anew or _needs_reading(connection, selection, old, settings)):
            labels.note_skipped(connection, old.latest, selection)
            continue
        case = _next_revision(case_id, selection, old).timed("ingestion", started)
        # A result must not stand under another's name, so a corrected case is relabelled with its new result.
        if not (old and old.result and old.listed_corrections != case.corrections):
            labels.label_case(connection, case)
        revisions.start(connection, case.cancelled() if request == "cancel" else case, urgent=request == "force")
        begun.append(case)
    connection.execute(tables.cases.update().where(tables.cases.c.study_id == study_id).values(request=None))
    return begun


def _catch_up(
    connection: Connection, settings: Settings, case_id: str, selection: Selection, old: ExistingCase | None
) -> None:
    """Serves the destinations that a case was kept from, now that its images have come again for them."""
    is_live = any(image.delivery_scope == "all" for image in (*selection.images, *selection.alternatives))
    if old and old.latest and old.is_being_read and is_live and may_page(selection, settings.alert_within_days):
        revisions.hasten(connection, old.latest.revision_id)
    if old and _same_reading(selection, old):  # otherwise the new read's result is sent
        deliveries.settle(connection, settings, case_id, settings.all_destinations.values())


def _needs_reading(connection: Connection, selection: Selection, old: ExistingCase, settings: Settings) -> bool:
    if old.latest and not old.is_being_read and priors.is_outdated(connection, old.latest):
        return True
    is_asked_for = old.request in ("retry", "force") and not old.is_being_read
    has_changed = not _same_reading(selection, old) or _has_new_alternative(selection, old)
    return is_asked_for or has_changed or _has_become_urgent(selection, old, settings.alert_within_days)


def _has_become_urgent(selection: Selection, old: ExistingCase, within_days: float) -> bool:
    """Returns whether a study that was too old to page anybody has come again as urgent. A new read then alerts."""
    if not (old.latest and (old.is_emergency or old.is_being_read)):
        return False
    return may_page(selection, within_days) and not may_page(old.latest.selection, within_days)


def _has_new_alternative(selection: Selection, old: ExistingCase) -> bool:
    """Returns whether more of another reconstruction has come, where the preferred one proved unfit."""
    if not old.latest:
        return False
    was_declined = old.latest.reason is not None and old.latest.reason.code in FAULTS_OF_ONE_SERIES
    are_new = {image.digest for image in selection.alternatives} - {image.digest for image in old.images}
    return bool(are_new) and (was_declined or bool(old.latest.selection.first_choice))


def _next_revision(case_id: str, selection: Selection, old: ExistingCase | None) -> Case:
    case = Case(id=case_id, selection=selection, reason=selection.reason)
    if not (old and old.latest):
        return case
    before = old.latest.selection.typical_image
    after = selection.typical_image
    has_new_order = after.accession_number not in ("", before.accession_number)
    has_got_a_name = bool(after.patient_name) and not before.patient_name
    is_correction = has_new_order or has_got_a_name or not old.patient.matches(Identity.of(after))
    corrections = old.latest.corrections + int(is_correction)
    return case.replace(revision=old.latest.revision + 1, replaces=old.result, corrections=corrections)


def _pair(study_plan: StudyPlan, existing: list[ExistingCase]) -> list[tuple[Selection, ExistingCase | None]]:
    """Returns each selection with the case that it continues, if any. A case that gets none is merged into another."""
    emergencies = [case for case in existing if case.is_emergency]  # they choose first, so that none is merged away
    others = sorted((case for case in existing if not case.is_emergency), key=lambda case: not case.was_read)
    rounds: list[tuple[Callable[[Selection, ExistingCase], bool], list[ExistingCase]]] = [
        (_same_reading, emergencies),
        (_same_acquisition, emergencies),
        (_same_reading, others),
        (_same_acquisition, others),
        (lambda *_: True, [*emergencies, *others]),
    ]
    owners: dict[int, ExistingCase] = {}  # by the selection's index
    for belongs, cases in rounds:
        for index, selection in enumerate(study_plan.selections):
            if index in owners:
                continue
            taken = {owner.id for owner in owners.values()}
            for case in cases:
                if case.id not in taken and _may_continue(selection, case, study_plan) and belongs(selection, case):
                    owners[index] = case
                    break
    pairs = [(selection, owners.get(index)) for index, selection in enumerate(study_plan.selections)]
    for case in emergencies:
        is_covered = any(old and old.is_emergency and _same_acquisition(new, case) for new, old in pairs)
        if case.latest and case not in owners.values() and not is_covered:
            pairs.append((case.latest.selection, case))
    return pairs


def _may_continue(selection: Selection, case: ExistingCase, study_plan: StudyPlan) -> bool:
    """Returns whether the selection is of the case's patient. Only a correction moves a case to another."""
    patient = Identity.of(selection.images[0])
    moved_to = [correction.after for correction in study_plan.corrections if correction.before.matches(case.patient)]
    return any(map(patient.matches, [case.patient, *moved_to]))


def _same_reading(selection: Selection, case: ExistingCase) -> bool:
    def fingerprint(of: Selection) -> tuple[object, ...]:
        return of.exam, of.reason and of.reason.code, of.chosen_digests, bool(of.lost_slices)

    return case.latest is not None and fingerprint(selection) == fingerprint(case.latest.selection)


def _same_acquisition(selection: Selection, case: ExistingCase) -> bool:
    def instances(images: Iterable[ImageHeader]) -> set[str]:
        return {image.instance_key for image in images}

    return not instances([*selection.images, *selection.alternatives]).isdisjoint(instances(case.images))


def _existing_cases(connection: Connection, study_id: str, last_image_at: float) -> list[ExistingCase]:
    query = (
        select(tables.cases, tables.revisions.c.record)
        .outerjoin(tables.revisions, revisions.IS_LATEST)
        .where(tables.cases.c.study_id == study_id, ~tables.cases.c.retired)
        .order_by(tables.cases.c.created_at)
    )
    existing = []
    for row in connection.execute(query).all():
        latest = Case.model_validate(row.record) if row.record else None
        was_analysed = row.outcome not in (None, "not_analysed")
        has_suspicion = is_emergency(row.exam, row.outcome) or revisions.unreported_suspicions(connection, row.id)
        is_overtaken = row.request == "cancel" and row.asked_at < last_image_at  # by images that came afterwards
        case = ExistingCase(
            id=row.id,
            patient=Identity.of(latest.selection.images[0]) if latest else Identity.of(row),
            latest=latest,
            result=row.result,
            listed_corrections=row.corrections,
            is_being_read=bool(latest and row.state in STAGES and not latest.is_cancelled),
            was_read=was_analysed or bool(latest and not latest.selection.reason),
            was_interrupted=bool(latest and latest.reason and latest.reason.code in INTERRUPTED),
            is_emergency=bool(has_suspicion),
            request=None if is_overtaken else row.request,
        )
        existing.append(case)
    return existing
