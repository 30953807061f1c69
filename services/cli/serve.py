"""`readroom serve` and `readroom run`."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from services.cli.options import Config, DataDir, SendTo


class Service(StrEnum):
    """What `readroom run` can run."""

    INGESTION = "ingestion"
    PREPROCESSING = "preprocessing"
    SEGMENTATION = "segmentation"
    CLUSTERING = "clustering"
    CLASSIFICATION = "classification"
    REPORTING = "reporting"
    WORKER = "worker"
    WEB = "web"


Host = Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")]
HttpPort = Annotated[int | None, typer.Option(help="The HTTP port.", show_default="8080")]
DicomPort = Annotated[int | None, typer.Option(help="The DICOM port.", show_default="11112")]
Watch = Annotated[list[Path] | None, typer.Option(help="A folder to read exported files from; repeatable.")]


def serve(
    config: Config = None,
    data_dir: DataDir = None,
    host: Host = None,
    http_port: HttpPort = None,
    dicom_port: DicomPort = None,
    send_to: SendTo = None,
    watch: Watch = None,
) -> None:
    """Run the whole system: DICOM and HTTP in, results to the PACS."""
    from services.runtime.startup import serve_all
    from shared.settings import load_settings

    settings = load_settings(
        config=config,
        data_dir=data_dir,
        host=host,
        http_port=http_port,
        dicom_port=dicom_port,
        send_to=send_to,
        watch=watch,
    )
    serve_all(settings, announce=partial(print, flush=True))


def run(
    service: Service,
    config: Config = None,
    data_dir: DataDir = None,
    host: Host = None,
    http_port: HttpPort = None,
    dicom_port: DicomPort = None,
    send_to: SendTo = None,
    watch: Watch = None,
) -> None:
    """Run one service, against READROOM_BROKER_URL, READROOM_DATABASE_URL and READROOM_STORE_URL.

    `worker` takes the jobs of every stage. The DICOM listener and watched folders come with `ingestion` alone.
    """
    from services.runtime.startup import serve_one
    from shared.settings import load_settings

    settings = load_settings(
        config=config,
        data_dir=data_dir,
        host=host,
        http_port=http_port,
        dicom_port=dicom_port,
        send_to=send_to,
        watch=watch,
    )
    serve_one(service.value, settings, announce=partial(print, flush=True))
