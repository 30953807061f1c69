"""The object store: a folder, or any S3 server."""

import math
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Protocol


class ObjectStore(Protocol):
    """Keeps bytes under keys that are made of ids and digests, never of users' text.

    A store that is down or full raises UnavailableError.
    """

    def put(self, key: str, data: bytes) -> None:
        """Stores the bytes, and returns once they would survive a crash. No reader ever sees a part of them."""

    def get(self, key: str) -> bytes:
        """Returns the object's bytes. Raises MissingObjectError if there is none."""

    def folders_under(self, prefix: str) -> list[str]:
        """Returns the names one level down that may have objects under them."""

    def sizes(self) -> Iterator[tuple[str, int]]:
        """Yields the key of every object, with its size in bytes."""

    def delete_under(self, prefix: str, before: float = math.inf, only: Collection[str] | None = None) -> None:
        """Deletes every version of the objects last written before a Unix time, or `only` of those so named."""


def open_store(url: str) -> ObjectStore:
    """Returns the store at an S3 server's URL or a folder's path. Nothing is reached until it is used."""
    if url.startswith(("http://", "https://")):
        from shared.objects.s3 import S3Store

        return S3Store(url)
    from shared.objects.folder import FolderStore

    return FolderStore(Path(url.removeprefix("file://")))
