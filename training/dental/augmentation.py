"""Random changes of geometry and tone that imitate other machines and photographed films."""

import cv2
import numpy as np


def random_view(
    rng: np.random.Generator, centre: np.ndarray, size: tuple[int, int], zoom: float, degrees: float, mirror: bool
) -> np.ndarray:
    """Returns the 2 x 3 matrix that puts `centre` (x, y) in the middle of a slightly stretched view of `size`."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    stretch = np.exp(rng.uniform(-0.1, 0.1))
    scaling = np.array([[stretch * (-1 if mirror else 1), rng.normal(0, 0.03)], [0, 1 / stretch]])
    linear = zoom * np.array([[cos, -sin], [sin, cos]]) @ scaling
    return np.column_stack([linear, np.array(size) / 2 - linear @ centre])


def smooth_noise(rng: np.random.Generator, shape: tuple[int, int], cell: float) -> np.ndarray:
    """Returns noise of about unit size that changes every `cell` pixels."""
    coarse = rng.standard_normal((int(shape[0] / cell) + 2, int(shape[1] / cell) + 2), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def as_another_machine(rng: np.random.Generator, grey: np.ndarray, strength: float = 1.0) -> np.ndarray:
    """Returns an 8-bit picture with another tone curve, local contrast, sharpness and grain, from 0 to 1."""
    if rng.random() < 0.3 * strength:
        tiles = max(1, grey.shape[1] // int(rng.integers(50, 130))), max(1, grey.shape[0] // int(rng.integers(50, 130)))
        grey = cv2.createCLAHE(rng.uniform(1, 4), tiles).apply(grey)
    knots = np.cumsum(np.exp(rng.normal(0, 0.35 * strength, 6)))
    curve = np.interp(np.linspace(0, 5, 256), range(6), (knots - knots[0]) / (knots[-1] - knots[0]))
    image = (curve ** np.exp(rng.normal(0, 0.25 * strength))).astype(np.float32)[grey]
    if rng.random() < 0.35 * strength:
        width = int(rng.integers(5, 50))
        image += rng.uniform(0.2, 1.3) * (image - cv2.blur(cv2.blur(image, (width, width)), (width, width)))
    if rng.random() < 0.5:
        image *= 1 + 0.12 * strength * smooth_noise(rng, image.shape, rng.uniform(50, 160))
    if rng.random() < 0.3:
        image = np.clip((image - 0.5) * rng.uniform(1, 1 + 0.7 * strength) + rng.uniform(0.45, 0.6), 0, 1)
    if rng.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.2))
    if rng.random() < 0.4:
        image += rng.uniform(0, 0.035 * strength) * smooth_noise(rng, image.shape, rng.uniform(1, 2.5))
    return np.clip(image, 0, 1)
