"""Learning, as the commands and the dashboard both do it."""

from collections.abc import Sequence
from dataclasses import dataclass

from services.classification.teaching import lessons
from services.cli.teaching.marking import pupil_of
from shared.cases import learnt_models, tables
from shared.cases.database import Database
from shared.cases.marks import list_marks
from shared.models.folder import Models
from shared.records.marks import Lesson


@dataclass(frozen=True)
class SiteTeacher:
    database: Database
    installed: Models

    def file(self, exam: str) -> str:
        return pupil_of(exam).FILE

    def labels(self, exam: str) -> Sequence[str]:
        return pupil_of(exam).LABELS

    def rules(self, exam: str, models: Models) -> list[str]:
        return pupil_of(exam).in_lines(models.read(self.file(exam)))

    def learn(self, exam: str) -> tuple[str, Lesson]:
        """The candidate's version, and how it compares."""
        marks = list_marks(self.database, tables.marks.c.exam == exam)
        current = learnt_models.in_use(self.database, self.installed)
        content, lesson = lessons.learn(pupil_of(exam), marks, self.installed, current)
        return learnt_models.add_candidate(self.database, self.file(exam), self.installed, content, lesson), lesson
