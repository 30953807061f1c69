"""The pipeline of each exam in `shared.exams.EXAMS`."""

from typing import TYPE_CHECKING

from services.pipeline.base import Pipeline
from services.pipeline.dental import DentalPipeline
from services.pipeline.head_ct import HeadCtPipeline
from shared.records.case import Case

if TYPE_CHECKING:
    from services.ingestion.study import Selector
    from services.reporting.coding import Coding

# Ingestion offers a study's images to each in this order.
PIPELINES: dict[str, Pipeline] = {
    "head_ct": HeadCtPipeline(),
    "dental_xray": DentalPipeline(),
}


def pipeline_of(case: Case) -> Pipeline:
    """Returns the pipeline of a case that ingestion has given to an exam."""
    assert case.selection.exam is not None
    return PIPELINES[case.selection.exam]


def selectors() -> "list[Selector]":
    """Returns each exam's function for choosing its cases among a study's images."""
    return [pipeline.ingestion() for pipeline in PIPELINES.values()]


def coding_of(exam: str | None) -> "Coding | None":
    """Returns an exam's description for the writers of results, or None for images that are of no exam."""
    return PIPELINES[exam].coding() if exam else None
