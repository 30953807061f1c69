"""Reading drawn radiographs through the product."""

import io
from functools import cache

import numpy as np
from PIL import Image

from services.pipeline.reading import read, readings_of
from shared.models.folder import Models
from shared.phantoms.dental import Dentition, draw_panoramic

DISEASED = {"missing": [36, 28], "caries": [46], "impacted": [48], "broken": [15]}


@cache
def diseased():
    return draw_panoramic(Dentition(**DISEASED), seed=11)


@cache
def healthy():
    return draw_panoramic(seed=12)


def analyse(folder, image, name="image.png", **options):
    """The report and `teeth.png` for an array, a Pillow image or a DICOM data set."""
    path = folder / name
    if hasattr(image, "save_as"):
        image.save_as(path, enforce_file_format=True)
    else:
        (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    (reading,) = readings_of([str(path)])
    result = read(reading, Models(threads=1))
    mask = result.files.get("teeth.png")
    return result.report, mask and np.asarray(Image.open(io.BytesIO(mask)))


def findings_of(report):
    return {(finding.label, finding.tooth) for finding in report.findings}


def agreement(found, true):
    """The share of the true teeth's pixels that carry their number."""
    return (found[true > 0] == true[true > 0]).mean()
