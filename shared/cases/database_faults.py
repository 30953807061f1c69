"""Why a database cannot be used, in words that hold neither a password nor a patient's data."""

from pathlib import Path

import psutil
from sqlalchemy import exc

from shared.errors import InputError, MisconfiguredError, UnavailableError

NEEDS_OWNER = (
    "PostgreSQL's user lacks the rights to make and change Readroom's tables. It must own the database and any tables "
    "in it: ALTER DATABASE name OWNER TO user"
)
# An error while connecting has no SQLSTATE, so it is known by its text.
REFUSED_CONNECTIONS = {
    "authentication failed": "PostgreSQL refused the user or the password in `database_url`",
    "no password supplied": "PostgreSQL wants a password, and `database_url` has none",
    "pg_hba.conf": "PostgreSQL's pg_hba.conf does not let this user connect from this machine",
    "certificate": "PostgreSQL's TLS certificate is not trusted, or it does not trust the one in `database_url`",
    "does not exist": "PostgreSQL has no such database or user as `database_url` names",
    "no such database": "PgBouncer has no such database as `database_url` names",
    "not permitted to log in": "The user in `database_url` may not log in to PostgreSQL",
    "permission denied for database": NEEDS_OWNER,
    "invalid connection option": "`database_url` has an option that PostgreSQL does not know",
}
REFUSED_STATEMENTS = {
    "42501": NEEDS_OWNER,  # insufficient privilege
    "3F000": NEEDS_OWNER,  # no schema that it may use
    "42P01": "The database lacks Readroom's tables. Start the service, which makes them, or correct `database_url`",
}
READ_ONLY = "25006"
NETWORK_FILE_SYSTEMS = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "afs", "webdav", "davfs", "sshfs"),
    *("ceph", "ceph-fuse", "glusterfs", "lustre", "gpfs", "beegfs", "gfs2", "ocfs2"),
    *("s3fs", "rclone", "gcsfuse", "blobfuse", "blobfuse2", "mount-s3", "juicefs"),
}


def explain(error: exc.DBAPIError | exc.TimeoutError) -> UnavailableError | None:
    """Returns what to raise in place of the driver's error, or None if the fault is Readroom's own."""
    cause = getattr(error, "orig", None)
    sqlstate = getattr(cause, "sqlstate", None)
    if sqlstate in REFUSED_STATEMENTS:
        return MisconfiguredError(REFUSED_STATEMENTS[sqlstate])
    if sqlstate == READ_ONLY:  # as during a failover
        return UnavailableError("The database is read-only")
    if isinstance(error, exc.DBAPIError) and error.statement is None:
        for text, message in REFUSED_CONNECTIONS.items():
            if text in str(cause):
                return MisconfiguredError(message)
    if isinstance(error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError):
        return UnavailableError("The database cannot be reached, or is full")
    return None


def drivers_words(error: BaseException) -> str:
    """Returns the first line of the driver's own error. Only for statements that carry no patient's data."""
    return str(getattr(error.__cause__ or error, "orig", error)).partition("\n")[0]


def refuse_network_folder(file: Path) -> None:
    """Raises InputError if SQLite's file is on a network folder, where its write-ahead log can corrupt it."""
    file_systems = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    place = file.resolve()
    kind = next((file_systems[folder] for folder in (place, *place.parents) if folder in file_systems), "")
    if kind.removeprefix("fuse.") in NETWORK_FILE_SYSTEMS:
        raise InputError(
            f"{file.parent} is a network folder ({kind}), where SQLite is not safe. Move the data folder to a local "
            "disk, or set `database_url` to PostgreSQL. The images may stay there: see `store_url`."
        )
