"""Reading a label picture, and listing its regions with the descriptors that are asked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import find_objects

from services.classification.regions.chain_codes import chain_codes
from services.classification.regions.table import describe_regions, find_regions, runs_by_region
from shared.errors import InputError
from shared.imaging.pictures import open_image

LARGEST_LABEL = 2**24 - 1  # white, as 0xRRGGBB


def read_labels(data: bytes) -> NDArray[np.int32]:
    """Returns a picture's grey levels or palette indices as they are stored, or a colour as the number 0xRRGGBB."""
    image = open_image(data)
    if image is None or image.format not in ("PNG", "TIFF") or "jpeg" in image.info.get("compression", ""):
        raise InputError("a label picture must be a PNG or a lossless TIFF, since lossy formats blur labels")
    if len(image.getbands()) == 1:
        return checked_labels(np.asarray(image))
    red, green, blue, alpha = np.asarray(image.convert("RGBA"), np.int32).transpose(2, 0, 1)
    is_grey = ((red == green) & (green == blue))[alpha > 0].all()
    labels = red if is_grey else red << 16 | green << 8 | blue
    return np.where(alpha > 0, labels, 0)


def checked_labels(values: NDArray[Any]) -> NDArray[np.int32]:
    """Returns the values as labels. Raises InputError unless they are whole numbers of shape (rows, columns)."""
    if values.ndim != 2 or not values.size:
        raise InputError(f"labels must have the shape (rows, columns), not {values.shape}")
    if values.dtype.kind not in "biuf" or not ((values >= 0) & (values <= LARGEST_LABEL) & (values % 1 == 0)).all():
        raise InputError(f"labels must be whole numbers from 0 to {LARGEST_LABEL}")
    return values.astype(np.int32)


@dataclass(frozen=True)
class Regions:
    """The regions of an array of labels: each label's connected pieces or, with `whole_labels`, the labels."""

    labels: NDArray[np.int32]
    connectivity: Literal[4, 8] = 8
    whole_labels: bool = False
    background: int | None = 0
    min_area: int = 1

    @cached_property
    def numbered(self) -> NDArray[np.int32]:
        """Returns each pixel's region, counted from 1, or 0."""
        directions = None if self.whole_labels else self.connectivity
        return find_regions(self.labels, self.background, directions, self.min_area)

    @cached_property
    def skeleton(self) -> NDArray[np.bool_]:
        """Returns the pixels that thinning leaves. Regions are thinned one by one, so those that touch stay apart."""
        from services.segmentation.thinning import thin

        skeleton = np.zeros(self.numbered.shape, bool)
        for number, box in enumerate(find_objects(self.numbered), 1):
            skeleton[box] |= thin(self.numbered[box] == number)
        return skeleton

    def rows(self, thin: bool = False, chain_code: bool = False, scanlines: bool = False) -> list[dict[str, Any]]:
        """Returns a row of descriptors per region. Each flag adds a column."""
        rows = describe_regions(self.numbered, self.labels)
        if thin:
            areas = np.bincount(self.numbered[self.skeleton], minlength=len(rows) + 1)
            for row in rows:
                row["thinned_area"] = int(areas[row["region"]])
        if chain_code:
            chains = chain_codes(self.numbered, self.connectivity)
            for row in rows:
                row["chain_code"] = [{"start": chain.start, "code": chain.code} for chain in chains[row["region"]]]
        if scanlines:
            for row, runs in zip(rows, runs_by_region(self.numbered), strict=True):
                row["scanlines"] = runs.tolist()
        return rows


def flattened(row: dict[str, Any]) -> dict[str, Any]:
    """Returns a region's row with its chain codes and scanlines as text, to fit a table's cells."""
    flat = dict(row)
    if "chain_code" in row:
        flat["chain_code"] = " ".join("({},{}){}".format(*chain["start"], chain["code"]) for chain in row["chain_code"])
    if "scanlines" in row:
        flat["scanlines"] = " ".join(f"{line}:{first}-{last}" for line, first, last in row["scanlines"])
    return flat
