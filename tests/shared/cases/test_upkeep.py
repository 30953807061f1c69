"""Backup, restore and upgrade, by the steps in docs/operating.md."""

import shutil
import subprocess
import sys

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import text

from shared.cases.database import MIGRATIONS, Database
from shared.cases.listing import list_cases
from shared.cases.queues import QUEUES, queues
from shared.errors import InputError
from shared.stages import STAGES
from tests.support.due_jobs import due_jobs
from tests.support.programs import program
from tests.support.results import Site
from tests.support.scans import head

MIGRATE = """
import sys, alembic.command
from shared.cases.database import Database
database = Database(sys.argv[1])
print(flush=True)
input()
database.migrate()
"""


def copy_database(source, target):
    if source.startswith("sqlite"):
        backup = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).backup(sqlite3.connect(sys.argv[2]))"
        subprocess.run([sys.executable, "-c", backup, source[10:], target[10:]], check=True)
    else:
        dump = subprocess.check_output([program("postgresql", "pg_dump"), "--format", "custom", source])
        subprocess.run([program("postgresql", "pg_restore"), "--dbname", target], input=dump, check=True)


def test_a_backup_made_in_mid_work_restores_and_the_work_goes_on(tmp_path, new_database):
    live, copy = Site(tmp_path / "live", database_url=new_database()), new_database()
    finished = live.read(head(heights_mm=(5, 10)))
    live.read(head(heights_mm=(5, 10)), STAGES[:3])
    copy_database(live.settings.database, copy)
    moved_on = live.work(STAGES)  # which clears the records that the copy still names
    shutil.copytree(tmp_path / "live/objects", tmp_path / "restored/objects")

    restored = Site(tmp_path / "restored", database_url=copy)
    restored.work(STAGES)
    assert restored.work(STAGES).report["findings"] == moved_on.report["findings"]
    assert list_cases(restored.database)[1] == finished
    assert restored.store.get(f"results/{finished.id}-1/overview.png").startswith(b"\x89PNG")


def test_services_that_start_together_upgrade_an_old_database_once(new_database):
    url = new_database()
    database = Database(url)
    with database.writing() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, "0001")
        connection.execute(text("INSERT INTO jobs (stage, subject, due_at, attempts) VALUES ('ingestion', 'a', 1, 0)"))

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    services = [subprocess.Popen([sys.executable, "-c", MIGRATE, url], **pipes) for _ in range(3)]
    for service in services:
        service.stdout.readline()
    for service in services:
        service.stdin.write(b"\n")
        service.stdin.close()
    assert [service.wait(120) for service in services] == [0, 0, 0]
    assert [job.subject for job in due_jobs(database, list(STAGES))] == ["a"]
    assert [queue.depth for queue in queues(database)] == [1] + [0] * (len(QUEUES) - 1)

    with database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer Readroom"):
        database.migrate()
