"""Redis, PostgreSQL, MinIO, SeaweedFS and a PACS, as real processes on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg
import pydicom
import requests

from tests.support.programs import program
from tests.support.waiting import free_port, is_listening, until


class Server:
    """Keeps its port and its folder when it is stopped and started again."""

    user = None
    stop_signal = signal.SIGTERM

    def __init__(self):
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp(prefix="readroom-test-"))
        self.environment, self.process = {}, None
        if self.user:
            shutil.chown(self.folder, self.user)

    def is_ready(self):
        return is_listening(self.port)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def launch(self):
        with (self.folder / "log").open("a") as log:
            environment = {name: value for name, value in os.environ.items() if not name.startswith("READROOM_")}
            self.process = subprocess.Popen(
                self.command(),
                stdout=log,
                stderr=log,
                cwd=self.folder,
                user=self.user,
                env=environment | self.environment,
            )
        return self

    def wait(self):
        def ready():
            assert self.process.poll() is None, self.log
            return self.is_ready()

        until(ready, f"{type(self).__name__} to start")
        return self

    def start(self):
        return self.launch().wait()

    def stop(self, how=None):
        self.process.send_signal(how or self.stop_signal)
        return self.process.wait(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Redis(Server):
    """Keeps nothing on disk, so a restart wipes it."""

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]


class Postgres(Server):
    user = "nobody" if os.geteuid() == 0 else None
    stop_signal = signal.SIGINT

    @property
    def url(self):
        return f"postgresql://readroom@127.0.0.1:{self.port}/postgres"

    def command(self):
        data = self.folder / "data"
        if not data.exists():
            initdb = [program("postgresql"), "-D", data, "-U", "readroom", "-A", "trust", "-E", "UTF8", "--no-sync"]
            subprocess.run([*initdb, "--no-locale"], check=True, capture_output=True, cwd=self.folder, user=self.user)
        options = ["-D", data, "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return [program("postgresql", "postgres"), *options, "-F"]  # no syncing: tests kill it, never the machine

    def is_ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True
        return False


class Minio(Server):
    stop_signal = signal.SIGKILL  # asked politely, it waits for idle connections

    @property
    def url(self):
        return f"http://readroom:p%40ss%2Fword@127.0.0.1:{self.port}/readroom"

    def command(self):
        self.environment = {
            "MINIO_ROOT_USER": "readroom",
            "MINIO_ROOT_PASSWORD": "p@ss/word",
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        return [program("minio-server"), "server", "--quiet", "--address", f"127.0.0.1:{self.port}", "data"]

    def is_ready(self):
        return is_listening(self.port) and requests.get(f"http://127.0.0.1:{self.port}/minio/health/cluster").ok


class SeaweedFs(Server):
    stop_signal = signal.SIGKILL  # asked politely, it takes half a minute
    url = Minio.url

    def command(self):
        self.environment = {"AWS_ACCESS_KEY_ID": "readroom", "AWS_SECRET_ACCESS_KEY": "p@ss/word"}
        ports = [f"-{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
        options = [f"{port}={free_port()}" for port in (*ports, "-s3.port.grpc")]
        options += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.peers=none", "-master.telemetry=false"]
        options += ["-dir=.", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-s3.port.iceberg=0"]
        return [program("seaweedfs"), "server", *options, "-s3", f"-s3.port={self.port}"]


class Pacs(Server):
    """DCMTK's `storescp`."""

    @property
    def address(self):
        return f"PACS@127.0.0.1:{self.port}"

    def command(self):
        (self.folder / "received").mkdir(exist_ok=True)
        mark_whole = ["--exec-on-reception", "mv #p/#f #p/#f.whole", "--exec-sync"]
        return [program("dcmtk", "storescp"), "-aet", "PACS", "-od", "received", *mark_whole, str(self.port)]

    def results(self, study_uid):
        received = map(pydicom.dcmread, sorted(self.folder.glob("received/*.whole"), key=os.path.getmtime))
        return [dataset for dataset in received if dataset.StudyInstanceUID == study_uid]

    def await_results(self, study_uid, count=1):
        until(lambda: len(self.results(study_uid)) >= count, f"{count} results in the PACS")
        return self.results(study_uid)
