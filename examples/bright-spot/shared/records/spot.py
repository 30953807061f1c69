"""The record that each stage passes on. A later stage finds it by its type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.records.base import Record
from shared.records.report import Verdict


class Pixels(Record):
    """The decoded image."""

    values: NDArray[Any]


class Probabilities(Record):
    """Each pixel's probability of being in a spot."""

    values: NDArray[np.float32]


class Labels(Record):
    """The mask of the spots."""

    values: NDArray[np.uint8]  # 0 for the background


class Conclusion(Record):
    """The findings and the outcome."""

    verdict: Verdict
