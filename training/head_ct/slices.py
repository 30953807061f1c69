"""Labelled slices in memory, and the randomly altered views of them that the network learns from."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from training.head_ct.network import PIXEL_MM, SIZE_PX
from training.head_ct.splits import SUBTYPES, Scan

Picture = NDArray[np.float32]
AIR_HU, BONE_HU = -20.0, 100.0  # what the product clips to before it resamples
UNKNOWN_SUBTYPE, UNKNOWN = 255, 254
INTRAPARENCHYMAL = 1 + SUBTYPES.index("intraparenchymal")
SLICES_FROM_A_BOX = 4  # an unboxed slice this far from every box is taken as normal


@dataclass(frozen=True)
class Slice:
    scan: Scan
    grey: NDArray[np.uint8]
    labels: Picture  # any blood, then the subtypes; NaN where unknown
    mask: NDArray[np.uint8] | None  # None for a normal slice and for one that has labels only
    centre: tuple[float, float]  # of the head, as (column, row)

    @property
    def bleeds(self) -> bool:
        return bool(self.labels[0] == 1)


@dataclass
class View:
    hu: Picture
    labels: Picture
    mask: NDArray[np.uint8]  # 0, a subtype, UNKNOWN_SUBTYPE or UNKNOWN


def _mark_skull(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Keep grey level 255 for large saturated shapes; a narrow window saturates calcium and dense blood too."""
    saturated = grey >= 250
    _, parts, sizes, _ = cv2.connectedComponentsWithStats(saturated.astype(np.uint8))
    large = sizes[:, cv2.CC_STAT_WIDTH] + sizes[:, cv2.CC_STAT_HEIGHT] > 150
    return np.where(saturated, np.where(large[parts], 255, 254), grey).astype(np.uint8)


def to_hu(grey: NDArray[np.uint8], window_hu: tuple[float, float], bone_from_hu: float = BONE_HU) -> Picture:
    table = np.linspace(*window_hu, 256, dtype=np.float32)
    table[:5], table[255] = AIR_HU, BONE_HU
    table[table > bone_from_hu] = BONE_HU
    return np.maximum(table, AIR_HU)[grey]


def _mask_from_box(hu: Picture, box: str) -> NDArray[np.uint8]:
    """The dense part of a box that holds blood and oedema. Dense tissue elsewhere may be blood too."""
    x0, y0, x1, y1 = map(int, box.split()[:4])
    smooth = cv2.GaussianBlur(hu, (0, 0), 1.5)
    brain_hu = float(np.median(hu[(hu > 15) & (hu < 50)]))
    mask = np.where((smooth > brain_hu + 9) & (smooth < 90), UNKNOWN, 0).astype(np.uint8)
    near_bone = cv2.dilate((hu >= BONE_HU).astype(np.uint8), np.ones((7, 7), np.uint8)) > 0
    boxed = np.s_[y0:y1, x0:x1]
    peak_hu = float(np.percentile(smooth[boxed][smooth[boxed] < 90], 98))
    threshold_hu = max(brain_hu + 10, 0.55 * brain_hu + 0.45 * peak_hu)
    mask[boxed][(smooth[boxed] > threshold_hu) & ~near_bone[boxed]] = INTRAPARENCHYMAL
    return mask


def load_slices(scans: list[Scan]) -> list[Slice]:
    slices = []
    for scan in scans:
        boxed = [index for index, row in enumerate(scan.slices) if row["box"]]
        for index, row in enumerate(scan.slices):
            labels = np.array([float(row[name] or "nan") for name in ("any", *SUBTYPES)], np.float32)
            if np.isnan(labels[0]):
                if any(abs(index - other) < SLICES_FROM_A_BOX for other in boxed):
                    continue
                labels[:] = 0
            grey = _mark_skull(np.asarray(Image.open(scan.file(index, ".webp")).convert("L")))
            mask = None
            if row["box"]:
                mask = _mask_from_box(to_hu(grey, scan.window_hu), row["box"])
            elif scan.file(index, ".mask.png").exists():
                mask = np.asarray(Image.open(scan.file(index, ".mask.png")))
            rows, columns = np.nonzero(cv2.erode((grey[::4, ::4] > 10).astype(np.uint8), np.ones((3, 3), np.uint8)))
            centre = (4 * columns.mean(), 4 * rows.mean()) if len(rows) > 200 else (256.0, 256.0)
            slices.append(Slice(scan, grey, labels, mask, centre))
    return slices


def smooth_noise(rng: np.random.Generator, cells: int) -> Picture:
    """Noise of about unit size that changes `cells` times across the view."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(coarse, (SIZE_PX, SIZE_PX), interpolation=cv2.INTER_CUBIC), np.float32)


def view_of(source: Slice, rng: np.random.Generator | None = None) -> View:
    """The slice on the network's grid: mirrored, turned, scaled and bent at random if there is an `rng`."""
    y, x = np.mgrid[:SIZE_PX, :SIZE_PX].astype(np.float32) - (SIZE_PX - 1) / 2
    if rng is not None:
        angle, scale = rng.normal(0, 0.22), np.exp(rng.uniform(-0.2, 0.16))
        x = (x + rng.normal(0, 6) + 1.5 * smooth_noise(rng, 6)) * scale * rng.uniform(0.92, 1.08) * rng.choice((-1, 1))
        y = (y + rng.normal(0, 6) + 1.5 * smooth_noise(rng, 6)) * scale
        x, y = x * np.cos(angle) - y * np.sin(angle), x * np.sin(angle) + y * np.cos(angle)
    step = PIXEL_MM / source.scan.pixel_mm
    columns, rows = (
        (grid * step + centre).astype(np.float32) for grid, centre in zip((x, y), source.centre, strict=True)
    )
    sigma = 0.6 if rng is None else rng.uniform(0.3, 1.0)
    # Some sources are cut off near 70 HU. Cutting off the others at times hides which is which.
    high_hu = source.scan.window_hu[1]
    bone_from_hu = BONE_HU if rng is None or rng.random() < 0.65 else min(high_hu - 1, rng.uniform(74, 100))
    full = cv2.GaussianBlur(to_hu(source.grey, source.scan.window_hu, bone_from_hu), (0, 0), sigma)
    hu = np.asarray(cv2.remap(full, columns, rows, cv2.INTER_LINEAR, borderValue=AIR_HU), np.float32)
    if source.mask is None:
        mask = np.full(hu.shape, UNKNOWN if source.bleeds else 0, np.uint8)
    else:
        mask = np.asarray(cv2.remap(source.mask, columns, rows, cv2.INTER_NEAREST), np.uint8)
    return View(hu, source.labels.copy(), mask)


def as_another_scanner(hu: Picture, rng: np.random.Generator) -> Picture:
    """Vary contrast, calibration, shading and noise, so that a source's look tells the network nothing."""
    shading = rng.normal(0, 3) + rng.uniform(0, 1.5) * smooth_noise(rng, 4)
    noise = cv2.GaussianBlur(rng.standard_normal(hu.shape, np.float32), (0, 0), rng.uniform(0.3, 0.9))
    noise *= 4.5 * rng.random() ** 2 / noise.std()
    stay_clipped = np.maximum(hu - 88, 0) * 2 + np.minimum(hu + 10, 0) * 2
    return np.asarray((hu - 30) * np.exp(rng.uniform(-0.2, 0.2)) + 30 + shading + noise + stay_clipped, np.float32)
