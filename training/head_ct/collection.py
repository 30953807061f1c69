"""The slices of the public picture collection, in HU."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shared.records.head_ct import SUBTYPES
from training.head_ct.slices import NETWORK_MAX_HU, NETWORK_MIN_HU, UNKNOWN, Picture, Slice, centre_of
from training.head_ct.splits import Scan

INTRAPARENCHYMAL = 1 + SUBTYPES.index("intraparenchymal")
SLICES_FROM_A_BOX = 4  # an unboxed slice this far from every box is taken as normal


def _to_hu(grey: NDArray[np.uint8], window_hu: tuple[float, float]) -> Picture:
    """Returns a picture in HU. Only large saturated shapes are skull: a narrow window saturates dense blood too."""
    _, parts, sizes, _ = cv2.connectedComponentsWithStats((grey >= 250).astype(np.uint8))
    skull = (sizes[:, cv2.CC_STAT_WIDTH] + sizes[:, cv2.CC_STAT_HEIGHT] > 150)[parts] & (grey >= 250)
    table = np.linspace(*window_hu, 256, dtype=np.float32).clip(NETWORK_MIN_HU, NETWORK_MAX_HU)
    table[:5] = NETWORK_MIN_HU
    return np.where(skull, np.float32(NETWORK_MAX_HU), table[grey])


def _mask_from_box(hu: Picture, box: str) -> NDArray[np.uint8]:
    """Returns a mask of the dense part of a box of blood and oedema. Dense tissue elsewhere is left unknown."""
    x0, y0, x1, y1 = map(int, box.split()[:4])
    smooth = cv2.GaussianBlur(hu, (0, 0), 1.5)
    brain_hu = float(np.median(hu[(hu > 15) & (hu < 50)]))
    mask = np.where((smooth > brain_hu + 9) & (smooth < 90), UNKNOWN, 0).astype(np.uint8)
    near_bone = cv2.dilate((hu >= NETWORK_MAX_HU).astype(np.uint8), np.ones((7, 7), np.uint8)) > 0
    boxed = np.s_[y0:y1, x0:x1]
    peak_hu = float(np.percentile(smooth[boxed][smooth[boxed] < 90], 98))
    threshold_hu = max(brain_hu + 10, 0.55 * brain_hu + 0.45 * peak_hu)
    mask[boxed][(smooth[boxed] > threshold_hu) & ~near_bone[boxed]] = INTRAPARENCHYMAL
    return mask


def load_slices(scans: list[Scan]) -> list[Slice]:
    """Returns every slice of these scans, with its labels and mask."""
    slices = []
    for scan in scans:
        boxed = [index for index, row in enumerate(scan.slices) if row["box"]]
        for index, row in enumerate(scan.slices):
            labels = np.array([float(row[name] or "nan") for name in ("any", *SUBTYPES)], np.float32)
            if np.isnan(labels[0]) and all(abs(index - other) >= SLICES_FROM_A_BOX for other in boxed):
                labels[:] = 0
            hu = _to_hu(np.asarray(Image.open(scan.file(index, ".webp")).convert("L")), scan.window_hu)
            mask = None
            if row["box"]:
                mask = _mask_from_box(hu, row["box"])
            elif scan.file(index, ".mask.png").exists():
                mask = np.asarray(Image.open(scan.file(index, ".mask.png")))
            stored, pixel_mm = np.rint(hu).astype(np.int8), (scan.pixel_mm, scan.pixel_mm)
            cut_off_hu = min(scan.window_hu[1], NETWORK_MAX_HU)
            slices.append(Slice(scan.patient, scan.source, stored, pixel_mm, centre_of(hu), labels, mask, cut_off_hu))
    return slices
