"""Whether a picture is a dental radiograph, of which kind, and which way up."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import softmax

from shared.models.folder import Models
from shared.records.dental import GATE_NETWORK, Kind

THUMBNAIL_PX = 128
INTRAORAL, OTHER = 4, 5  # the classes before them are a panoramic turned anticlockwise 0 to 3 times
NEGATIVE_MARGIN = 4.0  # inverting a good image would ruin its read, so the evidence must be strong


@dataclass(frozen=True)
class Recognition:
    dental: float  # probability
    kind: Kind
    quarter_turns: int  # anticlockwise, to stand a panoramic upright
    negative: bool  # dense matter is dark


def thumbnail_of(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return np.asarray(Image.fromarray(grey).resize((THUMBNAIL_PX, THUMBNAIL_PX), Image.Resampling.BOX))


def recognise(grey: NDArray[np.uint8], models: Models) -> Recognition:
    thumbnail = thumbnail_of(grey).astype(np.float32) / 255
    turned = thumbnail[::-1, ::-1]
    batch = np.stack([thumbnail, turned, 1 - thumbnail, 1 - turned])[:, None]
    logits, negativity = models.network(GATE_NETWORK).run(None, {"image": batch})
    negative = bool(negativity[:2].mean() - negativity[2:].mean() > NEGATIVE_MARGIN)
    as_given, half_turned = logits[2:] if negative else logits[:2]
    classes = softmax((as_given + half_turned[[2, 3, 0, 1, INTRAORAL, OTHER]]) / 2)
    dental = float(1 - classes[OTHER])
    if classes[INTRAORAL] > classes[:INTRAORAL].sum():
        return Recognition(dental, "intraoral", 0, negative)
    return Recognition(dental, "panoramic", -int(classes[:INTRAORAL].argmax()) % 4, negative)
