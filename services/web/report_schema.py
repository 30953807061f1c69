"""The report as the OpenAPI document describes it, with each exam's own fields of findings and measurements.

This model only describes. A stored report is served as it was written, and is never parsed with it.
"""

import pkgutil
from functools import reduce
from importlib import import_module
from operator import or_
from typing import TYPE_CHECKING, Any

from shared import records
from shared.records import report
from shared.records.base import Record


def _any_kind_of(base: type[Record]) -> Any:
    """Returns the union of a record's subclasses in `shared.records`, and last the record itself."""
    for module in pkgutil.iter_modules(records.__path__):
        import_module(f"{records.__name__}.{module.name}")
    kinds = [kind for kind in base.__subclasses__() if kind.__module__.startswith(records.__name__)]
    return reduce(or_, [*sorted(kinds, key=lambda kind: kind.__name__), base])


if TYPE_CHECKING:
    AnyFinding = report.Finding
    AnyMeasurement = report.Measurement
else:
    AnyFinding = _any_kind_of(report.Finding)
    AnyMeasurement = _any_kind_of(report.Measurement)


class Report(report.Report):
    """The result of one read of a case, as in `report.json`."""

    findings: list[AnyFinding]
    other_findings: list[AnyFinding] = []  # noqa: RUF012 - pydantic copies it
    measurements: list[AnyMeasurement]
