"""Takes a prior scan out of the results that showed it, once it is deleted or has proved to be another patient's.

A result that has a comparison is stored with a second copy of its pictures, drawn without. That takes their place.
"""

from collections.abc import Collection
from contextlib import suppress

from sqlalchemy import Connection, select

from shared.cases import priors
from shared.cases.database import Database
from shared.cases.locks import lock_study
from shared.cases.revisions import folders_of, result_key
from shared.cases.tables import cases, deliveries, revisions
from shared.errors import MissingObjectError
from shared.objects import ObjectStore
from shared.records.case import Case
from shared.records.comparison import PICTURE_FILE, WITHDRAWN, Comparison, MatchedSlices
from shared.records.identity import Identity
from shared.records.report import Report, Verdict

REDRAWN_FILES = ("overview.png", "overview.dcm")
MADE_ON_DEMAND = ("report.pdf", "pdf.dcm", "measurements.dcm", "fhir.json")  # those that quote the comparison


def key_without_prior(revision_id: str, name: str) -> str:
    """Returns where the copy of a picture that has no comparison is stored."""
    return result_key(revision_id, f"without-prior.{name}")


def withdraw_deleted(database: Database, store: ObjectStore, case_ids: Collection[str]) -> None:
    """Takes these cases out of all others, which are then read again and sent with what is left to compare with."""
    with database.reading() as connection:
        showing = revisions.c.prior_id.in_(case_ids) & revisions.c.case_id.not_in(case_ids)
        revision_ids = connection.scalars(select(revisions.c.id).where(showing)).all()
    for revision_id in revision_ids:
        _withdraw(database, store, revision_id, WITHDRAWN)


def withdraw_expired(database: Database, store: ObjectStore) -> None:
    """Takes every case that no longer exists out of the others. What was sent stays true, so nothing is sent."""
    with database.reading() as connection:
        is_gone = revisions.c.prior_id.is_not(None) & revisions.c.prior_id.not_in(select(cases.c.id))
        revision_ids = connection.scalars(select(revisions.c.id).where(is_gone)).all()
    for revision_id in revision_ids:
        _withdraw(database, store, revision_id, None)


def withdraw_mismatched(database: Database, store: ObjectStore, case_id: str) -> None:
    """Withdraws each comparison of this case, or with it, whose two scans are no longer stored as one patient's."""
    with database.reading() as connection:
        of_case = (revisions.c.case_id == case_id) & revisions.c.prior_id.is_not(None)
        compared = select(*revisions.c["id", "prior_id"], revisions.c.record["selection"]["images"][0].label("image"))
        rows = connection.execute(compared.where(of_case | (revisions.c.prior_id == case_id))).all()
        revision_ids = [row.id for row in rows if not _is_listed_as(connection, row.prior_id, row.image)]
    for revision_id in revision_ids:
        _withdraw(database, store, revision_id, WITHDRAWN)


def _is_listed_as(connection: Connection, case_id: str, image: object) -> bool:
    """Returns whether the case exists, under the patient of this stored header. A corrected revision has none."""
    listed = connection.execute(select(cases).where(cases.c.id == case_id)).first()
    return bool(listed and image and Identity.of(listed).matches(Identity.model_validate(image)))


def _withdraw(database: Database, store: ObjectStore, revision_id: str, instead: Comparison | None) -> None:
    """Puts `instead` in place of a revision's comparison. If the store fails, nothing is recorded yet."""
    this = revisions.c.id == revision_id
    with database.writing() as connection:
        study_id = connection.scalar(select(cases.c.study_id).join(revisions).where(this)) or ""
        lock_study(connection, study_id)
        row = connection.execute(select(revisions).where(this, revisions.c.prior_id.is_not(None))).first()
        if not row:
            return
        case = Case.model_validate(row.record).replace(comparison=instead, prior_id=None, prior_digest=None)
        if case.suspicion:
            case = case.replace(suspicion=case.suspicion.compared(instead))
        report = Report.model_validate(row.report).compared(instead) if row.report else None
        values = {
            "prior_id": None,
            "record": case.model_dump(mode="json"),
            "report": report and report.model_dump(mode="json"),
            "files": row.files and [name for name in row.files if name != PICTURE_FILE],
        }
        connection.execute(revisions.update().where(this), values)
        alerts = select(*deliveries.c["id", "verdict"]).where(deliveries.c.revision_id == revision_id)
        for alert in connection.execute(alerts).all():
            if alert.verdict:
                verdict = Verdict.model_validate(alert.verdict).compared(instead).model_dump(mode="json")
                connection.execute(deliveries.update().where(deliveries.c.id == alert.id), {"verdict": verdict})
        if instead:
            priors.wake(connection, study_id, row.priority)
        _replace_files(store, revision_id, report if row.files else None)


def _replace_files(store: ObjectStore, revision_id: str, report: Report | None) -> None:
    """Deletes before it writes, since a bucket may keep the versions of an object that is written over."""
    plain = {"report.json": report.model_dump_json(indent=2).encode()} if report else {}
    for name in REDRAWN_FILES:
        with suppress(MissingObjectError):  # nothing of the prior was drawn, or nothing has been drawn yet
            plain[name] = store.get(key_without_prior(revision_id, name))
    work, results = folders_of(revision_id)
    store.delete_under(work, only={f"{MatchedSlices.__name__}.npz"})
    store.delete_under(results, only={PICTURE_FILE, *MADE_ON_DEMAND, *plain})
    for name, data in plain.items():
        store.put(result_key(revision_id, name), data)
