"""Files in memory to their verdicts, through the product's stages but without the pictures."""

import io
from functools import partial

from services.ingestion.head_ct import select
from services.ingestion.study import plan
from services.pipeline.head_ct import HeadCtPipeline
from services.reporting.result import report_of
from shared.intake.files import File, Intake
from shared.models.folder import Models
from shared.records.case import Case
from shared.records.head_ct import Diagnosis
from shared.records.images import Originals
from shared.settings import SeriesRules
from shared.stages import IMAGE_STAGES, CaseRecords, advance


def reports_of(files, **rules):
    """One report for each head CT case among the files, which are of one study."""
    intake = Intake()
    found = list(intake.images(File(name, len(data), partial(io.BytesIO, data)) for name, data in files.items()))
    by_digest = {image.digest: data for image, _, data in found}
    originals = Originals(lambda image: by_digest[image.digest])
    selections = plan([image for image, _, _ in found], [select], SeriesRules(**rules), intake.skipped) if found else []
    return [_read(selection, originals) for selection in selections]


def report_on(files, **rules):
    [report] = reports_of(files, **rules)
    return report


def _read(selection, originals):
    case, records = (
        Case(id="case", selection=selection, reason=selection.reason),
        CaseRecords(selection, originals, Models()),
    )
    for stage in IMAGE_STAGES:
        if not case.reason:
            case = advance(case, stage, HeadCtPipeline().image_stage(stage), records)
    return report_of(case, None if case.reason else records.take(Diagnosis).verdict)
