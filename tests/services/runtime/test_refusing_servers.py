"""A database or broker that will never work is named at the start, by `doctor`, and by the other commands."""

import os
from types import SimpleNamespace

import psutil
import psycopg
import pytest
import trustme
from typer.testing import CliRunner

from services.cli.main import app
from services.runtime import supervisor
from services.runtime.doctor import checks
from shared import logs
from shared.cases.database import Database
from shared.errors import InputError, MisconfiguredError
from shared.queue.broker import Broker
from shared.settings import Settings
from tests.support.programs import program
from tests.support.servers import Postgres, Redis


@pytest.fixture
def readroom(tmp_path, monkeypatch):
    """Runs a command up to the point at which a service would start its processes."""
    monkeypatch.setattr(logs, "configure_logging", lambda: None)  # it would outlast the runner's streams
    monkeypatch.setattr(supervisor, "supervise", lambda *_: print("started"))
    monkeypatch.setattr(checks, "_models", lambda _: [])

    def run(*arguments, **settings):
        settings = {"data_dir": tmp_path / "data"} | settings
        environment = {f"READROOM_{name.upper()}": str(value) for name, value in settings.items()}
        return CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False).stdout

    return run


def assert_refused(readroom, subject, cause, error=MisconfiguredError, **settings):
    with pytest.raises(error, match=cause) as refusal:
        readroom("serve", **settings)
    assert f"FAULT  {subject}: {refusal.value}" in readroom("doctor", **settings)
    assert "hush" not in str(refusal.value)


def assert_accepted(readroom, **settings):
    assert "No faults." in readroom("doctor", **settings)
    assert "started" in readroom("serve", **settings)


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        server.command()  # makes its folder
        rules = ["host all readroom all trust", "host all banned all reject", "host all all all scram-sha-256"]
        (server.folder / "data/pg_hba.conf").write_text("\n".join(rules))
        with psycopg.connect(server.start().url, autocommit=True) as connection:
            for statement in (
                "CREATE USER guest PASSWORD 'hush'",
                "CREATE DATABASE not_hers",
                "CREATE DATABASE closed",
                "REVOKE CONNECT ON DATABASE closed FROM PUBLIC",
                "CREATE DATABASE restored OWNER guest",
                "CREATE DATABASE hers OWNER guest",
                "CREATE DATABASE unencoded OWNER guest ENCODING SQL_ASCII TEMPLATE template0",
            ):
                connection.execute(statement)
        server.at = f"127.0.0.1:{server.port}"
        by_another_user = Database(f"postgresql://readroom@{server.at}/restored")
        by_another_user.migrate()
        by_another_user.close()
        yield server


@pytest.mark.parametrize(
    ("user", "database", "cause"),
    [
        ("guest:hush-hush", "hers", "refused the user or the password"),
        ("nobody:hush", "hers", "refused the user or the password"),
        ("guest", "hers", "wants a password"),
        ("banned:hush", "hers", "pg_hba.conf"),
        ("guest:hush", "absent", "no such database"),
        ("guest:hush", "hers?colour=red", "an option"),
        ("guest:hush", "closed", "must own the database"),
        ("guest:hush", "not_hers", "must own the database"),
        ("guest:hush", "restored", "and any tables"),
    ],
)
def test_postgresql_that_refuses(readroom, postgres, user, database, cause):
    url = f"postgresql://{user}@{postgres.at}/{database}"
    assert_refused(readroom, "Database", cause, database_url=url)
    with pytest.raises(MisconfiguredError):
        readroom("status", database_url=url)


@pytest.mark.parametrize("database", ["hers", "unencoded"])
def test_the_owner_of_a_database_needs_no_other_right(readroom, postgres, database):
    url = f"postgresql://guest:hush@{postgres.at}/{database}"
    assert_accepted(readroom, database_url=url)
    assert "No faults." in readroom("doctor", database_url=url)


@pytest.mark.parametrize("kind", ["nfs4", "cifs", "fuse.sshfs"])
def test_sqlite_is_refused_on_a_network_folder_but_images_are_not(readroom, tmp_path, monkeypatch, kind):
    share = tmp_path / "share"
    mounts = [("/", "ext4"), (share, "autofs"), (share, kind), (share / "disk", "xfs")]
    partitions = [SimpleNamespace(mountpoint=str(folder), fstype=name) for folder, name in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: partitions)
    share.mkdir()
    (tmp_path / "link").symlink_to(share)
    for settings in (
        {"data_dir": share / "data"},
        {"data_dir": tmp_path / "link/data"},
        {"database_url": f"sqlite:///{share}/cases.db"},
    ):
        assert_refused(readroom, "Database", "is a network folder", InputError, **settings)
    assert list(share.iterdir()) == []
    assert_accepted(readroom, data_dir=tmp_path / "shared-not", store_url=share / "objects")
    assert_accepted(readroom, data_dir=share / "disk/data")


class TlsRedis(Redis):
    def command(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(self.folder / "server.pem")
        tls = ["--tls-port", str(self.port), "--tls-cert-file", "server.pem", "--tls-key-file", "server.pem"]
        options = ["--bind", "127.0.0.1", "--port", "0", "--tls-auth-clients", "no", "--requirepass", "hush"]
        return [program("redis-server"), *tls, *options, "--save", ""]


@pytest.fixture(scope="module")
def redis():
    with TlsRedis() as server:
        yield server.start()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("rediss://:hush@localhost:{port}/0", "certificate is not trusted"),
        ("rediss://:hush@localhost:{port}/0?ssl_ciphers=HIGH", "certificate is not trusted"),
        ("rediss://:hush@127.0.0.1:{port}/0?ssl_ca_certs={ca}", "IP address mismatch"),
        ("rediss://:hush-hush@localhost:{port}/0?ssl_ca_certs={ca}", "refused the user or the password"),
        ("rediss://localhost:{port}/0?ssl_ca_certs={ca}", "refused the user or the password"),
        ("rediss://:hush@localhost:{port}/0?ssl_cert_reqs=maybe", "not valid"),
    ],
)
def test_redis_that_is_not_trusted_or_refuses(readroom, redis, url, cause):
    assert_refused(readroom, "Broker", cause, broker_url=url.format(port=redis.port, ca=redis.folder / "ca.pem"))


@pytest.mark.parametrize("option", ["ssl_ca_certs={ca}", "ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={ca}", ""])
def test_messages_reach_a_trusted_redis(readroom, redis, option, monkeypatch):
    if not option:
        monkeypatch.setenv("SSL_CERT_FILE", str(redis.folder / "ca.pem"))
    monkeypatch.setenv("CELERY_BROKER_URL", "memory://")
    url = f"rediss://:hush@localhost:{redis.port}/0?{option.format(ca=redis.folder / 'ca.pem')}"
    assert_accepted(readroom, broker_url=url)
    broker, queue = Broker(Settings(broker_url=url)), os.urandom(4).hex()
    broker.wake([queue])
    assert broker.app.connection_for_write().transport_cls == "rediss"
    assert broker.depth(queue) == 1
