"""The summary that a run keeps in its folder, from before its first step to after its last."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import asdict

from rowgate.data import Counts
from rowgate.databases.ledger import LoadRecord
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.held_tables import held_in_words
from rowgate.engine.planning.plan import Plan
from rowgate.engine.planning.planner import window_of
from rowgate.engine.ranges.request import Request
from rowgate.engine.rejects.editing import store_of
from rowgate.engine.rejects.gaps import Gaps
from rowgate.errors import HeldError, RowgateError, StaleReadError
from rowgate.report.masking import HIDDEN, scrub, scrubbing
from rowgate.staging import RunFolder, Summary

_NAMED_TABLES = 4  # more are only counted


def open_folder(pipeline: Pipeline, request: Request) -> RunFolder:
    """Make the run's folder before anything can fail, so that a failure has a report too."""
    folder, tables = RunFolder.new(pipeline.name, request.run_id, pipeline.started), pipeline.tables
    folder.create()
    sources = (table.source.file or table.source.connection or str(table.source.database) for table in tables)
    summary = Summary(
        pipeline=pipeline.name,
        description=pipeline.settings.description,
        run_id=request.run_id,
        trigger=request.trigger,
        kind="resend" if request.rejects else "plain",
        source=request.file or ("the quarantine" if request.rejects else ", ".join(dict.fromkeys(sources))),
        quarantine=store_of(pipeline).target,
        started=pipeline.started,
        **_of_tables(pipeline),
        **asdict(sum((table.policy.no_changes for table in tables), Counts())),
    )
    folder.save_summary(summary)
    return folder


def record_window(folder: RunFolder, pipeline: Pipeline, request: Request) -> None:
    """If the run is to read a window, note that window as a gap until it has loaded."""
    if window := window_of(request, pipeline):
        Gaps(store_of(pipeline)).note(folder, pipeline, window, request.params)
        folder.update(kind="window", is_backfill=not pipeline.is_windowed)


def record_plan(folder: RunFolder, pipeline: Pipeline, plan: Plan) -> None:
    """A summary has one kind and one window. They are those of the first table that does not just read everything."""
    table = next((one for one in pipeline.tables if plan.tables[one.name].kind != "plain"), pipeline.tables[0])
    first = plan.tables[table.name]
    window = (first.cursor_from, None) if first.kind == "cursor" else first.window
    if table.has_masked_cursor:
        window = (window[0] and HIDDEN, window[1] and HIDDEN)
    folder.update(
        kind=first.kind,
        scope=first.scope,
        window=window,
        files={mark.name: mark.digest for one in plan.tables.values() for mark in one.files},
        notes=(*plan.notes, *(one.named(note) for one in pipeline.tables for note in plan.tables[one.name].notes)),
        **_of_tables(pipeline),
    )


def record_held(
    folder: RunFolder, pipeline: Pipeline, held: Mapping[str, str], open_rows: Callable[[Table], int | None]
) -> None:
    """Call this before the commit, so that a run which is stopped just after it can still tell what it left out."""
    if held or folder.own_summary().held:
        left = (table for table in pipeline.tables if table.name in held)
        tables = {table.name: table.policy.no_changes + Counts(open=open_rows(table)) for table in left}
        folder.update(held=dict(held), tables=folder.own_summary().tables | tables)


def record_success(folder: RunFolder, records: Mapping[str, LoadRecord]) -> Summary:
    """`records` has the ledger's record of each table."""
    before = folder.own_summary()
    held = {name: reason for name, reason in before.held.items() if name not in records}
    tables = {name: before.tables[name] for name in held} | {name: record.counts for name, record in records.items()}
    children = {name: counts for record in records.values() for name, counts in record.children.items()}
    total = asdict(sum((tables | children).values(), Counts()))
    if any(counts.open is None for counts in tables.values()):
        total["open"] = None
    return folder.update(
        opened=sum(record.details.opened for record in records.values()),
        status="partial" if held else "success",
        held=held,
        failed_step=None,
        error=held_in_words(held) or None,
        finished=max(datetime.fromisoformat(record.loaded_at) for record in records.values()),
        added_columns=tuple(
            f"{name}.{column}" if len(tables) > 1 else column
            for name, record in records.items()
            for column in record.details.added_columns
        ),
        tables=tables | children,
        **total,
    )


def check_none_held(summary: Summary) -> None:
    if summary.status == "partial":
        raise HeldError(summary.error)


def record_failure(folder: RunFolder, step: str, error: str) -> Summary:
    return folder.update(status="failed", failed_step=step, error=error, finished=datetime.now(UTC))


@contextmanager
def recording_failure(folder: RunFolder, step: str, *, stale_advice: str = "") -> Iterator[None]:
    """Put an error of the block into the summary, with masked values taken out of its text, and raise it again."""
    exposure = folder.own_summary().exposure
    try:
        with scrubbing(exposure):
            yield
    except BaseException as error:
        if isinstance(error, RowgateError):
            text = f"{error} {stale_advice}".rstrip() if isinstance(error, StaleReadError) else str(error)
            error.args, step = (text,), error.step or step
        elif not isinstance(error, Exception):  # Ctrl-C, or Airflow's timeout
            text = f"the run was stopped ({type(error).__name__})."
        else:
            text = f"an unexpected {type(error).__name__}: {scrub(str(error), exposure)}"
        with suppress(RowgateError):
            record_failure(folder, step, text)
        raise


def _of_tables(pipeline: Pipeline) -> dict[str, Any]:
    """What a summary says of the tables. With `source.tables`, they are known only once the source has been asked."""
    load, is_known = pipeline.tables[0].load, bool(pipeline.found or not pipeline.settings.source.tables)
    names = list(dict.fromkeys(table.target_name for table in pipeline.tables if is_known))
    listed = ", ".join(filter(None, names)) if len(names) <= _NAMED_TABLES else f"{len(names):,} tables"
    return {
        "target": f"{listed} in {load.connection or load.database}".removeprefix(" in "),
        "exposure": pipeline.exposure(),
        "tables": {table.name: table.policy.no_changes for table in pipeline.tables if is_known},
    }
