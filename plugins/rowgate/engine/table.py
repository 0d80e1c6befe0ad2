"""One table of a pipeline: its source, its steps and its mode, checked as far as they can be without the source."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from rowgate.config import Config, Place
from rowgate.config.pipeline import TableSection
from rowgate.connections import Connection, find_connection
from rowgate.data import Batch, Chunk, Column, Failures, types
from rowgate.databases import Statement
from rowgate.engine.chain import as_step
from rowgate.engine.lineage import FILE_FIELD, Lineage, Stage
from rowgate.engine.modes import mode_of
from rowgate.engine.window import WINDOW_NAMES, dated_names, meant_names
from rowgate.errors import ConfigError, Problems, suggest
from rowgate.files import check_root, format_of, has_header
from rowgate.files.listing import Inbox
from rowgate.mapping import Clock, Expression, Mapper, Use
from rowgate.rules import Validator


class Table:
    def __init__(self, config: Config, section: TableSection, clock: Clock) -> None:
        self.config, self.section, self.source, self.load = config, section, section.source, section.load
        source, load, rules, place = section.source, section.load, section.validation, config.place
        self.query = Statement.on(self.source_connection, source.query) if source.query else None
        self.statement = Statement.on(self.target_connection, load.query) if load.query else None
        self.name = (self.statement.table if self.statement else load.table) or ""
        self.mode = mode_of(load, self.statement)
        self.inbox = Inbox(config.folder, source.connection if source.file else None)
        self._skip_if: Expression | None = None
        self._validator: Validator | None = None
        self._mapper: Mapper | None = None

        problems = Problems()
        with problems.caught():
            if source.skip_if:
                self._skip_if = Expression(source.skip_if, place / "source" / "skip_if", clock)
        with problems.caught():
            if rules.rules:
                self._validator = Validator(rules.rules, place / "validate" / "rules", clock, others=rules.others)
        with problems.caught():
            if section.map:
                self._mapper = Mapper(section.map.mapping, section.map.transformers, place / "map", clock)
        compiled = (bool(rules.rules), bool(section.map)) == (bool(self._validator), bool(self._mapper))
        for check in (self._check_source, self._check_mode, *([self.lineage.check] if compiled else [])):
            with problems.caught():
                check()
        problems.raise_any()
        self.validate, self.map = as_step("validate", self._validator), as_step("map", self._mapper)

    @cached_property
    def lineage(self) -> Lineage:
        validator, mapper, section, stages = self._validator, self._mapper, self.section, []
        if validator:
            rules, passes = section.validation.rules, section.validation.others == "pass"
            stages.append(Stage("validate", validator.uses, validator.origins, passes, fields=rules))
        if mapper and section.map:
            stages.append(Stage("map", mapper.uses, mapper.origins, False, mapper.hashed, section.map.mapping))
        stages.append(Stage("load", self._load_uses(), {}, passes_others=not self.statement))
        return Lineage(self._skip_if.uses if self._skip_if else [], stages, self.config.pipeline.report.mask)

    @property
    def is_windowed(self) -> bool:
        """Whether the query or the file's path takes the run's window."""
        names = self.query.placeholders if self.query else dated_names(self.source.file or "")
        return any(name in WINDOW_NAMES for name in names)

    @property
    def needs_whole_run(self) -> bool:
        return bool(self._validator and self._validator.needs_whole_run)

    @property
    def row_by_row(self) -> list[str]:
        """The fields that no columnar form serves."""
        fields = ["skip_if"] if self._skip_if and self._skip_if.row_by_row else []
        return fields + [name for step in (self._validator, self._mapper) if step for name in step.row_by_row]

    def has_header(self, file: str | None) -> bool:
        """Whether each batch has all the columns of its file. One of JSON has only those that its records name."""
        return file is None or file.lower().endswith(".xlsx") or has_header(format_of(file, self.source))

    def source_connection(self) -> Connection:
        return self._connection(self.source.connection, self.source.database)

    def target_connection(self) -> Connection:
        return self._connection(self.load.connection, self.load.database)

    def admit(self, chunk: Chunk) -> Batch:
        """The records of a chunk that were parsed and are not skipped."""
        batch = Batch.start(chunk)
        if chunk.references is not None and not self.lineage.reads_file_name:  # corrected rows bring theirs unasked
            rows = batch.rows.select(name for name in batch.rows.columns if name != FILE_FIELD)
            batch = batch.after("query", rows, Failures())
        if self.lineage.reads_file_name and FILE_FIELD not in batch.rows.columns:
            name = Column.constant((chunk.reading.file or "").rpartition("/")[2] or None, len(batch.rows), types.TEXT)
            batch = batch.after("query", batch.rows.with_columns({FILE_FIELD: name}), Failures())
        if not self._skip_if:
            return batch
        (skipped, errors), failures = self._skip_if.test(batch.rows, batch.reading), Failures()
        failures.add(errors.is_not_null(), "skip_if", "expression", errors.drop_nulls())
        return batch.after("query", batch.rows, failures).skip(skipped.filter(errors.is_null()))

    def close(self) -> None:
        if self._validator:
            self._validator.close()

    def _connection(self, connection_id: str | None, file: str | None) -> Connection:
        if connection_id:
            return find_connection(connection_id)
        return Connection(str(file), "sqlite", host=str(self.config.folder / Path(str(file)).expanduser()))

    def _load_uses(self) -> list[Use]:
        place = self.config.place / "load"
        if self.statement:
            given = {*self.config.pipeline.params, *WINDOW_NAMES}
            return [Use(name, place / "query", optional=name in given) for name in self.statement.placeholders]
        return [Use(name, place / key) for key, names in self.load.named_fields.items() for name in names]

    def _check_source(self) -> None:
        source, place, params = self.source, self.config.place / "source", self.config.pipeline.params
        if source.file:
            check_root(source.root, place)
            _check_names(meant_names(source.file, params), WINDOW_NAMES, place / "file", "{{{}}}")
            if not re.search(r"[*?\]}]$", source.file):  # a pattern's files may each have their own extension
                try:
                    format_of(source.file, source)
                except ConfigError as error:
                    raise (place / "file").error(str(error)) from None
        if self.query:
            if not self.query.is_select:
                raise (place / "query").error("source.query must be one SELECT statement.")
            _check_names(self.query.placeholders, [*params, *WINDOW_NAMES], place / "query", ":{}")

    def _check_mode(self) -> None:
        source, place = self.source, self.config.place
        if self.statement and len(self.statement.split()) != 1:
            raise (place / "load" / "query").error("load.query must be one statement. Put the others in `before`.")
        if self.mode.replaces_table and (source.cursor or self.is_windowed):
            raise (place / "load" / "mode").error(
                "`replace` would keep only the rows of the last cursor or window. Add `by`, or use `mode: upsert`."
            )
        if source.cursor and not (self.mode.may_repeat and (self.load.key or self.statement)):
            raise (place / "source" / "cursor").error(
                "a cursor reads some rows again, so the load must be an upsert. Give load a `key`, and no `mode`."
            )


def _check_names(names: Collection[str], valid: Collection[str], place: Place, spelling: str) -> None:
    for name in names:
        if name not in valid:
            raise place.error(f"{spelling.format(name)} has no value. {suggest(name, valid)}")
