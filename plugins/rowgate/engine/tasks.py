"""The steps as Airflow's tasks call them. Each takes and gives a manifest that is small enough for XCom."""

from __future__ import annotations

import gc
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rowgate import limits
from rowgate.config import Config
from rowgate.config.loader import pipeline_name
from rowgate.data import Batch
from rowgate.engine import planning, staged
from rowgate.engine.gate import Tally
from rowgate.engine.load import committed_record
from rowgate.engine.load import load as load_cargo
from rowgate.engine.pipeline import Program
from rowgate.engine.plan import Plan
from rowgate.engine.report import report_on
from rowgate.engine.request import Request
from rowgate.engine.run import Run, begin, fail, open_folder, recording, succeed, summary_of
from rowgate.engine.staged import Checkpoint
from rowgate.errors import RowgateError, StaleReadError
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
    output: StagedFile | None = None
    tally: Tally = Tally()


class _Opened(NamedTuple):
    manifest: Manifest
    run: Run

    def output(self) -> Checkpoint:
        assert self.manifest.output is not None
        return msgspec.json.decode(BatchFiles(self.run.folder).get(self.manifest.output), type=Checkpoint)


@contextmanager
def reporting_refusals(config: Config, request: Request) -> Iterator[None]:
    """Gives a run that is refused before it begins a folder, so that its report can say why."""
    try:
        yield
    except RowgateError as error:
        fail(open_folder(Program(config), request, datetime.now(UTC)), "query", str(error))
        raise


def plan(config: Config, request: Request, *, is_split: bool) -> list[Json]:
    """Begins a run, and gives a manifest for each part of its source."""
    started = datetime.now(UTC)
    program = Program(config, started)
    folder = open_folder(program, request, started)
    with recording(folder, "query"):
        run = begin(program, request, folder)
        run.folder.save(
            "plan.json", planning.split(program, run.plan) if is_split and not run.is_committed else run.plan
        )
    for note in run.plan.notes:
        log.info("%s", note)
    partitions = config.pipeline.source.partitions
    parts = partitions.count if partitions and is_split else 1
    return [msgspec.to_builtins(Manifest(config.name, run.folder.name, part, parts)) for part in range(parts)]


def query(manifest: Json) -> Json:
    def read(given: _Opened) -> Checkpoint:
        return staged.query(given.run, _progress(), given.manifest.part, given.manifest.parts)

    return _step("query", manifest, read)


def validate(manifest: Json, parts: Sequence[Json] = ()) -> Json:
    """`parts` are the query step's manifests: `unique` must know the values of those before this one."""

    def check(given: _Opened) -> Checkpoint:
        run = given.run
        for other in _in_order(parts)[: given.manifest.part] if run.program.needs_whole_run else ():
            for batch, _ in staged.batches_of(run, _Opened(other, run).output()):
                run.program.validate(batch)
        return staged.transform(run, given.output(), "validate", run.program.validate, _progress())

    return _step("validate", manifest, check)


def transform(manifest: Json, step: str, change: Callable[[Batch], Batch] | None = None) -> Json:
    """The map step or, with `change`, a step of the user's own."""

    def apply(given: _Opened) -> Checkpoint:
        return staged.transform(given.run, given.output(), step, change or given.run.program.map, _progress())

    return _step(step, manifest, apply)


def load(manifests: Sequence[Json], check: Callable[[Config], None] = lambda _: None) -> Json:
    """`check` sees the config that the run began with, and may refuse to load it here."""
    first, run = _open(manifests[0])
    given = _in_order(manifests)
    if not run.is_committed:
        with recording(run.folder, "load", stale_advice=_stale_advice(first)):
            check(run.program.config)
            if [(one.folder, one.part) for one in given] != [(first.folder, part) for part in range(first.parts)]:
                raise StaleReadError("the staged parts are not those of one whole reading of the source.")
            if record := committed_record(run):
                succeed(run.folder, record)
            else:
                load_cargo(run, staged.cargo(run, [_Opened(one, run).output() for one in given], _progress()))
    summary = summary_of(run.folder)
    counts = {name: getattr(summary, name) for name in ("read", "loaded", "rejected", "skipped")}
    log.info("Committed: %s.", ", ".join(f"{count:,} {name}" for name, count in counts.items()))
    return {"pipeline": first.pipeline, "folder": first.folder, **counts}


def report(path: Path, request: Request, failed_step: str | None, link: str | None) -> Summary:
    """`failed_step` is the first task that Airflow saw fail."""
    folders = RunFolder.find(pipeline_name(path), request.run_id)
    committed = (folder for folder in folders if (summary := folder.summary()) and summary.status == "success")
    folder = next(iter(folders) if failed_step else committed, None)
    folder = folder or (folders[0] if folders else open_folder(Program(Config.read(path)), request, datetime.now(UTC)))
    summary, plan = summary_of(folder), folder.load("plan.json", Plan)
    config = plan.config() if plan else Config.read(path)
    if summary.status != "success" and plan:
        with suppress(RowgateError):
            record = committed_record(Run(Program(config), plan, folder))
            summary = succeed(folder, record) if record else summary
    if summary.status == "running":
        summary = fail(folder, failed_step or "load", "The task was stopped before it could say why. See its log.")
    if report_on(folder, summary, config.pipeline.report, link):
        log.info("Mailed the report to %s.", ", ".join(config.pipeline.report.to))
    log.info("The report is %s", folder.report)
    return summary


def cleanup(pipeline: str, run_id: str) -> None:
    for folder in RunFolder.find(pipeline, run_id):
        folder.remove_batches()


def _in_order(manifests: Sequence[Json]) -> list[Manifest]:
    return sorted((msgspec.convert(one, Manifest) for one in manifests), key=lambda manifest: manifest.part)


def _open(given: Json) -> _Opened:
    gc.set_threshold(limits.OBJECTS_PER_COLLECTION)
    manifest = msgspec.convert(given, Manifest)
    folder = RunFolder(manifest.pipeline, manifest.folder)
    if (plan := folder.load("plan.json", Plan)) is None:
        raise StaleReadError(
            f"{folder.path} is gone, or this worker does not share ROWGATE_STAGING. {_stale_advice(manifest)}"
        )
    return _Opened(manifest, Run(Program(plan.config(), plan.started), plan, folder))


def _step(step: str, given: Json, work: Callable[[_Opened], Checkpoint]) -> Json:
    manifest, run = opened = _open(given)
    if run.is_committed:
        log.info("This run is committed already. To read the source again, clear the whole run.")
        summary = summary_of(run.folder)
        tally, file = Tally(summary.read, summary.rejected, summary.skipped), None
    else:
        with closing(run.program), recording(run.folder, step, stale_advice=_stale_advice(manifest)):
            output = work(opened)
            tally, file = output.tally, BatchFiles(run.folder).put(msgspec.json.encode(output), "json")
    _log_tally(tally)
    result: Json = msgspec.to_builtins(msgspec.structs.replace(manifest, output=file, tally=tally))
    return result


def _stale_advice(manifest: Manifest) -> str:
    return f"Clear the run from `{'query' if manifest.parts == 1 else 'plan'}`, with its downstream tasks."


def _progress() -> staged.Progress:
    last = time.monotonic()

    def note(tally: Tally) -> None:
        nonlocal last
        if time.monotonic() - last > _PROGRESS_SECONDS:
            last = time.monotonic()
            _log_tally(tally)

    return note


def _log_tally(tally: Tally) -> None:
    log.info("%s rows read, %s rejected, %s skipped.", *(f"{count:,}" for count in msgspec.structs.astuple(tally)))
