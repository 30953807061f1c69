"""Compares a head CT with its prior scan, after classification. Whatever goes wrong here, the read stands."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from services.pipeline.exams import pipeline_of
from shared.errors import InputError, UnavailableError
from shared.models.folder import Models
from shared.records.case import Case
from shared.records.comparable_scan import ComparableScan
from shared.records.comparison import Comparison, PriorScan
from shared.records.head_ct import Diagnosis, Segmentation, Volume
from shared.records.images import Originals
from shared.records.scan_times import seconds_between
from shared.redaction import fault
from shared.stages import IMAGE_STAGES, CaseRecords, advance


@dataclass(frozen=True)
class Prior:
    """A scan to compare with."""

    source: PriorScan
    load: Callable[[], ComparableScan]  # raises InputError if it cannot be read


def describe_prior(prior: Case, case: Case) -> PriorScan:
    """Returns what the report of `case` says of its prior."""
    image = prior.selection.typical_image
    seconds = seconds_between(image, case.selection.typical_image)
    return PriorScan(
        study_uid=image.study_uid,
        series_uid=image.series_uid,
        studied_at=image.studied_at or None,
        hours_earlier=round(seconds / 3600, 2) if seconds else None,
    )


def reduced(records: CaseRecords) -> ComparableScan:
    """Returns what a comparison needs of a head CT that has passed classification."""
    from services.classification.comparison.reduction import comparable_scan

    return comparable_scan(records.take(Volume), records.take(Segmentation).anatomy, records.take(Diagnosis))


def read_for_comparison(case: Case, originals: Originals, models: Models) -> ComparableScan:
    """Reads a head CT from its files, for a comparison. Raises InputError if it is declined."""
    records = CaseRecords(case.selection, originals, models)
    for stage in IMAGE_STAGES:
        case = advance(case, stage, pipeline_of(case).image_stage(stage), records)
        if case.reason:
            raise InputError(case.reason.message)
    return reduced(records)


def compared(case: Case, records: CaseRecords, prior: Prior) -> Case:
    """Returns the case with its comparison, and adds the matched slices to its records."""
    started = time.perf_counter()
    try:
        from services.classification.comparison.changes import compare  # SimpleITK is slow to import

        comparison, slices = compare(reduced(records), prior.load(), prior.source)
        records.put(slices)
    except UnavailableError:  # the whole job waits for the store
        raise
    except InputError:
        comparison = unreadable(prior.source)
    except Exception as error:
        # The standard logger writes to standard error even in a program that has not set up any logging.
        logging.getLogger(__name__).error("comparison failed: {error} at {at}".format(**fault(error)))
        comparison = failed(prior.source)
    return case.replace(comparison=comparison).timed("comparison", started)


def unreadable(source: PriorScan | None) -> Comparison:
    """Returns the comparison with a prior that cannot be read. It leaves out the cause, which may name files."""
    return Comparison.refused(source, "unreadable", "it could not be read as a plain head CT")


def failed(source: PriorScan) -> Comparison:
    """Returns the comparison that a fault of Readroom's own has cost."""
    return Comparison.refused(source, "failed", "Readroom failed to compare the scans")
