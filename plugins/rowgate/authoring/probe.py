"""Trying a pipeline's connections and columns. It reads no table's rows, and writes and sends nothing."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from rowgate import storage
from rowgate.data import Chunk, Column, Rows, Type
from rowgate.databases import Query, open_source, open_target
from rowgate.engine.pipeline import Program
from rowgate.engine.planning import inbox_of
from rowgate.engine.read import checked_columns
from rowgate.engine.window import ALL_TIME, WINDOW_NAMES, dated_paths
from rowgate.engine.writers import QueryWriter, TableWriter
from rowgate.errors import RowgateError
from rowgate.files import format_of, has_header, read_file


def probe(program: Program, noting_errors: Callable[[], AbstractContextManager[None]]) -> list[str]:
    """What was found. The source, the target and the mail are each tried whatever became of the others."""
    notes: list[str] = []
    columns: dict[str, Type] = {}
    values = program.pipeline.params | dict(zip(WINDOW_NAMES, ALL_TIME, strict=True))
    with noting_errors():
        chunk, note = _query(program, values) if program.query else _file(program)
        notes.append(note)
        if chunk:
            rows = program.map(program.validate(program.admit(chunk))).rows
            columns = {name: column.type for name, column in rows.columns.items()}
    with noting_errors():
        notes += _target(program, columns, values)
    if (report := program.pipeline.report).to:
        from rowgate.report.smtp import try_login

        with noting_errors():
            try_login(report.connection)
            notes.append(f'The mail server of connection "{report.connection}" answers.')
    return notes


def _query(program: Program, values: dict[str, object]) -> tuple[Chunk, str]:
    connection, pipeline = program.source_connection(), program.pipeline
    with open_source(connection) as source:
        columns = checked_columns(program, source, Query(str(pipeline.source.query), values, pipeline.zone))
    table = Rows({name: Column.from_python([], type) for name, type in columns.items()}, 0)
    return Chunk(table), f"The query on {connection.label} has every column that the config reads."


def _file(program: Program) -> tuple[Chunk | None, str]:
    """The start of the newest file."""
    inbox, source, lineage = inbox_of(program), program.pipeline.source, program.lineage
    (location,) = dated_paths(str(source.file), None, program.pipeline)
    if not (names := inbox.matching(location) if inbox.is_pattern(location) else [location]):
        return None, f"No file matches {location} yet, so its columns were not checked."
    name, wanted = names[-1], lineage.columns(optional=False)
    inbox.version(name)
    with storage.explained(name), inbox.path(name).open("rb") as stream:
        chunk = next(read_file(stream, name, source, wanted, lineage.columns(optional=True)), None)
    if chunk is None:
        return None, f"{name} holds no record, so its fields were not checked."
    lineage.check_mask(chunk.table.columns)
    if not has_header(format_of(name, source)) and (
        absent := [one for one in wanted if one not in chunk.table.columns]
    ):
        return None, f"None of the first records of {name} has: {', '.join(absent)}."
    return Chunk(chunk.table.slice(0, 0), chunk.reading), f"{name} has every column that the config reads."


def _target(program: Program, columns: dict[str, Type], values: dict[str, object]) -> Iterator[str]:
    connection, load = program.target_connection(), program.pipeline.load
    if connection.type == "sqlite":
        nearest = next(path for path in (connection.path, *connection.path.parents) if os.path.exists(path))  # noqa: PTH110 - which never raises
        if not os.access(nearest, os.W_OK) or nearest.is_dir() == (nearest == connection.path):
            raise RowgateError(
                f"{connection.label}: cannot write {connection.path}. Check the path and its permissions."
            )
    with open_target(connection) as target:
        writer = QueryWriter(target, load.query, values) if load.query else TableWriter(target, load)
        yield from writer.rehearse(columns) or [f"The target, {connection.label}, is ready."]
