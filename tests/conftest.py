import os
from pathlib import Path

import pytest
from hypothesis import settings

import shared  # noqa: F401  # turns ONNX Runtime's telemetry off before a test imports it

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("READROOM_TEST_DATA")
    if not folder:
        pytest.skip("needs the real images: set READROOM_TEST_DATA to their folder")
    return Path(folder).resolve()
