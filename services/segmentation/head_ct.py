"""The anatomy of a head CT, and the network's probability of blood."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import expit, softmax

from services.segmentation.skull import find_anatomy
from services.segmentation.thinning import thin
from shared.imaging.sections import sections_of
from shared.models.folder import Models
from shared.records.head_ct import Anatomy, CoarseMap, Segmentation, Volume

NETWORK = "head_ct_blood.onnx"
PIXEL_MM, SIZE_PX = 0.8, 256  # the grid that the network was trained on
AIR_HU, BONE_HU = -20, 100  # clipped to before resampling, so that bone does not bleed into the brain
BATCH = 4
SECOND_LOOK_FROM = 0.3
LEAST_LOGIT = -5.5  # rounds to a probability of 1/255
PEAK_CELLS = 8  # of 2 x 2 pixels: 0.2 square centimetres


def run(volume: Volume, models: Models) -> Segmentation:
    anatomy = find_anatomy(volume)
    box, size = _field_of_view(volume, anatomy)
    images = np.array([_resampled(hu, box, size) for hu in volume.hu])
    blood, subtypes, evidence = _logits(images, models)
    # A second look, in the mirror, where there may be blood: a false alarm is less often seen twice.
    if len(doubtful := np.flatnonzero(_slab_scores(blood[:, 0], evidence)[:, 0] > SECOND_LOOK_FROM)):
        mirrored = _logits(images[doubtful, ..., ::-1].copy(), models)
        for first, second in zip((blood, subtypes, evidence), mirrored, strict=True):
            first[doubtful] = (first[doubtful] + (second[..., ::-1] if second.ndim == 4 else second)) / 2
    return Segmentation(
        anatomy=anatomy,
        blood=_at_full_resolution(blood[:, 0], box, volume.hu.shape),
        subtypes=CoarseMap(values=softmax(subtypes, axis=1), box=box),
        slab_scores=_slab_scores(blood[:, 0], evidence),
        models=models.version(NETWORK),
    )


def warm_up(models: Models) -> None:
    thin(sections_of(np.zeros((1, 8, 8), np.int16), (1.0, 1.0), 1).bone[0])
    models.network(NETWORK).run(None, {"image": np.zeros((BATCH, 1, SIZE_PX, SIZE_PX), np.float32)})


def _logits(images: NDArray[np.float32], models: Models) -> list[NDArray[np.float32]]:
    network = models.network(NETWORK)
    batches = [network.run(None, {"image": images[at : at + BATCH]}) for at in range(0, len(images), BATCH)]
    return [np.concatenate(outputs) for outputs in zip(*batches, strict=True)]


def _field_of_view(volume: Volume, anatomy: Anatomy) -> tuple[tuple[int, int, int, int], tuple[int, int]]:
    """The box of pixels that the network sees, and its size there. It grows until it holds the whole cavity."""
    depth = anatomy.depth_mm
    inside = np.asarray((depth.values[np.greater(anatomy.cavity_cm2, 0)] > 0).any(0))
    starts, ends, sizes = [], [], []
    for axis, spacing_mm in enumerate(volume.spacing_mm):
        occupied = np.flatnonzero(inside.any(1 - axis)) * depth.box[3 - axis] / inside.shape[axis]
        low, high = occupied[[0, -1]] if len(occupied) else [anatomy.midline_px[0][axis]] * 2
        size = max(SIZE_PX, 32 * int(np.ceil(((high - low) * spacing_mm + 8) / PIXEL_MM / 32)))
        span = round(size * PIXEL_MM / spacing_mm)
        starts.append(round((low + high - span) / 2))
        ends.append(starts[-1] + span)
        sizes.append(size)
    return (starts[1], starts[0], ends[1], ends[0]), (sizes[1], sizes[0])


def _resampled(hu: NDArray[np.int16], box: tuple[int, int, int, int], size: tuple[int, int]) -> NDArray[np.float32]:
    above_air = Image.fromarray((np.clip(hu, AIR_HU, BONE_HU) - AIR_HU).astype(np.float32))  # `crop` pads with 0
    return np.array([above_air.crop(box).resize(size, Image.Resampling.BILINEAR)], np.float32) + np.float32(AIR_HU)


def _at_full_resolution(
    logits: NDArray[np.float32], box: tuple[int, int, int, int], shape: tuple[int, ...]
) -> NDArray[np.uint8]:
    left, top, right, bottom = box
    blood = np.zeros(shape, np.uint8)
    for slab in np.flatnonzero(logits.max((1, 2)) > LEAST_LOGIT):
        coarse = Image.fromarray(np.rint(255 * expit(logits[slab])).astype(np.uint8))
        fine = coarse.resize((right - left, bottom - top), Image.Resampling.BILINEAR)
        blood[slab] = np.asarray(fine.crop((-left, -top, shape[2] - left, shape[1] - top)))
    return blood


def _slab_scores(blood: NDArray[np.float32], evidence: NDArray[np.float32]) -> NDArray[np.float32]:
    """For any blood, the network's two opinions are averaged: its slice-level one and its most suspicious spot."""
    cells = sum(blood[:, row::2, column::2] for row in (0, 1) for column in (0, 1)) / 4
    peak = np.partition(np.reshape(cells, (len(blood), -1)), -PEAK_CELLS)[:, -PEAK_CELLS:].mean(1)
    return np.asarray(expit(np.column_stack([(evidence[:, 0] + peak) / 2, evidence[:, 1:]])), np.float32)
