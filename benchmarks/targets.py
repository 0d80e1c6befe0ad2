"""The table that a contender loads: made fresh before a run, and read back after it."""

import hashlib
import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from dev.databases import Database

# The two clocks differ from run to run, so they need only be there.
LOADED = """SELECT customer_id, full_name, email, region FROM customers
WHERE created_at IS NOT NULL AND updated_at IS NOT NULL ORDER BY customer_id"""


@dataclass(frozen=True)
class FileTarget:
    path: Path
    start: Path | None = None  # a database to start from, in place of none

    def reset(self) -> None:
        for file in self.path.parent.glob(f"{self.path.name}*"):
            file.unlink()
        if self.start:
            shutil.copy(self.start, self.path)

    def execute(self, *statements: str) -> None:
        with closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(";".join(statements))

    def fingerprint(self) -> tuple[int, str]:
        with closing(sqlite3.connect(self.path)) as connection:
            has_table = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'customers'").fetchone()
            return _fingerprint(connection.execute(LOADED) if has_table else [])


@dataclass(frozen=True)
class ServerTarget:
    database: Database

    def reset(self) -> None:
        schema = "current_schema()" if self.database.kind == "postgres" else "database()"
        tables = self.database.rows(f"SELECT table_name FROM information_schema.tables WHERE table_schema = {schema}")
        self.database.execute(*(f"DROP TABLE {name}" for (name,) in tables))

    def execute(self, *statements: str) -> None:
        self.database.execute(*statements)

    def fingerprint(self) -> tuple[int, str]:
        return _fingerprint(self.database.rows(LOADED))


Target = FileTarget | ServerTarget


def _fingerprint(rows: Iterable[tuple]) -> tuple[int, str]:
    count, digest = 0, hashlib.sha256()
    for row in rows:
        count += 1
        digest.update(repr(row).encode())
    return count, digest.hexdigest()
