"""The steps as Airflow's tasks call them. Each takes and gives a manifest that is small enough for XCom."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from rowgate.config import Config
from rowgate.config.loader import pipeline_name
from rowgate.data import Counts
from rowgate.engine.load.commit import load as load_streams
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning import planner
from rowgate.engine.planning.plan import Plan
from rowgate.engine.ranges.request import Request
from rowgate.engine.run.checkpoint import Checkpoint, resume, stage
from rowgate.engine.run.reporting import report_on
from rowgate.engine.run.run import Run
from rowgate.engine.run.summary import check_none_held, open_folder, record_failure, record_window, recording_failure
from rowgate.engine.steps.stream import Progress, Step, Stream
from rowgate.errors import ConfigError, RowgateError, StaleReadError
from rowgate.staging import RunFolder, Summary
from rowgate.staging.batches import BatchFiles, StagedFile

log = logging.getLogger(__name__)

Json = dict[str, Any]

_PROGRESS_SECONDS = 5


class Manifest(msgspec.Struct, frozen=True):
    pipeline: str
    folder: str
    part: int = 0
    parts: int = 1
    output: StagedFile | None = None  # the checkpoint of each table
    counts: Counts = Counts()

    @property
    def stale_advice(self) -> str:
        return f"Clear the run from `{'query' if self.parts == 1 else 'plan'}`, with its downstream tasks."


@dataclass
class _TaskRun(Run):
    """A run as one task sees it, with what the earlier tasks have staged."""

    _checkpoints: dict[StagedFile, dict[str, Checkpoint]] = field(default_factory=dict)

    def checkpoints(self, output: StagedFile) -> dict[str, Checkpoint]:
        """One for each table. They are decoded once, however many tables there are."""
        if output not in self._checkpoints:
            try:
                content = BatchFiles(self.folder).get(output)
                self._checkpoints[output] = msgspec.json.decode(content, type=dict[str, Checkpoint])
            except msgspec.ValidationError:
                raise StaleReadError("another release of rowgate has staged these rows.") from None
        return self._checkpoints[output]

    def take_held(self, manifests: Sequence[Manifest]) -> None:
        """Hold the tables that an earlier task has held, in any of these parts."""
        for output in filter(None, (manifest.output for manifest in manifests)):
            self.held.add({name: one.held for name, one in self.checkpoints(output).items() if one.held})


@contextmanager
def reporting_refusals(config: Config, request: Request) -> Iterator[None]:
    """If the block refuses the run, make a folder for it anyway, so that its report can say why."""
    try:
        yield
    except RowgateError as error:
        record_failure(open_folder(Pipeline(config), request), "query", str(error))
        raise


def plan(config: Config, request: Request, *, is_split: bool) -> list[Json]:
    """Begins a run, and gives a manifest for each part of its source."""
    with reporting_refusals(config, request):
        pipeline = Pipeline(config, params=request.values(config.pipeline.params))
    folder = open_folder(pipeline, request)
    with recording_failure(folder, "query"):
        run = Run.begin(pipeline, request, folder)
        run.folder.save("plan.json", planner.split(pipeline, run.plan) if is_split else run.plan)
        pipeline.lookups.save(run.folder)
    for note in run.folder.own_summary().notes:
        log.info("%s", note)
    parts = pipeline.settings.parts if is_split else 1
    return [msgspec.to_builtins(Manifest(config.name, run.folder.name, part, parts)) for part in range(parts)]


def query(manifest: Json) -> Json:
    return _task("query", manifest, lambda run, table, given: run.read(table, given.part, given.parts))


def validate(manifest: Json, parts: Sequence[Json] = ()) -> Json:
    """`parts` are the query step's manifests: `unique` must know the values of those before this one."""

    def check(run: _TaskRun, table: Table, given: Manifest) -> Stream:
        step, earlier = run.validation(table), _in_order(parts)[: given.part]
        for batch in _resume(run, table, earlier, "validate").batches() if table.steps.needs_whole_run else ():
            step(batch)
        return _resume(run, table, [given], "validate").through(step)

    return _task("validate", manifest, check)


def transform(manifest: Json, name: str, step: Step | None = None) -> Json:
    """Run the map step, or the user's own `step` if one is given."""

    def change(run: _TaskRun, table: Table, given: Manifest) -> Stream:
        if step:
            run.quarantine.note_python_step()
        return _resume(run, table, [given], name).through(step or table.steps.map)

    return _task(name, manifest, change)


def load(manifests: Sequence[Json], check: Callable[[Pipeline], None] = lambda _: None) -> Json:
    """`check` sees the pipeline that the run began with, and may refuse to load it here."""
    given = _in_order(manifests)
    run, first = _open(given[0]), given[0]
    if is_new := not run.is_committed:
        with closing(run.pipeline), run.step("load", stale_advice=first.stale_advice):
            check(run.pipeline)
            if [(one.folder, one.part) for one in given] != [(first.folder, part) for part in range(first.parts)]:
                raise StaleReadError("the staged parts are not those of one whole reading of the source.")
            if not run.recover():
                run.take_held(given)
                load_streams(run, {table.name: _resume(run, table, given, "load") for table in run.held.others})
    summary = run.folder.own_summary()
    if is_new:
        log.info("Committed: %s.", summary.in_words())
        for name, reason in summary.held.items():
            log.warning("%s is held: %s", name, reason)
    else:
        log.info("This run was committed before, so nothing was written now.")
        summary = msgspec.structs.replace(summary, notes=(), tables={}, **msgspec.structs.asdict(Counts()))
    outcome = {
        name: msgspec.to_builtins(getattr(summary, name)) for name in (*Counts.__struct_fields__, "notes", "tables")
    }
    return {"pipeline": first.pipeline, "folder": first.folder, "is_new": is_new, **outcome}


def report(
    path: Path, request: Request, failed_step: str | None, link: str | None, reword: Callable[[str], str] = str
) -> Summary:
    """`failed_step` is the first task that Airflow saw fail."""
    folders = RunFolder.find(pipeline_name(path), request.run_id)
    committed = (folder for folder in folders if (summary := folder.summary()) and summary.is_committed)
    folder = next(iter(folders) if failed_step else committed, None)
    folder = folder or (folders[0] if folders else open_folder(Pipeline(Config.read(path)), request))
    plan = folder.load("plan.json", Plan)
    settings = (plan.config() if plan else Config.read(path)).pipeline.report
    if plan and not folder.own_summary().is_committed:
        with suppress(RowgateError):
            Run(plan.pipeline(), plan, folder).recover()
    if not plan and folder.own_summary().kind == "plain" and request.interval:  # it failed before it knew its window
        with suppress(ConfigError):
            record_window(folder, Pipeline(Config.read(path)), request)
    if (summary := folder.own_summary()).status == "running":
        summary = record_failure(
            folder, failed_step or "load", "The task was stopped before it could say why. See its log."
        )
    if report_on(settings, folder, summary, link, reword=reword):
        log.info("Mailed the report to %s.", ", ".join(settings.to))
    log.info("The report is %s", folder.report)
    return summary


def cleanup(pipeline: str, run_id: str) -> None:
    """As a DAG's last task, it also fails a run that has held a table."""
    for folder in (folders := RunFolder.find(pipeline, run_id)):
        folder.remove_batches()
    summaries = (summary for folder in folders if (summary := folder.summary()) and summary.is_committed)
    if summary := next(summaries, None):
        check_none_held(summary)


def _task(step: str, manifest: Json, stream_of: Callable[[_TaskRun, Table, Manifest], Stream]) -> Json:
    """Stage each table's stream for the next task."""
    given = msgspec.convert(manifest, Manifest)
    run, output = _open(given), None
    if run.is_committed:
        log.info("This run is committed already. To read the source again, clear the whole run.")
        counts = Counts() + run.folder.own_summary()
    else:
        with closing(run.pipeline), run.step(step, stale_advice=given.stale_advice):
            files, staged = BatchFiles(run.folder), {}
            run.take_held([given])
            for table in run.held.others:
                with run.trying(table):
                    stream = run.ahead(stream_of(run, table, given), step)
                    staged[table.name] = stage(stream, files, partial(run.show_progress, table))
            staged |= {name: Checkpoint((), Counts(), (), reason) for name, reason in run.held.reasons.items()}
            counts = sum((checkpoint.counts for checkpoint in staged.values()), Counts())
            output = files.put(msgspec.json.encode(staged), "json")
    _log_counts(counts)
    result: Json = msgspec.to_builtins(msgspec.structs.replace(given, output=output, counts=counts))
    return result


def _open(manifest: Manifest) -> _TaskRun:
    folder = RunFolder(manifest.pipeline, manifest.folder)
    if (plan := folder.load("plan.json", Plan)) is None:
        raise StaleReadError(
            f"{folder.path} is gone, or this worker does not share ROWGATE_STAGING. {manifest.stale_advice}"
        )
    run = _TaskRun(plan.pipeline(), plan, folder, _progress())
    run.pipeline.lookups.resume(folder)
    if not (plan.tables or run.is_committed or run.recover()):
        raise StaleReadError(f"an earlier release of rowgate began this run. {manifest.stale_advice}")
    return run


def _resume(run: _TaskRun, table: Table, manifests: Sequence[Manifest], step: str) -> Stream:
    outputs = (manifest.output for manifest in manifests if manifest.output)
    checkpoints = [run.checkpoints(output)[table.name] for output in outputs]
    return run.ahead(resume(checkpoints, BatchFiles(run.folder)), step)


def _in_order(manifests: Sequence[Json]) -> list[Manifest]:
    return sorted((msgspec.convert(one, Manifest) for one in manifests), key=lambda manifest: manifest.part)


def _progress() -> Progress:
    last = time.monotonic()

    def note(counts: Counts) -> None:
        nonlocal last
        if time.monotonic() - last > _PROGRESS_SECONDS:
            last = time.monotonic()
            _log_counts(counts)

    return note


def _log_counts(counts: Counts) -> None:
    log.info(
        "%s rows read, %s rejected, %s skipped.", *(f"{n:,}" for n in (counts.read, counts.rejected, counts.skipped))
    )
