"""The stages of a dental X-ray, joined."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typing_extensions import override

from services.pipeline.base import Pipeline
from shared.charting.tooth_names import ToothNumbering
from shared.models.folder import Models
from shared.records.dental import DentalRead, Mouth, Outlines, Radiograph
from shared.records.images import Originals, Selection
from shared.records.report import Verdict
from shared.stages import CaseRecords, Stage

if TYPE_CHECKING:
    from services.classification.teaching.candidates import TeachableModel
    from services.classification.teaching.earlier_finding import EarlierFinding
    from services.ingestion.study import Selector
    from services.reporting.coding import Coding
    from services.reporting.rendering import Rendering
    from services.reporting.viewing.frames import ViewerImages
    from shared.records.marks import Example, MarkedFinding, Point


class DentalPipeline(Pipeline):
    """Reads a panoramic or intraoral radiograph, tooth by tooth."""

    @override
    def ingestion(self) -> Selector:
        from services.ingestion.dental import select

        return select

    @override
    def preprocessing(self) -> Stage[Radiograph]:
        from services.preprocessing.dental import run, warm_up

        return Stage(lambda case: run(case.take(Selection), case.take(Originals), case.take(Models)), warm_up)

    @override
    def segmentation(self) -> Stage[Mouth]:
        from services.segmentation.dental import run, warm_up

        return Stage(lambda case: run(case.take(Radiograph), case.take(Models)), warm_up)

    @override
    def clustering(self) -> Stage[Outlines]:
        from services.clustering.dental import run, warm_up

        return Stage(lambda case: run(case.take(Mouth)), warm_up)

    @override
    def classification(self) -> Stage[DentalRead]:
        from services.classification.dental import run, warm_up

        return Stage(
            lambda case: run(case.take(Radiograph), case.take(Mouth), case.take(Outlines), case.take(Models)), warm_up
        )

    @override
    def reporting(self) -> Stage[Rendering]:
        from services.reporting.dental import run

        return Stage(
            lambda case: run(
                case.take(Radiograph),
                case.take(Mouth),
                case.take(Outlines),
                case.take(DentalRead),
                case.take(ToothNumbering),
            )
        )

    @override
    def verdict(self, case: CaseRecords) -> Verdict:
        return case.take(DentalRead).verdict

    @override
    def coding(self) -> Coding:
        from services.reporting.dental import CODING

        return CODING

    @override
    def open_view(self, case: CaseRecords, mask_file: bytes) -> ViewerImages:
        from services.reporting.viewing.dental import open_view

        return open_view(self.preprocessing().run(case), mask_file)

    @override
    def teachable_model(self) -> TeachableModel:
        from services.classification.teaching import dental

        return dental

    @override
    def describe_point(self, case: CaseRecords, point: Point) -> tuple[MarkedFinding, Example]:
        from services.classification.teaching.dental import describe_point

        return describe_point(
            point, case.take(Radiograph), case.take(Mouth), case.take(Outlines), case.take(DentalRead)
        )

    @override
    def describe_again(self, case: CaseRecords, earlier: EarlierFinding) -> list[Example]:
        from services.classification.teaching.dental import describe_again

        return describe_again(earlier, case.take(Radiograph), case.take(Mouth), case.take(Outlines))
