"""Makes a picture a DICOM image of a named patient, so that its results can go to a PACS."""

import hashlib
import io
from pathlib import PurePath

from pydicom import Dataset
from pydicom.uid import UID, SecondaryCaptureImageStorage

from shared.errors import InputError, naming
from shared.imaging.pictures import read_picture
from shared.intake.files import File
from shared.intake.headers import identify
from shared.records.images import ImageHeader

UTF_8 = "ISO_IR 192"


def with_patient(image: ImageHeader, file: File, patient_id: str, patient_name: str) -> tuple[ImageHeader, File]:
    """Returns a picture as a DICOM image in a study of its own. Raises InputError for anything but a sound picture.

    The same picture and patient give the same bytes, so that sending them again starts nothing.
    """
    if image.format != "picture":
        raise InputError(f"{image.name} is not a picture. A patient can be given only for PNG, JPEG, TIFF or WebP.")

    def converted() -> io.BytesIO:
        with naming(PurePath(image.name)):
            return _secondary_capture(file.read(), patient_id, patient_name)

    data = converted().getvalue()  # made again when it is stored, so that an upload is never in memory whole
    return identify(image.name, data), File(image.name, len(data), converted)


def _secondary_capture(data: bytes, patient_id: str, patient_name: str) -> io.BytesIO:
    def derived_uid(of: str) -> UID:
        digest = hashlib.sha256(f"{of}|{patient_id}|".encode() + data).digest()
        return UID(f"2.25.{int.from_bytes(digest[:16])}")

    picture = read_picture(data)
    image = Dataset()
    if picture.colour is None:
        image.set_pixel_data(picture.levels, "MONOCHROME2", 8 * picture.levels.itemsize, generate_instance_uid=False)
    else:
        image.set_pixel_data(picture.colour, "RGB", 8, generate_instance_uid=False)
    image.SpecificCharacterSet = UTF_8
    image.PatientID, image.PatientName = patient_id, patient_name
    image.StudyInstanceUID, image.SeriesInstanceUID = derived_uid("study"), derived_uid("series")
    image.SOPClassUID, image.SOPInstanceUID = SecondaryCaptureImageStorage, derived_uid("image")
    image.Modality, image.ConversionType = "OT", "DI"
    image.StudyDescription = image.SeriesDescription = "Uploaded picture"
    buffer = io.BytesIO()
    image.save_as(buffer, enforce_file_format=True)
    buffer.seek(0)
    return buffer
