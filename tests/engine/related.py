"""A source of related tables on any of the four databases, and a config that copies it."""

import json
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from rowgate.connections import find_connection
from rowgate.databases import TableName, open_target
from tests.databases.pipelines import Site

SHOP = (
    "CREATE TABLE staff (id INT PRIMARY KEY, boss INT, mail VARCHAR(30), FOREIGN KEY (boss) REFERENCES staff (id))",
    "CREATE TABLE buyer (id INT PRIMARY KEY, mail VARCHAR(30), seen INT)",
    "CREATE TABLE bill (id INT PRIMARY KEY, buyer INT, seen INT, FOREIGN KEY (buyer) REFERENCES buyer (id))",
    "CREATE TABLE audit_log (line TEXT)",
    "INSERT INTO staff VALUES (9, NULL, NULL), (5, 9, NULL), (1, 5, NULL)",
    "INSERT INTO buyer VALUES (1, 'a@example.com', 1), (2, 'b@', 2), (3, 'c@example.com', 3)",
    "INSERT INTO bill VALUES (10, 1, 1), (11, 1, 2), (20, 2, 3), (30, 3, 4)",
)
CHECKS_MAIL = {"validate": {"rules": {"mail": "email"}}}


@dataclass(frozen=True)
class Copy:
    site: Site
    server: object  # of the source; None for a SQLite file

    def change(self, *statements):
        if self.server:
            self.server.execute(*statements)
        else:
            self.site.project.sql(";".join(statements), "in.db")

    def configure(self, source=None, load=None, **config):
        source = {"connection": "src", "tables": "*", "except": "audit_*"} | (source or {})
        load = {"connection": "db", "deletes": "follow"} | (load or {})
        self.site.project.config(json.dumps({"source": source, "load": load} | config, indent=1))

    def run(self, *args):
        return self.site.project.run(*args)

    def ids(self, table):
        return [id for (id,) in self.site.rows(f"SELECT id FROM {table} ORDER BY id")]

    def quarantine(self):
        listed = json.loads(self.site.project.cli("rejects", "list", ".", "--json").stdout)
        return {row["id"]: row["state"] for row in listed}

    def verify(self):
        result = self.site.project.cli("verify", ".", "--json")
        tables = json.loads(result.stdout)["tables"]
        found = {(name, kind): keys for name, one in tables.items() for kind, keys in one["keys"].items() if keys}
        assert result.exit == bool(found)
        return found


def foreign_keys(table):
    with open_target(find_connection("db")) as target:
        keys = target.catalog.describe(TableName.parse(table)).foreign_keys
    return [(key.columns, key.parent.name, key.parent_columns) for key in keys]


@contextmanager
def copying(site, server_of):
    """From a database of the same kind as the target."""
    if site.server is None:
        site.project.connect("src", f"sqlite:///{site.project.folder / 'in.db'}")
        yield Copy(site, None)
        return
    with server_of(site.kind).new_database() as source:
        site.project.connect("src", source.uri)
        yield Copy(site, source)


@pytest.fixture
def copy(site, request):
    with copying(site, site.server and request.getfixturevalue("server_of")) as made:
        yield made


@pytest.fixture
def shop(copy):
    copy.change(*SHOP)
    return copy
