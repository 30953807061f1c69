"""The exams that Readroom reads. Each has a module of the same name in every stage's service."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from services.reporting.coding import Coding

MODULES = {
    "head_ct": "head_ct",
    "dental_xray": "dental",
}


def stage_module(stage: str, exam: str) -> Any:
    """Imported on demand, so that a worker loads its own service alone."""
    return import_module(f"services.{stage}.{MODULES[exam]}")


def stage_modules(stage: str) -> list[Any]:
    return [stage_module(stage, exam) for exam in MODULES]


def coding_of(exam: str | None) -> "Coding | None":
    """Reporting has a second module for each exam, which describes it to the writers of DICOM, PDF, HL7 and FHIR."""
    return import_module(f"services.reporting.{MODULES[exam]}_coding").CODING if exam else None
