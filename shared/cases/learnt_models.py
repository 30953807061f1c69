"""The models that a site has taught, and which of them is in use.

Each grows from one installed file, its basis. After an upgrade that changes that file, it is no longer used.
"""

import time
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection, Row, select

from shared.cases.database import Database, upsert
from shared.cases.tables import learnt_models, promotions
from shared.errors import InputError
from shared.models.folder import Models, version_of
from shared.records.marks import LearningResult


@dataclass(frozen=True)
class LearntModel:
    """A model file that was learnt from the site's marks, with how it compared with the one then in use."""

    version: str
    file: str
    basis: str  # the version of the installed file that it grew from
    content: bytes
    lesson: LearningResult  # what learning changed, and the comparison; named as in the table and the HTTP API
    made_at: float


def add_candidate(database: Database, file: str, installed: Models, content: bytes, lesson: LearningResult) -> str:
    """Stores a newly learnt model, without putting it to use, and returns its version."""
    row = {"file": file, "basis": installed.version_of(file), "content": content, "made_at": time.time()}
    with database.writing() as connection:
        upsert(connection, learnt_models, {"version": version_of(content)}, row | {"lesson": lesson.model_dump()})
    return version_of(content)


def list_learnt(database: Database) -> list[LearntModel]:
    """Returns every learnt model, oldest first."""
    with database.reading() as connection:
        rows = connection.execute(learnt_models.select().order_by(learnt_models.c.made_at)).mappings()
        return [LearntModel(**{**row, "lesson": LearningResult.model_validate(row["lesson"])}) for row in rows]


def in_use(database: Database, installed: Models) -> Models:
    """Returns the installed models, with each promoted one in the place of the file that it grew from."""
    with database.reading() as connection:
        return replace(installed, promoted={row.file: row.content for row in _standing(connection, installed)})


def promote(database: Database, installed: Models, model: LearntModel, by: str) -> None:
    """Puts the model to use, and stores its comparison, which must have been made on the marks as they are now."""
    version, lesson = model.version, model.lesson
    current = in_use(database, installed).version_of(model.file)
    if current == version:
        raise InputError(f"Model {version} is already in use.")
    if (lesson.replaces, model.basis) != (current, installed.version_of(model.file)):
        raise InputError(f"Model {version} was not compared with the one now in use; run `readroom learn` again.")
    if lesson.loses_sensitivity:
        raise InputError(f"Model {version} misses lesions that {lesson.replaces} finds, so it cannot be promoted.")
    if lesson.retracted:
        raise InputError(
            f"Of the marks that model {version} was learnt from, {lesson.retracted} no longer stand or are "
            "contradicted; run `readroom learn` again."
        )
    with database.writing() as connection:
        connection.execute(
            learnt_models.update().where(learnt_models.c.version == version), {"lesson": lesson.model_dump()}
        )
        connection.execute(promotions.insert(), {"version": version, "promoted_by": by, "promoted_at": time.time()})


def roll_back(database: Database, installed: Models, file: str, by: str) -> None:
    """Undoes the latest promotion that still stands."""
    with database.writing() as connection:
        standing = [row for row in _standing(connection, installed) if row.file == file]
        if not standing:
            raise InputError("The installed model is in use; there is nothing to roll back.")
        undo = {"rolled_back_by": by, "rolled_back_at": time.time()}
        connection.execute(promotions.update().where(promotions.c.id == standing[-1].id), undo)


def _standing(connection: Connection, installed: Models) -> list[Row[Any]]:
    """Returns the promotions that have not been rolled back and whose basis is still installed, oldest first."""
    query = (
        select(promotions.c.id, *learnt_models.c["file", "basis", "content"])
        .join(learnt_models)
        .where(promotions.c.rolled_back_at.is_(None))
        .order_by(promotions.c.id)
    )
    return [row for row in connection.execute(query) if row.basis == installed.version_of(row.file)]
