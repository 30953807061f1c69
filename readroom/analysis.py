"""Reads head CTs and dental X-rays, as `readroom analyze` does."""

from collections.abc import Callable, Iterator
from functools import partial

from readroom.inputs import Images, PathLike, find_cases
from readroom.result import Result
from services.pipeline.reading import Reading, read
from shared.exams import EXAMS
from shared.models.folder import Models
from shared.settings import load_settings


def analyze(images: Images, *, config: PathLike | None = None, all_formats: bool = False) -> list[Result]:
    """Returns one result for each case among the images.

    `images` is a path, a pydicom dataset, or several of either. A path names a DICOM file, a folder, a zip, a NIfTI
    volume or a picture. `config` is a settings file, and `all_formats` adds DICOM SEG and SR, PDF and FHIR files.

    An input that cannot be read raises nothing: its result has the outcome `not_analysed` and a reason. Settings that
    cannot be used raise InputError.

    >>> import readroom
    >>> [result] = readroom.analyze("no-such-file.dcm")
    >>> result.report.outcome, result.report.reason.code
    ('not_analysed', 'unreadable')
    """
    return list(analyze_each(images, config=config, all_formats=all_formats))


def analyze_each(
    images: Images,
    *,
    config: PathLike | None = None,
    all_formats: bool = False,
    on_stage: Callable[[str, str], None] = lambda name, stage: None,
) -> Iterator[Result]:
    """Yields the results of `analyze` one by one, so that a large cohort need not fit in memory.

    `on_stage` is called with a case's name and a stage's name as that stage begins.
    """
    settings = load_settings(config=config)
    for reading in find_cases(images, settings.series):
        yield _read_case(reading, settings.models, all_formats, partial(on_stage, str(reading.case.selection.name)))


def _read_case(reading: Reading, models: Models, all_formats: bool, on_stage: Callable[[str], None]) -> Result:
    on_stage("ingestion")
    if exam := reading.case.selection.exam:
        models.open_ahead(EXAMS[exam].network_prefix)
    result = read(reading, models, on_stage)
    reading = reading.continued_as(result.case)
    further: dict[str, bytes] = {}
    errors: list[str] = []
    if all_formats:
        from services.pipeline.formats import further_files  # its libraries are slow to import

        further, errors = further_files(reading, result)
    return Result(
        input=reading.path,
        inside=reading.inside,
        name=str(reading.case.selection.name),
        report=result.report,
        files=result.files | further,
        damaged_files=list(reading.unnamed),
        format_errors=errors,
    )
