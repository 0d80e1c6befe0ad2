"""What the suites share: the options, and the servers, which start on first use."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from dev.databases import Database, Kind, database_server, local_server

# The launchers favour quick tests. Here a commit must reach the disk.
_DURABLE = {
    "mysql": ["--innodb-flush-log-at-trx-commit=1", "--innodb-doublewrite=ON", "--innodb-redo-log-capacity=512M"],
    "postgres": ["-c", "fsync=on"],
}


@dataclass
class Session:
    rows: int
    repeat: int
    only: str
    stack: ExitStack
    servers: dict[Kind, Database] = field(default_factory=dict)

    def wants(self, job: str) -> bool:
        return self.only.lower() in job.lower()

    def server(self, kind: Kind) -> Database:
        if kind not in self.servers:
            is_named = f"ROWGATE_TEST_{kind.upper()}" in os.environ
            self.servers[kind] = self.stack.enter_context(database_server(kind)) if is_named else self.own_server(kind)
        return self.servers[kind]

    def own_server(self, kind: Kind, *settings: str) -> Database:
        return self.stack.enter_context(local_server(kind, extra=[*_DURABLE.get(kind, ()), *settings]))

    @cached_property
    def shop(self) -> Database:
        """The MySQL source. On a server that the environment names, its tables stay for the next run."""
        server = self.server("mysql")
        server.execute("CREATE DATABASE IF NOT EXISTS rowgate_bench CHARACTER SET utf8mb4")
        return Database("mysql", urlsplit(server.uri)._replace(path="/rowgate_bench").geturl())
