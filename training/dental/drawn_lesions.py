"""Cavities and lost crowns drawn on sound teeth, since the labelled ones are few."""

import cv2
import numpy as np

from training.dental.augmentation import smooth_noise


def _shadow(grey: np.ndarray, tooth: np.ndarray, depth: np.ndarray) -> float:
    """The grey of the air round the crown."""
    near_crown = cv2.dilate((tooth & (depth < 90)).astype(np.uint8), np.ones((15, 15))) > 0
    return float(np.percentile(grey[near_crown], 6))


def draw_cavity(rng: np.random.Generator, grey: np.ndarray, tooth: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Darken part of the crown in place, mostly from a side, and return where."""
    inward = cv2.distanceTransform(tooth.astype(np.uint8), cv2.DIST_L2, 3)
    if rng.random() < 0.75:
        places = np.argwhere(tooth & (inward < 4) & (depth > 35) & (depth < 95))
    else:
        places = np.argwhere((inward > 6) & (depth > 15) & (depth < 60))
    if not len(places):
        return np.zeros_like(tooth)
    radius = np.exp(rng.uniform(np.log(4), np.log(17)))
    away = (np.indices(grey.shape).T - places[rng.integers(len(places))]) / (radius * np.exp(rng.normal(0, 0.2, 2)))
    distance = np.hypot(*away.T) + 0.17 * smooth_noise(rng, grey.shape, radius * 0.8)
    inside = cv2.GaussianBlur(cv2.dilate(tooth.astype(np.float32), np.ones((3, 3))), (0, 0), 1)
    loss = np.clip((1.15 - distance) / rng.uniform(0.35, 0.9), 0, 1) * inside
    excess = np.maximum(cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1.5) - _shadow(grey, tooth, depth), 0)
    grey[:] = np.clip(grey - rng.uniform(0.3, 0.55 + radius / 40) * loss * excess, 0, 255)
    return loss > 0.4


def draw_lost_crown(rng: np.random.Generator, grey: np.ndarray, tooth: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Take the crown away in place, leaving a ragged stump, and return the stump."""
    lost = tooth & (depth < rng.uniform(75, 125) + 14 * smooth_noise(rng, grey.shape, rng.uniform(7, 20)))
    loss = cv2.GaussianBlur(cv2.dilate(lost.astype(np.float32), np.ones((6, 6))), (0, 0), rng.uniform(1, 2.5))
    air = _shadow(grey, tooth, depth) + rng.uniform(0, 20) + 3 * smooth_noise(rng, grey.shape, 2)
    grey[:] = np.clip(grey - loss * np.maximum(grey - air, 0), 0, 255)
    return tooth & (loss < 0.5)
