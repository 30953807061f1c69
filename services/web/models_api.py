"""Learning from the marks, and deciding what is used. Whoever builds the app hands the learning in."""

from collections.abc import Sequence
from typing import Any, Protocol

from flask import Blueprint, abort
from pydantic import BaseModel

from services.web.access import acted_on, actor
from services.web.openapi import documented, read_query
from services.web.problems import as_conflict
from shared.cases import learnt_models
from shared.cases.database import Database
from shared.exams import TAUGHT, TaughtExam
from shared.models.folder import Models
from shared.records.marks import ConflictingMark, LearningResult


class Teacher(Protocol):
    def file(self, exam: str) -> str: ...

    def labels(self, exam: str) -> Sequence[str]: ...

    def rules(self, exam: str, models: Models) -> list[str]: ...

    def learn(self, exam: str) -> tuple[str, LearningResult]: ...

    def contradictions(self, exam: str) -> list[list[ConflictingMark]]: ...

    def learnt(self, exam: str) -> list[learnt_models.LearntModel]: ...

    def promote(self, version: str, by: str) -> None: ...


class OfExam(BaseModel):
    exam: TaughtExam = TAUGHT[0]


class Candidate(BaseModel):
    version: str
    lesson: LearningResult


def models_api(database: Database, installed: Models, teacher: Teacher) -> Blueprint:
    api = Blueprint("models", __name__, url_prefix="/api/v1")

    @api.post("/models")
    @documented(query=OfExam, replies={201: Candidate}, errors={409: "The marks are too few, or teach nothing."})
    def learn() -> tuple[dict[str, Any], int]:
        """Learn a model from the marks.

        It is compared with the one in use, and changes nothing until it is promoted.
        """
        exam = read_query(OfExam).exam
        with as_conflict():
            version, lesson = teacher.learn(exam)
        acted_on(version)
        return Candidate(version=version, lesson=lesson).model_dump(), 201

    @api.post("/models/<version>/promote")
    @documented(replies={204: None}, errors={409: "It loses lesions, is out of date, or is in use."}, role="admin")
    def promote(version: str) -> tuple[str, int]:
        """Put a learnt model to use.

        It is first compared again with the one in use, on the marks as they are now.
        """
        if all(model.version != version for model in learnt_models.list_learnt(database)):
            abort(404, "There is no such model.")
        with as_conflict():
            teacher.promote(version, actor().name)
        return "", 204

    @api.post("/rollback")
    @documented(query=OfExam, replies={204: None}, errors={409: "The installed model is in use."}, role="admin")
    def roll_back() -> tuple[str, int]:
        """Undo the latest promotion of a model."""
        exam = read_query(OfExam).exam
        acted_on(exam)
        with as_conflict():
            learnt_models.roll_back(database, installed, teacher.file(exam), actor().name)
        return "", 204

    return api
