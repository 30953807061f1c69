"""Studies an hour with two single-threaded workers, against one."""

import os

from pydicom import Dataset

from benchmarks.figures import Figures, Table
from benchmarks.front_doors.sending import await_idle, new_study, send
from benchmarks.front_doors.systems import Stores, confine
from benchmarks.inputs import Inputs
from benchmarks.timing import seconds_of
from shared.cases import queues
from shared.cases.listing import count_cases
from tests.support.readroom import Readroom

WITHOUT_SLICES = ("overview", "segmentation", "measurements")
STUDIES_PER_WORKER = 10  # studies a worker, so that a run's start and end weigh the same with one and with two


def studies_an_hour(stores: Stores, listener: Readroom, scan: list[Dataset], studies: int) -> float:
    """Returns the rate at which the running workers clear a backlog of this many studies."""
    total = count_cases(stores.database) + studies
    queues.pause(stores.database, "preprocessing")
    for _ in range(studies):
        send(new_study(scan), listener.dicom_port)
    await_idle(stores.database, total, "ingestion")
    queues.resume(stores.database, "preprocessing")
    return 3600 * studies / seconds_of(await_idle, stores.database, total)


def run(inputs: Inputs) -> Figures:
    """Returns the rates of one worker and of two."""
    cores = sorted(os.sched_getaffinity(0))
    with Stores() as stores:
        listener, first = stores.run("ingestion", "worker")
        unconfined = studies_an_hour(stores, listener, inputs.scan, STUDIES_PER_WORKER)
        confine(first, cores[0])
        one = studies_an_hour(stores, listener, inputs.scan, STUDIES_PER_WORKER)
        confine(stores.run("worker")[0], cores[-1])
        two = studies_an_hour(stores, listener, inputs.scan, 2 * STUDIES_PER_WORKER)
    with Stores() as stores:
        listener, only = stores.run("ingestion", "worker", outputs=WITHOUT_SLICES)
        confine(only, cores[0])
        lighter = studies_an_hour(stores, listener, inputs.scan, STUDIES_PER_WORKER)
    text = f"""
        One worker reads and delivers {one:,.0f} bleeding scans an hour ({lighter:,.0f} without `slices`), and two
        {two:,.0f}. Each is confined to one core and has {STUDIES_PER_WORKER} scans waiting; the stores and the PACS
        share the machine. The time includes `slices`, which wait until the backlog's other objects are sent."""
    rates = {"One": one, "Two": two, "One, not confined": unconfined, "One, without slices": lighter}
    return Figures(text, {"scaling": Table(["Workers", "Studies an hour"], list(rates.items()))})
