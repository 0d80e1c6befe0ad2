"""The connection, the statement and the values that a command's flags and its config section amount to."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from rowgate.connections import Connection, find_connection
from rowgate.databases import Statement
from rowgate.errors import ConfigError, suggest
from rowgate.pipes.flags import spelling_of
from rowgate.terminal import results_only

_USERS = {"mysql": "root", "postgres": "postgres"}
_PASSWORD_VARIABLES = {"mysql": "MYSQL_PWD", "postgres": "PGPASSWORD"}


def with_section(flags: dict[str, Any]) -> dict[str, Any]:
    if flags["config"] is None:
        return flags
    from rowgate.pipes.sections import Settings

    section = Settings(flags["config_file"], flags["config"]).database()
    if flags.get("query") or flags.get("file"):
        section |= {"query": None, "file": None}
    return flags | {name: value for name, value in section.items() if name in flags and flags[name] is None}


def statement_of(flags: dict[str, Any], dialect: str) -> Statement:
    sql, file = flags["query"], flags["file"]
    if (sql is None) == (file is None):
        raise ConfigError("give either --query or --file.")
    try:
        statement = Statement(sql if file is None else Path(file).read_text(encoding="utf-8-sig"), dialect)
    except (OSError, UnicodeDecodeError) as error:
        raise ConfigError(f"{file}: cannot read it: {getattr(error, 'strerror', 'it is not UTF-8')}.") from None
    if not statement.tokens:
        raise ConfigError(f"{file or '--query'} holds no SQL.")
    return statement


def placeholder_values(given: dict[str, str], statement: Statement, flags: list[str]) -> dict[str, str]:
    """One that the query does not use is passed over, as a script's spare variable, unless it looks like a typo."""
    values = {}
    for name, value in given.items():
        if placeholder := spelling_of(name, statement.placeholders):
            values[placeholder] = value
        elif near := get_close_matches(name, [*flags, *statement.placeholders], n=1, cutoff=0.75):
            raise ConfigError(f"--{name} is neither a flag nor a placeholder of the query. {suggest(name, near)}")
    return values


@contextmanager
def connection_of(flags: dict[str, Any], dialect: str) -> Iterator[Connection]:
    """A flag overrides that part of `--connection`."""
    named, database = _named_connection(flags["connection"], dialect), flags["database"]
    if dialect != "sqlite":
        parts = {"host": "host", "port": "port", "login": "user", "password": "password", "schema": "database"}
        stated = {part: flags[flag] for part, flag in parts.items() if flags[flag] is not None}
        yield replace(named or _usual_server(dialect, flags["host"]), **stated)
    elif database == ":memory:":
        with NamedTemporaryFile() as scratch:
            yield Connection(database, dialect, scratch.name)
    elif database:
        yield Connection(database, dialect, database)
    elif named:
        yield named
    else:
        raise ConfigError("give --database, the SQLite file, or --connection.")


def _named_connection(connection_id: str | None, dialect: str) -> Connection | None:
    if not connection_id:
        return None
    with results_only():
        named = find_connection(connection_id)
    if named.type != dialect:
        raise ConfigError(f'{named.label} has the type "{named.type}", and this command is for {dialect}.')
    return named


def _usual_server(dialect: str, host: str | None) -> Connection:
    label, password = f"{dialect} on {host or 'localhost'}", os.environ.get(_PASSWORD_VARIABLES[dialect])
    return Connection(label, dialect, "localhost", login=_USERS[dialect], password=password)
