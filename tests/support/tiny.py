"""Scans of three tiny slices, and a site that reads them in milliseconds.

Stand-ins take the place of the stages between ingestion and the report: a slice's first pixel is its blood, in tenths
of a millilitre. Everything else is real, down to the sockets.
"""

import copy
import email
import io
import json
from contextlib import ExitStack, suppress
from unittest.mock import patch

import numpy as np
import pydicom
from PIL import Image
from pydicom import uid

from services.pipeline.exams import PIPELINES
from services.pipeline.head_ct import HeadCtPipeline
from services.reporting import delivery, result
from services.reporting.rendering import Rendering
from shared.accounts.audit import AuditEvent
from shared.cases import arrivals, jobs, tables
from shared.cases.listing import list_cases
from shared.cases.transfers import Transfer
from shared.intake.headers import identify
from shared.phantoms.head_ct import head_series
from shared.records.base import Record
from shared.records.head_ct import Bleed, SecondOpinion
from shared.records.images import Originals, Selection
from shared.records.report import Reason, Verdict
from shared.stages import STAGES, Stage
from tests.support.receivers import http_receiver
from tests.support.results import Site
from tests.support.scans import encoded, set_pixels

EVENT = AuditEvent(who="someone", via="command", action="Delete")
SLICES = 3
ENCODINGS = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.RLELossless)
_BLANKS = head_series(None, (0, 5, 10), size_px=8)


def tiny_slice(at, blood_ml=0.0, *, study=1, scan=1, encoding=ENCODINGS[0], **tags):
    """The bytes of one slice. No two scans have the same pixels."""
    image, pixels = copy.deepcopy(_BLANKS[at]), np.full((8, 8), 100 * study + 10 * scan + at, np.uint16)
    pixels[0, 0] = round(10 * blood_ml)
    set_pixels(image, pixels)
    series = f"1.2.{study}.{scan}"
    uids = {"StudyInstanceUID": f"1.2.{study}", "SeriesInstanceUID": series, "SOPInstanceUID": f"{series}.{at}"}
    image.update({**uids, "FrameOfReferenceUID": series, **tags})
    if encoding.is_compressed:
        image.compress(encoding, generate_instance_uid=False)
    image.file_meta.TransferSyntaxUID = encoding
    return encoded(image)


def tiny_scan(blood_ml=0.0, **options):
    return [tiny_slice(at, blood_ml / SLICES, **options) for at in range(SLICES)]


class Nothing(Record):
    pass


class Judged(Record):
    verdict: Verdict


def _classify(selection: Selection, originals: Originals) -> Judged:
    slices = [pydicom.dcmread(io.BytesIO(originals.read(image))) for image in selection.images]
    volume_ml, partial = sum(int(each.pixel_array[0, 0]) for each in slices) / 10, len(slices) < SLICES
    bleed = Bleed(
        label="subdural",
        score=1,
        side="left",
        explanation="",
        key_slice=0,
        mean_hu=60,
        volume_ml=volume_ml,
        volume_is_lower_bound=partial,
        rule="",
        lesions=[],
        second_opinion=SecondOpinion(label="subdural", similar_cases=[]),
    )
    negative = "inconclusive" if partial else "nothing_detected"
    verdict = Verdict(
        outcome="suspected" if volume_ml else negative,
        summary=f"{volume_ml} mL",
        findings=[bleed] if volume_ml else [],
        reason=Reason(code="partial", message="Slices are missing.") if partial and not volume_ml else None,
        partial=partial,
        details={"total_volume_ml": volume_ml, "non_urgent": slices[0].get("StudyDescription") == "fluid"},
    )
    return Judged(verdict=verdict)


def _render(judged: Judged) -> Rendering:
    return Rendering(judged.verdict, Image.new("RGB", (8, 8)), [], {})


class TinyPipeline(HeadCtPipeline):
    def image_stage(self, name):
        if name == "classification":
            return Stage(lambda case: _classify(case.take(Selection), case.take(Originals)))
        return Stage(lambda _: Nothing())

    def reporting(self):
        return Stage(lambda case: _render(case.take(Judged)))

    def verdict(self, case):
        return case.take(Judged).verdict


class TinySite(ExitStack):
    """With an archive and a webhook. Their `answers` are the statuses that they give next."""

    def __init__(self, folder, **settings):
        super().__init__()
        self.enter_context(patch.dict(PIPELINES, head_ct=TinyPipeline()))
        self.enter_context(patch.object(result, "draw_overview", lambda *_: (Image.new("RGB", (8, 8)), b"")))
        self.enter_context(patch.object(delivery, "_backoff_s", lambda *_: 3600))  # `deliver` ends each pause
        self.archive, self.hook = self.enter_context(http_receiver()), self.enter_context(http_receiver())
        archive = {"name": "archive", "kind": "dicomweb", "url": self.archive.url, "send": ["overview"]}
        hook = {"kind": "webhook", "url": self.hook.url, "secret": "s" * 16, "include_patient": True}
        settings = {"hold_s": 0, "quiet_s": 0} | settings
        self._start = lambda hook_name: Site(folder, archive, hook | {"name": hook_name}, **settings)
        self.site = self._start("hook")
        self.callback(lambda: self.database.close())

    @property
    def database(self):
        return self.site.database

    @property
    def store(self):
        return self.site.store

    @property
    def cases(self):
        """Oldest first."""
        return list_cases(self.database)[::-1]

    def restart(self, hook_name="hook"):
        self.database.close()
        self.site = self._start(hook_name)

    def change(self, statement):
        with self.database.writing() as connection:
            connection.execute(statement)

    def upload(self, files, folder="upload", **header):
        images = [identify(f"{folder}/{at}.dcm", data).replace(**header) for at, data in enumerate(files)]
        stored = list(arrivals.store_originals(self.store, zip(images, files, strict=True)))
        arrivals.record_upload(self.database, stored)
        return self

    def push(self, files, *, end=True):
        transfer = Transfer(self.database, self.store, 0)
        for data in files:
            transfer.add(identify("pushed", data), data)
        if end:
            transfer.end()
        return self

    def work(self, stages=STAGES):
        with suppress(IndexError):  # there is no case for it to return
            self.site.work(stages)
        return self

    def deliver(self):
        for sender in self.site.senders:
            sender._resume_at = 0
            sender.send_due()
        return self

    def finish(self):
        """Lets all waits run out, until no job is left."""
        for _ in range(20):
            with self.database.reading() as connection:
                if not connection.execute(tables.jobs.select()).first():
                    return self
            self.change(tables.transfers.delete())
            self.change(tables.jobs.update().values(due_at=1))
            self.work().deliver()
        raise AssertionError("the work never ends")

    def exhaust(self, stage):
        """Uses up the attempts of the stage's jobs."""
        self.change(tables.jobs.update().where(tables.jobs.c.stage == stage).values(attempts=jobs.MAX_ATTEMPTS))
        return self

    @property
    def alerts(self):
        return [json.loads(request.body) for request in _taken(self.hook)]

    @property
    def pictures(self):
        return [_dicom_in(request) for request in _taken(self.archive)]


def _taken(receiver):
    """A gateway that answers 504 may have passed the request on, and here it has."""
    return [request for request in receiver.received if request.status in (200, 504)]


def _dicom_in(request):
    message = email.message_from_bytes(
        f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body
    )
    [part] = message.get_payload()
    return pydicom.dcmread(io.BytesIO(part.get_payload(decode=True)))
