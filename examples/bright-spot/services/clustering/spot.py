"""Turns probabilities into a mask."""

import numpy as np

from shared.records.spot import Labels, Probabilities


def run(probabilities: Probabilities) -> Labels:
    """Returns 1 where a spot is likely."""
    return Labels(values=(probabilities.values > 0.8).astype(np.uint8))
