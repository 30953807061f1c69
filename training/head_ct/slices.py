"""Labelled slices in memory, and the randomly altered views of them that a network learns from."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from services.segmentation.head_ct import NETWORK_MAX_HU, NETWORK_MIN_HU, PIXEL_MM

Picture = NDArray[np.float32]
SIZE_PX = 288  # of a view, which is square until it is batched
UNKNOWN_SUBTYPE, UNKNOWN = 255, 254
ROWS, COLUMNS = np.mgrid[:SIZE_PX, :SIZE_PX].astype(np.float32)


@dataclass(frozen=True)
class Slice:
    """One labelled axial slice, in HU clipped to the networks' range."""

    patient: str
    source: str
    hu: NDArray[np.int8]
    pixel_mm: tuple[float, float]  # between rows, and between columns
    centre: tuple[float, float]  # of the head, as (row, column)
    labels: Picture  # any blood, then the subtypes; NaN where unknown
    mask: NDArray[np.uint8] | None  # None for a normal slice and for one that has labels only
    cut_off_hu: float = NETWORK_MAX_HU  # the top of the window that its picture was saved in

    @property
    def bleeds(self) -> bool:
        """Whether the slice is known to hold blood."""
        return bool(self.labels[0] == 1)


@dataclass
class View:
    """A slice on the networks' grid, which the alterations change in place."""

    hu: Picture
    labels: Picture
    mask: NDArray[np.uint8]  # 0, a subtype, UNKNOWN_SUBTYPE or UNKNOWN


def centre_of(hu: Picture) -> tuple[float, float]:
    """Returns the row and column of the head's centre, or of the picture's if it shows little tissue."""
    rows, columns = np.nonzero(cv2.erode((hu[::4, ::4] > 0).astype(np.uint8), np.ones((3, 3), np.uint8)))
    return (4 * rows.mean(), 4 * columns.mean()) if len(rows) > 200 else (hu.shape[0] / 2, hu.shape[1] / 2)


def blur(picture: NDArray[np.generic], sigma: float) -> Picture:
    """Returns a Gaussian blur, with `sigma` in pixels."""
    return np.asarray(cv2.GaussianBlur(picture.astype(np.float32), (0, 0), sigma), np.float32)


def smooth_noise(rng: np.random.Generator, cells: int) -> Picture:
    """Returns noise of about unit size that changes `cells` times across the view."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(coarse, (SIZE_PX, SIZE_PX), interpolation=cv2.INTER_CUBIC), np.float32)


def view_of(source: Slice, rng: np.random.Generator | None = None) -> View:
    """Returns the slice on the networks' grid: mirrored, turned, scaled and bent at random if there is an `rng`."""
    y, x = ROWS - (SIZE_PX - 1) / 2, COLUMNS - (SIZE_PX - 1) / 2
    if rng is not None:
        angle, scale = rng.normal(0, 0.22), np.exp(rng.uniform(-0.2, 0.22))
        x = (x + rng.normal(0, 5) + 2 * smooth_noise(rng, 6)) * scale * rng.uniform(0.92, 1.08) * rng.choice((-1, 1))
        y = (y + rng.normal(0, 6) + 2 * smooth_noise(rng, 6)) * scale
        x, y = x * np.cos(angle) - y * np.sin(angle), x * np.sin(angle) + y * np.cos(angle)
    rows, columns = (
        (grid * (PIXEL_MM / step_mm) + centre).astype(np.float32)
        for grid, step_mm, centre in zip((y, x), source.pixel_mm, source.centre, strict=True)
    )
    full = source.hu
    if rng is not None and rng.random() < 0.35:  # some sources are cut off near 70 HU; this hides which
        full = np.where(full > min(source.cut_off_hu - 2, rng.uniform(74, 100)), np.int8(NETWORK_MAX_HU), full)
    smooth = blur(full, 0.55 if rng is None else rng.uniform(0.3, 0.95))
    hu = np.asarray(cv2.remap(smooth, columns, rows, cv2.INTER_LINEAR, borderValue=NETWORK_MIN_HU), np.float32)
    if source.mask is None:
        mask = np.full(hu.shape, 0 if source.labels[0] == 0 else UNKNOWN, np.uint8)
    else:
        mask = np.asarray(cv2.remap(source.mask, columns, rows, cv2.INTER_NEAREST), np.uint8)
    return View(hu, source.labels.copy(), mask)
