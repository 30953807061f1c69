"""Reading DICOM files as they come, and their pixels."""

import io
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from numpy.typing import NDArray
from pydicom import Dataset, FileDataset, FileMetaDataset, dcmread, filereader, uid
from pydicom.pixels.utils import iter_pixels
from pydicom.valuerep import STANDARD_VR

from shared.errors import DamagedDicomError, InputError, TooLargeError
from shared.imaging import codecs
from shared.imaging.limits import MAX_DICOM_READS, MAX_FRAME_PIXELS, MAX_INFLATED_BYTES

NOT_AN_IMAGE = "not a DICOM, NIfTI, PNG, JPEG or TIFF image"
READABLE_SYNTAXES = (*uid.UncompressedTransferSyntaxes, *codecs.DECODERS)
LOSSY_SYNTAXES = {uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K}
FIRST_PIXEL_TAG = 0x7FE00008
INFLATE_STEP = 16 * 1024  # gives at most a thousand times as much
NO_TAG = bytes(8)
EMPTY_TAGS_AT_END = 3  # this many in a row are taken for the end of the file


class _BoundedStream(io.BytesIO):
    """A stream that bounds the parser's work, which would take every eight zeros of a padded file for a tag."""

    reads = zeros_in_a_row = 0

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self.reads += 1
        self.zeros_in_a_row = self.zeros_in_a_row + 1 if data == NO_TAG else 0
        if self.reads > MAX_DICOM_READS:
            raise TooLargeError("it has too many DICOM tags")
        return data if self.zeros_in_a_row < EMPTY_TAGS_AT_END else b""


def read_dataset(data: bytes, *, header_only: bool = False, encoding: str | None = None) -> Dataset:
    """Returns a parsed file, with or without its preamble and file meta. Raises InputError for anything else.

    `encoding` overrules the character set that the file names.
    """
    try:
        dataset = _parse(data, header_only)
        is_dicom = dataset.preamble is not None or "SOPInstanceUID" in dataset
    except TooLargeError:
        raise
    except Exception as error:  # pydicom raises many kinds on damaged bytes
        if data[128:132] == b"DICM":
            raise DamagedDicomError("damaged DICOM: its header cannot be parsed") from error
        raise InputError(NOT_AN_IMAGE) from error
    if not is_dicom:
        raise InputError(NOT_AN_IMAGE)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = {
            (True, True): uid.ImplicitVRLittleEndian,
            (False, True): uid.ExplicitVRLittleEndian,
            (False, False): uid.ExplicitVRBigEndian,
        }[dataset.original_encoding]  # type: ignore[index]
    if encoding:
        implicit_vr, little_endian = dataset.original_encoding
        dataset.set_original_encoding(implicit_vr, little_endian, [encoding])
    return dataset


def _parse(data: bytes, header_only: bool) -> FileDataset:
    stream = _BoundedStream(data)
    preamble = filereader.read_preamble(stream, force=True)
    meta = filereader.read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        return dcmread(_BoundedStream(data), force=True, stop_before_pixels=header_only)
    body, has_end = _inflated(stream)  # pydicom would inflate it without a limit
    header_only = header_only or not has_end  # what was inflated last may be made up
    tags = filereader.read_dataset(body, False, True, stop_when=lambda tag, *_: header_only and tag >= FIRST_PIXEL_TAG)
    if "PixelData" in tags and _has_surplus(body, tags.get_item("PixelData")):
        del tags.PixelData
    dataset = FileDataset(io.BytesIO(), tags, preamble, FileMetaDataset(meta), False, True)
    dataset.set_original_encoding(False, True, tags.original_character_set)
    return dataset


def _inflated(stream: io.BytesIO) -> tuple[_BoundedStream, bool]:
    """Returns as much as can be inflated, and whether that reached the stream's end."""
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    body = _BoundedStream()
    with suppress(zlib.error):
        while not inflater.eof and (piece := stream.read(INFLATE_STEP)):
            body.write(inflater.decompress(piece))
            if body.tell() > MAX_INFLATED_BYTES:
                raise TooLargeError(f"it inflates to more than {MAX_INFLATED_BYTES // 1024**2} MB")
    body.seek(0)
    return body, inflater.eof


def _has_surplus(body: io.BytesIO, pixels: Any) -> bool:
    """Returns whether bytes that are no tag follow the pixels. Deflated DICOM has no checksum to show damage."""
    body.seek(pixels.value_tell + pixels.length)
    following = body.read(6)
    return bool(following) and following[4:].decode("latin-1") not in STANDARD_VR


def frame_value(dataset: Dataset, frame: int, group: str, keyword: str) -> Any:
    """Returns a tag's value for one frame: from its functional group in an enhanced image, else from the top level."""
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or []
    for groups in (*per_frame[frame : frame + 1], *(dataset.get("SharedFunctionalGroupsSequence") or [])):
        for item in groups.get(group) or []:
            if keyword in item:
                return item.get(keyword)
    return dataset.get(keyword)


def _pixels_per_frame(dataset: Dataset) -> int:
    try:
        return int(dataset.get("Rows") or 0) * int(dataset.get("Columns") or 0)
    except Exception as error:  # pydicom parses a tag when it is first read, and raises many kinds
        raise InputError("damaged DICOM: its Rows or Columns cannot be read") from error


def stored_frames(dataset: Dataset, indices: list[int] | None = None, raw: bool = False) -> Iterator[NDArray[Any]]:
    """Yields each frame's stored values, with colour as RGB unless `raw`. Raises InputError if one is undecodable."""
    codecs.register()
    syntax = uid.UID(str(dataset.file_meta.TransferSyntaxUID))
    if syntax not in READABLE_SYNTAXES:
        raise InputError(f"its transfer syntax, {syntax.name} ({syntax}), is not supported")
    if _pixels_per_frame(dataset) > MAX_FRAME_PIXELS:
        raise TooLargeError(f"it has more than {MAX_FRAME_PIXELS:,} pixels")
    plugin = codecs.PLUGIN if codecs.is_available(syntax) else ""
    try:
        for frame in iter_pixels(dataset, indices=indices, raw=raw, decoding_plugin=plugin):
            # pydicom leaves the bits above Bits Stored in JPEG-LS and JPEG 2000 pixels.
            unused = 8 * frame.itemsize - dataset.BitsStored if plugin else 0
            yield frame << unused >> unused if unused > 0 else frame
    except Exception as error:  # each codec has its own kinds
        raise InputError(f"its pixel data ({syntax.name}) is damaged or cut short") from error
