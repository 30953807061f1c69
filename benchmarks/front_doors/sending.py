"""New studies, sent as a PACS sends them, and their results."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pydicom
from pydicom import Dataset
from pydicom.uid import generate_uid
from sqlalchemy import exists, select

from shared.cases import tables
from shared.cases.database import Database
from shared.cases.jobs import PAUSED, total
from tests.support.programs import program
from tests.support.scans import another_series, save
from tests.support.servers import Pacs
from tests.support.waiting import until

PATIENCE_S = 600
NO_DELAY = {"TCP_NODELAY": "1"}


def new_study(images: list[Dataset], **tags: object) -> list[Dataset]:
    """Returns the images as a new study, which is routine unless the tags say otherwise."""
    return another_series(images, **{"StudyInstanceUID": generate_uid(), "StudyDate": "", **tags})


@contextmanager
def as_folders(*studies: list[Dataset]) -> Iterator[list[Path]]:
    """Yields a temporary folder of files for each study."""
    with tempfile.TemporaryDirectory() as temporary:
        yield [save(study, Path(temporary, str(number)))[0].parent for number, study in enumerate(studies)]


def store(folders: Sequence[Path], port: int, called: str = "READROOM", *, no_delay: bool = True) -> None:
    """Sends the folders all at once, each by its own `storescu` and so over its own association."""
    environment = {name: value for name, value in os.environ.items() if name not in NO_DELAY}
    if no_delay:
        environment |= NO_DELAY
    command = [program("dcmtk", "storescu"), "-aec", called, "--scan-directories", "127.0.0.1", str(port)]
    senders = [subprocess.Popen([*command, folder], env=environment) for folder in folders]
    assert [sender.wait() for sender in senders] == [0] * len(folders)


def send(study: list[Dataset], port: int) -> float:
    """Sends a study, and returns the time at which the transfer ended."""
    with as_folders(study) as folders:
        store(folders, port)
        return time.time()


def seconds_to_picture(study: list[Dataset], port: int, pacs: Pacs) -> float:
    """Sends a study, and returns the seconds from the transfer's end until the PACS has written its picture."""
    sent_at = send(study, port)
    uid = study[0].StudyInstanceUID

    def arrived() -> list[Path]:
        return [path for path in pacs.folder.glob("received/SC*.whole") if _study_of(path) == uid]

    return min(path.stat().st_mtime for path in until(arrived, "the picture", PATIENCE_S)) - sent_at


@cache
def _study_of(path: Path) -> str:
    return str(pydicom.dcmread(path, stop_before_pixels=True).StudyInstanceUID)


def await_idle(database: Database, done: int, stage: str = "reporting") -> None:
    """Waits until the stage has done this many jobs in all, and only paused stages have any left."""
    has_work = exists().where(tables.jobs.c.stage.not_in(PAUSED))
    query = select((total("done") >= done) & ~has_work).where(tables.stages.c.name == stage)

    def is_idle() -> bool:
        with database.reading() as connection:
            return connection.scalar(query)

    until(is_idle, "the queues to empty", PATIENCE_S)
