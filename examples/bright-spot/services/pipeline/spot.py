"""The stages of the toy exam, joined."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typing_extensions import override

from services.pipeline.base import Pipeline
from shared.records.images import Originals, Selection
from shared.records.report import Verdict
from shared.records.spot import Conclusion, Labels, Pixels, Probabilities
from shared.stages import CaseRecords, Stage

if TYPE_CHECKING:
    from services.ingestion.study import Selector
    from services.reporting.coding import Coding
    from services.reporting.rendering import Rendering


class SpotPipeline(Pipeline):
    """Finds bright spots in an ultrasound image."""

    @override
    def ingestion(self) -> Selector:
        from services.ingestion.spot import select

        return select

    @override
    def preprocessing(self) -> Stage[Pixels]:
        from services.preprocessing.spot import run

        return Stage(lambda case: run(case.take(Selection), case.take(Originals)))

    @override
    def segmentation(self) -> Stage[Probabilities]:
        from services.segmentation.spot import run

        return Stage(lambda case: run(case.take(Pixels)))

    @override
    def clustering(self) -> Stage[Labels]:
        from services.clustering.spot import run

        return Stage(lambda case: run(case.take(Probabilities)))

    @override
    def classification(self) -> Stage[Conclusion]:
        from services.classification.spot import run

        return Stage(lambda case: run(case.take(Probabilities), case.take(Labels)))

    @override
    def reporting(self) -> Stage[Rendering]:
        from services.reporting.spot import run

        return Stage(lambda case: run(case.take(Pixels), case.take(Labels), case.take(Conclusion)))

    @override
    def verdict(self, case: CaseRecords) -> Verdict:
        return case.take(Conclusion).verdict

    @override
    def coding(self) -> Coding:
        from services.reporting.spot import CODING

        return CODING
