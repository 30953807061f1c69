"""Reads head CTs and dental X-rays, as `readroom analyze` does."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from readroom.batch import map_in_order
from readroom.folders import CaseFolders, Place
from readroom.inputs import Images, PathLike, find_cases
from readroom.progress import Progress
from readroom.result import Result, result_of
from readroom.table import TableFile
from services.pipeline.exams import pipeline_of
from services.pipeline.reading import Reading, read
from shared.exams import EXAMS
from shared.models.folder import Models, usable_cores
from shared.settings import Settings, load_settings
from shared.stages import IMAGE_STAGES

if TYPE_CHECKING:
    from services.pipeline.given_prior import GivenPrior


def analyze(
    images: Images,
    *,
    out: PathLike | None = None,
    table: PathLike | None = None,
    prior: PathLike | None = None,
    config: PathLike | None = None,
    all_formats: bool = False,
    on_progress: Callable[[Progress], object] | None = None,
) -> list[Result]:
    """Returns one result for each case among the images, in their order. Several cases are read at a time.

    `images` is a path, a pydicom dataset, or several of either. A path names a DICOM file, a folder, a zip, a NIfTI
    volume or a picture. `config` is a settings file, and `all_formats` adds DICOM SEG and SR, PDF and FHIR files.

    With `out`, each case gets a folder in there, and one that is there already is loaded instead of read. `table`
    names a CSV file that gets a row per case. `on_progress` is called after each case; `print` will do.

    `prior` is the path of the patient's earlier head CT. The change since then, or why the scans could not be compared,
    is in `report.comparison`.

    An input that cannot be read raises nothing: its result has the outcome `not_analysed` and a reason. Settings that
    cannot be used, and files that cannot be written, raise InputError.

    >>> import readroom
    >>> [result] = readroom.analyze("no-such-file.dcm", on_progress=print)
    1 of 1 cases
    >>> result.report.outcome, result.report.reason.code
    ('not_analysed', 'unreadable')
    """
    results = analyze_each(
        images, out=out, table=table, prior=prior, config=config, all_formats=all_formats, on_progress=on_progress
    )
    return list(results)


def analyze_each(
    images: Images,
    *,
    out: PathLike | None = None,
    table: PathLike | None = None,
    prior: PathLike | None = None,
    config: PathLike | None = None,
    all_formats: bool = False,
    on_progress: Callable[[Progress], object] | None = None,
) -> Iterator[Result]:
    """Yields the results of `analyze` one by one, so that a large cohort need not fit in memory.

    The table is written when the last has been taken.
    """
    settings = load_settings(config=config)
    table_file = None if table is None else TableFile(Path(table))
    given_prior = None if prior is None else _open_prior(prior, settings)
    prior_ids = given_prior.case_ids if given_prior else None
    folders = None if out is None else CaseFolders(Path(out), settings, all_formats, prior_ids)
    progress = Progress()

    def placed_cases() -> Iterator[tuple[Reading, Place | None]]:
        for reading in find_cases(images, settings.series, progress):
            place = folders.claim(reading) if folders else None
            if not (reading.case.reason or (place and place.earlier)):
                _prepare(reading, settings.models)
            yield reading, place

    def load_or_read(case: tuple[Reading, Place | None]) -> Result:
        reading, place = case
        earlier = folders.load(reading, place) if folders and place else None
        return earlier or _read_case(reading, settings, all_formats, given_prior)

    threads = settings.threads or usable_cores()
    for (_, place), result in map_in_order(load_or_read, placed_cases(), threads, _has_failed):
        if folders and place:
            result = folders.write(result, place)
        if table_file:
            table_file.add(result)
        progress.add_done(result.is_reused)
        if on_progress:
            on_progress(replace(progress))
        yield result
    if table_file:
        table_file.write()


def _open_prior(path: PathLike, settings: Settings) -> "GivenPrior":
    from services.pipeline.given_prior import GivenPrior  # its libraries are slow to import

    return GivenPrior(os.fspath(path), settings.series, settings.models)


def _prepare(reading: Reading, models: Models) -> None:
    """Imports a case's stages while its networks open. Threads that import side by side can deadlock."""
    models.open_ahead(EXAMS[str(reading.case.selection.exam)].network_prefix)
    pipeline = pipeline_of(reading.case)
    for stage in IMAGE_STAGES:
        pipeline.image_stage(stage)
    pipeline.reporting()


def _read_case(reading: Reading, settings: Settings, all_formats: bool, prior: "GivenPrior | None") -> Result:
    compare = prior.compare if prior else None
    result = read(reading, settings.models, numbering=settings.tooth_numbering, compare=compare)
    reading = reading.continued_as(result.case)
    if not all_formats:
        return result_of(reading, result.report, result.files)

    from services.pipeline.formats import further_files  # its libraries are slow to import

    further, errors = further_files(reading, result)
    return replace(result_of(reading, result.report, result.files | further), format_errors=errors)


def _has_failed(result: Result) -> bool:
    reason = result.report.reason
    return bool(result.format_errors) or (reason is not None and reason.code == "failed")
