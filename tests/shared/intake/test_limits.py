"""Small files that claim to be huge. They are read in a process that is killed if it spends much memory or time."""

import gzip
import json
import struct
import subprocess
import sys
import zipfile
import zlib

import imagecodecs
import nibabel
import numpy as np
import pytest
from pydicom import uid

from tests.support.scans import encoded, head
from tests.support.storage_forms import with_codestream, zipped

MB = 1024**2
CAPPED = """
import json, resource, sys
from pathlib import Path
from services.ingestion.head_ct import select
from services.preprocessing.head_ct import run
from shared.errors import DeclinedError, TooLargeError
from shared.imaging.pictures import read_picture
from shared.intake.files import Intake, explain, files_at
from shared.records.images import Originals

resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
answers = {}
for path in sorted(Path(sys.argv[1]).iterdir()):
    intake = Intake()
    for image, _, data in intake.images(files_at(path)):
        try:
            if image.format == "picture":
                read_picture(data)
            run(select([image]).selections[0], Originals(lambda _: data))
        except TooLargeError as error:
            answers[path.name] = f"{image.name}: {error}"
        except DeclinedError as error:
            answers[path.name] = str(error)
    answers.setdefault(path.name, explain(intake.skipped))
peak_kb = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(json.dumps({"answers": answers, "peak_mb": int(peak_kb) // 1024}))
"""


def one_slice(**tags):
    [image] = head(heights_mm=[0.0])
    image.update(tags)
    return image


def deflated_zeros(megabytes):
    """Blocks that end in a full flush can be repeated, which is quicker than compressing them all."""
    packer = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    return (packer.compress(bytes(MB)) + packer.flush(zlib.Z_FULL_FLUSH)) * megabytes + packer.flush()


def file_meta(syntax):
    image = one_slice()
    image.file_meta.TransferSyntaxUID = syntax
    data = encoded(image)
    return data[: 144 + struct.unpack_from("<I", data, 140)[0]]


def zip_stating(size, members=1, method=zipfile.ZIP_DEFLATED, packed=b"\3\0"):
    entry = struct.pack("<5H3I2H", 20, 0, method, 0, 33, 0, len(packed), size, 1, 0)
    local, listed = b"PK\3\4" + entry + b"a" + packed, (b"PK\1\2\x14\0" + entry + bytes(14) + b"a") * members
    return local + listed + b"PK\5\6" + struct.pack("<4H2IH", 0, 0, members, members, len(listed), len(local), 0)


def zip_of_zeros_after(start):
    packer = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    packed = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH) + deflated_zeros(2000)
    return zip_stating(len(start) + 2000 * MB, packed=packed)


def nested(depth):
    return zipped({"inner.zip": nested(depth - 1)}) if depth else b"text"


def nifti(shape, dtype=np.int16, offset=352, extension=bytes(4)):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header["vox_offset"] = offset
    return gzip.compress(header.binaryblock + extension) + gzip.compress(bytes(10 * MB)) * 400


def codestream(syntax, stream, marker, at, size):
    start = stream.index(marker) + at
    return encoded(with_codestream(one_slice(), syntax, stream[:start] + size + stream[start + len(size) :]))


def png(side):
    chunk = b"IHDR" + struct.pack(">2I5B", side, side, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + chunk + struct.pack(">I", zlib.crc32(chunk)) + b"\0\0\0\0IDAT"


PIXELS = np.zeros((256, 256), np.uint16)
SIDES_16, SIDES_32 = struct.pack(">2H", 30_000, 30_000), struct.pack(">6I", *[20_000] * 2, 0, 0, *[20_000] * 2)
BOMBS = {
    "zip of too many bytes": (lambda: zip_stating(2 * 1024 * MB, members=5), "unpacks to more than"),
    "zip of too many files": (lambda: zip_stating(0, members=50_001), "more than 50,000 files"),
    "zip of too large a file": (lambda: zip_stating(3000 * MB, packed=deflated_zeros(1)), "larger than 2 GB"),
    "zip that understates": (lambda: zip_stating(1000, packed=deflated_zeros(4000)), "cannot be unpacked"),
    "zip by bzip2": (lambda: zip_stating(1000, method=zipfile.ZIP_BZIP2), "another method than Deflate"),
    "zip nested too deep": (lambda: nested(4), "nested more than 3 deep"),
    "deflated": (lambda: file_meta(uid.DeflatedExplicitVRLittleEndian) + deflated_zeros(4000), "inflates to more"),
    "zeros": (lambda: zipped({"unwritten": bytes(64 * MB)}), "not a DICOM"),
    "tags": (lambda: file_meta(uid.ExplicitVRLittleEndian) + b"\t\0\1\0LO\2\0no" * 1_100_000, "too many DICOM tags"),
    "frames": (lambda: encoded(one_slice(NumberOfFrames=2**31 - 1)), "the limit is 10,000"),
    "pixels": (lambda: encoded(one_slice(Rows=65535, Columns=65535)), "more than 4,194,304 pixels"),
    "png": (lambda: png(60_000), "more than 100,000,000 pixels"),
    "png just too large": (lambda: png(10_500), "more than 100,000,000 pixels"),
    "zip of zeros": (lambda: zip_of_zeros_after(b""), "starts with zeros"),
    "zip of text": (lambda: zip_of_zeros_after(b"a log file"), "not a DICOM"),
    "zip of unwritten DICOM": (lambda: zip_of_zeros_after(file_meta(uid.ExplicitVRLittleEndian)), "tags break off"),
    "zip of unwritten JPEG": (lambda: zip_of_zeros_after(b"\xff\xd8\xff\xe0"), "picture is damaged"),
    "zip of unwritten TIFF": (lambda: zip_of_zeros_after(b"II*\0\x08"), "picture is damaged"),
    "zip of other gzip": (lambda: zip_of_zeros_after(gzip.compress(b"text")), "not NIfTI"),
    "nifti of too many voxels": (lambda: nifti((2000, 2000, 500)), "voxels, or unpacks to more than 2 GB"),
    "nifti of too many bytes": (lambda: nifti((1000, 1000, 1000), np.float64), "unpacks to more than 2 GB"),
    "nifti that starts late": (lambda: nifti((2, 2, 2), offset=2**40), "unpacks to more than 2 GB"),
    "nifti with a huge extension": (
        lambda: nifti((2, 2, 2), offset=2**32, extension=struct.pack("<3i", 1, 2**31 - 16, 0)),
        "unpacks to more than 2 GB",
    ),
    "jpeg": (
        lambda: codestream(
            uid.JPEGLosslessSV1, imagecodecs.jpeg8_encode(PIXELS, lossless=True), b"\xff\xc3", 5, SIDES_16
        ),
        "is damaged",
    ),
    "jpeg-ls": (
        lambda: codestream(uid.JPEGLSLossless, bytes(imagecodecs.jpegls_encode(PIXELS)), b"\xff\xf7", 5, SIDES_16),
        "is damaged",
    ),
    "jpeg 2000": (
        lambda: codestream(
            uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode(PIXELS, codecformat="j2k"), b"\xff\x51", 6, SIDES_32
        ),
        "is damaged",
    ),
}


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bombs")
    for name, (make, _) in BOMBS.items():
        (folder / name).write_bytes(make())
    finished = subprocess.run([sys.executable, "-c", CAPPED, folder], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


@pytest.mark.parametrize("name", BOMBS)
def test_it_is_refused_by_name_and_cause(outcome, name):
    assert name in outcome["answers"][name]
    assert BOMBS[name][1] in outcome["answers"][name]


def test_no_refusal_needs_a_gigabyte(outcome):
    assert outcome["peak_mb"] < 1024
