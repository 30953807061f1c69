"""Finds the cases in files on disk, and reads a case in this process."""

import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from services.ingestion.study import plan_study
from services.pipeline.exams import pipeline_of, selectors
from services.reporting.result import Result, build_result
from shared.charting.tooth_names import ToothNumbering
from shared.intake.files import File, Intake, explain, files_at
from shared.intake.folders import with_folders
from shared.intake.neighbours import UNNAMED, Neighbours, Owner
from shared.models.folder import Models
from shared.printable import printable
from shared.records.case import Case
from shared.records.images import ImageHeader, Originals, Selection
from shared.records.report import DUPLICATE, Reason, Skipped
from shared.redaction import fault
from shared.settings import SeriesRules
from shared.stages import STAGES, CaseRecords, advance

NO_RULES = SeriesRules()


@dataclass(frozen=True)
class _Found:
    """An image that intake accepted, with its file."""

    path: str  # of the input that it came from, as the user gave it
    image: ImageHeader
    file: File


@dataclass(frozen=True)
class Reading:
    """A case that is ready to be read."""

    path: str  # as the user gave it
    case: Case
    originals: Originals
    inside: str = ""  # where in that folder or zip the case lies; empty if the input is nothing but this case
    study: Sequence[_Found] = ()
    unnamed: Sequence[Skipped] = ()  # damaged files among its own that its result does not name; the user is told

    def continued_as(self, case: Case) -> "Reading":
        """Returns the reading of a later state of its case, renamed if another series has taken the first's place."""
        if not case.selection.first_choice:
            return replace(self, case=case)
        path, name = _source_of(case.selection, self.study)
        inside, given_name = _place_and_name(path, name)
        case = case.replace(selection=case.selection.replace(given_name=given_name))
        return replace(self, path=path, case=case, inside=inside if self.inside else "")


def readings_of(paths: Iterable[str], rules: SeriesRules = NO_RULES) -> Iterator[Reading]:
    """Yields every case of these inputs. Each folder or zip is read on its own, and loose DICOM files together."""
    loose: list[_Found] = []
    damaged_loose_files: list[tuple[Path, Skipped]] = []
    for path in paths:
        started = time.perf_counter()
        intake = Intake()
        try:
            files = files_at(Path(path))
            is_file = Path(path).is_file()
        except OSError as error:
            lost = Skipped(files=[printable(path)], reason=Reason(code="unreadable", message=str(error.strerror)))
            yield _unreadable(path, "", [lost], started)
            continue
        found = _take_in(path, files, intake)
        is_loose = is_file and not files[0].is_zip
        damaged_loose_files += [(Path(path).parent, entry) for entry in intake.skipped if is_loose and entry.is_lost]
        if is_loose and found and found[0].image.format == "dicom":
            loose.append(replace(found[0], image=found[0].image.replace(folder=None)))
        else:
            yield from _readings_of_input(path, found, intake.skipped, rules, started)
    folders = {Path(entry.path).parent for entry in loose}  # a damaged file from another may be another patient's
    notes = [entry if folder in folders else entry.replace(files=[UNNAMED]) for folder, entry in damaged_loose_files]
    yield from _readings(loose, notes, rules, time.perf_counter())


def readings_of_files(name: str, files: list[File], rules: SeriesRules = NO_RULES) -> list[Reading]:
    """Returns the cases among files that are not on disk, as if they were the members of a zip of this name."""
    started = time.perf_counter()
    intake = Intake()
    return _readings_of_input(name, _take_in(name, files, intake), intake.skipped, rules, started)


def _take_in(path: str, files: list[File], intake: Intake) -> list[_Found]:
    """Returns the images among an input's files. `intake` keeps note of the other files."""
    taken = [(image, file) for image, file, _ in intake.images(files)]
    images = with_folders([image for image, _ in taken])
    return [_Found(path, image, file) for image, (_, file) in zip(images, taken, strict=True)]


def _readings_of_input(
    path: str, found: list[_Found], skipped: list[Skipped], rules: SeriesRules, started: float
) -> list[Reading]:
    """Returns the cases of one folder, zip or file, and at least one, so that every input gets a result."""
    # A damaged picture or volume is a case by itself, and no note on its neighbours.
    broken = [entry for entry in skipped if entry.reason.code == "damaged_image"]
    skipped = [entry for entry in skipped if entry not in broken]
    readings = _readings(found, skipped, rules, started)
    # So is a damaged file that does not lie among one patient's images.
    notes = [entry for reading in readings for entry in (*reading.case.selection.skipped, *reading.unnamed)]
    named = {name for entry in notes for name in entry.files}
    broken += [entry for entry in skipped if found and entry.is_lost and entry.files[0] not in named]
    readings += [_unreadable(path, entry.files[0], [entry], started) for entry in broken]
    if len(readings) == 1 and len(found) > 1:
        return [replace(readings[0], inside="")]
    return readings or [_unreadable(path, "", skipped, started)]


def _readings(found: list[_Found], skipped: list[Skipped], rules: SeriesRules, started: float) -> list[Reading]:
    """Returns the cases among these images, study by study, each with the notes on skipped files that concern it."""
    studies = defaultdict(list)
    for entry in found:
        studies[entry.image.study_key].append(entry)
    files = {entry.image.digest: entry.file for entry in found}
    originals = Originals(lambda image: files[image.digest].read())
    among_all = Neighbours(entry.image for entry in found)
    among_dicom = Neighbours(entry.image for entry in found if entry.image.format == "dicom")  # previews aside
    readings = []
    for study_key, study in studies.items():
        neighbours = among_dicom if study[0].image.format == "dicom" else among_all
        notes_for = partial(neighbours.notes_for, skipped, study_key)
        for selection in plan_study([entry.image for entry in study], selectors(), rules, notes_for):
            digests = {image.digest for image in selection.images}
            copies = []
            if len(digests) > 1:
                copies.append(_reading(*_source_of(selection, study), selection, originals, started, study))
            else:  # each copy of such a file gets its result
                own = [entry for entry in study if entry.image.digest in digests]
                alone = _without_notes_on(selection, {entry.image.name for entry in own})
                for entry in own:
                    copy = alone.replace(images=[selection.images[0].replace(name=entry.image.name)])
                    copies.append(_reading(entry.path, entry.image.name, copy, originals, started, study))
            readings += [replace(each, unnamed=_unnamed(selection, skipped, neighbours)) for each in copies]
    return readings


def _unnamed(selection: Selection, skipped: list[Skipped], neighbours: Neighbours) -> list[Skipped]:
    """Returns the damaged files that lie among this patient's images, but that the case does not name."""
    unquoted = [entry for entry in skipped if entry.is_lost and entry not in selection.skipped]
    return [entry for entry in unquoted if neighbours.lies_with(entry.files[0], Owner.of(selection.images[0]))]


def _source_of(selection: Selection, study: Sequence[_Found]) -> tuple[str, str]:
    """Returns the input that the images came from, and the name of their folder or else of their first file."""
    digests = {image.digest for image in selection.images}
    first = next(entry for entry in study if entry.image.digest in digests)
    return first.path, first.image.name if selection.folder is None else selection.folder


def _without_notes_on(selection: Selection, copies: set[str]) -> Selection:
    """Returns the selection without calling these files duplicates."""
    skipped = []
    for entry in selection.skipped:
        if files := [name for name in entry.files if entry.reason != DUPLICATE or name not in copies]:
            skipped.append(entry.replace(files=files))
    return selection.replace(skipped=skipped)


def _unreadable(path: str, name: str, skipped: list[Skipped], started: float) -> Reading:
    """Returns a case that says why an input, or the file of this name in it, cannot be read."""
    code = "too_large" if any(entry.reason.code == "too_large" for entry in skipped) else "unreadable"
    reason = Reason(code=code, message=explain(skipped) or f"{printable(path)}: it holds no files")
    selection = Selection(exam=None, images=[], skipped=[] if name else skipped, reason=reason)
    return _reading(path, name, selection, Originals(lambda _: b""), started)


def _place_and_name(path: str, name: str) -> tuple[str, str]:
    """Returns where a file or folder lies in an input, and its whole name.

    `name` is as intake gives it: relative to a folder, but beginning with a zip's own.
    """
    inside = name if os.path.isdir(path) else name.partition("/")[2]  # noqa: PTH112 - it takes any text
    shown = printable(path)
    return inside, f"{shown.rstrip('/')}/{inside}" if inside else shown


def _reading(
    path: str, name: str, selection: Selection, originals: Originals, started: float, study: Sequence[_Found] = ()
) -> Reading:
    """Returns a selection as a case that is ready to be read. `started` is when its ingestion began."""
    inside, given_name = _place_and_name(path, name)
    selection = selection.replace(given_name=given_name)
    # The same images get the same id, and so their results the same UIDs, however often they are read.
    case_id = hashlib.sha256("".join(sorted(image.digest for image in selection.images)).encode()).hexdigest()[:32]
    case = Case(id=case_id, selection=selection, reason=selection.reason).timed("ingestion", started)
    return Reading(path, case, originals, inside, study)


def read(
    reading: Reading,
    models: Models,
    on_stage: Callable[[str], None] = lambda _: None,
    numbering: ToothNumbering = ToothNumbering.FDI,
    compare: Callable[[Case, CaseRecords], Case] | None = None,
) -> Result:
    """Runs a case's stages in a row and returns its result.

    `on_stage` is told the name of each as it begins. `compare` adds the comparison with a prior scan.
    """
    case = reading.case
    stage = STAGES[0]
    records = CaseRecords(case.selection, reading.originals, models, numbering)
    try:
        for stage in STAGES[1:]:
            if case.reason:
                break
            on_stage(stage)
            pipeline = pipeline_of(case)
            if stage == "reporting":
                return build_result(compare(case, records) if compare else case, pipeline.reporting(), records)
            case = reading.continued_as(advance(case, stage, pipeline.image_stage(stage), records)).case
        return build_result(case, None, records)
    except Exception as error:  # a bug costs this case, and no other
        failure = case.failed(stage)
        assert failure.reason is not None
        message = "{} Please report: {error} at {at}".format(failure.reason.message, **fault(error))
        return build_result(
            failure.replace(reason=Reason(code="failed", message=message), other_exam=True), None, records
        )
