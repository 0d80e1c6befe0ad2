"""One table: its source, its steps and its load policy. Making it checks the config, and asks no database."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NamedTuple

from rowgate.config import Config, Place
from rowgate.config.load import LoadSection
from rowgate.config.pipeline import TableSection
from rowgate.config.source import SourceSection
from rowgate.config.tables import finished, place_of
from rowgate.connections import Connection, find_connection, sqlite_file
from rowgate.data import Batch, Chunk, Rows
from rowgate.databases import Query, Statement, TableName, TableSchema
from rowgate.databases.locking import share_one_lock
from rowgate.engine.modes.policy import LoadPolicy
from rowgate.engine.pipeline.discovery import SourceTable
from rowgate.engine.pipeline.lookups import Lookups
from rowgate.engine.ranges.window import WINDOW_NAMES, Point, dated_names, meant_names, point_of
from rowgate.engine.steps.admit import admit
from rowgate.engine.steps.lineage import Stage
from rowgate.engine.steps.steps import Steps
from rowgate.errors import ConfigError, Problems, RowgateError, suggest
from rowgate.files import check_root, format_of, has_header
from rowgate.files.listing import Inbox
from rowgate.mapping import Clock, Use
from rowgate.report.masking import is_masked
from rowgate.storage import check_url


class Shared(NamedTuple):
    """What the tables of a run have in common."""

    config: Config
    clock: Clock
    params: Mapping[str, Any]
    lookups: Lookups


class Table:
    def __init__(self, shared: Shared, section: TableSection, name: str = "", found: SourceTable | None = None) -> None:
        """`name` is its key under `tables`, or its name in the source. It is empty in a pipeline of one table."""
        config, clock, params, lookups = shared
        self.place, self.found = place_of(config.place, name), found
        section = finished(section, self.place, f"tables.{name}." if name in config.pipeline.entries else "")
        self.config, self.section, self.source, self.load = config, section, section.source, section.load
        source, load = section.source, section.load
        self.query = Statement.on(self.source_connection, source.query) if source.query else None
        self.statement = Statement.on(self.target_connection, load.query) if load.query else None
        # None for a `load.query` that is no INSERT.
        self.target = self.statement.table if self.statement else TableName.parse(str(load.table))
        self.target_name = str(self.target or "")  # for messages
        self.name = name or self.target_name
        self.ledger_name = config.name  # what the ledger knows this table's loads by
        self.params, self.zone, self.started = params, clock.zone, clock.start
        self.policy = LoadPolicy.of(load, self.statement, is_found=bool(found))
        self.inbox = Inbox(config.folder, source.connection if source.file else None)
        problems = Problems()
        with problems.caught():
            loading = Stage("load", self._load_uses(), {}, passes_others=not self.statement)
            self.steps = Steps(
                config, section, self.place, clock, params, loading, keeps_order=bool(found), lookups=lookups
            )
        for check in (self._check_source, self._check_mode):
            with problems.caught():
                check()
        problems.raise_any()
        self.steps.keep_lists(load.child_fields)
        self.lineage, self.admit = self.steps.lineage, partial(admit, self.steps)

    @property
    def is_windowed(self) -> bool:
        """Whether the query or the file's path takes the run's window."""
        names = self.query.placeholders if self.query else dated_names(self.source.file or "")
        return any(name in WINDOW_NAMES for name in names)

    @property
    def cursor_start(self) -> Point | None:
        """`source.start`. None is the beginning."""
        return point_of(self.source.start, self.zone)

    @property
    def has_masked_cursor(self) -> bool:
        """If so, the bounds of what a run reads must be hidden too."""
        return bool(self.source.cursor and is_masked(self.source.cursor, self.lineage.exposure()))

    @cached_property
    def reads_one_path(self) -> bool:
        return bool(self.source.file and not self.is_windowed and not self.inbox.is_pattern(self.source.file))

    @property
    def reads_its_own_file(self) -> bool:
        """Whether the source and the target are one file, so that the load's lock could shut the reader out."""
        return bool(self.query) and share_one_lock(self.source_connection(), self.target_connection())

    def query_with(self, values: Mapping[str, Any]) -> Query:
        """The source's query. A found table stands for all its rows, unless its entry states a query."""
        own = self.config.pipeline.entries.get(self.name)
        is_whole = bool(self.found) and not (own and own.source.query)
        return Query(str(self.source.query), values, self.config.pipeline.zone, is_whole)

    def share_target(self) -> None:
        """Call this if another entry loads the same table. The ledger must then tell their loads apart."""
        if self.name.lower() != self.target_name.lower():
            self.ledger_name = f"{self.config.name}/{self.name}"

    def fields_of_rejected(self, batch: Batch, names: Sequence[str]) -> Rows:
        """What these loaded fields would have been in the batch's rejected rows, and in its dismissed ones."""
        if len(batch.rows) == batch.size:
            return Rows({}, 0).select(names)
        chunk, is_out = batch.chunk(), ~batch.remains
        return self.steps.fields_of(self.admit(Chunk(chunk.table.filter(is_out), chunk.reading)), names)

    def columns_filled(self, schema: TableSchema) -> dict[str, str]:
        """For a `load.query`, the column that each field fills as it is."""
        if not self.statement:
            return {}
        columns = self.statement.columns([stored.name for stored in schema.columns])
        return {token.name: columns[token.start] for token in self.statement.tokens if token.start in columns}

    def named(self, text: str) -> str:
        """Put the table's name before a note or an error, if the pipeline has many tables."""
        return f"{self.name}: {text}" if self.config.pipeline.has_many_tables else text

    @contextmanager
    def naming(self) -> Iterator[None]:
        try:
            yield
        except RowgateError as error:
            self.blame(error)
            raise

    def blame(self, error: RowgateError) -> RowgateError:
        """Mark an error as being about this table."""
        error.args, error.table = (self.named(str(error)),), self.name
        return error

    def check_readable(self) -> None:
        if self.found and self.found.problem:
            raise RowgateError(self.found.problem)

    def has_header(self, file: str | None) -> bool:
        """Whether each batch has all the columns of its file. A batch of JSON has only those that its records name."""
        return file is None or file.lower().endswith(".xlsx") or has_header(format_of(file, self.source))

    def source_connection(self) -> Connection:
        return connection_of(self.config, self.source)

    def target_connection(self) -> Connection:
        return connection_of(self.config, self.load)

    def _load_uses(self) -> list[Use]:
        place = self.place / "load"
        if self.statement:
            given = {*self.config.pipeline.params, *WINDOW_NAMES}
            return [Use(name, place / "query", optional=name in given) for name in self.statement.placeholders]
        named = self.load.named_fields | {"children": self.load.child_fields}
        return [Use(name, place / key) for key, names in named.items() for name in names]

    def _check_source(self) -> None:
        source, place, params = self.source, self.place / "source", self.config.pipeline.params
        if source.file:
            check_root(source.root, place)
            _check_names(meant_names(source.file, params), WINDOW_NAMES, place / "file", "{{{}}}")
            try:
                check_url(source.file)
                if not re.search(r"[*?\]}]$", source.file):  # a pattern's files may each have their own extension
                    format_of(source.file, source)
            except ConfigError as error:
                raise (place / "file").error(str(error)) from None
        try:
            point_of(source.start, self.zone)
        except ConfigError as error:
            raise (place / "start").error(f"source.start: {error}") from None
        if self.query:
            if not self.query.is_select:
                raise (place / "query").error("source.query must be one SELECT statement.")
            _check_names(self.query.placeholders, [*params, *WINDOW_NAMES], place / "query", ":{}")

    def _check_mode(self) -> None:
        source, place = self.source, self.place
        if self.statement and len(self.statement.split()) != 1:
            raise (place / "load" / "query").error("load.query must be one statement. Put the others in `before`.")
        if self.policy.replaces_table and (source.cursor or self.is_windowed):
            raise (place / "load" / "mode").error(
                "`replace` would keep only the rows of the last cursor or window. Add `by`, or use `mode: upsert`."
            )
        if self.policy.follows_deletes and source.file and not source.files and self.inbox.is_pattern(source.file):
            raise (place / "load" / "deletes").error(
                "`deletes` must know whether each file has all the rows. In source, state `files: deliveries` if "
                "each file is a complete export, or `files: parts` if the files together make one."
            )
        if source.cursor and self.statement and self.statement.accumulates:
            raise (place / "source" / "cursor").error(
                "a cursor reads some rows again, and load.query would count them twice. Read by :window_start and "
                ":window_end instead, or sum the rows up in source.query and set the totals."
            )
        if source.cursor and not (self.policy.is_idempotent and (self.load.key or self.statement)):
            raise (place / "source" / "cursor").error(
                "a cursor reads some rows again, so the load must be an upsert. Give load a `key`, and no `mode`."
            )


def connection_of(config: Config, section: SourceSection | LoadSection) -> Connection:
    if section.connection:
        return find_connection(section.connection)
    return sqlite_file(str(section.database), config.folder)


def _check_names(names: Collection[str], valid: Collection[str], place: Place, spelling: str) -> None:
    for name in names:
        if name not in valid:
            raise place.error(f"{spelling.format(name)} has no value. {suggest(name, valid)}")
