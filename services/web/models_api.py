"""The routes that learn a model from the marks, promote it and roll it back. The learning itself is handed in."""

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
    """Learns a site's own classification models from its marks."""

    def file(self, exam: str) -> str:
        """Returns the file name of the exam's learnt model."""

    def labels(self, exam: str) -> Sequence[str]:
        """Returns the labels that a mark on this exam may give."""

    def rules(self, exam: str, models: Models) -> list[str]:
        """Returns the rules of the exam's model among `models`, in words."""

    def learn(self, exam: str) -> tuple[str, LearningResult]:
        """Learns a model, and returns its version and how it compares with the one in use."""

    def contradictions(self, exam: str) -> list[list[ConflictingMark]]:
        """Returns the groups of marks that disagree about one region."""

    def learnt(self, exam: str) -> list[learnt_models.LearntModel]:
        """Returns the models that have been learnt for the exam, oldest first."""

    def promote(self, version: str, by: str) -> None:
        """Puts a learnt model to use, in the name of the person `by`."""


class ExamQuery(BaseModel):
    """The query that says which exam's model is meant."""

    exam: TaughtExam = TAUGHT[0]


class Candidate(BaseModel):
    """A learnt model that is not in use yet, and how it compares with the one that is."""

    version: str
    lesson: LearningResult


def models_api(database: Database, installed: Models, teacher: Teacher) -> Blueprint:
    """Returns the blueprint of the models' routes."""
    api = Blueprint("models", __name__, url_prefix="/api/v1")

    @api.post("/models")
    @documented(query=ExamQuery, replies={201: Candidate}, errors={409: "The marks are too few, or teach nothing."})
    def learn() -> tuple[dict[str, Any], int]:
        """Learn a model from the marks.

        It is compared with the one in use, and changes nothing until it is promoted.
        """
        exam = read_query(ExamQuery).exam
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
    @documented(query=ExamQuery, replies={204: None}, errors={409: "The installed model is in use."}, role="admin")
    def roll_back() -> tuple[str, int]:
        """Undo the latest promotion of a model."""
        exam = read_query(ExamQuery).exam
        acted_on(exam)
        with as_conflict():
            learnt_models.roll_back(database, installed, teacher.file(exam), actor().name)
        return "", 204

    return api
