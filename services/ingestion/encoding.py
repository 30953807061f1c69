"""The two small things that are encoded for every image. The bytes are pynetdicom's, in a hundredth of its time."""

import struct

from pynetdicom import PYNETDICOM_IMPLEMENTATION_UID, PYNETDICOM_IMPLEMENTATION_VERSION
from pynetdicom.dimse_primitives import C_STORE

C_STORE_RESPONSE, NO_DATA_SET = 0x8001, 0x0101
META_VERSION = struct.pack("<HH2s2xI2s", 2, 1, b"OB", 2, b"\0\1")


def file_header(request: C_STORE, transfer_syntax: str) -> bytes:
    """Returns the preamble and file meta information that make the request's data set a DICOM file."""

    def element(number: int, vr: bytes, value: bytes) -> bytes:
        return struct.pack("<HH2sH", 2, number, vr, len(value)) + value

    meta = (
        META_VERSION
        + element(0x02, b"UI", _padded(request.AffectedSOPClassUID))
        + element(0x03, b"UI", _padded(request.AffectedSOPInstanceUID))
        + element(0x10, b"UI", _padded(transfer_syntax))
        + element(0x12, b"UI", _padded(PYNETDICOM_IMPLEMENTATION_UID))
        + element(0x13, b"SH", _padded(PYNETDICOM_IMPLEMENTATION_VERSION, b" "))
    )
    return bytes(128) + b"DICM" + element(0, b"UL", struct.pack("<I", len(meta))) + meta


def success_command(response: C_STORE) -> bytes:
    """Returns the encoded command set of a C-STORE response with the status Success."""

    def element(number: int, value: bytes) -> bytes:
        return struct.pack("<HHI", 0, number, len(value)) + value

    command = (
        element(0x0002, _padded(response.AffectedSOPClassUID))
        + element(0x0100, struct.pack("<H", C_STORE_RESPONSE))
        + element(0x0120, struct.pack("<H", response.MessageIDBeingRespondedTo))
        + element(0x0800, struct.pack("<H", NO_DATA_SET))
        + element(0x0900, bytes(2))
        + element(0x1000, _padded(response.AffectedSOPInstanceUID))
    )
    return element(0, struct.pack("<I", len(command))) + command


def _padded(text: object, padding: bytes = b"\0") -> bytes:
    value = str(text).encode("latin-1")
    return value + padding * (len(value) % 2)
