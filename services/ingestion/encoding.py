"""The three small things that are decoded or encoded for every image. The bytes are pynetdicom's, in far less time."""

import re
import struct
from typing import NamedTuple

from pynetdicom import PYNETDICOM_IMPLEMENTATION_UID, PYNETDICOM_IMPLEMENTATION_VERSION

# The elements of a command set, which is group 0 in Implicit VR Little Endian (PS3.7, E.1).
GROUP_LENGTH = 0x0000
SOP_CLASS_UID = 0x0002
COMMAND_FIELD = 0x0100
MESSAGE_ID = 0x0110
MESSAGE_ID_ANSWERED = 0x0120
PRIORITY = 0x0700
DATA_SET_TYPE = 0x0800
STATUS = 0x0900
SOP_INSTANCE_UID = 0x1000
MOVE_ORIGINATOR_TITLE = 0x1030
MOVE_ORIGINATOR_MESSAGE_ID = 0x1031
ELEMENT_START = struct.Struct("<HHI")  # group, element and length

C_STORE_REQUEST = 0x0001
C_STORE_RESPONSE = 0x8001
NO_DATA_SET = 0x0101
PRIORITIES = (0, 1, 2)
PLAIN_UID = re.compile(rb"([0-9.]{1,64})\0?")
META_VERSION = struct.pack("<HH2s2xI2s", 2, 1, b"OB", 2, b"\0\1")


class StoreRequest(NamedTuple):
    """What a C-STORE request's command says."""

    sop_class_uid: str
    sop_instance_uid: str
    message_id: int
    priority: int
    move_originator: tuple[str, int] | None = None  # the AE title and message ID of the C-MOVE that caused it


def decode_store_request(command: bytes) -> StoreRequest | None:
    """Returns the C-STORE request in an encoded command set, or None if it is anything else or at all unusual."""
    values = {}
    offset = 0
    try:
        while offset < len(command):
            group, element, length = ELEMENT_START.unpack_from(command, offset)
            offset += ELEMENT_START.size + length
            values[group, element] = command[offset - length : offset]
        numbers = (values[0, element] for element in (COMMAND_FIELD, MESSAGE_ID, PRIORITY, DATA_SET_TYPE))
        kind, message_id, priority, data_set_type = (struct.unpack("<H", number)[0] for number in numbers)
        sop_class = PLAIN_UID.fullmatch(values[0, SOP_CLASS_UID])
        sop_instance = PLAIN_UID.fullmatch(values[0, SOP_INSTANCE_UID])
        originator = _move_originator(values)
    except (KeyError, struct.error):
        return None
    is_plain_store = kind == C_STORE_REQUEST and data_set_type != NO_DATA_SET and priority in PRIORITIES
    if not (is_plain_store and sop_class and sop_instance and offset == len(command)):
        return None
    return StoreRequest(sop_class[1].decode(), sop_instance[1].decode(), message_id, priority, originator)


def _move_originator(values: dict[tuple[int, int], bytes]) -> tuple[str, int] | None:
    title = values.get((0, MOVE_ORIGINATOR_TITLE), b"").decode("latin-1").strip(" \0")
    message_id = values.get((0, MOVE_ORIGINATOR_MESSAGE_ID))
    return (title, struct.unpack("<H", message_id)[0]) if title and message_id else None


def file_header(request: StoreRequest, transfer_syntax: str) -> bytes:
    """Returns the preamble and file meta information that make the request's data set a DICOM file."""

    def element(number: int, vr: bytes, value: bytes) -> bytes:
        return struct.pack("<HH2sH", 2, number, vr, len(value)) + value

    meta = (
        META_VERSION
        + element(0x02, b"UI", _padded(request.sop_class_uid))
        + element(0x03, b"UI", _padded(request.sop_instance_uid))
        + element(0x10, b"UI", _padded(transfer_syntax))
        + element(0x12, b"UI", _padded(PYNETDICOM_IMPLEMENTATION_UID))
        + element(0x13, b"SH", _padded(PYNETDICOM_IMPLEMENTATION_VERSION, b" "))
    )
    return bytes(128) + b"DICM" + element(0, b"UL", struct.pack("<I", len(meta))) + meta


def success_command(request: StoreRequest) -> bytes:
    """Returns the encoded command set that answers the request with the status Success."""

    def element(number: int, value: bytes) -> bytes:
        return ELEMENT_START.pack(0, number, len(value)) + value

    command = (
        element(SOP_CLASS_UID, _padded(request.sop_class_uid))
        + element(COMMAND_FIELD, struct.pack("<H", C_STORE_RESPONSE))
        + element(MESSAGE_ID_ANSWERED, struct.pack("<H", request.message_id))
        + element(DATA_SET_TYPE, struct.pack("<H", NO_DATA_SET))
        + element(STATUS, bytes(2))
        + element(SOP_INSTANCE_UID, _padded(request.sop_instance_uid))
    )
    return element(GROUP_LENGTH, struct.pack("<I", len(command))) + command


def _padded(text: str, padding: bytes = b"\0") -> bytes:
    value = text.encode("latin-1")
    return value + padding * (len(value) % 2)
