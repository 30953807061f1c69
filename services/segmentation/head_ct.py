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
from shared.errors import DeclinedError
from shared.imaging.sections import sections_of
from shared.models.folder import SHIPPED, Models
from shared.records.head_ct import Anatomy, CoarseMap, Segmentation, Volume

SCREENING_NETWORK = "head_ct_blood.onnx"
REFINING_NETWORK = "head_ct_second_look.onnx"
# The grid that the networks were trained on.
PIXEL_MM = 0.7
VIEW_SHAPE_PX = (288, 256)
NETWORK_MIN_HU, NETWORK_MAX_HU = -20, 100  # clipped to before resampling, so that bone does not blur into brain
REFINED_FROM_SCORE = 0.1  # the screening score from which a slab also goes to the refining network
NEIGHBOUR_PULL = 3.0  # the logits that certain blood adds to the same place in the next slab
LEAST_LOGIT = -5.5  # rounds to a probability of 1/255
SPOT_CELLS = 8  # a slab's most suspicious spot is this many cells of 2 x 2 pixels: 0.16 square centimetres
NETWORK_STRIDE_PX = 32  # the sides of the networks' input are multiples of this
CAVITY_MARGIN_MM = 8

Logits = list[NDArray[np.float32]]  # of blood, of its subtype, and of the whole slab's evidence


def run(volume: Volume, models: Models) -> Segmentation:
    """Returns the head's anatomy, and the probability of blood and of each subtype in every slab."""
    require_both_networks(models)
    anatomy = find_anatomy(volume)
    box, size = _field_of_view(volume, anatomy)
    straightening = Straightening.of(volume, anatomy, size)

    def read_slab(slab: int, _: int) -> Logits:
        return _ensemble_logits(
            straightening.straighten(_resampled(volume.hu[slab], box, size), NETWORK_MIN_HU), models
        )

    slab_logits = map_blocks(read_slab, len(volume.hu), 1, models.threads)
    blood, subtypes, evidence = (np.concatenate(outputs) for outputs in zip(*slab_logits, strict=True))
    return Segmentation(
        anatomy=anatomy,
        blood=_at_full_resolution(_with_neighbours(blood[:, 0]), straightening, box, volume.hu.shape),
        subtypes=CoarseMap(values=softmax(straightening.turn_back(subtypes, 0), axis=1), box=box),
        slab_scores=_slab_scores(blood[:, 0], evidence),
        models=models.version(SCREENING_NETWORK) | models.version(REFINING_NETWORK),
    )


def warm_up(models: Models) -> None:
    """Compiles the thinning kernel, and opens and runs both networks once."""
    thin(sections_of(np.zeros((1, 8, 8), np.int16), (1.0, 1.0), 1).bone[0])
    for name in (SCREENING_NETWORK, REFINING_NETWORK):
        _logits(name, np.zeros(VIEW_SHAPE_PX, np.float32), models)


def require_both_networks(models: Models) -> None:
    """Refuses a site's screening network without its partner: a threshold holds only for the pair it was set on."""
    if models.path(SCREENING_NETWORK).parent != SHIPPED and models.path(REFINING_NETWORK).parent == SHIPPED:
        raise DeclinedError(
            "failed",
            f"The model folder has {SCREENING_NETWORK} but no {REFINING_NETWORK}, and a head CT needs both. "
            "To use one network in both roles, copy it under the second name.",
        )


def _logits(network: str, image: NDArray[np.float32], models: Models) -> Logits:
    """Returns one network's logits for one slab.

    Slabs are not batched: 8-bit scales are set for a whole batch, so its other slabs would change the result.
    """
    return list(models.network(network).run(None, {"image": np.ascontiguousarray(image[None, None])}))


def _ensemble_logits(image: NDArray[np.float32], models: Models) -> Logits:
    """Returns the screening network's logits, averaged with the refining network's unless the slab is clear.

    The refining network is of another kind and sees the mirror image, so the two seldom make the same mistake.
    """
    screening = _logits(SCREENING_NETWORK, image, models)
    if _slab_scores(screening[0][:, 0], screening[2])[0, 0] < REFINED_FROM_SCORE:
        return screening
    blood, subtypes, evidence = _logits(REFINING_NETWORK, image[:, ::-1], models)
    refining = blood[..., ::-1], subtypes[..., ::-1], evidence
    return [(one + other) / 2 for one, other in zip(screening, refining, strict=True)]


def _field_of_view(volume: Volume, anatomy: Anatomy) -> tuple[tuple[int, int, int, int], tuple[int, int]]:
    """Returns the box of pixels that the networks see, and its size on their grid. It holds the whole cavity."""
    depth = anatomy.depth_mm
    inside = np.asarray((depth.values[np.greater(anatomy.cavity_cm2, 0)] > 0).any(0))
    starts, ends, sizes = [], [], []
    for axis, spacing_mm in enumerate(volume.spacing_mm):
        occupied = np.flatnonzero(inside.any(1 - axis)) * depth.box[3 - axis] / inside.shape[axis]
        low, high = occupied[[0, -1]] if len(occupied) else [anatomy.midline_px[0][axis]] * 2
        needed_px = ((high - low) * spacing_mm + CAVITY_MARGIN_MM) / PIXEL_MM
        size = max(VIEW_SHAPE_PX[axis], NETWORK_STRIDE_PX * int(np.ceil(needed_px / NETWORK_STRIDE_PX)))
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
    """Returns the logits raised where the next slab has blood in the same place, since a bleed's end is faint."""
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
    """Returns (slab, 6) probabilities. That of any blood averages the slab's evidence and its most suspicious spot."""
    cells = sum(blood[:, row::2, column::2] for row in (0, 1) for column in (0, 1)) / 4
    peak = np.partition(np.reshape(cells, (len(blood), -1)), -SPOT_CELLS)[:, -SPOT_CELLS:].mean(1)
    return np.asarray(expit(np.column_stack([(evidence[:, 0] + peak) / 2, evidence[:, 1:]])), np.float32)
