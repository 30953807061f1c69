"""Other ways of storing the same slices. Each form takes datasets, which it may change, and gives files by name."""

import io
import zipfile
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate

from tests.support.scans import encoded, set_pixels

ENCODERS = {
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(
        pixels.view(np.uint16), lossless=True, bitspersample=16
    ),
    uid.JPEGLossless: lambda pixels: imagecodecs.jpeg8_encode(
        pixels.view(np.uint16), lossless=True, predictor=6, bitspersample=16
    ),
    uid.JPEGLSLossless: lambda pixels: imagecodecs.jpegls_encode(pixels.view(np.uint16)),
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True),
    uid.HTJ2KLossless: lambda pixels: imagecodecs.htj2k_encode(pixels, reversible=True),
}


def files_of(scan):
    return {f"{at:03}.dcm": encoded(image) for at, image in enumerate(scan)}


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method, compresslevel=1) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def with_codestream(image, syntax, *frames):
    image.file_meta.TransferSyntaxUID = syntax
    image.add_new("PixelData", "OB", encapsulate([bytes(frame) for frame in frames]))
    image["PixelData"].is_undefined_length = True
    return image


def in_syntax(image, syntax):
    """The pixels' words are kept as they are, with any bits above Bits Stored."""
    words = np.frombuffer(image.PixelData, "<i2" if image.PixelRepresentation else "<u2").reshape(image.Rows, -1)
    if syntax in ENCODERS:
        return with_codestream(image, syntax, ENCODERS[syntax](words.copy()))
    if syntax == uid.RLELossless:
        image.compress(syntax, generate_instance_uid=False)
    elif syntax == uid.ExplicitVRBigEndian:
        image.PixelData = words.byteswap().tobytes()
    image.file_meta.TransferSyntaxUID = syntax
    return image


def hu_of(image):
    return image.pixel_array * float(image.RescaleSlope) + float(image.RescaleIntercept)


def rescaled(image, slope, intercept, dtype):
    set_pixels(image, np.rint((hu_of(image) - intercept) / slope).astype(dtype))
    image.RescaleSlope, image.RescaleIntercept = slope, intercept
    return image


def padded(image, value, tagged=False):
    """The corners are left out of the scan circle."""
    pixels = rescaled(image, 1, -1024, np.int16).pixel_array.copy()
    rows, columns = np.ogrid[-1 : 1 : image.Rows * 1j, -1 : 1 : image.Columns * 1j]
    pixels[rows**2 + columns**2 > 1] = value
    set_pixels(image, pixels)
    if tagged:
        image.add_new("PixelPaddingValue", "SS", value)
    return image


def flipped(image, row_step, column_step):
    """Mirrored is (1, -1), and prone is (-1, -1)."""
    across, down = np.reshape(image.ImageOrientationPatient, (2, 3)).astype(float)
    corner = np.array(image.ImagePositionPatient, float)
    corner += (row_step < 0) * down * (image.Rows - 1) * image.PixelSpacing[0]
    corner += (column_step < 0) * across * (image.Columns - 1) * image.PixelSpacing[1]
    set_pixels(image, image.pixel_array[::row_step, ::column_step])
    image.ImageOrientationPatient = [*across * column_step, *down * row_step]
    image.ImagePositionPatient = list(corner.round(3))
    return image


def without_file_meta(image, syntax):
    in_syntax(image, syntax)
    del image.file_meta
    buffer = io.BytesIO()
    pydicom.dcmwrite(buffer, image, implicit_vr=syntax.is_implicit_VR, little_endian=syntax.is_little_endian)
    return buffer.getvalue()


def with_korean_name(image):
    image.SpecificCharacterSet = ["", "ISO 2022 IR 149"]
    image.PatientName, image.SeriesDescription = "Hong^Gildong=洪^吉洞=홍^길동", "두부 plain"
    return image


def enhanced(scan):
    """One multi-frame image, in which every frame has an intercept of its own."""

    def group(name, image, *keywords):
        item = Dataset()
        item.update({keyword: image[keyword].value for keyword in keywords})
        return {name: [item]}

    def groups(*parts):
        item = Dataset()
        item.update({name: items for part in parts for name, items in part.items()})
        return item

    scan = [rescaled(image, 1, -1100 - 100 * (at % 3), np.uint16) for at, image in enumerate(scan)]
    whole, pixels = scan[0], np.array([image.pixel_array for image in scan])
    of_each = {
        "PlanePositionSequence": ["ImagePositionPatient"],
        "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
    }
    of_all = {
        "PlaneOrientationSequence": ["ImageOrientationPatient"],
        "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
        "CTReconstructionSequence": ["ConvolutionKernel"],
    }
    whole.PerFrameFunctionalGroupsSequence = [
        groups(*(group(name, image, *keywords) for name, keywords in of_each.items())) for image in scan
    ]
    whole.SharedFunctionalGroupsSequence = [
        groups(*(group(name, whole, *keywords) for name, keywords in of_all.items()))
    ]
    for keywords in (*of_each.values(), *of_all.values()):
        for keyword in keywords:
            delattr(whole, keyword)
    whole.SOPClassUID = uid.EnhancedCTImageStorage
    set_pixels(whole, pixels)
    return whole


def zipped_on_a_mac(files):
    """With a disc's DICOMDIR beside the images. Its paths lead to other patients' files, which are not here."""
    index = Path(get_testdata_file("DICOMDIR", download=False))

    extras = {"머리/.DS_Store": b"\0\0\0\1Bud1" + bytes(100), "머리/DICOMDIR": index.read_bytes()}
    forks = {f"__MACOSX/머리/._{name}": b"\0\5\x16\7\0\2\0\0Mac OS X" + bytes(150) for name in files}
    return {"Archive.zip": zipped({f"머리/{name}": data for name, data in files.items()} | forks | extras)}
