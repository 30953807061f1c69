"""Paths to cases, and a case to its result."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from services.cli.exams import stage_module, stage_modules
from services.ingestion.study import plan
from services.reporting.result import Result, conclude
from shared.intake.files import File, Intake, explain, files_at
from shared.logs import fault
from shared.models.folder import Models
from shared.printable import printable
from shared.records.case import Case
from shared.records.images import ImageHeader, Originals, Selection
from shared.records.report import Reason, Skipped
from shared.settings import SeriesRules
from shared.stages import STAGES, Shelf, advance

Found = list[tuple[ImageHeader, File]]
NO_RULES = SeriesRules()


@dataclass(frozen=True)
class Reading:
    """A case that is ready to be read."""

    path: str  # as the user gave it
    case: Case
    originals: Originals


def readings_of(paths: list[str], rules: SeriesRules = NO_RULES) -> Iterator[Reading]:
    """Each folder or zip is read on its own. Loose DICOM files are read together, under the first one's path."""
    loose: list[tuple[str, Found]] = []
    strays: list[Skipped] = []
    for path in paths:
        started, intake = time.perf_counter(), Intake()
        try:
            files, is_file = files_at(Path(path)), Path(path).is_file()
        except OSError as error:
            lost = Skipped(files=[printable(path)], reason=Reason(code="unreadable", message=str(error.strerror)))
            yield from _readings(path, [], [lost], rules, started)
            continue
        found = [(image, file) for image, file, _ in intake.images(files)]
        is_loose = is_file and not files[0].is_zip
        strays += [entry for entry in intake.skipped if is_loose and entry.is_lost]
        if is_loose and found and found[0][0].format == "dicom":
            loose.append((path, found))
        else:
            yield from _readings(path, found, intake.skipped, rules, started)
    if loose:
        together = [entry for _, found in loose for entry in found]
        yield from _readings(loose[0][0], together, strays, rules, time.perf_counter())


def _readings(path: str, found: Found, skipped: list[Skipped], rules: SeriesRules, started: float) -> list[Reading]:
    studies, files = defaultdict(list), {image.digest: file for image, file in found}
    for image, _ in found:
        studies[image.study_key].append(image)
    selectors = [module.select for module in stage_modules("ingestion")]
    # A damaged picture or volume is a case by itself, and no note on its neighbours.
    broken = [entry for entry in skipped if entry.reason.code == "damaged_image"]
    skipped = [entry for entry in skipped if entry not in broken]
    selections = [selection for images in studies.values() for selection in plan(images, selectors, rules, skipped)]
    selections += [
        Selection(exam=None, images=[], reason=Reason(code="unreadable", message=explain([entry]))) for entry in broken
    ]
    if not selections:
        message = explain(skipped) or f"{path}: it holds no files"
        selections = [
            Selection(exam=None, images=[], skipped=skipped, reason=Reason(code="unreadable", message=message))
        ]
    readings = []
    for selection in selections:
        # The same images get the same id, and so their results the same UIDs, however often they are read.
        case_id = hashlib.sha256("".join(sorted(image.digest for image in selection.images)).encode()).hexdigest()[:32]
        case = Case(id=case_id, selection=selection, reason=selection.reason).timed("ingestion", started)
        readings.append(Reading(path, case, Originals(lambda image: files[image.digest].read())))
    return readings


def read(reading: Reading, models: Models, on_stage: Callable[[str], None] = lambda _: None) -> Result:
    case, stage = reading.case, STAGES[0]
    shelf = Shelf(case.selection, reading.originals, models)
    try:
        for stage in STAGES[1:]:
            if case.reason:
                break
            on_stage(stage)
            function = stage_module(stage, str(case.selection.exam)).run
            if stage == STAGES[-1]:
                return conclude(case, function, shelf)
            case = advance(case, stage, function, shelf)
        return conclude(case, None, shelf)
    except Exception as error:  # a bug costs this case, and no other
        failure = case.failed(stage)
        assert failure.reason is not None
        message = "{} Please report: {error} at {at}".format(failure.reason.message, **fault(error))
        return conclude(failure.replace(reason=Reason(code="failed", message=message), other_exam=True), None, shelf)
