"""A corrected case takes its result to the new identity, and nothing that names the other patient stays with it."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, select

from shared.accounts.audit import AuditEvent, record_within
from shared.cases.arrivals import folder_of
from shared.cases.changes import replaces
from shared.cases.database import Database
from shared.cases.locks import lock_study
from shared.cases.revisions import IS_RESULT, folders_of
from shared.cases.tables import cases, deliveries, images, revisions, studies
from shared.objects import ObjectStore
from shared.records.case import Case
from shared.records.identity import Identity
from shared.records.images import Selection
from shared.records.report import Reason, Report, Source, Verdict
from shared.stages import STAGES

BEFORE_CORRECTION = Reason(code="corrected", message="This read was made before the patient's identity was corrected.")
NOT_READ_AGAIN = (
    "This result is from before the patient or order was corrected, and has no outlines: a new read gave none."
)


@dataclass(frozen=True)
class Leftovers:
    """The objects of a study that no revision needs any longer."""

    digests: set[str]  # of superseded copies of images
    folders: list[str]  # of stripped revisions


def verdict_to_move(connection: Connection, case: Case, unread: Report) -> Verdict | None:
    """Returns the case's present verdict, if this revision is a correction whose own report would not replace it.

    Reported again, it reaches the right patient. Texts that quote the earlier files' names are left behind.
    """
    uncorrected = select(*revisions.c["record", "report"]).where(IS_RESULT, cases.c.corrections < case.corrections)
    row = connection.execute(uncorrected.where(cases.c.id == case.id)).first()
    if not row:
        return None
    report = Report.model_validate(row.report)
    selection = Case.model_validate(row.record).selection
    if replaces(unread, report) or report.exam != case.selection.exam:
        return None
    names = [image.name for image in selection.images] + [name for entry in selection.skipped for name in entry.files]

    def quotes_a_file(text: str) -> bool:
        return any(name in text for name in names)

    verdict = Verdict(**{name: getattr(report, name) for name in Verdict.model_fields})
    if quotes_a_file(verdict.summary) or (verdict.reason and quotes_a_file(verdict.reason.message)):
        verdict = verdict.replace(summary=_summary_without_names(report), reason=verdict.reason and BEFORE_CORRECTION)
    warnings = [text for text in verdict.warnings if text not in selection.warnings and not quotes_a_file(text)]
    return verdict.replace(warnings=list(dict.fromkeys([NOT_READ_AGAIN, *warnings])))


def forget_former_patient(connection: Connection, case_id: str) -> None:
    """Strips the case's earlier revisions of another patient's data. Their objects become `leftovers`."""
    listed = connection.execute(select(cases).where(cases.c.id == case_id)).one()
    earlier = select(revisions).where(revisions.c.case_id == case_id, revisions.c.corrections < listed.corrections)
    stripped = []
    for row in connection.execute(earlier.where(revisions.c.state.not_in(STAGES))).all():
        case = Case.model_validate(row.record)
        if not case.selection.images or Identity.of(case.selection.images[0]).matches(Identity.of(listed)):
            continue
        record = case.replace(
            selection=Selection(exam=case.selection.exam, images=[]), reason=BEFORE_CORRECTION, suspicion=None
        )
        report = _without_names(Report.model_validate(row.report)).model_dump(mode="json") if row.report else None
        values = {"record": record.model_dump(mode="json"), "report": report, "files": None}
        connection.execute(revisions.update().where(revisions.c.id == row.id), values)
        stripped.append(row.id)
    if stripped:
        connection.execute(deliveries.update().where(deliveries.c.revision_id.in_(stripped)).values(verdict=None))
        event = AuditEvent(who="Readroom", via="command", action="Move a case to a corrected patient", subject=case_id)
        record_within(connection, event)


def leftovers(connection: Connection, study_id: str, deleted_cases: Collection[str] = ()) -> Leftovers:
    """Returns what the study has in the object store that no revision of its remaining cases needs."""
    query = select(images.c.digest).where(images.c.study_id == study_id, images.c.superseded)
    digests = set(connection.scalars(query))
    folders = []
    if digests:
        remaining = (cases.c.study_id == study_id) & cases.c.id.not_in(deleted_cases)
        for row in connection.execute(select(*revisions.c["id", "record"]).join(cases).where(remaining)):
            revision_images = row.record["selection"]["images"]
            digests -= {image["digest"] for image in revision_images}
            if not revision_images:  # `forget_former_patient` has stripped it
                folders += folders_of(row.id)
    return Leftovers(digests, folders)


def clear_leftovers(database: Database, store: ObjectStore, study_id: str) -> None:
    """Deletes the study's leftovers. Their rows go last, so that what an outage spares is found again."""
    with database.reading() as connection:
        last_image_at = connection.scalar(select(studies.c.last_image_at).where(studies.c.id == study_id))
        unneeded = leftovers(connection, study_id)
    if not unneeded.digests:
        return
    for folder in unneeded.folders:
        store.delete_under(folder)
    store.delete_under(folder_of(study_id), last_image_at or 0, only=unneeded.digests)  # a later one is arriving again
    with database.writing() as connection:
        lock_study(connection, study_id)
        superseded = images.delete().where(images.c.study_id == study_id, images.c.superseded)
        connection.execute(superseded.where(images.c.digest.in_(unneeded.digests)))


def _without_names(report: Report) -> Report:
    """Returns the report without the texts that may quote files' names. Findings stay, since marks refer to them."""
    summary = _summary_without_names(report)
    return report.replace(
        source=Source(), skipped=[], warnings=[], summary=summary, reason=report.reason and BEFORE_CORRECTION
    )


def _summary_without_names(report: Report) -> str:
    return report.summary if report.findings else BEFORE_CORRECTION.message
