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

from benchmarks.figures import Figures, Table, format_cell, ratio
from benchmarks.front_doors.sending import as_folders, new_study, store
from benchmarks.front_doors.systems import serving
from benchmarks.inputs import Inputs
from benchmarks.timing import seconds_of
from shared.cases import queues, tables
from tests.support import orthanc

IMAGES = 150
RUNS = 3
SENDERS = 8
PDU_BYTES = (16_384, 131_072)  # Orthanc's default, and its largest. Each is the quicker for some senders.
ORTHANCS_BEST = {
    "SyncStorageArea": True,
    "StoreMD5ForAttachments": False,
    "DicomThreadsCount": SENDERS,
    "DicomAlwaysAllowStore": True,
    "LuaScripts": [],
}


def with_scanners_header(image: Dataset) -> Dataset:
    """Returns the pixels under a real header. Most of its tags are private, which anonymised images lack."""
    scanned = pydicom.dcmread(get_testdata_file("CT_small.dcm"))
    scanned.set_pixel_data(image.pixel_array, "MONOCHROME2", image.BitsStored)
    return scanned


def rates(receivers: list[tuple[int, str]], image: Dataset, senders: int, no_delay: bool) -> list[float]:
    """Returns each receiver's images a second. A receiver is a port and an AE title; all get the same files."""
    taken = defaultdict(list)
    for _ in range(RUNS if senders == 1 else 1):
        studies = [new_study([copy.deepcopy(image) for _ in range(IMAGES)]) for _ in range(senders)]
        with as_folders(*studies) as folders:
            for receiver in receivers:
                os.sync()
                taken[receiver].append(seconds_of(partial(store, folders, *receiver, no_delay=no_delay)))
    return [senders * IMAGES / statistics.median(taken[receiver]) for receiver in receivers]


def run(inputs: Inputs) -> Figures:
    """Returns Readroom's and Orthanc's rates for each kind of sender."""
    plain = inputs.scan[len(inputs.scan) // 2]
    scanned = with_scanners_header(plain)
    trials = {
        "One sender, TCP_NODELAY=1": (plain, 1, True),
        "One sender, DCMTK's defaults": (plain, 1, False),
        f"One sender, TCP_NODELAY=1, a scanner's header of {len(scanned)} tags": (scanned, 1, True),
        f"{SENDERS} senders, TCP_NODELAY=1": (plain, SENDERS, True),
    }
    with serving() as (readroom, database), ExitStack() as stack:
        queues.pause(database, "ingestion")
        peers = [
            stack.enter_context(orthanc.Orthanc(MaximumPduLength=length, **ORTHANCS_BEST)).start()
            for length in (PDU_BYTES if orthanc.PROGRAM else ())
        ]
        receivers = [(readroom.dicom_port, "READROOM"), *((peer.dicom_port, "ORTHANC") for peer in peers)]
        found = [rates(receivers, *trial) for trial in trials.values()]
        sent = IMAGES * (RUNS * (len(trials) - 1) + SENDERS)
        with database.reading() as connection:
            assert connection.scalar(select(func.count()).select_from(tables.images)) == sent
        assert all(peer.rest("GET", "/statistics")["CountInstances"] == sent for peer in peers)
        name = "Orthanc"
        if peers:
            name += " " + peers[0].rest("GET", "/system")["Version"]
    pairs = [(ours, max(theirs, default=None)) for ours, *theirs in found]
    text = f"""
        Images a second, Readroom against {name}: {_against(*pairs[1])} with DCMTK's defaults, {_against(*pairs[0])}
        with `TCP_NODELAY`, and {_against(*pairs[-1])} from {SENDERS} senders. `storescu` sends {IMAGES} uncompressed
        slices (median of {RUNS}; one run of {SENDERS} senders), with reading paused. Orthanc has the better of two PDU
        sizes and syncs each file; Readroom also syncs the folder and the database, and takes a checksum."""
    rows = [[trial, ours, theirs, ratio(ours, theirs)] for trial, (ours, theirs) in zip(trials, pairs, strict=True)]
    return Figures(text, {"receiving": Table(["Images a second", "Readroom", name, "Ratio"], rows)})


def _against(ours: float, theirs: float | None) -> str:
    return f"{format_cell(ours)} to {format_cell(theirs)}"
