"""How far a run has come, and how long it has left."""

import time
from dataclasses import dataclass, field


@dataclass
class Progress:
    """A run's counts. Inputs are searched for cases as the run goes, so the total is an estimate until the last."""

    inputs: int = 0
    searched_inputs: int = 0
    found: int = 0
    done: int = 0
    reused: int = 0  # of those that are done, how many an earlier run had read
    _reading_since: float = field(default_factory=time.monotonic, repr=False)

    @property
    def total(self) -> int:
        """Returns the cases found, and for each input still to be searched as many as the others held on average."""
        if not self.searched_inputs:
            return self.inputs
        return round(self.found * self.inputs / self.searched_inputs)

    @property
    def seconds_left(self) -> float | None:
        """Returns the time left at the pace of the cases read so far, or None until one has been read."""
        read = self.done - self.reused
        if not read:
            return None
        return (time.monotonic() - self._reading_since) / read * (self.total - self.done)

    def add_found(self, cases: int, searched_inputs: int) -> None:
        """Counts newly found cases. The pace is measured from the first."""
        if not self.found:
            self._reading_since = time.monotonic()
        self.found += cases
        self.searched_inputs = searched_inputs

    def add_done(self, is_reused: bool) -> None:
        """Counts a finished case. Skipping an earlier run's cases says nothing of the pace of reading."""
        self.done += 1
        self.reused += is_reused
        if self.reused == self.done:
            self._reading_since = time.monotonic()

    def __str__(self) -> str:
        about = "about " if self.searched_inputs < self.inputs else ""
        text = f"{self.done} of {about}{self.total} cases"
        seconds = self.seconds_left
        if seconds is None or self.done == self.total:
            return text
        minutes = round(seconds / 60)
        if seconds < 90:
            return f"{text}, {seconds:.0f} s left"
        if minutes < 90:
            return f"{text}, {minutes} min left"
        return f"{text}, {minutes // 60} h {minutes % 60} min left"
