"""The report as a page to print, and that page as a DICOM object. Text reaches the template as data, never markup."""

import io
import json
from base64 import b64encode
from collections import Counter
from contextlib import suppress
from importlib.resources import files
from typing import Any

import typst
from highdicom.base import SOPClass
from highdicom.sr import CodedConcept
from PIL import Image
from pydicom import uid
from pydicom.sr.codedict import codes

from services.reporting.coded_changes import comparison_notes
from services.reporting.coding import CodedFinding
from services.reporting.dicom_identity import VERSION, encode, new_series
from services.reporting.finished import NOT_A_NEGATIVE, FinishedCase
from services.reporting.overview import IMAGE_ROWS, banner_colour, provenance
from shared.records.comparison import PICTURE_FILE

SEXES = {"M": "Male", "F": "Female", "O": "Other"}


def printed_report(finished: FinishedCase) -> bytes:
    """Returns the report as a PDF file."""
    overview = Image.open(io.BytesIO(finished.file("overview.png")))
    top, bottom = json.loads(overview.info[IMAGE_ROWS])
    inputs = {}
    with suppress(LookupError):  # only a comparison has matched slices; they end the overview's images
        matched = Image.open(io.BytesIO(finished.file(PICTURE_FILE)))
        inputs["matched"] = _as_svg(matched)
        bottom -= matched.height
    inputs["content"] = json.dumps(_content(finished) | {"aspect": (bottom - top) / overview.width})
    if bottom > top:
        inputs["images"] = _as_svg(overview.crop((0, top, overview.width, bottom)))
    template = (files(__package__) / "printed.typ").read_bytes()
    return typst.compile(template, sys_inputs=inputs, timestamp=int(finished.made_at.timestamp()))


def _as_svg(picture: Image.Image) -> str:
    """Returns the picture wrapped in SVG, since Typst takes only text from memory."""
    png = io.BytesIO()
    picture.save(png, "PNG", compress_level=1)
    size = f'width="{picture.width}" height="{picture.height}"'
    data = b64encode(png.getvalue()).decode()
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}><image {size} href="data:image/png;base64,{data}"/></svg>'


def _content(finished: FinishedCase) -> dict[str, Any]:
    report = finished.report
    patient = finished.patient
    time = patient.study_time and f" {patient.study_time[:2]}:{patient.study_time[2:]}"
    facts = {
        "Patient ID": patient.id,
        "Accession": patient.accession,
        "Born": str(patient.birth_date or ""),
        "Study date": f"{patient.study_date}{time}" if patient.study_date else "",
        "Sex": SEXES.get(patient.sex),
        "Study": patient.study_description,
        "Referrer": patient.referrer,
        "Series": report.source.description,
    }
    images = finished.case.selection.images
    return {
        "title": _title(finished),
        "name": patient.name or ("No name" if finished.case.from_dicom or not images else images[0].name),
        "id": patient.id,
        "facts": [[name, value or "\N{EN DASH}"] for name, value in facts.items()] if finished.case.from_dicom else [],
        "outcome": report.outcome_in_words,
        "colour": banner_colour(report),
        "summary": report.summary,
        "not_assessed": report.not_assessed_in_words,
        "caution": NOT_A_NEGATIVE.get(report.outcome, ""),
        "findings": _rows(finished.findings),
        "notes": report.measurement_notes,
        "changes": comparison_notes(report),
        "method": " ".join(report.method_notes),
        "warnings": report.warnings,
        "made": f"Revision {report.revision}, {finished.made_at:%Y-%m-%d %H:%M %Z}",
        "provenance": f"{provenance(report)} Version {VERSION}.",
        "notice": report.notice,
    }


def _rows(findings: list[CodedFinding]) -> list[dict[str, str]]:
    """Returns a row for each finding, and then one for each larger finding that others are parts of."""
    rows = []
    for coded in findings:
        if not coded.part_of:
            rows.append(
                {
                    "what": coded.code.meaning,
                    "where": coded.where,
                    "key_slice": coded.key_slice,
                    "size": coded.size,
                    "density": coded.density,
                    "thickness": coded.thickness,
                    "score": f"{coded.finding.score:.2f}",
                    "title": coded.title,
                    "why": coded.finding.explanation,
                }
            )
    for whole, count in Counter(coded.part_of for coded in findings if coded.part_of).items():
        blank = dict.fromkeys(("where", "key_slice", "size", "density", "thickness", "score"), "")
        rows.append(blank | {"what": whole, "title": whole, "why": f"It stands for {count} findings."})
    return rows


def _title(finished: FinishedCase) -> str:
    return f"{finished.exam_title}: automatic first read" if finished.exam_title else "Automatic first read"


def encapsulated_pdf(finished: FinishedCase) -> bytes:
    """Returns the PDF report inside a DICOM file."""
    document = printed_report(finished)
    result = SOPClass(
        study_instance_uid="1",
        sop_class_uid=uid.EncapsulatedPDFStorage,
        modality="DOC",
        transfer_syntax_uid=uid.ExplicitVRLittleEndian,
        **new_series(finished, "pdf"),
    )
    result.ConversionType = "WSD"
    result.AcquisitionDateTime = None
    result.BurnedInAnnotation = "YES"
    result.DocumentTitle = _title(finished)
    result.ConceptNameCodeSequence = [CodedConcept.from_code(codes.LN.DiagnosticImagingReport)]
    result.VerificationFlag = "UNVERIFIED"
    result.MIMETypeOfEncapsulatedDocument = "application/pdf"
    result.EncapsulatedDocument, result.EncapsulatedDocumentLength = document, len(document)
    return encode(result, finished)
