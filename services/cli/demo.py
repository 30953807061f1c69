"""`readroom demo`: the whole path, from a PACS and back to it, with drawn images."""

import os
import queue
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shared.errors import InputError, naming

if TYPE_CHECKING:
    from pydicom import Dataset

HOST, PACS = "127.0.0.1", "DEMO_PACS"
PATIENCE_S = 120


def demo(out: Annotated[Path, typer.Option(help="Where the results go.")] = Path("demo-output")) -> None:
    """Start Readroom and a stand-in PACS, push drawn images over DICOM, and keep what comes back."""
    from PIL import Image

    from services.reporting.sending import c_store
    from shared.destinations import DicomAddress, DicomDestination
    from shared.phantoms.dental import Dentition, draw_panoramic
    from shared.phantoms.head_ct import Haematoma, head_series

    dentition = Dentition(missing=[36], caries=[46], impacted=[48], broken=[15])
    studies = {
        "head-ct": ("a drawn head CT with a bleed", head_series(Haematoma())),
        "dental": ("a drawn panoramic with four faults", [draw_panoramic(dentition).dataset()]),
    }
    with naming(out):
        for name, (_, images) in studies.items():
            (out / "images" / name).mkdir(parents=True, exist_ok=True)
            for number, image in enumerate(images, 1):
                image.save_as(out / "images" / name / f"{number:02}.dcm", enforce_file_format=True)
    print("Starting Readroom. The first start compiles its kernels, which takes a moment.", flush=True)
    with _pacs() as (pacs_port, received), _readroom(pacs_port, out / "readroom.log") as dicom_port:
        for name, (description, images) in studies.items():
            print(f"\nPushing {description} over DICOM.", flush=True)
            c_store.send(
                DicomDestination(name="Readroom", address=DicomAddress("READROOM", HOST, dicom_port)), PACS, images
            )
            sent = time.monotonic()
            try:
                result = received.get(timeout=PATIENCE_S)
            except queue.Empty:
                raise InputError(f"No result came within {PATIENCE_S} s; see {out / 'readroom.log'}.") from None
            print(f"After {time.monotonic() - sent:.1f} s the PACS received: {result.SeriesDescription}")
            result.save_as(out / f"{name}.dcm", enforce_file_format=True)
            Image.fromarray(result.pixel_array).save(out / f"{name}.png")
            print(f"  Picture  {(out / f'{name}.png').resolve()}\n  DICOM    {(out / f'{name}.dcm').resolve()}")
    print(f"\nThe drawn images are in {(out / 'images').resolve()}, to try `readroom analyze` and `serve` on.")


@contextmanager
def _pacs() -> "Iterator[tuple[int, queue.Queue[Dataset]]]":
    from pydicom.uid import SecondaryCaptureImageStorage
    from pynetdicom import AE, evt

    received: queue.Queue[Dataset] = queue.Queue()

    def keep(event: evt.Event) -> int:
        event.dataset.file_meta = event.file_meta
        received.put(event.dataset)
        return 0

    entity = AE(PACS)
    entity.add_supported_context(SecondaryCaptureImageStorage)
    server = entity.start_server((HOST, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, keep)])
    assert server is not None
    try:
        yield server.server_address[1], received
    finally:
        server.shutdown()


@contextmanager
def _readroom(pacs_port: int, log_path: Path) -> Iterator[int]:
    """`readroom serve` on free ports, apart from any real installation's settings."""
    with socket.create_server((HOST, 0)) as http, socket.create_server((HOST, 0)) as dicom:
        http_port, dicom_port = http.getsockname()[1], dicom.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("READROOM_")}
    with tempfile.TemporaryDirectory() as data_dir, log_path.open("w") as log:
        command = [sys.executable, "-P", "-m", "services.cli", "serve", "--data-dir", data_dir]
        command += [f"--http-port={http_port}", f"--dicom-port={dicom_port}", f"--send-to={PACS}@{HOST}:{pacs_port}"]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log) as server:
            try:
                if not server.stdout or not server.stdout.readline():
                    raise InputError(f"Readroom did not start; see {log_path}.")
                yield dicom_port
            finally:
                server.terminate()
