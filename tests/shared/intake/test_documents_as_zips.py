import io
import zipfile

import pytest
from PIL import Image

from shared.intake.files import Intake, files_at


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("referral.docx", "[Content_Types].xml"),
        ("a presentation without an extension", "[Content_Types].xml"),
        ("referral.odt", "mimetype"),
        ("referral.pages", "Index/Document.iwa"),
        ("viewer.jar", "META-INF/MANIFEST.MF"),
    ],
)
def test_the_pictures_in_a_document_are_not_taken_for_images(tmp_path, name, part):
    Image.new("L", (64, 64)).save(picture := io.BytesIO(), "PNG")
    document = zipped({part: b"", "media/logo.png": picture.getvalue()})
    (tmp_path / "sent.zip").write_bytes(zipped({name: document, "bitewing.png": picture.getvalue()}))
    intake = Intake()
    assert [image.name for image, _, _ in intake.images(files_at(tmp_path))] == ["sent.zip/bitewing.png"]
    [skipped] = intake.skipped
    assert (skipped.files, skipped.is_lost) == ([f"sent.zip/{name}"], False)
    assert "a document" in skipped.reason.message
