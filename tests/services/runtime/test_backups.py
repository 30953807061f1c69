"""Backing up and restoring, on both set-ups and from one to the other."""

import json
import shutil
import stat
import tarfile
from datetime import timedelta
from pathlib import Path

import pytest
from sqlalchemy import select
from typer.testing import CliRunner

from services.cli.main import app
from services.runtime.backups import making
from services.runtime.backups.making import make_backup
from services.runtime.backups.restoring import restore_backup
from services.runtime.site import Site as Installation
from shared.accounts import users
from shared.accounts.audit import AuditEvent
from shared.cases import deletion, queues, tables
from shared.cases.deletion_plan import OfCase
from shared.cases.listing import list_cases
from shared.errors import InputError
from shared.settings import Settings
from shared.stages import STAGES
from tests.support.results import Site, bleed
from tests.support.servers import Minio, Postgres
from tests.support.tiny import TinySite, tiny_scan

KEPT_TABLES = (tables.studies, tables.images, tables.cases, tables.revisions, tables.deliveries, tables.users)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A finished case, one that is half read, and a user. Its backup is in `backup` beside it."""
    site = Site(tmp_path_factory.mktemp("site"), send_to=["PACS@127.0.0.1:1"])
    site.read(bleed(PatientName="Müller^Zoë"))
    site.read(bleed(), STAGES[:2])
    users.add_user(site.database, "ann", "admin", "a long password")
    site.settings.token_file.write_text("the token\n")
    site.backup = tmp_path_factory.mktemp("backups") / "50% of #1?"
    make_backup(installation(site), site.backup)
    return site


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(making, "PAUSE_S", 0)


def installation(site):
    return Installation(site.settings, site.database)


def restored(backup, folder, **settings):
    restore_backup(backup, Settings(data_dir=folder, **settings))
    return Site(folder, **settings)


def contents(site):
    with site.database.reading() as connection:
        rows = [connection.execute(select(table).order_by(*table.primary_key)).all() for table in KEPT_TABLES]
    return rows, {key: site.store.get(key) for key, _ in site.store.sizes()}


def state_of(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in [folder, *folder.rglob("*")]
    }


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_a_restored_site_goes_on_where_the_backup_was_made_and_leaves_the_backup_alone(original, tmp_path):
    before = state_of(original.backup)
    assert "2 cases" in run("restore", original.backup, "--data-dir", tmp_path / "new").output
    assert {stat.S_IMODE(path.stat().st_mode) for path in [*before, *tmp_path.rglob("*")]} == {0o600, 0o700}
    site = Site(tmp_path / "new")
    assert contents(site) == contents(original)
    assert site.settings.token_file.read_text() == "the token\n"
    assert site.work(STAGES).report["outcome"] == "suspected"
    assert state_of(original.backup) == before


@pytest.mark.parametrize(("days_later", "state"), [(0, "waiting"), (15, "withdrawn")])
def test_a_restore_sends_nothing_again_and_pages_about_nothing_old(tmp_path, days_later, state):
    with TinySite(tmp_path / "site") as tiny:
        tiny.upload(tiny_scan(9, study=1)).finish().upload(tiny_scan(9, study=2)).work()
        manifest = make_backup(installation(tiny.site), tmp_path / "backup")
    aged = manifest.replace(made_at=manifest.made_at - timedelta(days=days_later))
    (tmp_path / "backup/backup.json").write_text(aged.model_dump_json())
    cases = list_cases(restored(tmp_path / "backup", tmp_path / "new").database)
    states = [{each.destination: each.state for each in case.deliveries} for case in cases]
    assert states == [{"archive": "waiting", "hook": state}, {"archive": "sent", "hook": "sent"}]


def test_a_backup_moves_to_postgresql_and_s3_and_back(original, tmp_path):
    with Postgres() as postgres, Minio() as minio:
        postgres.launch(), minio.start(), postgres.wait()
        urls = {"database_url": postgres.url, "store_url": minio.url}
        Site(tmp_path / "distributed", **urls)  # a service has been started on the new database once
        (tmp_path / "distributed/api-token").write_text("a newer token")
        distributed = restored(original.backup, tmp_path / "distributed", **urls)
        assert contents(distributed) == contents(original)
        assert distributed.settings.token_file.read_text() == "a newer token"
        distributed.read(bleed(), ["ingestion"])  # new rows are numbered after the restored ones
        with pytest.raises(InputError, match="never overwritten"):
            restore_backup(original.backup, distributed.settings)
        assert make_backup(installation(distributed), tmp_path / "backup").cases == 3
        assert contents(restored(tmp_path / "backup", tmp_path / "embedded")) == contents(distributed)
        distributed.database.close()


def test_a_releases_data_is_backed_up_as_it_is_and_upgraded_when_it_is_restored(tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "system/released/0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path)
    [data_dir] = [path.parent for path in tmp_path.rglob("readroom.db")]
    assert run("backup", tmp_path / "backup", "--data-dir", data_dir).exit_code == 0
    assert json.loads((tmp_path / "backup/backup.json").read_text())["schema_revision"] <= "0005"
    assert "is whole" in run("restore", tmp_path / "backup", "--check").output
    assert contents(restored(tmp_path / "backup", tmp_path / "new")) == contents(Site(data_dir))


def test_what_is_deleted_or_arrives_during_a_backup_is_wholly_in_it_or_wholly_not(original, tmp_path, monkeypatch):
    site = restored(original.backup, tmp_path / "live")
    doomed = list_cases(site.database)[-1].id
    in_parallel, rounds = making.in_parallel, []

    def interrupted(work, keys, doing):
        rounds.append(keys)
        if len(rounds) == 1:
            images = [key for key in keys if key.startswith("images/")]
            yield from in_parallel(work, images, doing)
            event = AuditEvent(who="ann", via="command", action="Delete")
            deletion.delete(site.database, site.store, OfCase(doomed), event)
            site.read(bleed(), ["ingestion"])
            keys = [key for key in keys if key not in images]
        yield from in_parallel(work, keys, doing)

    monkeypatch.setattr(making, "in_parallel", interrupted)
    assert make_backup(installation(site), tmp_path / "backup").missing == []
    assert [len(keys) for keys in rounds[1:]] == [3]  # only the new study's images
    assert contents(restored(tmp_path / "backup", tmp_path / "again")) == contents(site)
    assert len(list((tmp_path / "backup/store/images").iterdir())) == 2


def test_an_image_that_the_store_has_lost_is_reported_and_the_rest_is_saved(original, tmp_path):
    site = restored(original.backup, tmp_path / "live")
    next(site.settings.store_folder.glob("images/*/*")).unlink()
    result = run("backup", tmp_path / "backup", "--data-dir", tmp_path / "live")
    assert (result.exit_code, "had lost 1 objects" in result.output) == (1, True)
    assert contents(restored(tmp_path / "backup", tmp_path / "again")) == contents(site)


def test_a_backup_that_never_catches_up_with_deletions_fails(original, tmp_path, monkeypatch):
    site = restored(original.backup, tmp_path / "live")
    in_parallel = making.in_parallel

    def after_a_deletion(*arguments):
        event = AuditEvent(who="ann", via="command", action="Delete")
        deletion.delete(site.database, site.store, OfCase(site.case.id), event)
        site.read(bleed()[:1], [])
        return in_parallel(*arguments)

    monkeypatch.setattr(making, "in_parallel", after_a_deletion)
    monkeypatch.setattr(making, "MOST_ROUNDS", 2)
    with pytest.raises(InputError, match="deleted faster"):
        make_backup(installation(site), tmp_path / "backup")
    assert not (tmp_path / "backup").exists()


def name_a_file_outside(backup):
    manifest = json.loads((backup / "backup.json").read_text())
    manifest["files"]["store/../../outside"] = "0"
    (backup / "backup.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda backup: (backup / "backup.json").unlink(), "has no backup.json: the backup is incomplete"),
        (lambda backup: (backup / "backup.json").write_text("{"), "backup.json is damaged"),
        (lambda backup: (backup / "database.sqlite").write_bytes(b""), "database.sqlite has changed"),
        (lambda backup: next(backup.glob("store/images/*/*")).unlink(), "store/images/.* is missing"),
        (lambda backup: next(backup.glob("store/results/*/report.json")).write_text("{}"), "report.json has changed"),
        (name_a_file_outside, "backup.json is damaged"),
        (shutil.rmtree, "is not a folder"),
    ],
)
def test_a_damaged_backup_is_refused_by_name_before_anything_is_written(original, tmp_path, damage, cause):
    damage(shutil.copytree(original.backup, tmp_path / "monday"))
    with pytest.raises(InputError, match=f"monday.*{cause}"):
        restore_backup(tmp_path / "monday", Settings(data_dir=tmp_path / "new"))
    assert not (tmp_path / "new").exists()


def test_nothing_that_is_in_use_is_overwritten(original, tmp_path):
    before = contents(original), state_of(original.backup)
    running = Site(tmp_path)
    queues.check_in(running.database, "a worker", ["ingestion"])
    (tmp_path / "shared store").mkdir()
    (tmp_path / "shared store/image").write_text("another installation's")
    refusals = {
        "never overwritten": original.settings,
        "is running": running.settings,
        "inside the backup": Settings(data_dir=original.backup),
        "not in the backup": Settings(data_dir=tmp_path / "drill", store_url=str(tmp_path / "shared store")),
    }
    for cause, settings in refusals.items():
        with pytest.raises(InputError, match=cause):
            restore_backup(original.backup, settings)
    for cause, folder in {"not empty": original.backup, "inside the": original.settings.store_folder / "a"}.items():
        with pytest.raises(InputError, match=cause):
            make_backup(installation(original), folder)
    assert (contents(original), state_of(original.backup)) == before


def test_a_backup_that_does_not_fit_leaves_nothing(original, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with pytest.raises(InputError, match="The backup needs"):
        make_backup(installation(original), tmp_path / "backup")
    assert list(tmp_path.iterdir()) == []
