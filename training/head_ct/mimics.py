"""What is bright and is not blood: calcium, artefacts, and the contrast of another scanner."""

import numpy as np

from training.head_ct.drawn_bleeds import blob, find_head, log_uniform
from training.head_ct.slices import COLUMNS, NETWORK_MAX_HU, ROWS, SIZE_PX, Picture, View, blur, smooth_noise


def _draw_calcium(view: View, rng: np.random.Generator) -> None:
    """Draws sharp, saturated specks without oedema, most often on the falx or the dura."""
    if (head := find_head(view.hu)) is None:
        return
    on_falx = (np.abs(COLUMNS - head.centre[1]) < 4) & (np.abs(ROWS - head.centre[0]) > 35)
    where = head.cavity & (on_falx, head.depth_mm < 8, head.depth_mm > 8)[rng.integers(3)]
    top_hu = min(NETWORK_MAX_HU, rng.uniform(68, 125))  # a picture's window may have cut it off
    for _ in range(rng.integers(1, 4)):
        speck = blur(blob(rng, where, log_uniform(rng, 0.8, 4), 0.3) > 0, 0.7) * rng.uniform(1.5, 4)
        view.hu = np.maximum(view.hu, view.hu + np.minimum(speck, 1) * (top_hu - view.hu))


def _streaks(rng: np.random.Generator) -> Picture:
    """Returns a fan of bright and dark rays, as from dense bone or metal."""
    row, column = rng.uniform(0, SIZE_PX, 2)
    angle = np.arctan2(ROWS - row, COLUMNS - column)
    rays = np.interp(angle, np.linspace(-np.pi, np.pi, count := rng.integers(60, 400)), rng.standard_normal(count))
    return np.asarray(rays * np.exp(-np.hypot(ROWS - row, COLUMNS - column) / rng.uniform(50, 200)), np.float32)


def draw_mimics(view: View, rng: np.random.Generator) -> None:
    """Adds calcium, beam hardening and streaks to a view, each by chance."""
    if rng.random() < 0.15:
        _draw_calcium(view, rng)
    soft = (view.hu > -10) & (view.hu < 90)
    if rng.random() < 0.25:  # beam hardening brightens the brain all along the skull
        view.hu += soft * rng.uniform(0, 18) * blur(view.hu > 90, rng.uniform(3, 9))
    if rng.random() < 0.1:
        view.hu += soft * rng.uniform(2, 7) * _streaks(rng)


def as_another_scanner(hu: Picture, rng: np.random.Generator) -> Picture:
    """Returns the HU with other contrast, calibration, shading and noise, so that they do not reveal the source."""
    shading = rng.normal(0, 3) + rng.uniform(0, 1.5) * smooth_noise(rng, 4)
    noise = blur(rng.standard_normal(hu.shape, np.float32), rng.uniform(0.3, 1.0))
    noise *= 4.5 * rng.random() ** 2 / noise.std()
    stay_clipped = np.maximum(hu - 88, 0) * 2 + np.minimum(hu + 10, 0) * 2
    return np.asarray((hu - 30) * np.exp(rng.uniform(-0.2, 0.2)) + 30 + shading + noise + stay_clipped, np.float32)
