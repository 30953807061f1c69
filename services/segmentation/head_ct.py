"""The anatomy of a head CT, and the networks' probability of blood."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from scipy.special import expit, softmax

from services.segmentation.skull import find_anatomy
from services.segmentation.straightening import Straightening
from services.segmentation.thinning import thin
from shared.blocks import map_blocks
from shared.imaging.sections import sections_of
from shared.models.folder import SHIPPED, Models
from shared.records.head_ct import Anatomy, CoarseMap, Segmentation, Volume

SCREENING_NETWORK, REFINING_NETWORK = "head_ct_blood.onnx", "head_ct_second_look.onnx"
PIXEL_MM, SIZE_PX = 0.7, (288, 256)  # the grid that the networks were trained on
NETWORK_MIN_HU, NETWORK_MAX_HU = -20, 100  # clipped to before resampling, so that bone does not blur into brain
SECOND_LOOK_FROM = 0.1
NEIGHBOUR_PULL = 3.0  # in logits
LEAST_LOGIT = -5.5  # rounds to a probability of 1/255
PEAK_CELLS = 8  # of 2 x 2 pixels: 0.16 square centimetres

Logits = list[NDArray[np.float32]]  # of blood, of its subtype, and of the whole slab's evidence


def run(volume: Volume, models: Models) -> Segmentation:
    anatomy = find_anatomy(volume)
    box, size = _field_of_view(volume, anatomy)
    straightening = Straightening.of(volume, anatomy, size)

    def look(slab: int, _: int) -> Logits:
        return _look(straightening.straighten(_resampled(volume.hu[slab], box, size), NETWORK_MIN_HU), models)

    looks = map_blocks(look, len(volume.hu), 1, models.threads)
    blood, subtypes, evidence = (np.concatenate(outputs) for outputs in zip(*looks, strict=True))
    return Segmentation(
        anatomy=anatomy,
        blood=_at_full_resolution(_with_neighbours(blood[:, 0]), straightening, box, volume.hu.shape),
        subtypes=CoarseMap(values=softmax(straightening.turn_back(subtypes, 0), axis=1), box=box),
        slab_scores=_slab_scores(blood[:, 0], evidence),
        models=models.version(SCREENING_NETWORK) | models.version(_second_look(models)),
    )


def warm_up(models: Models) -> None:
    thin(sections_of(np.zeros((1, 8, 8), np.int16), (1.0, 1.0), 1).bone[0])
    for name in (SCREENING_NETWORK, _second_look(models)):
        _logits(name, np.zeros(SIZE_PX, np.float32), models)


def _second_look(models: Models) -> str:
    """A site that brings one network has set its threshold for that alone, so it takes both looks."""
    alone = models.path(SCREENING_NETWORK).parent != SHIPPED and models.path(REFINING_NETWORK).parent == SHIPPED
    return SCREENING_NETWORK if alone else REFINING_NETWORK


def _logits(network: str, image: NDArray[np.float32], models: Models) -> Logits:
    """One slab at a time: 8-bit scales are set for a whole batch, so its other slabs would change the result."""
    return list(models.network(network).run(None, {"image": np.ascontiguousarray(image[None, None])}))


def _look(image: NDArray[np.float32], models: Models) -> Logits:
    """Unless a slab is plainly clear, another kind of network looks at it in the mirror. They seldom err alike."""
    first = _logits(SCREENING_NETWORK, image, models)
    if _slab_scores(first[0][:, 0], first[2])[0, 0] < SECOND_LOOK_FROM:
        return first
    blood, subtypes, evidence = _logits(_second_look(models), image[:, ::-1], models)
    second = blood[..., ::-1], subtypes[..., ::-1], evidence
    return [(one + other) / 2 for one, other in zip(first, second, strict=True)]


def _field_of_view(volume: Volume, anatomy: Anatomy) -> tuple[tuple[int, int, int, int], tuple[int, int]]:
    """The box of pixels that the network sees, and its size there. It grows until it holds the whole cavity."""
    depth = anatomy.depth_mm
    inside = np.asarray((depth.values[np.greater(anatomy.cavity_cm2, 0)] > 0).any(0))
    starts, ends, sizes = [], [], []
    for axis, spacing_mm in enumerate(volume.spacing_mm):
        occupied = np.flatnonzero(inside.any(1 - axis)) * depth.box[3 - axis] / inside.shape[axis]
        low, high = occupied[[0, -1]] if len(occupied) else [anatomy.midline_px[0][axis]] * 2
        size = max(SIZE_PX[axis], 32 * int(np.ceil(((high - low) * spacing_mm + 8) / PIXEL_MM / 32)))
        span = round(size * PIXEL_MM / spacing_mm)
        starts.append(round((low + high - span) / 2))
        ends.append(starts[-1] + span)
        sizes.append(size)
    return (starts[1], starts[0], ends[1], ends[0]), (sizes[1], sizes[0])


def _resampled(hu: NDArray[np.int16], box: tuple[int, int, int, int], size: tuple[int, int]) -> NDArray[np.float32]:
    above_air = Image.fromarray(
        (np.clip(hu, NETWORK_MIN_HU, NETWORK_MAX_HU) - NETWORK_MIN_HU).astype(np.float32)
    )  # `crop` pads with 0
    return np.array(above_air.crop(box).resize(size, Image.Resampling.BILINEAR), np.float32) + np.float32(
        NETWORK_MIN_HU
    )


def _with_neighbours(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """Blood in the next slab makes it likelier in the same place in this one, where a bleed's end is faint."""
    support = np.zeros_like(logits)
    for slab in np.flatnonzero(logits.max((1, 2)) > 0):
        blood = ndimage.gaussian_filter(expit(logits[slab]), 2.0)
        for neighbour in {slab - 1, slab + 1} - {-1, len(logits)}:
            np.maximum(support[neighbour], blood, out=support[neighbour])
    return logits + np.float32(NEIGHBOUR_PULL) * support


def _at_full_resolution(
    logits: NDArray[np.float32], straightening: Straightening, box: tuple[int, int, int, int], shape: tuple[int, ...]
) -> NDArray[np.uint8]:
    left, top, right, bottom = box
    blood = np.zeros(shape, np.uint8)
    for slab in np.flatnonzero(logits.max((1, 2)) > LEAST_LOGIT):
        probability = expit(straightening.turn_back(logits[slab], 2 * LEAST_LOGIT))
        coarse = Image.fromarray(np.rint(255 * probability).astype(np.uint8))
        fine = coarse.resize((right - left, bottom - top), Image.Resampling.BILINEAR)
        blood[slab] = np.asarray(fine.crop((-left, -top, shape[2] - left, shape[1] - top)))
    return blood


def _slab_scores(blood: NDArray[np.float32], evidence: NDArray[np.float32]) -> NDArray[np.float32]:
    """For any blood, the network's two opinions are averaged: its slice-level one and its most suspicious spot."""
    cells = sum(blood[:, row::2, column::2] for row in (0, 1) for column in (0, 1)) / 4
    peak = np.partition(np.reshape(cells, (len(blood), -1)), -PEAK_CELLS)[:, -PEAK_CELLS:].mean(1)
    return np.asarray(expit(np.column_stack([(evidence[:, 0] + peak) / 2, evidence[:, 1:]])), np.float32)
