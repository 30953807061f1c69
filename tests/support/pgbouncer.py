"""A real PgBouncer in transaction mode, from Debian's `pgbouncer`."""

import os
import shutil

import psycopg
import pytest

from tests.support.servers import Postgres, Server

PROGRAM = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
needed = pytest.mark.skipif(not PROGRAM, reason="PgBouncer is not installed (Debian's `pgbouncer`)")
CONFIG = """
[databases]
postgres = host=127.0.0.1 port={postgres_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users.txt
stats_users = readroom
pool_mode = transaction
default_pool_size = {pool_size}
max_client_conn = 1000
server_login_retry = 1
server_round_robin = 1
"""


class PgBouncer(Server):
    """It takes its server connections in turn, so a client that relies on keeping one fails at once."""

    user = Postgres.user

    def __init__(self, postgres, pool_size=20):
        super().__init__()
        config = CONFIG.format(postgres_port=postgres.port, port=self.port, pool_size=pool_size)
        (self.folder / "pgbouncer.ini").write_text(config)
        (self.folder / "users.txt").write_text('"readroom" ""\n')

    @property
    def url(self):
        return f"postgresql://readroom@127.0.0.1:{self.port}/postgres"

    def command(self):
        return [PROGRAM, "pgbouncer.ini"]

    def show(self, what):
        """The rows of one of its console's tables that are about the database."""
        console = self.url.removesuffix("postgres") + "pgbouncer"
        with psycopg.connect(console, autocommit=True, row_factory=psycopg.rows.dict_row) as connection:
            return [row for row in connection.execute(f"SHOW {what}") if row["database"] == "postgres"]

    @property
    def queries(self):
        """How many it has passed on, BEGIN and COMMIT included."""
        return sum(int(row["total_query_count"]) for row in self.show("STATS"))
