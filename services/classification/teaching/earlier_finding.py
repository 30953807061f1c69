"""A marked finding, with what its read left behind to find it by in a new read."""

from collections.abc import Sequence
from dataclasses import dataclass

from shared.records.report import Finding


@dataclass(frozen=True)
class EarlierFinding:
    """One of a read's findings, by its index, with that read's mask and whether the mark rejects it."""

    findings: Sequence[Finding]
    index: int
    mask_file: bytes
    is_rejected: bool
