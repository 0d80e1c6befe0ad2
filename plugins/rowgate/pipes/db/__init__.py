"""`rowgate db mysql|postgres|sqlite execute|stream|list|describe`: the commands and their flags.

Each imports its work only when it runs, so that --help is quick.
"""

from enum import StrEnum
from functools import partial
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

from rowgate.pipes.flags import VALUES, BindingCommand, ConfigFile, ConfigKeys, PipeCommand

_TITLES = {"mysql": "MySQL or MariaDB", "postgres": "PostgreSQL", "sqlite": "a SQLite file"}
_BINDING = "Any other `--name value` binds :name."

Host = Annotated[str | None, Option(help="By default, localhost.")]
Port = Annotated[int | None, Option(min=1, max=65535, help="By default, the usual one.")]
User = Annotated[str | None, Option(help="By default, root or postgres.")]
Password = Annotated[str | None, Option(help="Safer: --connection, MYSQL_PWD or PGPASSWORD.")]
Database = Annotated[str | None, Option(help="The database's name or, for SQLite, its file.")]
ConnectionId = Annotated[str | None, Option(metavar="ID", help="An Airflow connection, or AIRFLOW_CONN_<ID>.")]
QueryOption = Annotated[str | None, Option(metavar="SQL", help="The statement, with :name for each value.")]
FileOption = Annotated[str | None, Option(help="A file that holds the statement.")]
InputStream = Annotated[bool, Option("--inputStream", help="Run it for each record on stdin.")]
Tx = Annotated[bool, Option("--tx", help="Keep every record or none.")]
IgnoreRefused = Annotated[bool, Option("--ignore", help="Exit 0 even if the database refused records.")]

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
    query: QueryOption = None,
    file: FileOption = None,
    input_stream: InputStream = False,
    tx: Tx = False,
    ignore: IgnoreRefused = False,
    config_file: ConfigFile = "config.yaml",
    config: ConfigKeys = None,
) -> None:
    from rowgate.pipes.db.run import run

    run(_dialect_of(ctx), "array" if ctx.info_name == "execute" else "lines", ctx.params, ctx.meta[VALUES])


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
    from rowgate.pipes.db.catalogue import print_records, table_records

    print_records(_dialect_of(ctx), ctx.params, table_records)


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
    from rowgate.pipes.db.catalogue import column_records, print_records

    print_records(_dialect_of(ctx), ctx.params, partial(column_records, name=table))


def _dialect_of(ctx: Context) -> str:
    assert ctx.parent
    return str(ctx.parent.info_name)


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
