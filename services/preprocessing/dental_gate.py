"""Whether a picture is a dental radiograph, of which kind, and which way up."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import logit, softmax

from shared.imaging.contrast import standardised
from shared.models.folder import Models
from shared.records.dental import GATE_NETWORK, TOOTH_NETWORK, Kind

THUMBNAIL_PX = 128
INTRAORAL, OTHER = 4, 5  # the classes before them are a panoramic turned anticlockwise 0 to 3 times
LONGEST_GATE_SIDE_PX = 1024  # a larger picture is sampled
TOOTH_VIEW_PX = 160
# All in logits. They were set between the training and tuning radiographs and several hundred photographs.
NEGATIVE_MARGIN = 2.0  # inverting a good image would ruin its read, so a near tie leaves it as it is
PLAINLY_DENTAL = 5.0
PLAIN_POLARITY = 7.0  # past this and PLAINLY_DENTAL, the tooth network need not be asked
POLARITY_WEIGHT = TEETH_WEIGHT = 0.4
CONVINCING: dict[Kind, float] = {"panoramic": 5.5, "intraoral": 7.7}


@dataclass(frozen=True)
class Recognition:
    """What the gate takes a picture for."""

    dental: float  # the gate network's probability
    convincing: bool  # all the evidence together is enough for a picture that has no dental tag
    kind: Kind
    quarter_turns: int  # anticlockwise, to stand a panoramic upright
    negative: bool  # dense matter is dark


def recognise(levels: NDArray[Any], models: Models) -> Recognition:
    """Returns what a picture of unsigned levels shows, whatever its tone curve and polarity.

    The gate network alone takes some photographs for radiographs. But a radiograph looks right in one polarity only,
    and an intraoral one shows teeth to the tooth network, so both count as evidence too.
    """
    step = math.ceil(max(levels.shape) / LONGEST_GATE_SIDE_PX)
    given = levels[::step, ::step]
    polarities = given, given.max() - given
    classes, negativity = zip(*(_run_gate(picture, models) for picture in polarities), strict=True)
    lean_to_negative = negativity[0] - negativity[1]
    likelier = classes[lean_to_negative > 0]
    kind: Kind = "intraoral" if likelier[INTRAORAL] > likelier[:INTRAORAL].sum() else "panoramic"
    plain = logit(1 - likelier[OTHER]) > PLAINLY_DENTAL and abs(lean_to_negative) > PLAIN_POLARITY
    teeth = [0.0, 0.0]
    if kind == "intraoral" and not plain:
        teeth = [_tooth_logit(picture, models) for picture in polarities]
        lean_to_negative += teeth[1] - teeth[0]
    negative = lean_to_negative > NEGATIVE_MARGIN
    chosen = classes[negative]
    of_its_kind = chosen[INTRAORAL] if kind == "intraoral" else chosen[:INTRAORAL].sum()
    evidence = logit(of_its_kind) + POLARITY_WEIGHT * abs(lean_to_negative) + TEETH_WEIGHT * teeth[negative]
    return Recognition(
        dental=float(1 - chosen[OTHER]),
        convincing=bool(plain or (of_its_kind > 0.5 and evidence > CONVINCING[kind])),
        kind=kind,
        quarter_turns=-int(chosen[:INTRAORAL].argmax()) % 4 if kind == "panoramic" else 0,
        negative=negative,
    )


def _run_gate(levels: NDArray[Any], models: Models) -> tuple[NDArray[np.float64], float]:
    """Returns the classes' probabilities and the logit of being a negative, averaged with the half-turned picture."""
    thumbnail = _square(standardised(levels, "panoramic"), THUMBNAIL_PX)
    batch = np.stack([thumbnail, thumbnail[::-1, ::-1]])[:, None]
    (as_given, half_turned), negativity = models.network(GATE_NETWORK).run(None, {"image": batch})
    logits = (as_given + half_turned[[2, 3, 0, 1, INTRAORAL, OTHER]]) / 2
    return softmax(logits.astype(np.float64)), float(negativity.mean())


def _tooth_logit(levels: NDArray[Any], models: Models) -> float:
    """Returns the logit of tooth that a twentieth of the picture reaches, with the teeth upright or lying."""
    view = _square(standardised(levels, "intraoral"), TOOTH_VIEW_PX)
    outlines = models.network(TOOTH_NETWORK).run(None, {"image": np.stack([view, view.T])[:, None]})[0]
    return float(np.quantile(outlines[:, 0], 0.95, axis=(1, 2)).max())


def _square(grey: NDArray[np.uint8], side: int) -> NDArray[np.float32]:
    return np.asarray(Image.fromarray(grey).resize((side, side), Image.Resampling.BOX), np.float32) / np.float32(255)
