"""Small and large scans through each front door of `readroom serve`."""

import time

import numpy as np
from pydicom import Dataset
from urllib3 import encode_multipart_formdata

from benchmarks.figures import Figures, Table, with_unit
from benchmarks.front_doors.sending import PATIENCE_S, as_folders, new_study, store
from benchmarks.front_doors.systems import serving
from benchmarks.inputs import Inputs
from benchmarks.sizes import thin_sliced
from benchmarks.timing import seconds_of
from tests.support.readroom import TOKEN, Readroom
from tests.support.scans import encoded

RUNS = 3
STOW = 'multipart/related; type="application/dicom"'


def post(server: Readroom, path: str, study: list[Dataset], kind: str) -> tuple[float, dict]:
    """Posts a study, and returns the seconds that it took and the answer."""
    parts = [("file", (f"{at}.dcm", encoded(image), "application/dicom")) for at, image in enumerate(study)]
    body, form = encode_multipart_formdata(parts)
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": form.replace("multipart/form-data", kind)}
    started = time.perf_counter()
    answer = server.http("POST", path, data=body, headers=headers)
    assert answer.status_code == 200, answer.text
    return time.perf_counter() - started, answer.json()


def upload(server: Readroom, scan: list[Dataset]) -> tuple[float, float]:
    """Returns the seconds from the request to the report, and how many of them the stages took."""
    seconds, answer = post(server, f"/api/v1/cases?wait={PATIENCE_S}", new_study(scan), "multipart/form-data")
    [case] = answer["cases"]
    assert case["report"]["score"] is not None, case["report"]["summary"]
    return seconds, sum(case["report"]["timings"].values())


def c_store(server: Readroom, scan: list[Dataset]) -> float:
    """Returns the seconds until every image of a scan is acknowledged."""
    with as_folders(new_study(scan)) as folders:
        return seconds_of(store, folders, server.dicom_port)


def run(inputs: Inputs) -> Figures:
    """Returns the time of each front door, for three sizes of scan."""
    scans = [[inputs.scan[len(inputs.scan) // 2]], inputs.scan, thin_sliced(inputs.scan)]
    with serving() as (server, _):
        read = [np.median([upload(server, scan) for _ in range(RUNS)], axis=0) for scan in scans]
        server.http("POST", "/api/v1/queues/ingestion/pause").raise_for_status()

        def transfers(scan: list[Dataset]) -> tuple[float, float]:
            return post(server, "/dicom-web/studies", new_study(scan), STOW)[0], c_store(server, scan)

        stored = [np.median([transfers(scan) for _ in range(RUNS)], axis=0) for scan in scans]
    seconds = np.hstack([read, stored])
    text = f"""
        An upload of {len(inputs.scan)} slices has its report in {with_unit(seconds[1, 0], "s")} (median of {RUNS}).
        STOW-RS and C-STORE are timed to the last acknowledgement, with reading paused."""
    columns = ["Slices", "Upload and read, s", "Of which the stages, s", "STOW-RS, s", "C-STORE, s"]
    rows = [[len(scan), *row] for scan, row in zip(scans, seconds.tolist(), strict=True)]
    return Figures(text, {"uploading": Table(columns, rows)})
