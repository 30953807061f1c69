"""FinishedCase cases for the writers, a service without its processes, and the DICOM validator."""

import io
import shutil
import subprocess
import tempfile
import zipfile
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import DigitalXRayImageStorageForPresentation, ExplicitVRLittleEndian, generate_uid

from services.ingestion.cases import ingest
from services.pipeline.exams import coding_of, selectors
from services.pipeline.reading import read, readings_of
from services.reporting.delivery import senders
from services.reporting.finished import FinishedCase
from services.reporting.on_demand import WRITERS, StoredResults, possible_files
from services.reporting.rendering import Rendering
from services.reporting.result import Result, build_result
from services.runtime.handlers import Stages
from shared.cases import arrivals
from shared.cases.database import Database
from shared.cases.listing import list_cases
from shared.destinations import OUTPUTS
from shared.models.folder import Models
from shared.objects import open_store
from shared.queue.leases import run_job
from shared.records.case import Case
from shared.records.dental import ToothFinding
from shared.records.images import Originals, Selection
from shared.records.report import Verdict
from shared.settings import Settings
from shared.stages import STAGES, CaseRecords, Stage
from tests.support.due_jobs import due_jobs
from tests.support.scans import encoded, head, headers, save, set_pixels
from tests.support.waiting import until

SINGLE_OBJECTS = [output for output in OUTPUTS if output != "slices"]
THROUGH_THE_BLEED_MM = (2.5, 7.5, 12.5)
MADE_AT = datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC)


def bleed(**tags):
    """Three slices, which are quick to read."""
    scan = head(heights_mm=THROUGH_THE_BLEED_MM)
    for image in scan:
        image.update(tags)
    return scan


def finish(folder, models=None):
    [reading] = readings_of([str(folder)])
    result = read(reading, models or Models(threads=1))
    return Outputs(result.case, result, coding_of(result.report.exam), reading.originals)


class Outputs:
    """Gives each of a case's files, eager or on demand."""

    def __init__(self, case, result, coding, originals):
        self.result, self.report = result, result.report
        self.finished = FinishedCase(case, result.report, coding, MADE_AT, originals, result.files.__getitem__)
        self.names = [*result.files, *possible_files(case, result, coding)]

    def __getitem__(self, name):
        assert name in self.names
        return self.result.files.get(name) or WRITERS[name](self.finished)

    def dicom(self, output):
        return pydicom.dcmread(io.BytesIO(self[f"{output}.dcm"]))

    def slices(self):
        """The DICOM files of the series of slices, from the foot."""
        archive = zipfile.ZipFile(io.BytesIO(self["slices.zip"]))
        return [archive.read(name) for name in archive.namelist()]

    def but(self, source=None, **changes):
        """The same read with another report, or as if the source's header had been another."""
        originals = Originals(lambda _: encoded(source)) if source else self.finished.originals
        result = Result(self.result.case, self.report.replace(**changes), self.result.files)
        return Outputs(self.finished.case, result, self.finished.coding, originals)


@cache
def read_bleed():
    folder = tempfile.TemporaryDirectory()
    save(bleed(), Path(folder.name))
    outputs = finish(folder.name)
    outputs.folder = folder  # which lasts as long as this does
    return outputs


def radiograph(**tags):
    """With hardly any tags, odd sides, two numbered teeth, an unnumbered one and three findings. No model is run."""
    teeth = np.zeros((51, 75), np.uint8)
    teeth[5:20, 10:18], teeth[28:45, 50:61], teeth[30:40, 20:25] = 16, 32, 255
    source = Dataset()
    source.file_meta = FileMetaDataset()
    source.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    source.SOPClassUID, source.SOPInstanceUID = DigitalXRayImageStorageForPresentation, generate_uid()
    source.update({"StudyInstanceUID": generate_uid(), "SeriesInstanceUID": generate_uid(), "Modality": "PX", **tags})
    set_pixels(source, teeth, 8)
    findings = [
        ToothFinding(label=label, score=0.75, side=side, explanation="Drawn, 3 mm².", tooth=tooth, box=box)
        for label, side, tooth, box in (
            ("caries", "right", 16, (10, 5, 18, 20)),
            ("missing_tooth", "left", 36, (62, 28, 72, 45)),
            ("root_fracture", None, None, (20, 30, 25, 40)),
        )
    ]
    verdict = Verdict(outcome="suspected", summary="Drawn.", score=0.75, findings=findings, details={"teeth_found": 3})
    Image.fromarray(teeth).save(mask := io.BytesIO(), "PNG")

    def render(_):
        return Rendering(verdict, Image.new("RGB", (1200, 500)), [], {"teeth.png": mask.getvalue()})

    case = Case(id="dental", selection=Selection(exam="dental_xray", images=headers([source])))
    originals = Originals(lambda _: encoded(source))
    return (
        Outputs(case, build_result(case, Stage(render), CaseRecords(originals)), coding_of("dental_xray"), originals),
        source,
        teeth,
    )


def validator_errors(data):
    if not shutil.which("dciodvfy"):
        pytest.skip("needs dciodvfy, from the dicom3tools package")
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        lines = subprocess.run(["dciodvfy", file.name], capture_output=True).stderr.decode("latin-1").splitlines()
    assert {"SCImage", "Segmentation", "ComprehensiveSR", "EncapsulatedPDF"} & set(lines), lines
    return [line for line in lines if "Error" in line]


class Site:
    """The real stages, database, store and senders, each run when a test says so."""

    def __init__(self, folder, *destinations, **settings):
        folder.mkdir(exist_ok=True)
        self.settings = Settings(data_dir=folder, destinations=list(destinations), threads=1, **settings)
        self.database, self.store = Database(self.settings.database), open_store(self.settings.store)
        self.database.migrate()
        self.senders = senders(self.settings, StoredResults(self.database, self.store, coding_of))

    def read(self, scan, stages=STAGES):
        images = headers(scan)
        for image, dataset in zip(images, scan, strict=True):
            arrivals.store_original(self.store, image, encoded(dataset))
        arrivals.record_upload(self.database, images)
        return self.work(stages)

    def work(self, stages):
        def sort(job):
            ingest(self.settings, self.database, self.store, selectors(), job)

        for stage in stages:  # not through `Stages.handler`, whose warming up is slow
            handler = sort if stage == "ingestion" else Stages(self.settings, self.database, self.store)._work
            for job in due_jobs(self.database, [stage]):
                run_job(self.database, stage, job.subject, handler, 60)
        return self.case

    @property
    def case(self):
        return list_cases(self.database)[0]

    def states(self):
        return {(entry.destination, entry.output): entry.state for entry in self.case.deliveries}

    def send(self):
        for sender in self.senders:
            sender.send_due()
        return self.states()

    def send_all(self):
        until(lambda: "waiting" not in self.send().values(), "the deliveries")
        return self.states()
