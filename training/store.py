"""Prepared examples in one SQLite file, so that memory does not grow with the data.

Examples are drawn from named pools, such as one source's bleeding slices. The tuning patients are in the pool TUNING
alone, and the test patients are never stored.
"""

import hashlib
import io
import multiprocessing
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import imagecodecs
import numpy as np

from shared.errors import DeclinedError, InputError
from training.workers import START_METHOD, prepare_process

Example = TypeVar("Example")

TUNING = "tuning"
FORMAT = 1  # raised when what is stored changes, so that older stores are not reused
JOBS_PER_COMMIT = 64
JOBS_PER_REPORT = 100 * JOBS_PER_COMMIT
TABLES = """
    CREATE TABLE IF NOT EXISTS examples (id INTEGER PRIMARY KEY, arrays BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS pools (
        pool TEXT, position INTEGER, example INTEGER, part INTEGER, PRIMARY KEY (pool, position)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS progress AS SELECT 0 AS jobs, 0 AS left_out, 0 AS finished;
"""


@dataclass(frozen=True)
class Entry:
    """An example, which is a dataclass of arrays, numbers and text, and the pools that it is drawn from."""

    example: Any
    pools: Sequence[tuple[str, int]]  # each with the part of the example that belongs there, such as one tooth


Job = Callable[[], list[Entry]]  # reads one file or scan, perhaps in another process


class Store:
    """A finished store, which any number of processes may read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.sizes = _pool_sizes(self._database)

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "sizes": self.sizes}  # each process opens its own connection

    @cached_property
    def _database(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path)

    def pick(self, pool: str, rng: np.random.Generator) -> tuple[int, int]:
        """Returns the id of a random example of a pool, and the part of it that was drawn."""
        return self._member(pool, int(rng.integers(self.sizes[pool])))

    def load(self, example_id: int, kind: type[Example]) -> Example:
        """Returns an example as the dataclass that it was stored from. Its tuples come back as arrays."""
        [packed] = self._database.execute("SELECT arrays FROM examples WHERE id = ?", (example_id,)).fetchone()
        with np.load(io.BytesIO(imagecodecs.zstd_decode(packed))) as arrays:
            values = {name: array if array.ndim else array.item() for name, array in arrays.items()}
        return kind(**{field.name: values.get(field.name) for field in fields(kind)})

    def tuning(self, kind: type[Example], most: int) -> Iterator[Example]:
        """Yields the tuning patients' examples or, if there are more than `most`, an evenly spaced sample."""
        size = self.sizes[TUNING]
        for position in np.linspace(0, size, min(size, most), endpoint=False, dtype=int).tolist():
            yield self.load(self._member(TUNING, position)[0], kind)

    def present(self, shares: dict[str, float]) -> dict[str, float]:
        """Returns the shares of the pools that hold anything. Raises InputError if none does."""
        present = {pool: share for pool, share in shares.items() if self.sizes[pool]}
        if not present:
            raise InputError("No labelled image of a training patient could be read, so there is nothing to learn.")
        return present

    def _member(self, pool: str, position: int) -> tuple[int, int]:
        query = "SELECT example, part FROM pools WHERE pool = ? AND position = ?"
        return self._database.execute(query, (pool, position)).fetchone()


def build_store(folder: Path, contents: object, jobs: Iterable[Job], workers: int = 0) -> Store:
    """Returns the store that the jobs fill, running only those that an earlier call has not.

    The file is named after the `repr` of `contents`, which must change whenever the jobs or their order do. A job that
    cannot read its image is reported and left out.
    """
    folder.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256(repr((FORMAT, contents)).encode(errors="backslashreplace")).hexdigest()
    path = folder / f"examples-{digest[:16]}.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(TABLES)
        done, finished = database.execute("SELECT jobs, finished FROM progress").fetchone()
        if not finished:
            _fill(database, islice(jobs, done, None), workers)
        [left_out] = database.execute("SELECT left_out FROM progress").fetchone()
    store = Store(path)
    sizes = ", ".join(f"{pool} {size:,}" for pool, size in store.sizes.items())
    print(f"{path} holds: {sizes or 'nothing'}. Files or scans left out: {left_out:,}.", flush=True)
    return store


def digest_of(path: Path) -> str:
    """Returns a file's SHA-256, for a store's `contents`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _fill(database: sqlite3.Connection, jobs: Iterator[Job], workers: int) -> None:
    sizes = _pool_sizes(database)
    with ExitStack() as stack:
        run_all = map
        if workers:
            context = multiprocessing.get_context(START_METHOD)
            run_all = stack.enter_context(ProcessPoolExecutor(workers, context, prepare_process)).map
        while chunk := list(islice(jobs, JOBS_PER_COMMIT)):
            with database:
                for entries in run_all(_run_and_pack, chunk):
                    for entry in entries or []:
                        _insert(database, entry, sizes)
                    database.execute("UPDATE progress SET jobs = jobs + 1, left_out = left_out + ?", (entries is None,))
            [done] = database.execute("SELECT jobs FROM progress").fetchone()
            if done % JOBS_PER_REPORT == 0:
                print(f"read {done:,} files or scans", flush=True)
    with database:
        database.execute("UPDATE progress SET finished = 1")


def _run_and_pack(job: Job) -> list[Entry] | None:
    """Returns a job's entries with their examples as bytes, or None if its image cannot be read."""
    try:
        return [Entry(_packed(entry.example), entry.pools) for entry in job() if entry.pools]
    except (InputError, DeclinedError) as error:
        print(f"Left out: {error}", flush=True)
        return None


def _packed(example: Any) -> bytes:
    values = {field.name: getattr(example, field.name) for field in fields(example)}
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **{name: value for name, value in values.items() if value is not None})
    return imagecodecs.zstd_encode(buffer.getbuffer(), level=1)


def _insert(database: sqlite3.Connection, entry: Entry, sizes: Counter[str]) -> None:
    example_id = database.execute("INSERT INTO examples (arrays) VALUES (?)", (entry.example,)).lastrowid
    for pool, part in entry.pools:
        database.execute("INSERT INTO pools VALUES (?, ?, ?, ?)", (pool, sizes[pool], example_id, part))
        sizes[pool] += 1


def _pool_sizes(database: sqlite3.Connection) -> Counter[str]:
    return Counter(dict(database.execute("SELECT pool, count(*) FROM pools GROUP BY pool")))
