"""Real servers and tools for the tests: from PATH, else installed from conda-forge without root."""

import asyncio
import fcntl
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

# Not in the home folder: run by root, PostgreSQL switches to a user who may not look there.
HOME = Path(tempfile.gettempdir()) / f"readroom-test-programs-{os.getuid()}"
# Each package is known by a program that only it has: pynetdicom installs a `storescu` too.
MARKERS = {
    "dcmtk": "dcmdump",
    "docker-compose": "docker-compose",
    "kustomize": "kustomize",
    "minio-server": "minio",
    "postgresql": "initdb",
    "redis-server": "redis-server",
    "seaweedfs": "weed",
}


@cache
def program(package, name=None):
    marker = shutil.which(MARKERS[package])
    folder = Path(marker).resolve().parent if marker else _installed(package) / "bin"
    return str(folder / (name or MARKERS[package]))


def _installed(package):
    HOME.mkdir(mode=0o755, exist_ok=True)
    assert HOME.stat().st_uid == os.getuid(), f"{HOME} belongs to someone else"
    prefix = HOME / package
    with (HOME / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # the tests run in several processes
        if not (prefix / "complete").exists():
            asyncio.run(_install(package, prefix))
            (prefix / "complete").touch()
    return prefix


async def _install(package, prefix):
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)
