"""rowgate from Python. The command line is a thin layer over this.

`pipeline` is a name under include/config, a folder that holds config.yaml, or a config file.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import msgspec

from rowgate.config import Config, locate
from rowgate.config.loader import pipeline_name
from rowgate.data import Counts, Rows, types
from rowgate.data.values import to_json
from rowgate.engine.ranges.request import Request
from rowgate.engine.steps.python_step import frame_of
from rowgate.engine.steps.stream import Progress
from rowgate.errors import HeldError, RowgateError
from rowgate.lazy import pl
from rowgate.report.masking import HIDDEN
from rowgate.staging import RunFolder, Summary
from rowgate.staging.summary import Bounds, Status

if TYPE_CHECKING:
    from rowgate.engine.commands.comparison import Comparison
    from rowgate.engine.commands.dry_run import TablePreview

Location = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The flags of `rowgate run`."""

    params: Mapping[str, Any]
    set: Mapping[str, Any]  # such as {"load.database": "test.db"}
    file: Location | None
    from_: str | int | date | None
    to: str | int | date | None
    full: bool
    again: bool
    rejects: bool
    allow_deletes: int | None
    run_id: str | None
    progress: Progress  # is given the counts so far, after each batch


class Outcome(Counts, frozen=True, kw_only=True):
    """The fields of `rowgate run --json`."""

    pipeline: str
    run_id: str
    status: Status = "failed"
    error: str | None = None
    notes: tuple[str, ...] = ()
    tables: dict[str, Counts] = {}
    held: dict[str, str] = {}
    gaps: tuple[Bounds, ...] = ()
    target: str | None = None
    mailed: tuple[str, ...] = ()
    report: str | None = None
    rejects: str | None = None

    def fields(self) -> dict[str, Any]:
        """As plain values, with the names first."""
        return {"pipeline": None, "run_id": None, "status": None} | dict(msgspec.to_builtins(self))

    @staticmethod
    def of_run(folder: RunFolder, summary: Summary) -> Outcome:
        shared = {name: getattr(summary, name) for name in Outcome.__struct_fields__ if hasattr(summary, name)}
        held = summary.held if summary.is_committed else {}
        paths = {"report": folder.report, "rejects": folder.rejects}
        found = {name: str(path) for name, path in paths.items() if path.exists()}
        return msgspec.structs.replace(Outcome(**shared), notes=summary.all_notes, held=held, **found)


@dataclass(frozen=True)
class Preview:
    """What a run would do. Masks apply to all of it."""

    outcome: Outcome  # as `rowgate run --dry-run --json` gives it: nothing is loaded
    tables: list[TablePreview]
    error: RowgateError | None = None  # what a real run would raise

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The first rows, as they would be loaded."""
        return pl.concat(map(_frame_of_rows, self.tables), how="diagonal_relaxed")

    @cached_property
    def rejects(self) -> pl.DataFrame:
        """The first rejected rows, as rejects.ndjson has them. `item` and `errors` are JSON."""
        schema = {"row": types.INTEGER, "file": types.TEXT, "line": types.INTEGER, "step": types.TEXT}
        schema |= {"item": types.JSON, "errors": types.JSON}
        records = [reject for table in self.tables for reject in table.rejects]
        return frame_of(Rows.from_records(records, schema).typed(schema))


def run(pipeline: Location, **options: Unpack[Options]) -> Outcome:
    """Runs a pipeline now. A failure or a held table raises a RowgateError, whose `outcome` says how far it got."""
    from rowgate.engine.commands.in_process import run_pipeline

    with _requested(pipeline, options) as (config, request):
        folder, summary, error, mailed = run_pipeline(config, request, options.get("progress", lambda _: None))
    outcome = msgspec.structs.replace(Outcome.of_run(folder, summary), mailed=config.pipeline.report.to * mailed)
    if isinstance(error, RowgateError):
        error.outcome = msgspec.structs.replace(outcome, error=outcome.error or str(error))
    if error:
        raise error
    return outcome


def preview(pipeline: Location, *, limit: int = 1000, **options: Unpack[Options]) -> Preview:
    """Reads everything that a run would, keeps up to `limit` rows and rejected rows, and changes nothing.

    If a real run would fail for what was read, `outcome.error` says why.
    """
    from rowgate.engine.commands.dry_run import dry_run, first_error

    with _requested(pipeline, options) as (config, request):
        tables = dry_run(config, request, limit, options.get("progress", lambda _: None))
    error = first_error(tables)
    held = {one.table.name: one.held for one in tables if one.held}
    counts = {one.table.name: one.counts.uncommitted() + one.table.policy.no_changes for one in tables}
    outcome = Outcome(
        pipeline=config.name,
        run_id=request.run_id,
        status="success" if error is None else "partial" if isinstance(error, HeldError) else "failed",
        error=str(error) if error else None,
        held=held,
        notes=tuple(note for table in tables for note in table.notes),
        tables=counts,
        **msgspec.structs.asdict(sum(counts.values(), Counts())),
    )
    return Preview(outcome, tables, error)


def verify(pipeline: Location, *, limit: int = 100, **options: Unpack[Options]) -> list[Comparison]:
    """Compares each table with the whole source, and changes nothing. It lists up to `limit` rows of each kind."""
    from rowgate.engine.commands.verify import verify as compare

    with _requested(pipeline, {**options, "full": True, "again": True}) as (config, request):
        return compare(config, request, limit)


def check(pipeline: Location, *, connect: bool = False) -> list[str]:
    """Every mistake in a config, each with its line. `connect` also tries the connections, columns and key."""
    from rowgate.authoring.check import check_pipeline

    return check_pipeline(os.fspath(pipeline), connect=connect).problems


@contextmanager
def _requested(pipeline: Location, options: Options) -> Iterator[tuple[Config, Request]]:
    """Gives an outcome to an error that comes before there is a run to tell of."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    name, file = os.fspath(pipeline), os.fspath(options.get("file") or "") or None
    start, end = (None if bound is None else str(bound) for bound in (options.get("from_"), options.get("to")))
    request = Request(
        run_id=options.get("run_id") or f"cli__{datetime.now(UTC):%Y-%m-%dT%H-%M-%S}-{os.urandom(3).hex()}",
        params=options.get("params", {}),
        start=start,
        end=end,
        full=options.get("full", False),
        again=options.get("again", False),
        rejects=options.get("rejects", False),
        allow_deletes=options.get("allow_deletes") or 0,
        file=str(Path(file).absolute()) if file and "://" not in file and Path(file).exists() else file,
    )
    overrides = [f"{key}={_as_typed(value)}" for key, value in options.get("set", {}).items()]
    try:
        name = pipeline_name(path := locate(name))
        yield Config.read(path, overrides), request
    except RowgateError as error:
        error.outcome = Outcome(pipeline=name, run_id=request.run_id, error=str(error))
        raise


def _frame_of_rows(table: TablePreview) -> pl.DataFrame:
    masked = {name: types.TEXT for row in table.rows for name, value in row.items() if value == HIDDEN}
    return frame_of(Rows.from_records(table.rows, table.columns).typed(table.columns | masked))


def _as_typed(value: Any) -> str:
    """A value as `--set` takes it."""
    return to_json(value) if isinstance(value, bool | list | tuple | dict | None) else str(value)
