"""Opening a pipeline's quarantine for editing, with today's masks and today's steps to check a correction by."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from rowgate import storage
from rowgate.config import Config, locate
from rowgate.config.loader import pipeline_name
from rowgate.databases.ledger import Ledger
from rowgate.engine.pipeline.discovery import SourceTable
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.planning.fingerprints import digest
from rowgate.engine.rejects.replay import Replay
from rowgate.errors import ConfigError, RowgateError
from rowgate.quarantine.editing.editor import OUT, QuarantineEditor, Selection
from rowgate.quarantine.storage.store import FORMAT, ReadOnlyStore, Store
from rowgate.report.attachment import ATTACHED_BYTES, ATTACHED_ROWS, Attachment
from rowgate.staging import Exposure, Summary
from rowgate.staging.folder import pipeline_folder


class _Setup(msgspec.Struct, frozen=True):
    """What the API server must know of a pipeline, since it may have no config folder. Each run saves it."""

    config_path: str
    config_text: str
    target: str
    exposures: dict[str, Exposure]
    found: tuple[SourceTable, ...] = ()
    format: int = FORMAT


def store_of(pipeline: Pipeline, *, read_only: bool = False) -> Store:
    load = pipeline.tables[0].load
    target = digest(load.connection, load.database and os.path.normpath(load.database))
    return (ReadOnlyStore if read_only else Store)(pipeline.name, target)


def store_of_config(path: Path) -> Store:
    """If the config is broken, the store of its last run."""
    with suppress(ConfigError), closing(Pipeline(Config.read(path))) as pipeline:
        return store_of(pipeline)
    return Store(name := pipeline_name(path), _setup(name).target)


def exposures_of(pipeline: Pipeline) -> dict[str, Exposure]:
    return {table.name: table.lineage.exposure() for table in pipeline.tables}


def save_setup(pipeline: Pipeline) -> None:
    """A run that --set sends elsewhere saves nothing, so that the pages keep showing the config's own target."""
    config, store = pipeline.config, store_of(pipeline)
    if any(override.startswith(("load", "tables", "source.tables")) for override in config.overrides):
        return
    setup = _Setup(str(config.path), config.text, store.target, exposures_of(pipeline), pipeline.found)
    path, content = _setup_path(pipeline.name), msgspec.json.encode(setup)
    if content != storage.read(path):
        storage.make_private_folder(path.parent)
        storage.publish(path, content)


def former_name(pipeline: Pipeline) -> str | None:
    """For a pipeline of one table, the name that `load.table` had in the last run, if only the target has moved."""
    config = pipeline.config
    if config.overrides or pipeline.settings.has_many_tables:
        return None
    with suppress(RowgateError):
        setup = _setup(pipeline.name)
        if len(names := list(setup.exposures)) == 1 and names != [pipeline.tables[0].name]:
            before = Config.parse(Path(setup.config_path), setup.config_text).pipeline
            is_same = before.source.model_dump() == pipeline.settings.source.model_dump()
            return names[0] if is_same and setup.target == store_of(pipeline).target else None
    return None


@contextmanager
def opening_editor(config: Config, user: str) -> Iterator[QuarantineEditor]:
    """For the command line. It asks the ledger only if a run was stopped at the very moment of its commit."""
    with closing(Pipeline(config)) as pipeline, Replay(pipeline) as replay:
        if config.pipeline.source.tables:
            pipeline.discover(_setup(config.name).found or None)
        store = store_of(pipeline)
        _confirm_committed(store, pipeline)
        yield QuarantineEditor(store, exposures_of(pipeline), replay.check, user)


@contextmanager
def staged_editor(name: str, *, compiles: bool = True) -> Iterator[QuarantineEditor]:
    """For the API server. It uses today's config if it can read that, and otherwise the last run's."""
    setup = _setup(name)
    store = Store(name, setup.target)
    if not (compiles and (pipeline := _compiled(name, setup))):
        yield QuarantineEditor(store, setup.exposures, _unchecked)
        return
    with closing(pipeline), Replay(pipeline) as replay:
        yield QuarantineEditor(store, setup.exposures | exposures_of(pipeline), replay.check)


def workbook_of(summary: Summary) -> Attachment | None:
    """Make the workbook of the rows that a run has rejected. They are the newest in the quarantine."""
    from rowgate.quarantine.workbook.export import write_workbook

    store, most, room = Store(summary.pipeline, summary.quarantine), {}, ATTACHED_ROWS
    for name, counts in summary.tables.items():
        most[name] = min(counts.rejected, room)
        room -= most[name]
    lists = (current := store.current()).tables | store.failed(current, summary.run_id).tables
    exposures = {name: lists[name].exposure for name in summary.tables if name in lists}
    editor = QuarantineEditor(store, exposures, _unchecked, most_rows=most, of_run=summary.run_id)
    workbook = write_workbook(editor, Selection(OUT), summary.rejected - sum(most.values()), ATTACHED_BYTES)
    return workbook if workbook.rows else None


def _confirm_committed(store: Store, pipeline: Pipeline) -> None:
    if not (unconfirmed := store.unconfirmed()):
        return
    with suppress(RowgateError), pipeline.open_target() as target:
        last = (Ledger(target, table.target).last(pipeline=table.ledger_name) for table in pipeline.tables)
        for read_id in {load.read_id for load in last if load}.intersection(unconfirmed):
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
