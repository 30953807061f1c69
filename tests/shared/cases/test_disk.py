import shutil
import time

import pytest

from shared.cases import disk
from tests.support.front_doors import FrontDoors

GB = 10**9


@pytest.mark.parametrize(
    ("used_gb_by_days_ago", "days_left", "warning"),
    [
        ({0: 900}, None, None),
        ({5: 890, 0: 900}, 50, None),
        ({5: 875, 0: 900}, 20, "will be full in about 20 days at the present rate: 100.0 GB are free"),
        ({9: 0, 5: 900, 0: 900}, None, None),  # an import long ago, and deletions have kept pace since
        ({5: 990, 0.9: 860, 0: 900}, 2.5, "about 2 days"),  # room was made, and it is filling again
        ({0.01: 898, 0: 900}, 50, None),  # a busy quarter of an hour
        ({1.5: 700, 0: 900}, 0.75, "less than a day"),
        ({0: 998}, None, "is nearly full: 2.0 GB are free"),
    ],
)
def test_the_dashboard_warns_with_the_days_left(tmp_path, monkeypatch, used_gb_by_days_ago, days_left, warning):
    now, usage = time.time(), shutil.disk_usage(tmp_path)
    with FrontDoors(tmp_path) as doors:
        for days_ago, used_gb in used_gb_by_days_ago.items():
            usage = usage._replace(total=1000 * GB, used=used_gb * GB, free=(1000 - used_gb) * GB)
            monkeypatch.setattr(shutil, "disk_usage", lambda _, usage=usage: usage)
            monkeypatch.setattr(time, "time", lambda days_ago=days_ago: now - days_ago * disk.DAY_S)
            disk.sample_disk(doors.database, doors.settings)
        assert disk.disk_of(doors.database, doors.settings).days_left == pytest.approx(days_left)
        page = doors.http.get("/").text
        assert warning in page if warning else "The disk" not in page
        assert ("readroom_disk_full_in_seconds" in doors.http.get("/metrics").text) == bool(days_left)
