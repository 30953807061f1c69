"""What a run is given to work on. Where there is no real image, a drawn one takes its place."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from PIL import Image
from pydicom import Dataset

from shared.imaging.dicom import stored_frames
from shared.phantoms.dental import Dentition, draw_panoramic
from shared.phantoms.head_ct import Haematoma, head_series
from tests.support.scans import real_series


class MissingInputError(Exception):
    """A section cannot run without an option or a program, which the message names."""


@dataclass(frozen=True)
class Inputs:
    """The files and programs named on the command line."""

    scan_folder: Path | None = None
    panoramic_file: Path | None = None
    blast_ct: Path | None = None
    pictures: Path | None = None
    encoder: Path | None = None

    @cached_property
    def scan(self) -> list[Dataset]:
        """One whole head CT, uncompressed, from foot to head. Copy it before changing it."""
        scan = real_series(self.scan_folder) if self.scan_folder else head_series(Haematoma())
        for image in scan:
            if image.file_meta.TransferSyntaxUID.is_compressed:
                image.set_pixel_data(next(stored_frames(image)), "MONOCHROME2", image.BitsStored)
        return sorted(scan, key=lambda image: image.ImagePositionPatient[2])

    @property
    def scan_name(self) -> str:
        """The scan's description, for a section's method."""
        kind = "real" if self.scan_folder else "drawn"
        first = self.scan[0]
        return f"a {kind} scan of {len(self.scan)} slices of {first.Columns} x {first.Rows}"

    def panoramic(self, megapixels: float) -> Image.Image:
        """Returns the panoramic, resampled to about this many megapixels."""
        scale = (megapixels * 1e6 / (self._panoramic.width * self._panoramic.height)) ** 0.5
        return self._panoramic.resize([round(side * scale) for side in self._panoramic.size], Image.Resampling.BICUBIC)

    @property
    def panoramic_name(self) -> str:
        """The panoramic's description, for a section's method."""
        return "a real panoramic" if self.panoramic_file else "a drawn panoramic"

    @cached_property
    def _panoramic(self) -> Image.Image:
        if self.panoramic_file:
            return Image.open(self.panoramic_file).convert("L")
        return Image.fromarray(draw_panoramic(Dentition(missing=[36], caries=[46])).grey)
