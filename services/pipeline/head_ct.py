"""The stages of a head CT, joined."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typing_extensions import override

from services.pipeline.base import Pipeline
from shared.models.folder import Models
from shared.records.head_ct import Diagnosis, Outline, Segmentation, Volume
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


class HeadCtPipeline(Pipeline):
    """Reads a head CT for haemorrhage."""

    @override
    def ingestion(self) -> Selector:
        from services.ingestion.head_ct import select

        return select

    @override
    def preprocessing(self) -> Stage[Volume]:
        from services.preprocessing.head_ct import run, warm_up

        return Stage(lambda case: run(case.take(Selection), case.take(Originals), case.take(Models)), warm_up)

    @override
    def segmentation(self) -> Stage[Segmentation]:
        from services.segmentation.head_ct import run, warm_up

        return Stage(lambda case: run(case.take(Volume), case.take(Models)), warm_up)

    @override
    def clustering(self) -> Stage[Outline]:
        from services.clustering.head_ct import run, warm_up

        return Stage(lambda case: run(case.take(Volume), case.take(Segmentation)), warm_up)

    @override
    def classification(self) -> Stage[Diagnosis]:
        from services.classification.head_ct import run, warm_up

        return Stage(
            lambda case: run(case.take(Volume), case.take(Segmentation), case.take(Outline), case.take(Models)), warm_up
        )

    @override
    def reporting(self) -> Stage[Rendering]:
        from services.reporting.head_ct import run

        return Stage(lambda case: run(case.take(Volume), case.take(Diagnosis)))

    @override
    def verdict(self, case: CaseRecords) -> Verdict:
        return case.take(Diagnosis).verdict

    @override
    def coding(self) -> Coding:
        from services.reporting.head_ct import CODING

        return CODING

    @override
    def open_view(self, case: CaseRecords, mask_file: bytes) -> ViewerImages:
        from services.reporting.viewing.head_ct import open_view

        return open_view(self.preprocessing().run(case), mask_file)

    @override
    def teachable_model(self) -> TeachableModel:
        from services.classification.teaching import head_ct

        return head_ct

    @override
    def describe_point(self, case: CaseRecords, point: Point) -> tuple[MarkedFinding, Example]:
        from services.classification.teaching.head_ct import describe_point

        return describe_point(point, case.take(Volume), case.take(Segmentation), case.take(Outline), case.take(Models))

    @override
    def describe_again(self, case: CaseRecords, earlier: EarlierFinding) -> list[Example]:
        from services.classification.teaching.earlier_bleeds import describe_again

        return describe_again(
            earlier, case.take(Volume), case.take(Segmentation), case.take(Outline), case.take(Models)
        )
