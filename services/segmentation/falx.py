"""Measures the head's turn and roll from the ends of the falx, since a lopsided skull alone would mislead."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

from shared.imaging.sections import Sections
from shared.records.head_ct import Volume

AZIMUTH_STEP = np.radians(0.75)  # about 1 mm at the skull
AZIMUTHS = np.arange(-105, 106) * AZIMUTH_STEP  # about a slab's centre
RAYS = np.array([np.cos(AZIMUTHS), -np.sin(AZIMUTHS)])  # (row, column), toward the back of a head turned so far
CANDIDATE_TURNS = np.arange(-80, 81) * AZIMUTH_STEP
RING_SHARES = np.linspace(0.66, 0.94, 12)  # shares of the way to the skull, which holds the falx in place there
RINGS_PER_BAND = 4
LINE_STEPS, LINE_HU = 3, 8  # a line differs from what lies this far to both sides; more contrast counts no more
OFFSETS_MM = np.arange(-8.0, 9.0)  # of the falx from the centre
ROLLS = np.linspace(-0.4, 0.4, 17)  # mm sideways for each mm upward
FEWEST_UPPER_SLABS, MOST_FALX_SLABS = 3, 10
LEAST_CONTRAST = 1.8  # the best plane needs this many times the mean plane's support
UPPER_SHARE, WIDEST_SHARE = 0.45, 0.95  # of the cavity's widest section: where the upper head ends, and begins
BLUR = [0.25, 0.5, 0.25]


def turn_and_roll(
    volume: Volume,
    sections: Sections,
    cavity: NDArray[np.bool_],
    centres_mm: NDArray[np.float64],
    symmetry: NDArray[np.float64],
) -> tuple[float, float] | None:
    """Returns the turn (radians) and roll (mm sideways per mm up) of the falx, or None if no plane stands out.

    The falx is the plane along which a line shows best at both front and back, in the upper half of the head. Each of
    CANDIDATE_TURNS is weighted by the bone's `symmetry` about it, since a bent falx can lose to the sulci.
    """
    area = sections.area_cm2(cavity)
    upper = np.flatnonzero(
        (area > UPPER_SHARE * area.max()) & np.logical_or.accumulate(area > WIDEST_SHARE * area.max())
    )
    if len(upper) < FEWEST_UPPER_SLABS:
        return None
    slabs = upper[np.unique(np.linspace(0, len(upper) - 1, MOST_FALX_SLABS).round().astype(int))]
    heights_mm = np.cumsum(volume.thickness_mm)[slabs]
    heights_mm -= heights_mm[0]
    slope, start = np.polyfit(heights_mm, centres_mm[slabs], 1)
    ends = np.zeros((2, len(OFFSETS_MM), len(ROLLS), len(CANDIDATE_TURNS)), np.float32)
    for slab, height_mm in zip(slabs, heights_mm, strict=True):
        reach_mm = _reach_mm(cavity[slab], sections.spacing_mm)
        steps = (OFFSETS_MM[:, None] + ROLLS * height_mm) / (RING_SHARES.mean() * reach_mm.max() * AZIMUTH_STEP)
        for end, sign in zip(ends, (-1, 1), strict=True):
            points_mm = (start + slope * height_mm)[:, None, None] + sign * RAYS[:, None] * reach_mm * RING_SHARES[
                :, None
            ]
            lines = _radial_lines(volume.hu[slab], points_mm / np.reshape(volume.spacing_mm, (2, 1, 1)))
            windows = sliding_window_view(lines, len(CANDIDATE_TURNS))
            end += windows[np.clip(np.rint(-sign * steps).astype(int) + len(windows) // 2, 0, len(windows) - 1)]
    support = np.sqrt(ends[0] * ends[1])
    best = np.unravel_index((support * symmetry).argmax(), support.shape)
    if support[best] <= LEAST_CONTRAST * support.mean():
        return None
    return float(CANDIDATE_TURNS[best[2]]), float(ROLLS[best[1]])


def _reach_mm(cavity: NDArray[np.bool_], spacing_mm: tuple[float, float]) -> NDArray[np.float64]:
    """Returns the distance from the centre to the skull at each azimuth, by the ellipse with the cavity's moments."""
    moments = np.cov((np.argwhere(cavity) * spacing_mm).T, bias=True) + np.eye(2)
    return np.asarray(2 / np.sqrt(np.sum(RAYS * np.linalg.solve(moments, RAYS), 0)))


def _radial_lines(hu: NDArray[np.int16], points_px: NDArray[np.float64]) -> NDArray[np.float32]:
    """Returns for each azimuth how clearly a bright or dark line runs toward the skull. Edges do not count."""
    rings = np.clip(ndimage.map_coordinates(hu, points_px, np.float32, order=1), 0, 100)
    bands = ndimage.correlate1d(rings.reshape(-1, RINGS_PER_BAND, len(AZIMUTHS)).mean(1), BLUR)
    before, after = (bands - np.roll(bands, steps, 1) for steps in (LINE_STEPS, -LINE_STEPS))
    lines = np.clip(np.maximum(np.minimum(before, after), np.minimum(-before, -after)), 0, LINE_HU)
    return np.asarray(ndimage.correlate1d(lines.mean(0), BLUR))
