"""A labelled folder's scans as the product reads them, and their slices for training."""

from dataclasses import replace

import nibabel
import numpy as np
from numpy.typing import NDArray

from services.evaluation.head_ct_labels import LabelledScan, reference_mask
from services.pipeline.reading import readings_of
from services.preprocessing import head_ct as preprocessing
from services.segmentation import head_ct as segmentation
from shared.errors import DeclinedError, InputError
from shared.models.folder import Models
from shared.records.head_ct import SUBTYPES, Volume
from training.head_ct.self_labels import self_labelled
from training.head_ct.slices import NETWORK_MAX_HU, NETWORK_MIN_HU, UNKNOWN_SUBTYPE, Picture, Slice, centre_of


def read_scan(scan: LabelledScan) -> tuple[str, Volume]:
    """Returns a scan's patient, which is its Patient ID or else its path, and its volume."""
    reading, *others = readings_of([str(scan.path)])
    if others:
        raise InputError(f"{scan.path} holds {1 + len(others)} cases; give each its own row")
    selection = reading.case.selection
    if selection.exam != "head_ct" or selection.reason:
        raise DeclinedError("other_exam", selection.reason.message if selection.reason else "It is not a head CT.")
    return selection.images[0].patient_id or str(scan.path), preprocessing.run(selection, reading.originals, Models())


def true_mask(scan: LabelledScan, volume: Volume) -> NDArray[np.uint8] | None:
    """Returns a scan's mask on the volume's grid, from each slab's middle slice, or None if it has none.

    Its values are taken for subtypes only if they are the scan's labelled ones, since many masks use 1 for any blood.
    """
    if scan.mask is None:
        return None
    stored = volume.geometry.as_stored(volume.hu)
    shape = (stored.shape[2], stored.shape[1], len(volume.slab_of_slice))
    like = nibabel.Nifti1Image(np.empty(shape, np.uint8), volume.geometry.nifti_affine(volume.thickness_mm[0]))
    middles = [volume.slice_of_slab(slab) for slab in range(len(stored))]
    mask = volume.geometry.upright(reference_mask(scan.mask, like).T[middles])
    present = [1 + SUBTYPES.index(name) for name, there in scan.subtypes.items() if there]
    named = set(np.unique(mask[mask > 0])) == set(present)
    if named:
        return np.where(mask > 0, mask, 0).astype(np.uint8)
    subtype = present[0] if len(present) == 1 else UNKNOWN_SUBTYPE
    return np.where(mask > 0, subtype, 0).astype(np.uint8)


def _labels(scan: LabelledScan, mask: NDArray[np.uint8] | None, *, alone: bool) -> Picture:
    """Returns one slice's labels. What a scan lacks, each of its slices lacks; what it has, only a mask can place."""
    labels = np.array([scan.bleeds, *(scan.subtypes.get(name, np.nan) for name in SUBTYPES)], np.float32)
    if not scan.bleeds or (mask is not None and not mask.any()):
        return np.zeros_like(labels)
    if mask is not None and not (mask == UNKNOWN_SUBTYPE).any():
        return np.array([True, *np.isin(1 + np.arange(len(SUBTYPES)), mask)], np.float32)
    if not alone:
        labels[labels == 1] = np.nan
    labels[0] = 1 if alone or mask is not None else np.nan
    return labels


def slices_of(scan: LabelledScan, teachers: Models | None = None) -> list[Slice]:
    """Returns a scan's slabs as slices to train on.

    With `teachers`, a bleeding scan without a mask is outlined by them, on its most suspicious slab at least.
    """
    patient, volume = read_scan(scan)
    masks = true_mask(scan, volume) if scan.bleeds else None
    slices = []
    for slab, hu in enumerate(volume.hu.clip(NETWORK_MIN_HU, NETWORK_MAX_HU).astype(np.int8)):
        mask = None if masks is None or not masks[slab].any() else masks[slab]
        labels = _labels(scan, None if masks is None else masks[slab], alone=len(volume.hu) == 1)
        slices.append(Slice(patient, "site", hu, volume.spacing_mm, centre_of(hu), labels, mask))
    if teachers and scan.bleeds and masks is None:
        likeliest = int(segmentation.run(volume, teachers).slab_scores[:, 0].argmax())
        slices[likeliest] = replace(slices[likeliest], labels=np.float32([1, *slices[likeliest].labels[1:]]))
        slices = [self_labelled(item, teachers.network(segmentation.REFINING_NETWORK)) for item in slices]
    return slices
