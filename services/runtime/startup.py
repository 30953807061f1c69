"""Starting the processes of `readroom serve` and `readroom run`: the checks before, and the banner after."""

import time
from collections.abc import Callable, Collection
from functools import partial

from services.runtime import roles
from services.runtime.supervisor import Role, supervise
from services.runtime.watching import watcher
from shared.cases.database import Database
from shared.cases.database_faults import drivers_words
from shared.errors import InputError, MisconfiguredError, UnavailableError
from shared.logs import configure_logging, log
from shared.settings import Settings
from shared.stages import STAGES

DATABASE_RETRY_S = 1
ALL_INTERFACES = ("0.0.0.0", "::")


def serve_all(settings: Settings, announce: Callable[[str], None]) -> None:
    """Runs the listener, a worker for every stage and the web server until stopped.

    `announce` is given the banner once they are all ready.
    """
    first: dict[str, Role] = {"listener": roles.listener, "worker": partial(roles.worker, list(STAGES))}
    if settings.watch:
        first["watcher"] = watcher
    # The web process comes last, so that /healthz answers only once a study would be read.
    _start([first, {"web": roles.web}], settings, announce)


def serve_one(service: str, settings: Settings, announce: Callable[[str], None]) -> None:
    """Runs one service of a distributed installation until stopped: a stage, `worker` for every stage, or `web`."""
    if settings.embedded or not settings.database_url or not settings.store_url:
        raise InputError(
            "`run` needs READROOM_BROKER_URL (Redis), READROOM_DATABASE_URL and READROOM_STORE_URL, the same for "
            "every service. `readroom serve` runs everything without them."
        )
    processes: dict[str, Role] = {}
    if service == "web":
        processes["web"] = roles.web
    else:
        stages = list(STAGES) if service == "worker" else [service]
        processes["worker"] = partial(roles.worker, stages)
    if service == "ingestion":
        processes["listener"] = roles.listener
    if service == "ingestion" and settings.watch:
        processes["watcher"] = watcher
    _start([processes], settings, announce)


def _start(waves: list[dict[str, Role]], settings: Settings, announce: Callable[[str], None]) -> None:
    configure_logging()
    names = {name for wave in waves for name in wave}
    _prepare_database(settings)
    if "worker" in names and not settings.embedded:
        _check_broker(settings)
    supervise(waves, settings, lambda: announce(_banner(settings, names)))


def _banner(settings: Settings, processes: Collection[str]) -> str:
    """Returns the text that says where the processes listen, and where results go."""
    lines = ["Readroom is ready."]
    if "listener" in processes:
        lines.append(f"  DICOM    {settings.ae_title}@{settings.host}:{settings.dicom_port}")
    if "watcher" in processes:
        lines += [f"  Folder   {folder}" for folder in settings.watch]
    if "web" in processes:
        token_place = "READROOM_API_TOKEN" if settings.given_token else settings.token_file
        url = _web_url(settings)
        lines.append(f"  Browser  {url}")
        lines.append(f"  HTTP     {url}/api/v1/cases (token in {token_place})")
    remark = " (silent mode: nothing is sent)" if settings.silent else ""
    lines += [f"  Results  {name}{remark}" for name in settings.all_destinations]
    return "\n".join(lines)


def _web_url(settings: Settings) -> str:
    host = settings.host
    if host in ALL_INTERFACES:
        host = settings.https_names[0] if settings.https_names else "localhost"
    if ":" in host:  # IPv6
        host = f"[{host}]"
    scheme = "https" if settings.speaks_https else "http"
    return f"{scheme}://{host}:{settings.http_port}"


def _prepare_database(settings: Settings) -> None:
    """Makes or migrates the database, and waits for its server if that is down."""
    database = Database(settings.database)
    if not settings.database_url:
        try:
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"The data folder {settings.data_dir} cannot be made: {error.strerror}") from None
    while True:
        try:
            database.migrate()
            database.close()
            return
        except MisconfiguredError:
            raise
        except UnavailableError as error:
            if not settings.database_url:
                raise InputError(f"The database in {settings.data_dir} cannot be opened or written.") from error
            log.warning("waiting for the database at READROOM_DATABASE_URL", cause=drivers_words(error))
            time.sleep(DATABASE_RETRY_S)


def _check_broker(settings: Settings) -> None:
    """Raises if Redis refuses the credentials: Celery would wait for it without a word, as for one that is down."""
    from shared.queue.broker import reach_broker

    try:
        reach_broker(settings)
    except MisconfiguredError:
        raise
    except UnavailableError as error:
        log.warning("waiting for the broker at READROOM_BROKER_URL", cause=str(error))
