"""A real Orthanc, as the hospital's PACS."""

import json
import os
import shutil
from pathlib import Path

import requests

from tests.support.scans import encoded
from tests.support.servers import Server
from tests.support.waiting import free_port, is_listening

PROGRAM = shutil.which("Orthanc", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
DICOMWEB_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
# Forwards image by image, and Readroom's results with the rest, as a site's first routing rule would.
ROUTING = """
function OnStoredInstance(id, tags, metadata)
  if tags['AccessionNumber'] == 'ROUTED' then SendToModality(id, 'readroom') end
end
"""


class Orthanc(Server):
    def __init__(self, **settings):
        super().__init__()
        self.settings = settings
        self.dicom_port, self.readroom_port = free_port(), free_port()

    @property
    def address(self):
        return f"ORTHANC@127.0.0.1:{self.dicom_port}"

    def command(self):
        (self.folder / "routing.lua").write_text(ROUTING)
        settings = {
            "HttpPort": self.port,
            "DicomPort": self.dicom_port,
            "DicomAet": "ORTHANC",
            "DicomAlwaysAllowEcho": False,
            "DicomAlwaysAllowStore": False,
            "DicomModalities": {"readroom": ["READROOM", "127.0.0.1", self.readroom_port]},
            "LuaScripts": ["routing.lua"],
            "JobsHistorySize": 1000,
        }
        (self.folder / "orthanc.json").write_text(json.dumps(settings | self.settings))
        self.environment = {"TCP_NODELAY": "1"}
        return [PROGRAM, "orthanc.json"]

    def is_ready(self):
        return is_listening(self.port) and is_listening(self.dicom_port)

    def rest(self, method, path, **options):
        answer = requests.request(method, f"http://127.0.0.1:{self.port}{path}", timeout=120, **options)
        answer.raise_for_status()
        return answer.json()

    def hold(self, datasets):
        """Returns Orthanc's id of their study."""
        [study_id] = {self.rest("POST", "/instances", data=encoded(dataset))["ParentStudy"] for dataset in datasets}
        return study_id

    def results(self, study_id):
        """The modality of each series that Readroom has added to the study."""
        series = [entry["MainDicomTags"] for entry in self.rest("GET", f"/studies/{study_id}/series")]
        return sorted(tags["Modality"] for tags in series if tags.get("Manufacturer") == "Readroom")

    def job_states(self):
        return {job["State"] for job in self.rest("GET", "/jobs?expand")}
