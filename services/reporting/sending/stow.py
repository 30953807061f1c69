"""DICOMweb STOW-RS."""

import json
import uuid
from base64 import b64encode
from contextlib import suppress

from services.reporting.sending.c_store import failure
from services.reporting.sending.connections import NotTakenError, RefusedError, UnreachableError, check_status, post
from shared.destinations import DicomWebDestination

FAILED_SOPS, FAILURE_REASON = "00081198", "00081197"


def send(to: DicomWebDestination, data: bytes) -> None:
    status, answer = _post(to, [data])
    with suppress(ValueError, LookupError, TypeError):  # the answer may be empty, XML, or name no failure
        raise failure(int(json.loads(answer)[FAILED_SOPS]["Value"][0][FAILURE_REASON]["Value"][0]))
    if status == 415:
        raise RefusedError("it does not accept this object (HTTP 415)")
    if status not in (200, 202, 204):
        raise NotTakenError(f"it answered HTTP {status}")


def probe(to: DicomWebDestination) -> None:
    """A request with no object tries the path and the credentials."""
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
