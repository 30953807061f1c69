"""How full the disk that holds the images is, and when it will be full."""

import shutil
import time
from dataclasses import dataclass

from sqlalchemy import select

from shared.cases.database import Database, upsert
from shared.cases.tables import disk_samples
from shared.settings import Settings

DAY_S = 86_400
SAMPLE_EVERY_S = 3600
GROWTH_WINDOWS_S = (DAY_S, 7 * DAY_S)  # a week takes in the weekend, and a day shows a sudden rise
WARN_WITHIN_DAYS = 30
# A disk is nearly full with less free than both of these.
LOW_BYTES = 5e9
LOW_SHARE = 0.1


@dataclass(frozen=True)
class Disk:
    """The space on the disk that holds the images, or else SQLite's file."""

    free_bytes: int
    total_bytes: int
    days_left: float | None  # None while it is not filling

    @property
    def is_nearly_full(self) -> bool:
        """Returns whether what is left should be kept for live studies."""
        return self.free_bytes < min(LOW_BYTES, LOW_SHARE * self.total_bytes)

    @property
    def warning(self) -> str | None:
        """Returns what to tell the site if the disk is nearly full, or will be full within `WARN_WITHIN_DAYS`."""
        if self.days_left is not None and self.days_left < WARN_WITHIN_DAYS:
            days = int(self.days_left)
            when = {0: "less than a day", 1: "about 1 day"}.get(days, f"about {days} days")
            state = f"will be full in {when} at the present rate"
        elif self.is_nearly_full:
            state = "is nearly full"
        else:
            return None
        return f"The disk {state}: {self.free_bytes / 1e9:,.1f} GB are free. When it is full, images are refused."


def disk_of(database: Database, settings: Settings) -> Disk | None:
    """Returns the state of the disk, or None if the database and the store are both on servers.

    Growth is that of the whole disk, whatever fills or frees it, over the last day or week, whichever was faster.
    """
    usage = _usage(settings)
    if not usage:
        return None
    now = time.time()
    bytes_a_day = 0.0
    with database.reading() as connection:
        for window_s in GROWTH_WINDOWS_S:
            within = select(disk_samples).where(disk_samples.c.at >= now - window_s)
            if oldest := connection.execute(within.order_by(disk_samples.c.at).limit(1)).first():
                days = max(1.0, (now - oldest.at) / DAY_S)  # one busy hour is not the pace of a whole day
                bytes_a_day = max(bytes_a_day, (usage.used - oldest.used_bytes) / days)
    return Disk(usage.free, usage.total, usage.free / bytes_a_day if bytes_a_day else None)


def sample_disk(database: Database, settings: Settings) -> None:
    """Records how much of the disk is used now, and forgets the samples that no longer count."""
    if usage := _usage(settings):
        now = time.time()
        with database.writing() as connection:
            upsert(connection, disk_samples, {"at": now}, {"used_bytes": usage.used})
            connection.execute(disk_samples.delete().where(disk_samples.c.at < now - max(GROWTH_WINDOWS_S)))


def _usage(settings: Settings) -> "shutil._ntuple_diskusage | None":
    folder = settings.store_folder
    if folder is None and not settings.database_url:
        folder = settings.data_dir
    if folder is None:
        return None
    made = next(path for path in (folder, *folder.absolute().parents) if path.exists())  # it is made at first use
    return shutil.disk_usage(made)
