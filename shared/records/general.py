"""One record for each stage, for an exam that needs none of its own. A stage finds a record by its type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.records.base import Record
from shared.records.report import Verdict


class Pixels(Record):
    values: NDArray[Any]


class Probabilities(Record):
    values: NDArray[np.float32]


class Labels(Record):
    values: NDArray[np.uint8]  # 0 for the background


class Conclusion(Record):
    verdict: Verdict
