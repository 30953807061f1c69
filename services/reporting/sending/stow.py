"""Sends DICOM objects to an archive by DICOMweb's STOW-RS."""

import uuid
from base64 import b64encode

from services.reporting.sending.c_store import DUPLICATE_STATUS, failure
from services.reporting.sending.connections import NotTakenError, RefusedError, UnreachableError, check_status, post
from services.reporting.sending.stow_answer import failure_reasons
from shared.destinations import DicomWebDestination

ALREADY_STORED = (DUPLICATE_STATUS, 45070)  # the latter is Azure's
SYNTAX_NOT_SUPPORTED = 0xC122


def send(to: DicomWebDestination, *objects: bytes) -> None:
    """Returns once the archive holds the objects. Its answer outranks the HTTP status, since 202 may hide a failure."""
    status, answer = _post(to, list(objects))
    reasons = failure_reasons(answer)
    if status == 415:
        raise RefusedError("it does not accept this object (HTTP 415)")
    for reason in reasons:
        if reason == SYNTAX_NOT_SUPPORTED:
            raise RefusedError(f"it does not accept this transfer syntax (status 0x{reason:04X})")
        if reason not in ALREADY_STORED:
            raise failure(reason)
    if not reasons and not 200 <= status < 300:
        raise NotTakenError(f"it answered HTTP {status}")


def probe(to: DicomWebDestination) -> None:
    """Posts a request with no object, which tries the path and the credentials."""
    _post(to, [])


def _post(to: DicomWebDestination, objects: list[bytes]) -> tuple[int, bytes]:
    boundary = uuid.uuid4().hex
    headers = {
        "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
        "Accept": "application/dicom+json",
    }
    if to.token:
        headers["Authorization"] = f"Bearer {to.token.get_secret_value()}"
    elif to.username:
        credentials = f"{to.username}:{to.password.get_secret_value()}"
        headers["Authorization"] = f"Basic {b64encode(credentials.encode()).decode()}"
    head = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
    body = b"".join(head + data + b"\r\n" for data in objects) + f"--{boundary}--\r\n".encode()
    status, answer = post(to, str(to.url).rstrip("/").removesuffix("/studies") + "/studies", body, headers)
    check_status(status)
    if status == 200 and b"<html" in answer[:1024].lower():  # a login page or a viewer, which says 200 to anything
        raise UnreachableError("a web page answered, not DICOMweb", "Set `url` to the archive's DICOMweb root.")
    return status, answer
