"""One contrast for radiographs of any exposure and bit depth."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def stretched(levels: NDArray[Any]) -> NDArray[np.uint8]:
    """Eight bits, with the darkest and brightest 0.5% clipped."""
    low, high = np.percentile(levels[::2, ::2], (0.5, 99.5)).tolist()
    scaled = (levels.astype(np.float32) - low) * (255 / max(high - low, 1))
    return np.asarray(scaled.clip(0, 255).round(), np.uint8)
