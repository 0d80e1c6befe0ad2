"""A pipeline's quarantine for those who mend it: the store, today's masks, and the steps to check a correction by."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from rowgate import storage
from rowgate.config import Config, locate
from rowgate.data import Chunk, Rows
from rowgate.data.values import decoder
from rowgate.databases.ledger import Ledger
from rowgate.engine.pipeline.discovery import SourceTable
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.fingerprints import digest
from rowgate.errors import RowgateError
from rowgate.lazy import pl
from rowgate.quarantine.editing.editor import OUT, QuarantineEditor, Selection
from rowgate.quarantine.storage.edits import amended
from rowgate.quarantine.storage.entries import no_failures
from rowgate.quarantine.storage.store import FORMAT, Store
from rowgate.report.attachment import ATTACHED_BYTES, ATTACHED_ROWS, Attachment
from rowgate.staging import Exposure, Summary
from rowgate.staging.folder import pipeline_folder


class _Setup(msgspec.Struct, frozen=True):
    """What the API server, which may have no config folder, must know of a pipeline. Each run leaves it."""

    config_path: str
    config_text: str
    target: str
    exposures: dict[str, Exposure]
    found: tuple[SourceTable, ...] = ()
    format: int = FORMAT


class TablesByParams(ExitStack):
    """A row in quarantine is tried with the param values of the run that read it."""

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__()
        self._own = pipeline
        self._lacks_a_lookup = False
        self._others: dict[str, Pipeline] = {}

    def table(self, name: str, params: str, *, may_read: bool = True) -> Table | None:
        """There is none if a lookup would have to be read with other values, and `may_read` forbids that."""
        own, given = self._own, decoder.decode(params)
        values: dict[str, Any] = {param: given.get(param, value) for param, value in own.params.items()}
        if values != own.params and params not in self._others:
            other = self.enter_context(closing(Pipeline(own.config, own.started, values)))
            other.discover(own.found)
            differing = [f":{param}" for param, value in values.items() if value != own.params[param]]
            for lookup in other.lookups.values():
                if not any(param in (lookup.section.query or "") for param in differing):
                    lookup.read = lambda same: own.lookups[same.name].chunk
                elif not may_read:
                    return None
            self._others[params] = other
        return next((table for table in self._others.get(params, own).tables if table.name == name), None)

    def check(self, name: str, params: str, chunk: Chunk, edits: pl.DataFrame) -> pl.DataFrame | None:
        """Nothing is written. What needs something that is not here, such as a hash's key, is left to the run."""
        batch = None
        with suppress(RowgateError):
            if table := self.table(name, params):
                self._read_lookups(self._others.get(params, self._own))
                table.steps.new_delivery()
                batch = table.steps.validate(amended(chunk, edits, table.admit))
                batch = batch if self._lacks_a_lookup else table.steps.map(batch)
        if batch is None:
            return None
        failures = no_failures() if batch.failures is None else batch.failures
        if not self._lacks_a_lookup:
            return failures
        failures = failures.remove(rule="exists")
        return failures if failures.height else None

    def _read_lookups(self, pipeline: Pipeline) -> None:
        """The API server may not reach the target, and should still check the other rules."""
        for lookup in pipeline.lookups.values():
            try:
                _ = lookup.chunk
            except RowgateError:
                lookup.chunk, self._lacks_a_lookup = Chunk(Rows({}, 0)), True


def store_of(pipeline: Pipeline) -> Store:
    load = pipeline.tables[0].load
    return Store(pipeline.name, digest(load.connection, load.database and os.path.normpath(load.database)))


def exposures_of(pipeline: Pipeline) -> dict[str, Exposure]:
    return {table.name: table.lineage.exposure() for table in pipeline.tables}


def leave_setup(pipeline: Pipeline) -> None:
    """A run that was sent elsewhere with --set leaves the pages on the config's own target."""
    config, store = pipeline.config, store_of(pipeline)
    if any(override.startswith(("load", "tables", "source.tables")) for override in config.overrides):
        return
    setup = _Setup(str(config.path), config.text, store.target, exposures_of(pipeline), pipeline.found)
    path, content = _setup_path(pipeline.name), msgspec.json.encode(setup)
    if content != storage.read(path):
        storage.make_private_folder(path.parent)
        storage.publish(path, content)


@contextmanager
def opening_editor(config: Config, user: str) -> Iterator[QuarantineEditor]:
    """For the command line. It asks the ledger only if a run was stopped at the very moment of its commit."""
    with closing(Pipeline(config)) as pipeline, TablesByParams(pipeline) as tables:
        if config.pipeline.source.tables:
            pipeline.discover(_setup(config.name).found or None)
        store = store_of(pipeline)
        _confirm_committed(store, pipeline)
        yield QuarantineEditor(store, exposures_of(pipeline), tables.check, user)


@contextmanager
def staged_editor(name: str, *, compiles: bool = True) -> Iterator[QuarantineEditor]:
    """For the API server. It takes the config as it is now if it can read that, and else as the last run had it."""
    setup = _setup(name)
    store = Store(name, setup.target)
    if not (compiles and (pipeline := _compiled(name, setup))):
        yield QuarantineEditor(store, setup.exposures, _unchecked)
        return
    with closing(pipeline), TablesByParams(pipeline) as tables:
        yield QuarantineEditor(store, setup.exposures | exposures_of(pipeline), tables.check)


def workbook_of(summary: Summary) -> Attachment | None:
    """Of the rows that a run has rejected, which are the newest in the quarantine."""
    from rowgate.quarantine.workbook.export import write_workbook

    store, most, room = Store(summary.pipeline, summary.quarantine), {}, ATTACHED_ROWS
    for name, counts in summary.tables.items():
        most[name] = min(counts.rejected, room)
        room -= most[name]
    lists = (current := store.current()).tables | store.failed(current).tables
    exposures = {name: lists[name].exposure for name in summary.tables if name in lists}
    editor = QuarantineEditor(store, exposures, _unchecked, most_rows=most)
    workbook = write_workbook(editor, Selection(OUT), summary.rejected - sum(most.values()), ATTACHED_BYTES)
    return workbook if workbook.rows else None


def _confirm_committed(store: Store, pipeline: Pipeline) -> None:
    if not (unconfirmed := store.unconfirmed()):
        return
    with suppress(RowgateError), pipeline.open_target() as target:
        last = {
            load.read_id
            for table in pipeline.tables
            for load in Ledger(target, table.target_name).find("pipeline = ?", table.loader, limit=1)
        }
        for read_id in last.intersection(unconfirmed):
            store.confirm(read_id)


def _compiled(name: str, setup: _Setup) -> Pipeline | None:
    readers: list[Callable[[], Config]] = [
        lambda: Config.read(Path(setup.config_path)),
        lambda: Config.read(locate(name)),  # it may lie elsewhere here, or have last run under 0.1
        lambda: Config.parse(Path(setup.config_path), setup.config_text),
    ]
    for read in readers:
        with suppress(RowgateError):
            (pipeline := Pipeline(read())).discover(setup.found)
            return pipeline
    return None


def _unchecked(*_: object) -> None:
    return None


def _setup(name: str) -> _Setup:
    content = storage.read(_setup_path(name))
    try:
        return msgspec.json.decode(content, type=_Setup) if content else _Setup("", "", "none", {})
    except msgspec.DecodeError:
        raise RowgateError(f"{_setup_path(name)} is damaged. The next run writes it anew.") from None


def _setup_path(name: str) -> Path:
    return pipeline_folder(name) / "quarantine" / "setup.json"
