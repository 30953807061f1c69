"""Learns from a site's marks, for the commands and the dashboard alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from services.classification.teaching import candidates
from services.runtime.marking import teachable_model_of
from services.runtime.outdated_marks import describe_outdated_marks
from shared.cases import learnt_models, tables
from shared.cases.database import Database
from shared.cases.learnt_models import LearntModel
from shared.cases.marks import STANDS, list_marks
from shared.errors import InputError
from shared.exams import TAUGHT
from shared.models.folder import Models
from shared.objects import ObjectStore
from shared.records.marks import ConflictingMark, LearningResult, Mark


@dataclass(frozen=True)
class SiteTeacher:
    """Learns, compares and promotes models from the marks in a site's database."""

    database: Database
    store: ObjectStore
    installed: Models

    def file(self, exam: str) -> str:
        """Returns the name of the model file that marks can change."""
        return teachable_model_of(exam).FILE

    def labels(self, exam: str) -> Sequence[str]:
        """Returns the labels that a mark may give."""
        return teachable_model_of(exam).LABELS

    def rules(self, exam: str, models: Models) -> list[str]:
        """Returns the exam's rules in these models, each as a line of text."""
        return teachable_model_of(exam).rule_lines(models.read(self.file(exam)))

    def learn(self, exam: str) -> tuple[str, LearningResult]:
        """Learns and stores a candidate model. Returns its version, and how it compares with the one in use."""
        describe_outdated_marks(self.database, self.store, self.installed, exam)
        current = learnt_models.in_use(self.database, self.installed)
        content, lesson = candidates.learn(teachable_model_of(exam), self._marks(exam), self.installed, current)
        return learnt_models.add_candidate(self.database, self.file(exam), self.installed, content, lesson), lesson

    def contradictions(self, exam: str) -> list[list[ConflictingMark]]:
        """Returns the marks that learning leaves out because they disagree."""
        return candidates.contradictions(self._marks(exam))

    def learnt(self, exam: str) -> list[LearntModel]:
        """Returns the exam's learnt models, oldest first. Each is compared anew, since the marks may have changed."""
        current = learnt_models.in_use(self.database, self.installed)
        marks = self._marks(exam)

        def reviewed(model: LearntModel) -> LearntModel:
            if model.lesson.replaces != current.version_of(model.file):
                return model
            lesson = candidates.review(
                teachable_model_of(exam), model.content, model.lesson, marks, self.installed, current
            )
            return replace(model, lesson=lesson)

        return [reviewed(model) for model in learnt_models.list_learnt(self.database) if model.file == self.file(exam)]

    def promote(self, version: str, by: str) -> None:
        """Puts a learnt model to use, if the marks as they are now allow it."""
        for exam in TAUGHT:
            if any(model.version == version for model in self.learnt(exam)):
                describe_outdated_marks(self.database, self.store, self.installed, exam)
        found = [model for exam in TAUGHT for model in self.learnt(exam) if model.version == version]
        if not found:
            raise InputError(f"There is no model {version}; `readroom models list` shows them.")
        learnt_models.promote(self.database, self.installed, found[0], by)

    def _marks(self, exam: str) -> list[Mark]:
        return list_marks(self.database, tables.marks.c.exam == exam, STANDS)
