"""A head CT through each front door: `python -m benchmarks.head_ct [FOLDER]`.

FOLDER is one real scan; drawn scans of 1, 36 and 360 slices are always timed. Needs the `test` extra.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

from services.cli.phantoms.head_ct import Haematoma, head_series
from tests.support.readroom import COMMAND, Readroom
from tests.support.scans import another_series, real_series, save
from tests.support.servers import Pacs

RUNS = 3


def fresh(scan):
    return another_series(scan, StudyInstanceUID=generate_uid())


def analyze(scan):
    """Seconds, and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        save(scan, Path(folder, "scan"))
        started = time.perf_counter()
        command = [COMMAND, "analyze", f"{folder}/scan", "--out", f"{folder}/out"]
        timed = subprocess.run(["/usr/bin/time", "-f", "%M", *command], capture_output=True, check=True, text=True)
        return time.perf_counter() - started, int(timed.stderr.split()[-1]) / 1024


def upload(server, scan):
    """Seconds from the request to its answer, and of those the stages'."""
    with tempfile.TemporaryDirectory() as folder:
        paths, started = save(fresh(scan), Path(folder)), time.perf_counter()
        [case] = server.upload(*paths).json()["cases"]
        return time.perf_counter() - started, sum(case["report"]["timings"].values())


def push(server, pacs, scan):
    """Seconds from the end of the transfer to the picture's arrival in the PACS."""
    scan = fresh(scan)
    server.push(scan)
    sent = time.time()
    picture = pacs.await_results(scan[0].StudyInstanceUID)[0]
    assert picture.SOPClassUID == SecondaryCaptureImageStorage
    server.await_case(
        scan[0].StudyInstanceUID, lambda case: all(each["state"] == "sent" for each in case["deliveries"])
    )
    return (Path(picture.filename).stat().st_mtime - sent,)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    folder = parser.parse_args().folder
    scans = {
        "Drawn, 1 slice": head_series(Haematoma(), [8.0]),
        "Drawn, 36 slices": head_series(Haematoma()),
        "Drawn, 360 slices": head_series(Haematoma(), np.arange(360) * 0.5 - 92, thickness_mm=0.5),
    }
    if folder:
        scans[f"Real, {len(list(folder.iterdir()))} slices"] = real_series(folder)
    print("| Scan | `analyze`, s | its peak memory, MB | HTTP, s | of which stages, s | Last image to PACS, s |")
    print("|---|---|---|---|---|---|")
    with Pacs() as pacs, Readroom("serve", send_to=pacs.address) as sending, Readroom("serve") as answering:
        for server in (pacs, sending, answering):
            server.start()
        for name, scan in scans.items():
            runs = [(*analyze(scan), *upload(answering, scan), *push(sending, pacs, scan)) for _ in range(RUNS)]
            seconds, megabytes, *others = np.median(runs, axis=0)
            print(
                f"| {name} | {seconds:.2f} | {megabytes:.0f} | {' | '.join(f'{s:.2f}' for s in others)} |", flush=True
            )


if __name__ == "__main__":
    main()
