"""The full fault runs, with the default leases and timers. Each prints Markdown, and exits with 1 if it fails."""

import json
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import typer

from benchmarks.faults import kinds
from benchmarks.faults.trial import Trial, small_study
from benchmarks.front_doors.systems import resident_mb
from shared.cases.database import Database
from shared.cases.queues import queues
from tests.support.distributed import Distributed
from tests.support.readroom import Readroom
from tests.support.receivers import http_receiver
from tests.support.servers import Pacs

RESUME_WITHIN_S = 30
FAULT_S = 5
SMALL_DISK_BYTES = 2 * 1024**3

Faults = Annotated[int | None, typer.Option(min=1, help="Stop after this many.", show_default="all")]

app = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False)


@app.command()
def distributed(studies: int = 200, seed: int = 1, faults: Faults = None) -> None:
    """Each service is killed, each store restarted, the PACS taken away, and one study kills its worker."""
    with Pacs() as pacs, http_receiver() as pager, Distributed(pacs.start(), **_paging(pager)) as site:
        _run(Trial(site.start(), seed, pager=pager), list(kinds.of_distributed(site).items()), studies, faults)


@app.command()
def embedded(
    small_disk: Annotated[Path, typer.Argument(help="A file system of 2 GB, which is filled up.")],
    studies: int = 200,
    seed: int = 1,
    faults: Faults = None,
) -> None:
    """`readroom serve` is killed eight times, and its disk is full twice."""
    if shutil.disk_usage(small_disk).total > SMALL_DISK_BYTES:
        raise typer.BadParameter("That disk is too large to fill. Mount a small tmpfs.")
    with (
        tempfile.TemporaryDirectory(dir=small_disk) as folder,
        http_receiver() as pager,
        _serving(Path(folder), **_paging(pager)) as site,
    ):
        kills, full = [("SIGKILL", kinds.killed([site.listener]))], [("disk full", kinds.disk_full(Path(folder)))]
        _run(Trial(site, seed, pager=pager), 8 * kills + 2 * full, studies, faults)


@app.command()
def memory(studies: int = 1000, seed: int = 1) -> None:
    """The resident memory of all of `readroom serve`'s processes, as cases go by."""
    # Three slices without a bleed are inconclusive, and would wait 30 s for more.
    with tempfile.TemporaryDirectory() as folder, _serving(Path(folder), hold_s=2) as site:
        trial = Trial(site, seed, draw=small_study)
        print("| Cases | Resident MB |\n|---|---|")
        for _ in range(10):
            trial.await_delivery([trial.send(trial.new_study()) for _ in range(studies // 10)])
            site.listener.http("GET", "/api/v1/cases").raise_for_status()
            print(f"| {len(trial.kinds)} | {resident_mb(site.listener):.0f} |", flush=True)
        _conclude(trial, [])


def _paging(pager):
    return {"destinations": json.dumps([{"name": "pager", "kind": "webhook", "url": pager.url, "secret": "s" * 16}])}


@contextmanager
def _serving(folder, **settings):
    with Pacs() as pacs, Readroom("serve", data_dir=folder, send_to=pacs.address, threads=1, **settings) as readroom:
        database = Database(f"sqlite:///{folder}/readroom.db")
        yield SimpleNamespace(pacs=pacs.start(), listener=readroom.start(), database=database)
        database.close()


def _run(trial, faults, studies, most_faults):
    trial.random.shuffle(faults)
    faults = faults[:most_faults]
    print("| Fault | Studies | Resumed, s | Cleared, s |\n|---|---|---|---|")
    rounds = []
    for at, (name, fault) in enumerate(faults):
        done = trial.round(name, [fault], len(range(at, studies, len(faults))), FAULT_S)
        print(f"| {name} | {done.studies} | {done.resumed_s:.0f} | {done.cleared_s:.0f} |", flush=True)
        rounds.append(done)
    _conclude(trial, rounds)


def _conclude(trial, rounds):
    verdicts = trial.verdicts()
    failed = {queue.stage: queue.failed for queue in queues(trial.site.database) if queue.failed}
    print(f"\nStudies: {dict(verdicts)}\nRefused transfers: {trial.refusals}\nFailed attempts: {failed}")
    if any("WRONG" in verdict for verdict in verdicts) or any(done.resumed_s > RESUME_WITHIN_S for done in rounds):
        raise typer.Exit(1)


app()
