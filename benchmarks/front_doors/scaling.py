"""Studies an hour with two single-threaded workers, against one."""

from benchmarks.figures import Figures, Lead
from benchmarks.front_doors.sending import await_idle, new_study, send
from benchmarks.front_doors.systems import Stores
from benchmarks.inputs import Inputs
from benchmarks.timing import seconds_of
from shared.cases import queues

STUDIES = 16


def run(inputs: Inputs) -> Figures:
    per_hour = []
    with Stores() as stores:
        [listener] = stores.run("ingestion")
        for workers in (1, 2):
            queues.pause(stores.database, "preprocessing")
            for _ in range(STUDIES):
                send(new_study(inputs.scan), listener.dicom_port)
            stores.run("worker")
            await_idle(stores.database, workers * STUDIES, "ingestion")
            queues.resume(stores.database, "preprocessing")
            per_hour.append(3600 * STUDIES / seconds_of(await_idle, stores.database, workers * STUDIES))
    method = f"""
        Each worker is `readroom run worker` with `threads = 1`. Redis, PostgreSQL, MinIO, the ingestion service and
        the PACS share their cores. {STUDIES} copies of {inputs.scan_name} wait in a paused queue, and the time runs
        from its resumption until the last result is delivered. One worker reads {per_hour[0]:,.0f} studies an hour,
        and two read {per_hour[1]:,.0f}."""
    one, two = per_hour
    return Figures([method], [Lead("Two workers", two, "studies/h", "One", one, times=1.7, more_is_better=True)])
