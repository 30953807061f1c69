"""One contract for the store, on a folder, MinIO and SeaweedFS."""

import time

import pytest

from shared.errors import MissingObjectError, UnavailableError
from shared.objects import open_store
from tests.support.servers import Minio, SeaweedFs
from tests.support.waiting import free_port


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    with Minio().launch() as minio, SeaweedFs().launch() as seaweed:
        yield {
            "folder": str(tmp_path_factory.mktemp("store")),
            "minio": minio.wait().url,
            "seaweed": seaweed.wait().url,
        }


@pytest.fixture(params=["folder", "minio", "seaweed"])
def store(request, urls):
    return open_store(urls[request.param])


@pytest.mark.parametrize("size", [0, 5, 9 * 1024**2])
def test_the_last_bytes_put_come_back(store, size):
    store.put("images/a/b", b"earlier")
    store.put("images/a/b", b"x" * size)
    assert store.get("images/a/b") == b"x" * size


def test_a_missing_object_is_an_error_that_names_it(store):
    with pytest.raises(MissingObjectError, match="work/none/here"):
        store.get("work/none/here")
    assert store.folders_under("nothing") == []
    store.delete_under("nothing")


def test_deleting_takes_one_folder_and_spares_what_is_newer(store):
    for key in ("results/c-1/a", "results/c-1/b", "results/c-10/a"):
        store.put(key, b"kept")
    assert sorted(store.folders_under("results")) == ["c-1", "c-10"]
    store.delete_under("results/c-1", before=time.time() - 60)
    assert store.get("results/c-1/a") == b"kept"
    store.delete_under("results/c-1")
    for name in "ab":
        with pytest.raises(MissingObjectError):
            store.get(f"results/c-1/{name}")
    assert store.get("results/c-10/a") == b"kept"


def test_a_wrong_secret_or_an_absent_server_is_an_outage_and_not_a_missing_object(urls):
    wrong = [urls[name].replace("word@", "wrong@") for name in ("minio", "seaweed")]
    for url in (*wrong, f"http://a:b@127.0.0.1:{free_port()}/readroom"):
        with pytest.raises(UnavailableError):
            open_store(url).get("images/a/b")
