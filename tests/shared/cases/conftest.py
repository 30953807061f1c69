import uuid

import psycopg
import pytest

from tests.support.servers import Postgres


@pytest.fixture(scope="package")
def postgres():
    with Postgres() as server:
        yield server.start()


@pytest.fixture(params=["sqlite", "postgresql"])
def new_database(request, tmp_path):
    """Gives the URL of an empty database each time it is called."""

    def create():
        name = f"test_{uuid.uuid4().hex}"
        if request.param == "sqlite":
            return f"sqlite:///{tmp_path}/{name}.db"
        server = request.getfixturevalue("postgres")
        with psycopg.connect(server.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return server.url.removesuffix("postgres") + name

    return create
