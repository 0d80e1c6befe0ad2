"""Pipelines that load or read one database, run as a user runs them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pymysql
import pytest

from dev.databases import Database
from rowgate.data.values import decoder, encoder
from rowgate.databases import TableName
from tests.conftest import Project, Run

T = TableName(None, "t")  # the table that most tests load


@dataclass(frozen=True)
class Site:
    """A project and the database that its connection `db` names. With no server, that is a SQLite file."""

    project: Project
    server: Database | None

    @property
    def kind(self) -> str:
        return self.server.kind if self.server else "sqlite"

    def execute(self, *statements: str) -> None:
        if self.server:
            self.server.execute(*statements)
        else:
            self.project.sql(";".join(statements))

    def rows(self, select: str) -> list[tuple[Any, ...]]:
        return self.server.rows(select) if self.server else self.project.rows(select)

    def has_table(self, name: str) -> bool:
        lists = {
            "sqlite": "SELECT name FROM sqlite_master",
            "postgres": "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
        }
        return (name,) in self.rows(lists.get(self.kind, "SHOW TABLES"))

    def cut_connections(self) -> None:
        """Has the server end the other sessions of this test's own database."""
        if self.kind == "postgres":
            own = "datname = current_database() AND pid <> pg_backend_pid()"
            self.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {own}")
            return
        own = "db = DATABASE() AND id <> CONNECTION_ID()"
        for (session,) in self.rows(f"SELECT id FROM information_schema.processlist WHERE {own}"):
            with suppress(pymysql.MySQLError):  # it has ended by itself
                self.execute(f"KILL {session}")

    @contextmanager
    def as_user(self, *grants: str) -> Iterator[str]:
        """Makes `db` connect as a new user with only these grants, such as "SELECT ON t". Gives the user's name."""
        user, address = f"{self.server.name}_u", urlsplit(self.server.uri)
        self.execute(f"CREATE USER {user}", *(f"GRANT {grant} TO {user}" for grant in grants))
        self.project.connect("db", address._replace(netloc=f"{user}@{address.netloc.rpartition('@')[2]}").geturl())
        try:
            yield user
        finally:
            self.project.connect("db", self.server.uri)
            self.execute(*[f"DROP OWNED BY {user}"] * (self.kind == "postgres"), f"DROP USER {user}")

    def run(self, *args: str, **config: Any) -> Run:
        self.project.config(json.dumps(config, ensure_ascii=False))
        return self.project.run(*args)

    def load(self, records: list[dict[str, Any]], *args: str, config: dict[str, Any] | None = None, **load: Any) -> Run:
        """Loads records from a file into the table `t`. A field whose first value is a number or text has that type."""
        self.project.write("in.ndjson", encoder.encode_lines(records))
        first = records[0].items()
        rules = {name: "integer" for name, value in first if type(value) is int}
        mapping = {name: {"path": f"$.{name}"} | ({"type": "string"} if type(v) is str else {}) for name, v in first}
        checks = {"validate": {"rules": rules, "others": "pass"}} if rules else {}
        steps = checks | {"map": {"mapping": mapping}} if config is None else config
        load = {"connection": "db"} | ({} if "query" in load else {"table": "t"}) | load
        return self.run(*args, source={"file": "in.ndjson"}, load=load, **steps)

    def read(self, query: str, *args: str, source: dict[str, Any] | None = None, **config: Any) -> list[dict[str, Any]]:
        """The query's rows as the steps see them. A rule that no row passes has them all written out as JSON."""
        refuse_all = {"rules": {"all": {"path": "$", "rule": "required", "check": "false"}}}
        run = self.run(
            *args,
            source={"connection": "db", "query": query, **(source or {})},
            validate=refuse_all,
            load={"database": "unused.db", "table": "t", "key": ["all"]},
            **config,
        )
        assert run.exit in (0, 40), run.stdout + run.stderr
        path = run.summary["rejects"]
        return [record["item"] for record in decoder.decode_lines(Path(path).read_bytes())] if path else []


def fields(run: Run) -> dict[int, list[str]]:
    """The fields at fault in each rejected row."""
    return {row: list(errors) for row, errors in run.errors.items()}


def on(*kinds: str) -> pytest.MarkDecorator:
    """Runs a test on these databases only."""
    return pytest.mark.parametrize("site", kinds, indirect=True)


on_servers = on("mysql", "mariadb", "postgres")
on_mysql = on("mysql", "mariadb")
on_postgres = on("postgres")
