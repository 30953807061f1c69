"""The exams that Readroom reads. docs/adding-an-exam.md shows what a new one takes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal


@dataclass(frozen=True)
class Exam:
    module: str  # its name in every stage's service
    title: str
    emergency: str | None = None  # what a suspicion is called, if it is one: read first, pinned, pushed as an alert
    viewed: bool = False  # it also has a module in services/reporting/viewing
    taught: bool = False  # it also has a module in services/classification/teaching


# Ingestion offers a study's images to each in this order.
EXAMS = {
    "head_ct": Exam("head_ct", "Head CT", emergency="bleed", viewed=True, taught=True),
    "dental_xray": Exam("dental", "Dental X-ray", viewed=True, taught=True),
}

EMERGENCIES = {name: exam.emergency for name, exam in EXAMS.items() if exam.emergency}
TAUGHT = tuple(name for name, exam in EXAMS.items() if exam.taught)

if TYPE_CHECKING:
    ExamName = str
    TaughtExam = str
else:  # the choices that options, queries and the OpenAPI document offer
    ExamName, TaughtExam = Literal[*EXAMS], Literal[*TAUGHT]
