import pytest

from shared.cases import listing
from tests.support.browser import chromium, firefox
from tests.support.front_doors import FrontDoors

BROWSERS = {"chromium": chromium, "firefox": firefox}


def pytest_generate_tests(metafunc):
    if "browser" in metafunc.fixturenames:
        names = ["chromium"] if metafunc.definition.get_closest_marker("chromium_only") else list(BROWSERS)
        metafunc.parametrize("browser", names, indirect=True, scope="module")


@pytest.fixture(scope="module")
def browser(request):
    with BROWSERS[request.param]() as launched:
        yield launched


@pytest.fixture
def doors(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "SORTING_WAIT_S", 0)  # no worker runs beside these tests
    with FrontDoors(tmp_path) as doors:
        yield doors
