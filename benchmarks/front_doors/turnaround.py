"""From the last image to the result in the PACS: on a quiet day, after a start, and during a bulk import."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from pydicom import Dataset

from benchmarks.figures import Figures, Table, with_unit
from benchmarks.front_doors.sending import await_idle, new_study, seconds_to_picture, send
from benchmarks.front_doors.systems import serving
from benchmarks.inputs import Inputs
from benchmarks.sizes import thin_sliced
from shared.cases.queues import queues
from shared.stages import STAGES
from tests.support.servers import Pacs
from tests.support.waiting import until

STUDIES = 20
THIN_STUDIES = 2
URGENT_STUDIES = 4
BACKLOG = 5


@contextmanager
def importing(scan: list[Dataset], port: int) -> Iterator[None]:
    """Keeps sending old studies for as long as the context lasts."""
    over = threading.Event()

    def keep_sending() -> None:
        while not over.is_set():
            send(new_study(scan, StudyDate="20200101"), port)

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(keep_sending)
        try:
            yield
        finally:
            over.set()
        sending.result()


def run(inputs: Inputs) -> Figures:
    """Returns the times from the last image to the result in the PACS."""
    scan, thin = inputs.scan, thin_sliced(inputs.scan)
    with Pacs() as pacs, serving(send_to=pacs.start().address) as (server, database):

        def timed(images: list[Dataset], count: int, **tags: object) -> list[float]:
            return [seconds_to_picture(new_study(images, **tags), server.dicom_port, pacs) for _ in range(count)]

        def backlog() -> int:
            return sum(queue.depth for queue in queues(database) if queue.stage in STAGES)

        usual, large = timed(scan, STUDIES), timed(thin, THIN_STUDIES)
        await_idle(database, STUDIES + THIN_STUDIES)
        alone: list[float] = []
        for _ in range(STUDIES):
            alone += timed(scan, 1)
            await_idle(database, STUDIES + THIN_STUDIES + len(alone))
        with importing(scan, server.dicom_port):
            until(lambda: backlog() >= BACKLOG, "a backlog")
            urgent = timed(scan, URGENT_STUDIES, RequestedProcedurePriority="STAT")
            waiting = backlog()
    trials = {
        "Each alone": alone,
        "One after another": usual,
        "The first of them, just after the start": usual[:1],
        f"Of {len(thin)} slices": large,
        "Urgent, during a bulk import": urgent,
    }
    rows = [[name, len(each), *np.percentile(each, [50, 95, 100]).tolist()] for name, each in trials.items()]
    text = f"""
        From the end of a transfer until `storescp` has the picture takes {with_unit(np.percentile(usual, 95), "s")}
        (95th percentile of {STUDIES} scans), including 1 s of waiting for further images. Each is sent once the last
        has its picture; on an idle system it takes {with_unit(np.percentile(alone, 95), "s")}. An urgent study during a
        bulk import, with {waiting} studies waiting, takes {with_unit(np.percentile(urgent, 95), "s")}."""
    columns = ["Studies", "How many", "Median, s", "95th percentile, s", "Longest, s"]
    return Figures(text, {"turnaround": Table(columns, rows)})
