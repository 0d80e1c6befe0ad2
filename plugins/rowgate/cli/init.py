"""`rowgate init`."""

from __future__ import annotations

import os
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from rowgate.errors import ConfigError, RowgateError
from rowgate.terminal import exiting_on_error, progress_bar, results_only, say

if TYPE_CHECKING:
    from rowgate.authoring.draft import Draft


def init(
    name: Annotated[str, Argument(help="The pipeline's name, which is also its DAG's.", show_default=False)],
    file: Annotated[str | None, Option(help="A file or a pattern to propose rules from.")] = None,
    connection: Annotated[str | None, Option(metavar="ID", help="The Airflow connection of the source.")] = None,
    database: Annotated[str | None, Option(help="A SQLite file, instead of a connection.")] = None,
    table: Annotated[str | None, Option(help="The table to propose rules from. By default, all are copied.")] = None,
    to: Annotated[str | None, Option(metavar="ID", help="The target's connection, instead of a SQLite file.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="K=V", help="How to read the file, as in source.encoding=cp1252.")
    ] = None,
) -> None:
    """Write a working config from a file, a table or a whole database."""
    from rowgate.authoring.draft import new_name
    from rowgate.authoring.scaffold import create_pipeline

    with exiting_on_error():
        if file and not (table or database):
            propose = partial(_from_file, file, connection, settings or [])
        elif bool(connection) != bool(database) and not (file or settings):
            propose = partial(_from_database, table, connection, database)
        else:
            raise ConfigError("give either --file, or one of --connection and --database. --set is for a file.")
        if to and to == connection and not file and (not table or table.lower() == new_name(name, ())):
            raise ConfigError("the source's tables would be loaded into themselves. Give --to another connection.")
        with progress_bar(name), results_only():
            path, draft = create_pipeline(name, propose, to)
    say(f"Wrote {os.path.relpath(path)} with {draft.summary()}.", "green")
    for note in (*draft.notes, *(f"{one.name} {one.remark}" for one in draft.fields if one.needs_decision)):
        say(f"  {note}", "yellow")
    say(f"\nLook over its rules, then:\n  rowgate run {name} --dry-run\n  rowgate run {name}")


def _from_file(file: str, connection: str | None, settings: list[str], folder: Path) -> Draft:
    from rowgate.authoring.from_file import draft_from_file, file_options
    from rowgate.config.files import FileOptions

    options = file_options(settings)
    try:
        return draft_from_file(file, options, folder, connection)
    except RowgateError as error:  # it may name a key of the config, and there is none yet
        if key := re.search(rf"`({'|'.join(FileOptions.model_fields)})\b", str(error)):
            error.args = (f"{error}\nGive it to init as --set source.{key[1]}=VALUE.",)
        raise


def _from_database(table: str | None, connection: str | None, database: str | None, folder: Path) -> Draft:
    from rowgate.authoring.from_database import draft_from_database
    from rowgate.authoring.from_file import stated_path
    from rowgate.authoring.from_table import draft_from_table
    from rowgate.connections import find_connection, sqlite_file

    if database:
        found, stated = sqlite_file(database, Path()), {"database": stated_path(database, folder)}
    else:
        found, stated = find_connection(str(connection)), {"connection": str(connection)}
    return draft_from_table(found, table, stated) if table else draft_from_database(found, stated)
