"""Writes the data folder that tests/shared/cases/test_troubled_upgrade.py opens: cases caught in mid-course, each
named by its accession number. It must run on the released code, as ../write.py must:

    cd RELEASED_CHECKOUT && PYTHONPATH=. python PATH/TO/write.py ARCHIVE.tar.xz
"""

import shutil
import sys
import tempfile
from pathlib import Path

from shared.cases import actions, jobs, tables
from shared.cases.listing import list_cases, of_studies
from shared.cases.transfers import Transfer
from shared.intake.headers import identify
from shared.phantoms.head_ct import Haematoma, head_series
from shared.stages import STAGES
from tests.support.front_doors import FrontDoors
from tests.support.scans import another_series, encoded
from tests.system.released.write import blank_overviews

DESTINATIONS = [
    {"name": "pacs", "address": "PACS@127.0.0.1:1"},
    {"name": "hook", "kind": "webhook", "url": "http://127.0.0.1:1", "secret": "s" * 16},
]


def scan_of(accession_number):
    return another_series(head_series(Haematoma(), (2.5, 7.5, 12.5), size_px=128), AccessionNumber=accession_number)


def push(doors, scan, stages=STAGES):
    transfer = Transfer(doors.database, doors.store, 0)
    for data in map(encoded, scan):
        transfer.add(identify("pushed", data), data)
    transfer.end()
    if stages:
        doors.work(stages)
    return list_cases(doors.database, of_studies([scan[0].StudyInstanceUID]))[0].id


def half_deliver(doors, case_id):
    """The picture and the alert have left, and a sender that died holds the rest."""
    deliveries = tables.deliveries
    with doors.database.writing() as connection:
        its = connection.execute(deliveries.select().where(deliveries.c.revision_id == f"{case_id}-1")).all()
        sent = [delivery.id for delivery in its if delivery.output in ("overview", "alert")]
        connection.execute(deliveries.update().where(deliveries.c.id.in_(sent)).values(state="sent"))
        connection.execute(tables.jobs.delete().where(tables.jobs.c.subject.in_(sent)))
    for delivery in its:
        jobs.claim(doors.database, "delivery", delivery.id, 12)


def write(folder):
    with FrontDoors(folder, destinations=DESTINATIONS) as doors:
        half_deliver(doors, push(doors, scan_of("half-delivered")))

        push(doors, scan := scan_of("corrected"))
        for image in scan:
            image.PatientID, image.PatientName = "4711", "Okafor^Ben"
        push(doors, scan)

        scan = scan_of("quarantined")
        push(doors, scan + another_series(scan[:1], PatientID="STRAY", PatientName="Stray^Sam"))

        actions.force(doors.database, case_id := push(doors, scan_of("cancelled again")))
        actions.cancel(doors.database, case_id)
        doors.work()

        actions.force(doors.database, push(doors, scan_of("read again")))
        doors.work(["preprocessing"])
        actions.cancel(doors.database, push(doors, scan_of("cancelled unsorted"), []))
        push(doors, scan_of("receiving"), [])
    blank_overviews(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        shutil.make_archive(sys.argv[1].removesuffix(".tar.xz"), "xztar", scratch)
