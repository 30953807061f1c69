"""Turns the paths and pydicom datasets that `analyze` takes into cases."""

import errno
import io
import os
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import NoReturn, cast

from pydicom import Dataset, dcmwrite

from readroom.progress import Progress
from services.pipeline.reading import Reading, readings_of, readings_of_files
from shared.errors import InputError
from shared.intake.files import File
from shared.settings import SeriesRules

DATASETS = "<datasets>"  # stands in for the path of images that are in memory

PathLike = str | os.PathLike[str]
Images = PathLike | Dataset | Iterable[PathLike | Dataset]


def find_cases(images: Images, rules: SeriesRules, progress: Progress) -> Iterator[Reading]:
    """Yields the cases at the paths, and then those among the datasets, which are grouped like a folder's files."""
    is_one = isinstance(images, str | bytes | os.PathLike | Dataset | io.IOBase) or not isinstance(images, Iterable)
    given: list[object] = [images] if is_one else list(cast(Iterable[object], images))
    paths = []
    files: list[File] = []
    for item in given:
        if isinstance(item, Dataset):
            files.append(_file_of(item, len(files)))
        elif isinstance(item, str | os.PathLike):
            paths.append(os.fspath(item))
        else:
            raise TypeError(f"expected paths or pydicom datasets, not {type(item).__name__}")
    if "" in paths:  # such as an unset variable or a blank cell, which pathlib would take for the working folder
        raise InputError("one of the paths is empty")
    progress.inputs = len(paths) + (1 if files else 0)
    searched = 0

    def counted_paths() -> Iterator[str]:
        nonlocal searched
        for path in paths:
            searched += 1
            yield path

    for searched_inputs, group in groupby(readings_of(counted_paths(), rules), lambda _: searched):
        readings = list(group)
        progress.add_found(len(readings), searched_inputs)
        yield from readings
    if files:
        readings = readings_of_files(DATASETS, files, rules)
        progress.add_found(len(readings), progress.inputs)
        yield from readings


def dicom_bytes(dataset: Dataset) -> bytes:
    """Returns a dataset as a DICOM file. One without a transfer syntax is taken to be uncompressed."""
    buffer = io.BytesIO()
    try:
        if "TransferSyntaxUID" in getattr(dataset, "file_meta", ()):
            dcmwrite(buffer, dataset, enforce_file_format=True)
        else:
            dcmwrite(buffer, dataset, implicit_vr=True, little_endian=True, enforce_file_format=True)
    except Exception as error:  # pydicom raises many kinds
        cause = str(error).partition("\n")[0]  # pydicom appends a traceback
        raise InputError(f"the dataset cannot be encoded as DICOM: {cause}") from error
    return buffer.getvalue()


def _file_of(dataset: Dataset, index: int) -> File:
    """Returns a dataset as a file. One that cannot be encoded becomes a damaged file, and so stops no other case."""
    name = f"{DATASETS}/{index}"
    try:
        data = dicom_bytes(dataset)
    except InputError as error:
        return File(name, 0, partial(_fail_to_open, str(error)))
    return File(name, len(data), partial(io.BytesIO, data))


def _fail_to_open(cause: str) -> NoReturn:
    raise OSError(errno.EINVAL, cause)
