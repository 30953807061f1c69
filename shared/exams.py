"""The exams that Readroom reads. docs/adding-an-exam.md shows what a new one takes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal


@dataclass(frozen=True)
class Exam:
    """What every service may know of an exam. Its stages are joined in `services.pipeline`."""

    network_prefix: str  # its networks' file names begin so
    title: str
    emergency: str | None = None  # what a suspicion is called, if it is one: read first, pinned, pushed as an alert
    viewed: bool = False  # it has the dashboard's viewer
    taught: bool = False  # it learns from marks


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
