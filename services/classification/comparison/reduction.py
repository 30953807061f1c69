"""Reduces a head CT and its read to what a comparison needs."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.bleed_wording import name_in_words
from shared.imaging.sections import block_size_px
from shared.records.comparable_scan import ComparableScan, OutlinedLesion
from shared.records.head_ct import Anatomy, Bleed, Diagnosis, Volume
from shared.records.report import Verdict

COMPARED_PIXEL_MM = 0.9
KEPT_FIELD_MM = 220  # a square around the cavity's centre


def comparable_scan(volume: Volume, anatomy: Anatomy, diagnosis: Diagnosis) -> ComparableScan:
    """Returns the head in coarser pixels, with its lesions and the position of each slab."""
    assert diagnosis.lesion_numbers is not None
    block_px = np.array(block_size_px(volume.hu.shape[1:], volume.spacing_mm, COMPARED_PIXEL_MM))
    weights = np.add(anatomy.cavity_cm2, 1e-6)  # a scan may show no cavity at all
    centre_px = np.average(anatomy.midline_px, 0, weights)
    reach_px = KEPT_FIELD_MM / 2 / np.array(volume.spacing_mm)
    start_px = np.maximum(centre_px - reach_px, 0).astype(int)
    blocks = (np.minimum(centre_px + reach_px, volume.hu.shape[1:]).astype(int) - start_px) // block_px
    end_px = start_px + blocks * block_px

    def pixels_of_blocks(values: NDArray[Any]) -> list[NDArray[Any]]:
        kept = values[:, start_px[0] : end_px[0], start_px[1] : end_px[1]]
        return [kept[:, row :: block_px[0], column :: block_px[1]] for row, column in np.ndindex(*block_px)]

    total_hu = sum(pixels_of_blocks(volume.hu), np.zeros((len(volume.hu), *blocks), np.float32))
    corners_mm = _first_pixels_mm(volume)
    first_block_mm = (start_px + (block_px - 1) / 2) * volume.spacing_mm
    centres_mm = corners_mm + np.pad(np.multiply(anatomy.midline_px, volume.spacing_mm), ((0, 0), (1, 0)))
    return ComparableScan(
        hu=np.rint(total_hu / block_px.prod()).astype(np.int16),
        lesion_numbers=reduce(np.maximum, pixels_of_blocks(diagnosis.lesion_numbers)),
        lesions=_lesions_of(diagnosis.verdict),
        spacing_mm=tuple(block_px * volume.spacing_mm),
        thickness_mm=volume.thickness_mm,
        origins_mm=corners_mm + np.r_[0, first_block_mm],
        slice_of_slab=[volume.slice_of_slab(slab) for slab in range(len(volume.hu))],
        centre_mm=tuple(np.average(centres_mm, 0, weights)),
        turn_degrees=float(np.degrees(np.arctan2(*anatomy.leftward))),
        brain_hu=anatomy.brain_hu,
        image_numbers=volume.image_numbers,
        sides_known=volume.sides_known,
        partial=diagnosis.verdict.partial,
    )


def _lesions_of(verdict: Verdict) -> list[OutlinedLesion]:
    lesions = []
    for index, bleed in enumerate(map(Bleed.of, verdict.findings)):
        for lesion in bleed.lesions:
            at_its_site = bleed.replace(site=lesion.site, further_lobes=lesion.further_lobes)
            outlined = OutlinedLesion(
                finding=index,
                label=bleed.label,
                side=bleed.side,
                name=name_in_words(at_its_site),
                is_low_density=bleed.is_low_density,
                volume_ml=lesion.volume_ml,
            )
            lesions.append(outlined)
    return lesions


def _first_pixels_mm(volume: Volume) -> NDArray[np.float64]:
    """Returns (slab, 3): how far each slab lies from the first slice, along rising slab, row and column."""
    positions_mm = np.subtract(volume.geometry.positions_mm, volume.geometry.positions_mm[0])
    along_axes_mm = volume.geometry.upright_axes[::-1] @ positions_mm.T
    slices_in_slab = np.bincount(volume.slab_of_slice)
    return np.column_stack([np.bincount(volume.slab_of_slice, axis) / slices_in_slab for axis in along_axes_mm])
