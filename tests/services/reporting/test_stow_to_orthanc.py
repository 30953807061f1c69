"""STOW-RS against a real archive's answers."""

import pytest
import requests

from services.reporting.sending import stow
from services.reporting.sending.connections import NotTakenError
from services.reporting.sending.stow_answer import failure_reasons
from shared.destinations import DicomWebDestination
from tests.support.orthanc import DICOMWEB_PLUGIN, Orthanc
from tests.support.results import radiograph

pytestmark = pytest.mark.skipif(not DICOMWEB_PLUGIN.exists(), reason="needs Debian's orthanc-dicomweb")


@pytest.fixture(scope="module")
def orthanc():
    with Orthanc(Plugins=[str(DICOMWEB_PLUGIN)]) as server:
        server.url = f"http://127.0.0.1:{server.port}/dicom-web"
        yield server.start()


def test_an_object_is_stored_once_however_often_it_is_sent_and_a_damaged_one_is_not_taken(orthanc):
    archive, data = DicomWebDestination(name="archive", url=orthanc.url), radiograph(PatientID="1")[0]["pdf.dcm"]
    stow.send(archive, data)
    stow.send(archive, data)
    with pytest.raises(NotTakenError):
        stow.send(archive, data[:200])
    assert len(orthanc.rest("GET", "/instances")) == 1


@pytest.mark.parametrize("form", ["json", "xml"])
def test_a_failure_is_found_in_either_form_of_its_answer(orthanc, form):
    body = (
        b"--b\r\nContent-Type: application/dicom\r\n\r\n" + radiograph(PatientID="2")[0]["pdf.dcm"] + b"\r\n--b--\r\n"
    )
    headers = {
        "Content-Type": 'multipart/related; type="application/dicom"; boundary=b',
        "Accept": f"application/dicom+{form}",
    }
    into_another_study = requests.post(f"{orthanc.url}/studies/1.2.3", body, headers=headers, timeout=120)
    assert into_another_study.text.startswith("<") == (form == "xml")
    assert failure_reasons(into_another_study.content) == [0x0110]
    assert failure_reasons(requests.post(f"{orthanc.url}/studies", body, headers=headers, timeout=120).content) == []
