"""The colours of a DICOM image whose tags may name the wrong colour space or the wrong order of samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.pixels.processing import convert_color_space

SMOOTHER = 0.8  # the other order of samples must be this much less rough than the tagged one
GREYER = 0.5  # and the other colour space this much less colourful
SAMPLED_ROWS = 128
RAMP_STEP = 24  # the most that a colour map changes from one entry to the next, in levels of 255

Samples = NDArray[np.uint8]  # (rows, columns, 3)


def as_rgb(samples: Samples, tagged_planar: bool, tagged_ybr: bool) -> Samples:
    """Returns unconverted samples as RGB: as the tags say, unless another reading is far likelier.

    Samples in the wrong order make a rough picture, and in the wrong colour space a garish one.
    """
    if tagged_planar:
        reordered = samples.transpose(2, 0, 1).reshape(samples.shape)
    else:
        reordered = samples.reshape(3, *samples.shape[:2]).transpose(1, 2, 0)
    is_smoother = _roughness(reordered) < SMOOTHER * _roughness(samples)
    if _colourfulness(samples) > 0 and (is_smoother or _colourfulness(reordered) == 0):
        samples = reordered
    converted: Samples = convert_color_space(samples, "YBR_FULL", "RGB")
    tagged, other = (converted, samples) if tagged_ybr else (samples, converted)
    return np.ascontiguousarray(other if _colourfulness(other) < GREYER * _colourfulness(tagged) else tagged)


def is_colour_map(palette: NDArray[Any]) -> bool:
    """Returns whether a palette of (entries, 3) levels from 0 to 255 is a ramp, whose indices are grey levels."""
    return len(palette) > 1 and bool(np.abs(np.diff(palette, axis=0)).max() < RAMP_STEP)


def _colourfulness(samples: Samples) -> float:
    return float(np.ptp(samples[:: 1 + len(samples) // SAMPLED_ROWS], axis=2).mean())


def _roughness(samples: Samples) -> float:
    step = 1 + len(samples) // SAMPLED_ROWS
    here = samples[:-1:step, :-1].astype(np.int16)
    return float(np.abs(samples[:-1:step, 1:] - here).sum() + np.abs(samples[1::step, :-1] - here).sum())
