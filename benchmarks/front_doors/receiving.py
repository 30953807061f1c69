"""Images a second over C-STORE, beside Orthanc."""

import copy
import os
import statistics
from collections import defaultdict
from contextlib import ExitStack
from functools import partial

import pydicom
from pydicom import Dataset
from pydicom.data import get_testdata_file
from sqlalchemy import func, select

from benchmarks.figures import Figures, Lead, Limit, ratio, table
from benchmarks.front_doors.sending import as_folders, new_study, store
from benchmarks.front_doors.systems import serving
from benchmarks.inputs import Inputs
from benchmarks.timing import seconds_of
from shared.cases import queues, tables
from tests.support import orthanc

IMAGES, RUNS, SENDERS = 200, 3, 10
ORTHANCS_BEST = {
    "SyncStorageArea": True,
    "MaximumPduLength": 131072,
    "StoreMD5ForAttachments": False,
    "DicomThreadsCount": SENDERS,
    "DicomAlwaysAllowStore": True,
    "LuaScripts": [],
}


def with_scanners_header(image: Dataset) -> Dataset:
    """Most tags of a real header are private ones, which anonymised and drawn images lack."""
    scanned = pydicom.dcmread(get_testdata_file("CT_small.dcm"))
    scanned.set_pixel_data(image.pixel_array, "MONOCHROME2", image.BitsStored)
    return scanned


def rates(receivers: dict[str, int], image: Dataset, senders: int, no_delay: bool) -> dict[str, float]:
    """By AE title. The receivers take turns on the same files."""
    taken = defaultdict(list)
    for _ in range(RUNS if senders == 1 else 1):
        studies = [new_study([copy.deepcopy(image) for _ in range(IMAGES)]) for _ in range(senders)]
        with as_folders(*studies) as folders:
            for title, port in receivers.items():
                os.sync()
                taken[title].append(seconds_of(partial(store, folders, port, title, no_delay=no_delay)))
    return {title: senders * IMAGES / statistics.median(seconds) for title, seconds in taken.items()}


def run(inputs: Inputs) -> Figures:
    plain = inputs.scan[len(inputs.scan) // 2]
    scanned = with_scanners_header(plain)
    trials = {
        "One sender, `TCP_NODELAY=1`": (plain, 1, True),
        "One sender, DCMTK's defaults": (plain, 1, False),
        f"One sender, `TCP_NODELAY=1`, a scanner's header of {len(scanned)} tags": (scanned, 1, True),
        f"{SENDERS} senders, `TCP_NODELAY=1`": (plain, SENDERS, True),
    }
    with serving() as (readroom, database), ExitStack() as stack:
        queues.pause(database, "ingestion")
        peer = orthanc.PROGRAM and stack.enter_context(orthanc.Orthanc(**ORTHANCS_BEST)).start()
        receivers = {"READROOM": readroom.dicom_port} | ({"ORTHANC": peer.dicom_port} if peer else {})
        found = [rates(receivers, *trial) for trial in trials.values()]
        sent = IMAGES * (RUNS * (len(trials) - 1) + SENDERS)
        with database.reading() as connection:
            assert connection.scalar(select(func.count()).select_from(tables.images)) == sent
        assert not peer or peer.rest("GET", "/statistics")["CountInstances"] == sent
        name = f"Orthanc {peer.rest('GET', '/system')['Version']}" if peer else "Orthanc"
    pairs = [(each["READROOM"], each.get("ORTHANC")) for each in found]
    method = f"""
        DCMTK's `storescu` sends {IMAGES} uncompressed CT slices of {plain.Columns} x {plain.Rows} over one association,
        to each receiver in turn: medians of {RUNS} runs, and one run of {SENDERS} such senders at once. `readroom
        serve` has its reading paused, since Orthanc reads nothing. Orthanc has synchronous writes, its largest PDU,
        `TCP_NODELAY`, and no checksums. Before it answers, Orthanc syncs the file. Readroom syncs the file, its folder
        and the database, and takes the file's SHA-256."""
    rows = [[trial, ours, theirs, ratio(ours, theirs)] for trial, (ours, theirs) in zip(trials, pairs, strict=True)]
    leads = [
        Lead(f"C-STORE, {how}", ours, "images/s", name, theirs, times=2, more_is_better=True)
        for how, (ours, theirs) in zip(("`TCP_NODELAY=1`", "DCMTK's defaults"), pairs, strict=False)
    ]
    growth = Limit(f"{SENDERS} senders' time against one's", SENDERS * pairs[0][0] / pairs[-1][0], "times", SENDERS)
    return Figures([method, table(["Images a second", "Readroom", name, "Ratio"], rows)], [*leads, growth])
