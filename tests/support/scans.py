"""Phantom scans, and the ways in which scanners and archives store them."""

import copy
import io
from functools import cache

import numpy as np
import pydicom
from pydicom.uid import generate_uid

from services.ingestion.head_ct import select
from services.preprocessing import head_ct
from shared.intake.headers import identify
from shared.models.folder import Models
from shared.phantoms.head_ct import Haematoma, head_series
from shared.records.images import Originals

BLEED = Haematoma()
HEIGHTS_MM = tuple(np.arange(29) * 5.0 - 72.5)


@cache
def _drawn(bleed, heights_mm, **options):
    return head_series(bleed, heights_mm, size_px=256, **options)


def head(bleed=BLEED, heights_mm=HEIGHTS_MM, **options):
    """A new study each time."""
    return another_series(_drawn(bleed, tuple(heights_mm), **options), StudyInstanceUID=generate_uid())


def another_series(datasets, **tags):
    datasets, tags = copy.deepcopy(datasets), {"SeriesInstanceUID": generate_uid(), **tags}
    for dataset in datasets:
        dataset.update(tags)
        dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = generate_uid()
    return datasets


def set_pixels(dataset, pixels, bits=16):
    dataset.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", bits, generate_instance_uid=False)


def encoded(dataset):
    buffer = io.BytesIO()
    pydicom.dcmwrite(buffer, dataset, enforce_file_format=True)
    return buffer.getvalue()


def headers(datasets):
    return [identify(f"{at}.dcm", encoded(dataset)) for at, dataset in enumerate(datasets)]


def volume_of(scan, threads=None):
    images = headers(scan)
    data = {image.digest: encoded(dataset) for image, dataset in zip(images, scan, strict=True)}
    originals = Originals(lambda image: data[image.digest])
    return head_ct.run(select(images).selections[0], originals, Models(threads=threads))


def save(datasets, folder):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{at:03}.dcm" for at in range(len(datasets))]
    for path, dataset in zip(paths, datasets, strict=True):
        path.write_bytes(encoded(dataset))
    return paths


def real_series(folder):
    """With the SOP class that C-STORE needs, where the files lack it."""
    datasets = [pydicom.dcmread(path) for path in sorted(folder.iterdir())]
    for dataset in datasets:
        dataset.SOPClassUID = dataset.file_meta.MediaStorageSOPClassUID
    return datasets
