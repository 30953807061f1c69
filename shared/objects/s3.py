"""Objects on an S3 server. Only put, get, list and delete are needed, which every such server has."""

import io
import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3
from minio import Minio
from minio.datatypes import Object
from minio.error import MinioException, S3Error
from typing_extensions import override

from shared.errors import MissingObjectError, UnavailableError
from shared.objects import ObjectStore

PART_BYTES = 64 * 1024**2
# S3 servers answer 500 or 503 now and then in normal use, and expect the request again. Five more tries take 6 s.
RETRIES = urllib3.Retry(
    total=5,
    connect=1,
    read=1,
    other=0,
    backoff_factor=0.2,
    status_forcelist=(429, 500, 502, 503, 504),
    allowed_methods=None,  # POST too, with which a large object is begun and completed
    respect_retry_after_header=False,  # a DICOM sender is waiting
    raise_on_status=False,  # so that the server's own error code is reported
)


class S3Store(ObjectStore):
    """Keeps objects in the bucket at a URL of the form `http[s]://ACCESS_KEY:SECRET_KEY@HOST:PORT/BUCKET`."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._bucket = parts.path.strip("/")
        # The client's own pool waits minutes, long after a DICOM sender has given up.
        pool = urllib3.PoolManager(timeout=urllib3.Timeout(connect=3, read=12), retries=RETRIES, maxsize=32)
        self._client = Minio(
            endpoint=parts.netloc.rpartition("@")[2],
            access_key=unquote(parts.username or ""),
            secret_key=unquote(parts.password or ""),
            secure=parts.scheme == "https",
            http_client=pool,
        )
        self._bucket_made = False

    @override
    def put(self, key: str, data: bytes) -> None:
        with self._reaching():
            self._client.put_object(
                bucket_name=self._bucket, object_name=key, data=io.BytesIO(data), length=len(data), part_size=PART_BYTES
            )

    @override
    def get(self, key: str) -> bytes:
        with self._reaching():
            response = self._client.get_object(bucket_name=self._bucket, object_name=key)
            try:
                return response.read()
            finally:
                response.close()
                response.release_conn()

    @override
    def folders_under(self, prefix: str) -> list[str]:
        with self._reaching():
            entries = self._client.list_objects(bucket_name=self._bucket, prefix=f"{prefix}/")
            return [str(entry.object_name).split("/")[-2] for entry in entries if entry.is_dir]

    @override
    def sizes(self) -> Iterator[tuple[str, int]]:
        with self._reaching():
            for entry in self._client.list_objects(bucket_name=self._bucket, recursive=True):
                if not entry.is_dir:
                    yield str(entry.object_name), entry.size or 0

    @override
    def delete_under(self, prefix: str, before: float = math.inf, only: Collection[str] | None = None) -> None:
        with self._reaching():
            for entry in self._versions_under(prefix):
                key = str(entry.object_name)
                is_named = only is None or key.rpartition("/")[2] in only
                if is_named and entry.last_modified and entry.last_modified.timestamp() < before:
                    self._client.remove_object(bucket_name=self._bucket, object_name=key, version_id=entry.version_id)

    def _versions_under(self, prefix: str) -> list[Object]:
        """Returns every version and delete marker. Deleting an object by name alone would only add a marker."""
        where: dict[str, Any] = {"bucket_name": self._bucket, "prefix": f"{prefix}/", "recursive": True}
        return list(self._client.list_objects(**where, include_version=self._keeps_versions()))

    def _keeps_versions(self) -> bool:
        """Asks the server each time, since versioning can be turned on later. A suspended bucket keeps its versions."""
        try:
            return self._client.get_bucket_versioning(bucket_name=self._bucket).status in ("Enabled", "Suspended")
        except S3Error as error:
            if error.code == "NotImplemented":
                return False
            raise

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            self._make_bucket()
            yield
        except S3Error as error:
            if error.code == "NoSuchKey":
                raise MissingObjectError(str(error.object_name)) from None
            self._bucket_made &= error.code != "NoSuchBucket"
            raise UnavailableError(f"The S3 server answered {error.code}") from error
        except (MinioException, urllib3.exceptions.HTTPError) as error:
            raise UnavailableError("The S3 server cannot be reached") from error

    def _make_bucket(self) -> None:
        if not self._bucket_made and not self._client.bucket_exists(bucket_name=self._bucket):
            try:
                self._client.make_bucket(bucket_name=self._bucket)
            except S3Error:
                if not self._client.bucket_exists(bucket_name=self._bucket):  # else another service was quicker
                    raise
        self._bucket_made = True
