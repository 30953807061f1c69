import pytest

from shared.cases import listing
from tests.support.front_doors import FrontDoors


@pytest.fixture
def doors(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "SORTING_WAIT_S", 0)  # no worker runs beside these tests
    with FrontDoors(tmp_path) as doors:
        yield doors
