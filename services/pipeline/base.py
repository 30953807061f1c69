"""What an exam must provide to be read."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from shared.models.folder import Models
from shared.records.base import Record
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


class Pipeline(ABC):
    """Joins one exam's modules in the six services, in calls that mypy can check.

    Each method imports what it returns, so that a worker loads its own service alone.
    """

    @abstractmethod
    def ingestion(self) -> Selector:
        """Returns the function that chooses this exam's cases among a study's images."""

    @abstractmethod
    def preprocessing(self) -> Stage[Record]:
        """Returns the stage that decodes the images."""

    @abstractmethod
    def segmentation(self) -> Stage[Record]:
        """Returns the stage that gives each pixel its probabilities."""

    @abstractmethod
    def clustering(self) -> Stage[Record]:
        """Returns the stage that turns probabilities into outlines."""

    @abstractmethod
    def classification(self) -> Stage[Record]:
        """Returns the stage that turns outlines into findings."""

    @abstractmethod
    def reporting(self) -> Stage[Rendering]:
        """Returns the stage that draws the picture and writes the mask."""

    @abstractmethod
    def verdict(self, case: CaseRecords) -> Verdict:
        """Returns the verdict in classification's record."""

    @abstractmethod
    def coding(self) -> Coding:
        """Returns the exam's description for the writers of DICOM, PDF, HL7 and FHIR."""

    def open_view(self, case: CaseRecords, mask_file: bytes) -> ViewerImages:
        """Returns the images and outlines for the dashboard's viewer. Only an exam that is `viewed` needs this."""
        raise NotImplementedError

    def teachable_model(self) -> TeachableModel:
        """Returns the model that learns from marks. Only an exam that is `taught` needs this."""
        raise NotImplementedError

    def describe_point(self, case: CaseRecords, point: Point) -> tuple[MarkedFinding, Example]:
        """Returns the place and the descriptors of a missed lesion. Only an exam that is `taught` needs this."""
        raise NotImplementedError

    def describe_again(self, case: CaseRecords, earlier: EarlierFinding) -> list[Example]:
        """Returns this read's regions in the place of an earlier finding. Only an exam that is `taught` needs this."""
        raise NotImplementedError

    def image_stage(self, name: str) -> Stage[Record]:
        """Returns the stage of this name, which is one of `IMAGE_STAGES`."""
        loaders = {
            "preprocessing": self.preprocessing,
            "segmentation": self.segmentation,
            "clustering": self.clustering,
            "classification": self.classification,
        }
        return loaders[name]()

    def warm_up(self, name: str, models: Models) -> None:
        """Imports the stage of this name, and has it load its kernels and networks."""
        if name == "ingestion":
            self.ingestion()
            return
        if name == "preprocessing":  # it decodes the images, whatever the exam
            from shared.imaging.integrity import jpeg

            jpeg.warm_up()
        stage = self.reporting() if name == "reporting" else self.image_stage(name)
        if stage.warm_up:
            stage.warm_up(models)
