"""The demonstration: drawn images go from a stand-in PACS to a temporary Readroom, and the results come back."""

import json
import os
import queue
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage
from pynetdicom import AE, evt

from services.reporting.sending import c_store
from shared.destinations import DicomAddress, DicomDestination
from shared.errors import InputError, naming
from shared.phantoms.dental import Dentition, draw_panoramic
from shared.phantoms.head_ct import Haematoma, head_series

LOOPBACK = "127.0.0.1"
PACS_AE_TITLE = "DEMO_PACS"
RESULT_TIMEOUT_S = 120


def run_demo(out: Path, say: Callable[[str], None]) -> None:
    """Runs the demonstration, writes its images and results under `out`, and passes each step's message to `say`."""
    dentition = Dentition(missing=[36], caries=[46], impacted=[48], broken=[15])
    studies = {
        "head-ct": ("a drawn head CT with a bleed", head_series(Haematoma())),
        "dental": ("a drawn panoramic with four faults", [draw_panoramic(dentition).dataset()]),
    }
    image_folder = out / "images"
    log_path = out / "readroom.log"
    with naming(out):
        for name, (_, images) in studies.items():
            _save_series(images, image_folder / name)
    say("Starting Readroom. The first start compiles its kernels, which takes a moment.")
    with _stand_in_pacs() as (pacs_port, received), _temporary_readroom(pacs_port, log_path) as readroom:
        for name, (description, images) in studies.items():
            say(f"\nPushing {description} over DICOM.")
            c_store.send(readroom, PACS_AE_TITLE, images)
            sent_at = time.monotonic()
            try:
                result = received.get(timeout=RESULT_TIMEOUT_S)
            except queue.Empty:
                raise InputError(f"No result came within {RESULT_TIMEOUT_S} s; see {log_path}.") from None
            say(f"After {time.monotonic() - sent_at:.1f} s the PACS received: {result.SeriesDescription}")
            dicom_path = out / f"{name}.dcm"
            picture_path = out / f"{name}.png"
            result.save_as(dicom_path, enforce_file_format=True)
            Image.fromarray(result.pixel_array).save(picture_path)
            say(f"  Picture  {picture_path.resolve()}\n  DICOM    {dicom_path.resolve()}")
    say(f"\nThe drawn images are in {image_folder.resolve()}, to try `readroom analyze` and `serve` on.")


def _save_series(images: list[Dataset], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images, 1):
        image.save_as(folder / f"{number:02}.dcm", enforce_file_format=True)


@contextmanager
def _stand_in_pacs() -> Iterator[tuple[int, queue.Queue[Dataset]]]:
    """Runs a DICOM receiver, and yields its port and the queue of what it receives."""
    received: queue.Queue[Dataset] = queue.Queue()

    def keep(event: evt.Event) -> int:
        event.dataset.file_meta = event.file_meta
        received.put(event.dataset)
        return 0  # success

    entity = AE(PACS_AE_TITLE)
    entity.add_supported_context(SecondaryCaptureImageStorage)
    server = entity.start_server((LOOPBACK, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, keep)])
    assert server is not None
    try:
        yield server.server_address[1], received
    finally:
        server.shutdown()


@contextmanager
def _temporary_readroom(pacs_port: int, log_path: Path) -> Iterator[DicomDestination]:
    """Runs `readroom serve` on free ports, without any real installation's settings, and yields its listener."""
    with socket.create_server((LOOPBACK, 0)) as http, socket.create_server((LOOPBACK, 0)) as dicom:
        http_port = http.getsockname()[1]
        dicom_port = dicom.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("READROOM_")}
    with tempfile.TemporaryDirectory() as data_dir, log_path.open("w") as log:
        command = [sys.executable, "-P", "-m", "services.cli", "serve", "--data-dir", data_dir]
        command += [f"--http-port={http_port}", f"--dicom-port={dicom_port}"]
        pacs = {"name": "pacs", "address": f"{PACS_AE_TITLE}@{LOOPBACK}:{pacs_port}", "send": ["overview"]}
        environment["READROOM_DESTINATIONS"] = json.dumps([pacs])
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log) as server:
            try:
                if not server.stdout or not server.stdout.readline():  # the banner's first line
                    raise InputError(f"Readroom did not start; see {log_path}.")
                yield DicomDestination(name="Readroom", address=DicomAddress("READROOM", LOOPBACK, dicom_port))
            finally:
                server.terminate()
