"""The result of reading one case."""

import gzip
import io
import json
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from services.pipeline.exams import coding_of
from services.pipeline.reading import Reading
from shared.errors import InputError, naming
from shared.records.images import ImageHeader
from shared.records.report import Report, Skipped

_UNREADABLE_CODES = {"unreadable", "failed", "no_geometry", "no_hu", "no_skull", "too_large", "identity_conflict"}


@dataclass(frozen=True, repr=False)
class Result:
    """One case's report, mask and overview picture. A notebook shows it as that picture.

    >>> import readroom
    >>> [result] = readroom.analyze(readroom.phantoms.head_ct()[19:22])
    >>> [(finding.label, finding.side) for finding in result.report.findings]
    [('intraparenchymal', 'left')]
    >>> result.mask.shape
    (256, 256, 3)
    """

    input: str
    """The path that the case came from, as it was given."""
    inside: str
    """Where the case lies in that folder or zip; empty if the input holds nothing else."""
    name: str
    """The case's own file or folder."""
    id: str
    """A digest of the case's images."""
    patient_id: str
    """As the images' tags give it; empty if they do not, like the next two."""
    accession_number: str
    studied_at: str
    report: Report
    """What `report.json` holds."""
    files: dict[str, bytes]
    """The files that `save` writes, by name."""
    damaged_files: list[Skipped] = field(default_factory=list)
    """Damaged files near the case's own. The report does not name them, since they may be another patient's."""
    format_errors: list[str] = field(default_factory=list)
    """Why a file of `all_formats` could not be made."""
    folder: Path | None = None
    """Where the files were written, if `out` was given."""
    is_reused: bool = False
    """Whether the result was loaded from `out`, where an earlier run had left it."""

    @property
    def is_unreadable(self) -> bool:
        """Returns whether the input could not be read, as opposed to being read or declined by design."""
        code = self.report.reason.code if self.report.reason else None
        if code == "no_hu" and self.report.exam is None:  # an MR image in NIfTI has no HU either, and is declined
            return False
        return code in _UNREADABLE_CODES

    @cached_property
    def mask(self) -> NDArray[Any] | None:
        """Returns the mask on the source's pixel grid, as its file holds it, or None if the case was not analysed.

        A head CT's is indexed [column, row, slice], from foot to head. It holds 0, or 1 to 5 for epidural, subdural,
        subarachnoid, intraparenchymal and intraventricular blood. An X-ray's is [row, column], with FDI tooth numbers.
        """
        coding = coding_of(self.report.exam)
        if coding is None or coding.mask_file not in self.files:
            return None
        data = self.files[coding.mask_file]
        if coding.mask_file.endswith(".png"):
            return np.array(Image.open(io.BytesIO(data)))

        from nibabel import Nifti1Image  # slow to import

        return np.asarray(Nifti1Image.from_bytes(gzip.decompress(data)).dataobj)

    @cached_property
    def overview(self) -> Image.Image:
        """Returns the picture of the findings that a PACS would receive."""
        return Image.open(io.BytesIO(self.files["overview.png"]))

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the case's files into a folder of its own, and returns the folder.

        Raises InputError if the folder cannot be written, or holds the result of another case.
        """
        folder = Path(folder)
        with naming(folder):
            folder.mkdir(parents=True, exist_ok=True)
            if self._is_taken(folder / "report.json"):
                raise InputError("it holds the result of another case; give each case a folder of its own")
            for name, data in self.files.items():
                (folder / name).write_bytes(data)
        return folder

    def _is_taken(self, report_file: Path) -> bool:
        try:
            return bool(json.loads(report_file.read_bytes())["source"] != self.report.source.model_dump(mode="json"))
        except FileNotFoundError:
            return False
        except (ValueError, KeyError, TypeError):
            return True

    def _repr_png_(self) -> bytes:
        return self.files["overview.png"]

    def __repr__(self) -> str:
        return f"<Result {self.name!r}, {self.report.outcome}: {self.report.summary}>"


def result_of(reading: Reading, report: Report, files: dict[str, bytes]) -> Result:
    """Returns the result of a case that has this report and these files."""
    selection = reading.case.selection
    images: list[ImageHeader] = [selection.typical_image, *selection.images] if selection.images else []
    return Result(
        input=reading.path,
        inside=reading.inside,
        name=str(selection.name),
        id=reading.case.id if images else "",
        patient_id=next((image.patient_id for image in images if image.patient_id), ""),
        accession_number=next((image.accession_number for image in images if image.accession_number), ""),
        studied_at=next((image.studied_at for image in images if image.studied_at), ""),
        report=report,
        files=files,
        damaged_files=list(reading.unnamed),
    )
