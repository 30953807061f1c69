"""`readroom serve` and `readroom run`."""

import time
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from services.cli.options import Config, DataDir, SendTo
from shared.errors import InputError, MisconfiguredError, UnavailableError

if TYPE_CHECKING:
    from services.runtime.supervisor import Role
    from shared.settings import Settings


class Service(StrEnum):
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


def serve(
    config: Config = None,
    data_dir: DataDir = None,
    host: Host = None,
    http_port: HttpPort = None,
    dicom_port: DicomPort = None,
    send_to: SendTo = None,
) -> None:
    """Run the whole system: DICOM and HTTP in, results to the PACS."""
    from services.runtime import roles
    from shared.settings import load_settings
    from shared.stages import STAGES

    settings = load_settings(
        config=config, data_dir=data_dir, host=host, http_port=http_port, dicom_port=dicom_port, send_to=send_to
    )
    # The web process comes last, so that /healthz answers only once a study would be read.
    _start([{"listener": roles.listener, "worker": partial(roles.worker, list(STAGES))}, {"web": roles.web}], settings)


def run(
    service: Service,
    config: Config = None,
    data_dir: DataDir = None,
    host: Host = None,
    http_port: HttpPort = None,
    dicom_port: DicomPort = None,
    send_to: SendTo = None,
) -> None:
    """Run one service, against READROOM_BROKER_URL, READROOM_DATABASE_URL and READROOM_STORE_URL.

    `worker` takes the jobs of every stage. The DICOM listener comes with `ingestion` alone.
    """
    from services.runtime import roles
    from shared.settings import load_settings
    from shared.stages import STAGES

    settings = load_settings(
        config=config, data_dir=data_dir, host=host, http_port=http_port, dicom_port=dicom_port, send_to=send_to
    )
    if settings.embedded or not settings.database_url or not settings.store_url:
        raise InputError(
            "`run` needs READROOM_BROKER_URL (Redis), READROOM_DATABASE_URL and READROOM_STORE_URL, the same for "
            "every service. `readroom serve` runs everything without them."
        )
    stages = list(STAGES) if service == "worker" else [service.value]
    wave: dict[str, Role] = {"web": roles.web} if service == "web" else {"worker": partial(roles.worker, stages)}
    _start([wave | {"listener": roles.listener} if service == "ingestion" else wave], settings)


def _start(waves: "list[dict[str, Role]]", settings: "Settings") -> None:
    from services.runtime.supervisor import supervise
    from shared.logs import configure_logging

    configure_logging()
    names = {name for wave in waves for name in wave}
    _prepare_database(settings)
    if "worker" in names and not settings.embedded:
        _check_broker(settings)

    def announce() -> None:
        lines = ["Readroom is ready."]
        if "listener" in names:
            lines.append(f"  DICOM    {settings.ae_title}@{settings.host}:{settings.dicom_port}")
        if "web" in names:
            token = "READROOM_API_TOKEN" if settings.given_token else settings.token_file
            host = [*settings.https_names, "localhost"][0] if settings.host in ("0.0.0.0", "::") else settings.host
            url = f"http{'s' * settings.speaks_https}://{f'[{host}]' if ':' in host else host}:{settings.http_port}"
            lines.append(f"  Browser  {url}")
            lines.append(f"  HTTP     {url}/api/v1/cases (token in {token})")
        lines += [
            f"  Results  {name}" + " (silent mode: nothing is sent)" * settings.silent
            for name in settings.all_destinations
        ]
        print("\n".join(lines), flush=True)

    supervise(waves, settings, announce)


def _prepare_database(settings: "Settings") -> None:
    from shared.cases.database import Database
    from shared.cases.database_faults import drivers_words
    from shared.logs import log

    database = Database(settings.database)
    if not settings.database_url:
        try:
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"The data folder {settings.data_dir} cannot be made: {error.strerror}") from None
    while True:
        try:
            database.migrate()
            return database.close()
        except MisconfiguredError:
            raise
        except UnavailableError as error:
            if not settings.database_url:
                raise InputError(f"The database in {settings.data_dir} cannot be opened or written.") from error
            log.warning("waiting for the database at READROOM_DATABASE_URL", cause=drivers_words(error))
            time.sleep(1)


def _check_broker(settings: "Settings") -> None:
    """A worker waits for a Redis that is down, but Celery would wait as long, without a word, for one that refuses."""
    from shared.logs import log
    from shared.queue.broker import reach_broker

    try:
        reach_broker(settings)
    except MisconfiguredError:
        raise
    except UnavailableError as error:
        log.warning("waiting for the broker at READROOM_BROKER_URL", cause=str(error))
