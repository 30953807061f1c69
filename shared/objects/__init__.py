"""The object store: a folder, or any S3 server."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Protocol


class ObjectStore(Protocol):
    """Keys are made of ids and digests, never of users' text. A store that is down or full raises UnavailableError."""

    def put(self, key: str, data: bytes) -> None:
        """Returns once the bytes would survive a crash. No reader ever sees a part of them."""

    def get(self, key: str) -> bytes:
        """Raises KeyError if there is no such object."""

    def folders_under(self, prefix: str) -> list[str]:
        """The names one level down that may have objects under them."""

    def delete_under(self, prefix: str, before: float = math.inf, only: Collection[str] | None = None) -> None:
        """Every version of the objects that were last written before that time, or `only` of those so named."""


def open_store(url: str) -> ObjectStore:
    if url.startswith(("http://", "https://")):
        from shared.objects.s3 import S3Store

        return S3Store(url)
    from shared.objects.folder import FolderStore

    return FolderStore(Path(url.removeprefix("file://")))
