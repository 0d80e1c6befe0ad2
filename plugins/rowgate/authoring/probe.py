"""Trying a pipeline's connections and columns. It reads no table's rows, and writes and sends nothing."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from rowgate.data import Chunk, Column, Rows, Type
from rowgate.databases import open_source, open_target
from rowgate.engine.modes.destination import destination_of
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.source_file import read_source_file
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.dropped_tables import dropped_table_notes
from rowgate.engine.ranges.window import ALL_TIME, WINDOW_NAMES, dated_paths
from rowgate.engine.run.reader import checked_columns
from rowgate.engine.steps.stream import Stream
from rowgate.errors import RowgateError
from rowgate.files import format_of, has_header
from rowgate.report.masking import scrubbing


def probe(pipeline: Pipeline, noting: Callable[[], AbstractContextManager[None]]) -> list[str]:
    """What was found. Each source, the target and the mail are tried whatever became of the others."""

    @contextmanager
    def noting_errors() -> Iterator[None]:
        with noting(), scrubbing(pipeline.exposure()):
            yield

    notes: list[str] = []
    values = pipeline.settings.params | dict(zip(WINDOW_NAMES, ALL_TIME, strict=True))
    for name, lookup in pipeline.lookups.items():
        with noting_errors():
            notes.append(f'The lookup "{name}" has {len(lookup.index.rows):,} keys.')
    with noting_errors():
        pipeline.discover()
        if pipeline.found:
            with pipeline.open_target() as target:
                notes.append(f"source.tables matches {len(pipeline.found):,} of the source's tables.")
                notes += dropped_table_notes(pipeline, target)
    for table in pipeline.tables if pipeline.found or not pipeline.settings.source.tables else ():
        columns: dict[str, Type] = {}
        with noting_errors(), table.naming():
            table.check_readable()
            chunk, note = _query(table, values) if table.query else _file(table)
            notes += [table.named(note)] * (not table.found)
            start = Stream(partial(map, table.admit, [chunk] if chunk else []))
            for batch in start.through(table.steps.validate, table.steps.map).batches():
                columns = {name: column.type for name, column in batch.rows.columns.items()}
        with noting_errors(), table.naming():
            notes += [note for note in _target(table, columns, values) if note not in notes]
    if (report := pipeline.settings.report).to:
        from rowgate.report.smtp import try_login

        with noting_errors():
            try_login(report.connection)
            notes.append(f'The mail server of connection "{report.connection}" answers.')
    for connection_id in report.notify:
        from rowgate.report.notify import services_of

        with noting_errors():
            names = ", ".join(str(service.service_name) for service in services_of(connection_id))
            notes.append(f'Connection "{connection_id}" notifies through {names}. Nothing was sent.')
    return notes


def _query(table: Table, values: dict[str, object]) -> tuple[Chunk, str]:
    connection = table.source_connection()
    with open_source(connection) as source:
        columns = checked_columns(table, source, table.query_with(values))
    rows = Rows({name: Column.from_python([], type) for name, type in columns.items()}, 0)
    return Chunk(rows), f"The query on {connection.label} has every column that the config reads."


def _file(table: Table) -> tuple[Chunk | None, str]:
    """The start of the newest file."""
    inbox, source, lineage = table.inbox, table.source, table.lineage
    (location,) = dated_paths(str(source.file), None, table.config.pipeline)
    if not (names := inbox.files(location)):
        return None, f"No file matches {location} yet, so its columns were not checked."
    name = names[-1]
    with inbox.open(name) as stream:
        chunk = next(read_source_file(table, stream, name), None)
    if chunk is None:
        return None, f"{name} holds no record, so its fields were not checked."
    lineage.check_mask(chunk.table.columns)
    absent = [one for one in lineage.columns(optional=False) if one not in chunk.table.columns]
    if absent and not has_header(format_of(name, source)):
        return None, f"None of the first records of {name} has: {', '.join(absent)}."
    return Chunk(chunk.table.slice(0, 0), chunk.reading), f"{name} has every column that the config reads."


def _target(table: Table, columns: dict[str, Type], values: dict[str, object]) -> Iterator[str]:
    connection = table.target_connection()
    if connection.type == "sqlite":
        nearest = next(path for path in (connection.path, *connection.path.parents) if os.path.exists(path))  # noqa: PTH110 - which never raises
        if not os.access(nearest, os.W_OK) or nearest.is_dir() == (nearest == connection.path):
            raise RowgateError(
                f"{connection.label}: cannot write {connection.path}. Check the path and its permissions."
            )
    with open_target(connection) as target:
        destination = destination_of(target, table, table.policy, values)
        yield from destination.dry_run(columns) or [f"The target, {connection.label}, is ready."]
