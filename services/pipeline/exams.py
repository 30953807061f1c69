"""Finding an exam's module in a stage's service."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shared.exams import EXAMS

if TYPE_CHECKING:
    from services.reporting.coding import Coding
    from shared.models.folder import Models


def stage_module(stage: str, exam: str) -> Any:
    """Imported on demand, so that a worker loads its own service alone."""
    return import_module(f"services.{stage}.{EXAMS[exam].module}")


def stage_modules(stage: str) -> list[Any]:
    return [stage_module(stage, exam) for exam in EXAMS]


def warm_up(stage: str, exam: str, models: "Models") -> None:
    """Import the stage, and have it load its kernels and networks if it has any."""
    if stage == "preprocessing":  # of any exam: it decodes the images
        from shared.imaging.integrity import jpeg

        jpeg.warm_up()
    if hasattr(module := stage_module(stage, exam), "warm_up"):
        module.warm_up(models)


def coding_of(exam: str | None) -> "Coding | None":
    return stage_module("reporting", exam).CODING if exam else None
