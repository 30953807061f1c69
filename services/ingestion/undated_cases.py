"""Cases stored by version 0.1.0, which kept no study date, issuer, birth date or sex outside the images themselves."""

from typing import Any

from sqlalchemy import Row, select

from shared.cases.arrivals import originals_in
from shared.cases.database import Database
from shared.cases.locks import lock_study
from shared.cases.revisions import IS_LATEST
from shared.cases.tables import cases, images, revisions
from shared.errors import InputError, MissingObjectError
from shared.intake.headers import identify
from shared.objects import ObjectStore
from shared.records.case import Case
from shared.records.identity import LONGEST_TEXT, Identity
from shared.records.images import ImageHeader

FILLED_FIELDS = ("studied_at", "issuer", "birth_date", "sex")


def fill_in_details(database: Database, store: ObjectStore) -> None:
    """Gives each such case, newest first, the details that one of its images states. Only they lack a name."""
    nameless = select(cases.c.id).where(cases.c.name.is_(None), ~cases.c.retired).order_by(cases.c.created_at.desc())
    with database.reading() as connection:
        case_ids = connection.scalars(nameless).all()
    for case_id in case_ids:
        query = select(cases, revisions.c.record).join(revisions, IS_LATEST).where(cases.c.id == case_id)
        with database.reading() as connection:
            listed = connection.execute(query).first()
        if listed:
            _fill_in(database, store, listed)


def _fill_in(database: Database, store: ObjectStore, listed: Row[Any]) -> None:
    selection = Case.model_validate(listed.record).selection
    patient = Identity.of(listed)
    if not (selection.images and all(Identity.of(image).matches(patient) for image in selection.images)):
        return  # that version mixed patients here, and a new read will label the case
    first = selection.images[0]
    try:
        header = identify(first.name, originals_in(store).read(first), first.encoding)
    except (MissingObjectError, InputError):  # it has just been deleted, or would no longer be taken in
        header = first
    details = {name: getattr(header, name)[:LONGEST_TEXT] for name in FILLED_FIELDS if getattr(header, name)}
    with database.writing() as connection:
        lock_study(connection, listed.study_id)
        unchanged = cases.update().where(cases.c.id == listed.id, cases.c.name.is_(None))
        if not connection.execute(unchanged, {"name": selection.name, **details}).rowcount:
            return
        # Deleting and alerting go by the images' records. One that is locked is arriving again, with its details.
        of_study = select(images).where(images.c.study_id == listed.study_id).with_for_update(skip_locked=True)
        for row in connection.execute(of_study).all():
            if "studied_at" not in row.header and Identity.of(ImageHeader.model_validate(row.header)).matches(patient):
                connection.execute(images.update().where(images.c.id == row.id), {"header": row.header | details})
