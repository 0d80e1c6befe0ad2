"""`rowgate db mysql|postgres|sqlite execute|stream|list|describe`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option, Typer

from rowgate.errors import ConfigError, RowgateError, suggest
from rowgate.pipes.flags import VALUES, BindingCommand, ConfigFile, ConfigKeys, PipeCommand, spelling_of
from rowgate.pipes.streams import STDIN, Framing, StoppableStdin, complaints, piping, results
from rowgate.terminal import results_only

if TYPE_CHECKING:
    from rowgate.connections import Connection
    from rowgate.data import Batch
    from rowgate.databases import Statement
    from rowgate.lazy import pl

_TITLES = {"mysql": "MySQL or MariaDB", "postgres": "PostgreSQL", "sqlite": "a SQLite file"}
_USERS = {"mysql": "root", "postgres": "postgres"}
_PASSWORD_VARIABLES = {"mysql": "MYSQL_PWD", "postgres": "PGPASSWORD"}
_DEFINITIONS = {"CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE"}
_TRANSACTION_VERBS = {"BEGIN", "START", "COMMIT", "ROLLBACK"}
_FRAMINGS: dict[str, Framing] = {"execute": "array", "stream": "lines"}
_BINDING = "Any other `--name value` binds :name."

Host = Annotated[str | None, Option(help="By default, localhost.")]
Port = Annotated[int | None, Option(min=1, max=65535, help="By default, the usual one.")]
User = Annotated[str | None, Option(help="By default, root or postgres.")]
Password = Annotated[str | None, Option(help="Safer: --connection, MYSQL_PWD or PGPASSWORD.")]
Database = Annotated[str | None, Option(help="The database's name or, for SQLite, its file.")]
ConnectionId = Annotated[str | None, Option(metavar="ID", help="An Airflow connection, or AIRFLOW_CONN_<ID>.")]
Query = Annotated[str | None, Option(metavar="SQL", help="The statement, with :name for each value.")]
File = Annotated[str | None, Option(help="A file that holds the statement.")]
InputStream = Annotated[bool, Option("--inputStream", help="Run it for each record on stdin.")]
Tx = Annotated[bool, Option("--tx", help="Keep every record or none.")]
Ignore = Annotated[bool, Option("--ignore", help="Exit 0 even if the database refused records.")]

app = Typer(help="Run SQL, and print the rows that it gives.", no_args_is_help=True)


class _Listed(StrEnum):
    TABLES = "tables"


def run_sql(
    ctx: Context,
    host: Host = None,
    port: Port = None,
    user: User = None,
    password: Password = None,
    database: Database = None,
    connection: ConnectionId = None,
    query: Query = None,
    file: File = None,
    input_stream: InputStream = False,
    tx: Tx = False,
    ignore: Ignore = False,
    config_file: ConfigFile = "config.yaml",
    config: ConfigKeys = None,
) -> None:
    _run(ctx)


def list_tables(
    ctx: Context,
    what: Annotated[_Listed, Argument(help="What to list.")],
    host: Host = None,
    port: Port = None,
    user: User = None,
    password: Password = None,
    database: Database = None,
    connection: ConnectionId = None,
    config_file: ConfigFile = "config.yaml",
    config: ConfigKeys = None,
) -> None:
    """Print the tables and views as a JSON array."""
    from rowgate.pipes.catalogue import table_records

    _print_catalogue(ctx, table_records)


def describe(
    ctx: Context,
    table: Annotated[str, Option(help="A table or a view, perhaps with its schema.", show_default=False)],
    host: Host = None,
    port: Port = None,
    user: User = None,
    password: Password = None,
    database: Database = None,
    connection: ConnectionId = None,
    config_file: ConfigFile = "config.yaml",
    config: ConfigKeys = None,
) -> None:
    """Print a table's columns as a JSON array."""
    from rowgate.pipes.catalogue import column_records

    _print_catalogue(ctx, partial(column_records, name=table))


def _print_catalogue(ctx: Context, read: Callable[[Connection], list[dict[str, Any]]]) -> None:
    from rowgate.data import Rows

    assert ctx.parent
    with piping(), results("array") as out:
        with _connection(_with_section(ctx.params), str(ctx.parent.info_name)) as connection:
            out.add(Rows.from_records(read(connection)).to_json())
        out.close()


def _run(ctx: Context) -> None:
    from rowgate.pipes.execution import Execution

    assert ctx.parent
    dialect, framing, flags = str(ctx.parent.info_name), _FRAMINGS[str(ctx.info_name)], ctx.params
    execution: Execution | None = None
    with piping(lambda: bool(execution and execution.is_complete and not execution.failed)), results(framing) as out:
        flags = _with_section(flags)
        statement = _statement(flags, dialect)
        _check_script(statement, atomic=flags["tx"], repeats=flags["input_stream"])
        values = _values(ctx.meta[VALUES], statement, list(flags))
        with complaints(framing) as err, _connection(flags, dialect) as connection:
            execution = Execution(
                connection,
                statement,
                values,
                on_rows=lambda rows: out.add(rows.to_json()),
                on_failures=lambda batch: err.add(_failure_records(batch, statement)),
            )
            if flags["input_stream"]:
                from rowgate.files import JsonInput

                given = StoppableStdin()
                execution.for_each(JsonInput(given.stream, STDIN), atomic=flags["tx"], stop_reading=given.stop)
            else:
                execution.once(atomic=flags["tx"])
            if execution.failed and flags["tx"] and flags["ignore"]:
                raise RowgateError("a record failed, so --tx kept nothing. To keep the others, leave --tx out.")
            has_failed = execution.failed and not flags["ignore"]
            (out.leave_open if has_failed else out.close)()
    if has_failed:
        raise Exit(RowgateError.exit_code)


def _check_script(script: Statement, *, atomic: bool, repeats: bool) -> None:
    """Refuses what a server would run without keeping the command's promise."""
    parts = script.split()
    if script.dialect == "mysql" and atomic:
        defines = [part.tokens[0].keyword in _DEFINITIONS and not part.find("TEMPORARY") for part in parts]
        if any(defines) and not all(defines) and (repeats or defines != sorted(defines, reverse=True)):
            raise ConfigError(
                "MySQL commits at CREATE, ALTER, DROP, RENAME and TRUNCATE, so --tx could not undo the changes "
                "before one. Run it in a command of its own."
            )
    work = [part for part in parts if part.tokens[0].keyword not in _TRANSACTION_VERBS]
    if script.dialect != "sqlite" and 0 < len(work) < len(parts):
        ends_in_query = work[-1].is_select and not work[-1].find("INTO")
        if ends_in_query or script.find("RETURNING"):
            raise ConfigError("on a server, a script with its own BEGIN prints no rows. Remove BEGIN and COMMIT.")


def _with_section(flags: dict[str, Any]) -> dict[str, Any]:
    if flags["config"] is None:
        return flags
    from rowgate.pipes.sections import Settings

    section = Settings(flags["config_file"], flags["config"]).database()
    if flags.get("query") or flags.get("file"):
        section |= {"query": None, "file": None}
    return flags | {name: value for name, value in section.items() if name in flags and flags[name] is None}


def _statement(flags: dict[str, Any], dialect: str) -> Statement:
    from rowgate.databases import Statement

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


def _values(given: dict[str, str], statement: Statement, flags: list[str]) -> dict[str, str]:
    """One that the query does not use is passed over, as a script's spare variable, unless it looks like a typo."""
    values = {}
    for name, value in given.items():
        if placeholder := spelling_of(name, statement.placeholders):
            values[placeholder] = value
        elif near := get_close_matches(name, [*flags, *statement.placeholders], n=1, cutoff=0.75):
            raise ConfigError(f"--{name} is neither a flag nor a placeholder of the query. {suggest(name, near)}")
    return values


@contextmanager
def _connection(flags: dict[str, Any], dialect: str) -> Iterator[Connection]:
    """A flag overrides that part of `--connection`."""
    from dataclasses import replace

    from rowgate.connections import Connection, find_connection

    database = flags["database"]
    if flags["connection"]:
        with results_only():
            base = find_connection(flags["connection"])
        if base.type != dialect:
            raise ConfigError(f'{base.label} has the type "{base.type}", and this command is for {dialect}.')
    elif dialect != "sqlite":
        password = os.environ.get(_PASSWORD_VARIABLES[dialect])
        label = f"{dialect} on {flags['host'] or 'localhost'}"
        base = Connection(label, dialect, "localhost", login=_USERS[dialect], password=password)
    elif not database:
        raise ConfigError("give --database, the SQLite file, or --connection.")
    if dialect != "sqlite":
        stated = {"host": "host", "port": "port", "login": "user", "password": "password", "schema": "database"}
        yield replace(base, **{part: flags[flag] for part, flag in stated.items() if flags[flag] is not None})
    elif database == ":memory:":
        from tempfile import NamedTemporaryFile

        with NamedTemporaryFile() as scratch:
            yield Connection(database, dialect, scratch.name)
    else:
        yield Connection(database, dialect, database) if database else base


def _failure_records(batch: Batch, statement: Statement) -> pl.Series:
    from rowgate.data.series import join, json_string
    from rowgate.data.values import to_json
    from rowgate.lazy import pl
    from rowgate.report.rejects import rejected_rows

    assert batch.failures is not None
    items = rejected_rows(batch.chunk(), batch.failures)["item"]
    reasons = batch.failures.group_by("index").agg(pl.col("message").str.join(" ")).sort("index")["message"]
    return join('{"item":', items, f',"query":{to_json(statement.text)},"error":', json_string(reasons), "}")


class _OnFile(PipeCommand):
    """A command without the flags that only a server has."""

    def get_params(self, ctx: Any) -> list[Any]:
        return [param for param in super().get_params(ctx) if param.name not in ("host", "port", "user", "password")]


class _BindingOnFile(_OnFile, BindingCommand):
    pass


def _commands(dialect: str) -> Typer:
    plain, binding = (_OnFile, _BindingOnFile) if dialect == "sqlite" else (PipeCommand, BindingCommand)
    group = Typer(help=f"Run SQL on {_TITLES[dialect]}.", no_args_is_help=True)
    group.command("execute", cls=binding, help=f"Print the rows as a JSON array. {_BINDING}")(run_sql)
    group.command("stream", cls=binding, help=f"Print the rows as NDJSON. {_BINDING}")(run_sql)
    group.command("list", cls=plain)(list_tables)
    group.command("describe", cls=plain)(describe)
    return group


for _dialect in _TITLES:
    app.add_typer(_commands(_dialect), name=_dialect)
