import pytest

from tests.support.readroom import Readroom
from tests.support.servers import Pacs


@pytest.fixture(scope="session")
def pacs():
    with Pacs() as server:
        yield server.start()


@pytest.fixture(scope="session")
def embedded(pacs):
    """One `readroom serve` for every test that does it no harm."""
    with Readroom("serve", "--send-to", pacs.address, quiet_s=0.3, hold_s=4) as readroom:
        yield readroom.start()
