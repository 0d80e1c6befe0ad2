"""Whether a pipeline needs attention, and why. It goes by staging, and asks no database."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

import msgspec

from rowgate.engine.planning.held_tables import held_in_words
from rowgate.engine.rejects.gaps import Gaps
from rowgate.errors import RowgateError
from rowgate.quarantine.storage.store import Store
from rowgate.report.masking import scrub
from rowgate.staging import RunFolder, Summary
from rowgate.staging.summary import Bounds, gap_in_words


class PipelineStatus(msgspec.Struct, frozen=True, kw_only=True):
    """The fields of `rowgate status --json`."""

    pipeline: str
    ok: bool
    problems: tuple[str, ...]
    last_loaded: datetime | None
    open: int | None
    held: dict[str, str]
    gaps: tuple[Bounds, ...]


def status_of(store: Store, open_rows: int | None, config_problems: Sequence[str] = ()) -> PipelineStatus:
    gaps = Gaps(store)
    listed, last_load = gaps.listed(), next((run for run in _runs(store) if run.is_committed), None)
    last, held = _last_readings(store)
    problems = [f"The config is broken: {problem}" for problem in config_problems]
    if last and not last.is_committed and last.kind != "window":  # a window that failed is a gap
        problems.append(f"The last reading of the source, by the run {last.run_id}, failed: {_error(last)}")
    problems += held_in_words(held).splitlines()
    for gap, window in listed:
        cause = f" Its run failed: {_error(run)}" if (run := gaps.summary_of(gap)) and not run.is_committed else ""
        problems.append(
            f"{gap_in_words(gap.shown(window))}{cause} To load it: rowgate run {store.pipeline} {gap.flags(window)}"
        )
    return PipelineStatus(
        pipeline=store.pipeline,
        ok=not problems,
        problems=tuple(problems),
        last_loaded=last_load.finished if last_load else None,
        open=open_rows,
        held=held,
        gaps=tuple(gap.shown(window) for gap, window in listed),
    )


def _last_readings(store: Store) -> tuple[Summary | None, dict[str, str]]:
    """The last usual reading of the source, and the tables that the last one to commit has held."""
    last = None
    for run in _runs(store):
        if run.kind != "resend" and not run.is_backfill:
            last = last or run
            if run.is_committed:
                return last, run.held
    return last, {}


def _runs(store: Store) -> Iterator[Summary]:
    """Those that have ended, newest first. A run that --set sent to another database does not count."""
    for folder in RunFolder.find(store.pipeline):
        with suppress(RowgateError):  # a damaged old run must not hide the others
            if (run := folder.summary()) and not run.is_under_way and run.quarantine in ("", store.target):
                yield run


def _error(run: Summary) -> str:
    return " ".join(scrub(run.error or "it was stopped before it could say why.", run.exposure).split())
