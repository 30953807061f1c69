"""Model-labelled masks for slices that have only a label or a box, from an earlier network's confident output."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from scipy.special import expit

from training.head_ct.slices import PIXEL_MM, SIZE_PX, UNKNOWN, UNKNOWN_SUBTYPE, Picture, Slice, blur, view_of

BLOOD_FROM, BRAIN_BELOW = 0.4, 0.02
SURE = 0.9  # somewhere on a slice that has no label
DENSE_HU = 9  # above the brain: it may be blood that the teacher missed


def _probability(item: Slice, teacher: Any) -> Picture:
    """Returns the teacher's probability of blood on the slice's own grid, averaged with that of its mirror image."""
    hu = view_of(item).hu
    straight, mirrored = teacher.run(["blood"], {"image": np.stack([hu, hu[:, ::-1]])[:, None]})[0][:, 0]
    (row_step, column_step), (row, column) = np.divide(PIXEL_MM, item.pixel_mm), item.centre
    middle = (SIZE_PX - 1) / 2
    to_slice = np.array([[column_step, 0, column - middle * column_step], [0, row_step, row - middle * row_step]])
    return np.asarray(cv2.warpAffine(expit((straight + mirrored[:, ::-1]) / 2), to_slice, item.hu.shape[::-1]))


def self_labelled(item: Slice, teacher: Any) -> Slice:
    """Returns the slice with a mask by `teacher`, an ONNX Runtime session. What people labelled stays."""
    if item.labels[0] == 0 or (item.mask is not None and not (item.mask == UNKNOWN).any()):
        return item
    probability = _probability(item, teacher)
    if probability.max() < (BLOOD_FROM if item.bleeds else SURE):
        return item
    mask = item.mask
    if mask is None:
        smooth, brain = blur(item.hu, 1.5), item.hu[(item.hu > 15) & (item.hu < 50)]
        dense = (smooth > np.median(brain) + DENSE_HU) & (smooth < 90)
        mask = np.where(dense | (blur(probability, 4) > BRAIN_BELOW), UNKNOWN, 0)
    mask = np.where((mask == UNKNOWN) & (probability > BLOOD_FROM), UNKNOWN_SUBTYPE, mask).astype(np.uint8)
    return replace(item, mask=mask, labels=np.array([1, *item.labels[1:]], np.float32))
