"""A prior scan that the caller names by its path."""

import threading
from functools import cache, partial
from importlib import import_module

from services.pipeline.prior import Prior, compared, describe_prior, read_for_comparison, unreadable
from services.pipeline.reading import Reading, readings_of
from shared.models.folder import Models
from shared.records.case import Case
from shared.records.comparable_scan import ComparableScan
from shared.records.comparison import COMPARED_EXAM, Comparison
from shared.records.identity import Identity
from shared.records.scan_times import seconds_between
from shared.settings import SeriesRules
from shared.stages import CaseRecords

ANOTHER_PATIENT = Comparison.refused(None, "another_patient", "it is another patient's")
NOT_EARLIER = Comparison.refused(None, "not_earlier", "it was made after this scan")
AMBIGUOUS = Comparison.refused(None, "ambiguous", "it holds several scans, and their times do not tell which to take")


class GivenPrior:
    """The head CTs in a file, folder or zip. Each is read when it is first compared with."""

    def __init__(self, path: str, rules: SeriesRules, models: Models) -> None:
        self._readings = [
            reading
            for reading in readings_of([path], rules)
            if reading.case.selection.exam == COMPARED_EXAM and not reading.case.reason
        ]
        self._models = models
        self._read_once = cache(self._read)
        self._reading = threading.Lock()  # a batch's cases are compared on several threads
        import_module("services.classification.comparison.changes")  # now, since threads that import can deadlock

    @property
    def case_ids(self) -> list[str]:
        """Returns a digest of each scan's images."""
        return sorted(reading.case.id for reading in self._readings)

    def compare(self, case: Case, records: CaseRecords) -> Case:
        """Returns a case that has passed classification, with its comparison or the reason why it has none."""
        if case.selection.exam != COMPARED_EXAM:
            return case
        chosen = self._choose(case)
        if isinstance(chosen, Comparison):
            return case.replace(comparison=chosen)
        source = describe_prior(self._readings[chosen].case, case)
        return compared(case, records, Prior(source, partial(self._load, chosen)))

    def _choose(self, case: Case) -> int | Comparison:
        """Returns the index of the patient's latest earlier scan, or the refusal."""
        if not self._readings:
            return unreadable(None)
        image = case.selection.typical_image
        theirs = {index: each for index, each in enumerate(self._readings) if _may_be_one_patient(each, case)}
        if not theirs:
            return ANOTHER_PATIENT
        seconds = {index: seconds_between(each.case.selection.typical_image, image) for index, each in theirs.items()}
        earlier = {index: each for index, each in seconds.items() if each and each > 0}
        if earlier:
            return min(earlier, key=earlier.__getitem__)
        of_unknown_order = [index for index, each in seconds.items() if not each]
        if len(of_unknown_order) > 1:
            return AMBIGUOUS
        return of_unknown_order[0] if of_unknown_order else NOT_EARLIER

    def _load(self, index: int) -> ComparableScan:
        with self._reading:
            return self._read_once(index)

    def _read(self, index: int) -> ComparableScan:
        reading = self._readings[index]
        return read_for_comparison(reading.case, reading.originals, self._models)


def _may_be_one_patient(prior: Reading, case: Case) -> bool:
    """Returns whether the files contradict each other in nothing. Where one has no ID, the caller vouches for them."""
    ours, theirs = Identity.of(case.selection.typical_image), Identity.of(prior.case.selection.typical_image)
    if not (ours.patient_id and theirs.patient_id):
        ours, theirs = ours.replace(patient_id="given"), theirs.replace(patient_id="given")
    return ours.matches(theirs)
