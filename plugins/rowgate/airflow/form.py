"""The trigger form, and the Request that a DAG run amounts to."""

import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Any

import pendulum
from airflow.sdk import Context, Param

from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.ranges.request import Request
from rowgate.errors import ConfigError
from rowgate.files.listing import fixed_folder
from rowgate.staging.summary import Trigger

_TITLES = {"from": "From", "to": "To", "full": "Full", "again": "Again", "file": "File", "rejects": "Rejects"}
_TITLES |= {"allow_deletes": "Allow deletes"}
_TRIGGERS: dict[str, Trigger] = {"scheduled": "scheduled", "asset_triggered": "scheduled", "backfill": "backfill"}
_NAMES = "|".join(_TITLES).replace("_", "-")
# A whole command is for a terminal, and stays as it is.
_FLAG = re.compile(rf"rowgate [a-z]+ \S+(?: --[a-z-]+)+|(?<![^\s(])--({_NAMES})(?![\w-]|\.\w)|`(?:--)?({_NAMES})`")


def form(pipeline: Pipeline) -> dict[str, Param]:
    """Only what this pipeline can use."""
    params = {name: _param(default) for name, default in pipeline.settings.params.items()}
    return params | {name: _field(name, help) for name, help in _helps(pipeline)}


def in_form_words(text: str) -> str:
    """A message with the form's fields in the place of the command line's flags."""

    def title(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        return f'"{_TITLES[name.replace("-", "_")]}"' if name else found[0]

    return _FLAG.sub(title, text)


def trigger_of(context: Context) -> Trigger:
    run_type = context["dag_run"].run_type
    return _TRIGGERS.get(getattr(run_type, "value", run_type), "manual")


def bare_request(context: Context) -> Request:
    """What is known of a run without its form, which may be at fault."""
    trigger = trigger_of(context)
    return Request(context["run_id"], trigger, interval=None if trigger == "manual" else _interval(context))


def request_of(context: Context, pipeline: Pipeline) -> Request:
    run, defaults = context["dag_run"], pipeline.settings.params
    # The run's conf, and not its params: those also hold defaults from when the DAG was last parsed.
    given: dict[str, Any] = dict(run.conf or {})
    start, end = (str(given[name]).strip() if given.get(name) not in (None, "") else None for name in ("from", "to"))
    interval = _interval(context)
    if interval and _cursors(pipeline) and _is_chosen(interval, context):
        if start or end or given.get("full") is True:
            raise ConfigError("this run has a Data Interval of its own. Leave it out, or else `from`, `to` and `full`.")
        start, end = (bound.isoformat() for bound in interval)
    others = {*_TITLES, *context["dag"].params} - set(defaults)  # a hand-written DAG has its own
    others |= {name for name, value in given.items() if value is None and isinstance(defaults.get(name), bool)}
    return Request(
        run_id=run.run_id,
        trigger=trigger_of(context),
        params={name: value for name, value in given.items() if name not in others},
        interval=interval,
        start=start,
        end=end,
        full=given.get("full") is True,
        again=given.get("again") is True,
        rejects=given.get("rejects") is True,
        allow_deletes=given.get("allow_deletes") or 0,
        file=_confined(str(given["file"]), pipeline) if given.get("file") else None,
    )


def _helps(pipeline: Pipeline) -> Iterator[tuple[str, str]]:
    """Each field that the pipeline has, with what it does there."""
    files = [(table.inbox, table.source.file) for table in pipeline.tables if table.source.file]
    time = f"2026-07-01 or 2026-07-01T08:00 ({pipeline.settings.timezone})"
    if pipeline.is_windowed:
        blank = "Leave it empty to read the Data Interval." if pipeline.settings.schedule else "This pipeline needs it."
        yield "from", f"The start of the window to read, such as {time}. {blank}"
        yield "to", "The end of that window, which is not included. If it is empty, the window ends now."
        yield "full", "Read all of time, and not one window."
    elif _cursors(pipeline):
        cursors = " or ".join(_cursors(pipeline))
        yield "from", f"Read from this {cursors} on: an id, or a time such as {time}. The cursor stays where it is."
        yield "to", "Read up to this value, which is not included. Leave both empty to read what has changed."
        yield "full", "Read every row, and not only those that have changed since the last run."
    elif any(inbox.is_pattern(file) for inbox, file in files):
        yield "full", "Read every file, and not only the new and changed ones."
    if not all(table.policy.is_idempotent for table in pipeline.tables):
        yield "again", "Append all that is read, even rows that were appended before. Those will be there twice."
    if pipeline.settings.source.tables or any(table.policy.removal for table in pipeline.tables):
        yield "allow_deletes", "Let this run delete up to this many rows from each table, whatever the usual limit."
    yield "rejects", "Try the rows in quarantine, with their corrections, and do not read the source."
    workbook = "corrected rejected.xlsx that lies beside the pipeline's config"
    yield "file", f"Read only this file of the source's folder, or a {workbook}." if files else f"Load a {workbook}."


def _field(name: str, help: str) -> Param:
    """The UI stars a field whose type lacks null, and gives six lines to one whose type lists several others."""
    if name in ("from", "to"):
        return Param(None, help, title=_TITLES[name], anyOf=[{"type": ["string", "integer", "null"]}])
    if name == "allow_deletes":
        return Param(None, help, title=_TITLES[name], type=["integer", "null"], minimum=0)
    default, kind = (None, "string") if name == "file" else (False, "boolean")
    return Param(default, help, title=_TITLES[name], type=[kind, "null"])


def _param(default: Any) -> Param:
    if isinstance(default, bool):
        return Param(default, type=["boolean", "null"])
    if isinstance(default, int | Decimal):
        return Param(float(default) if isinstance(default, Decimal) else default, type="number")
    return Param(default, type=["string", "null"] if not default else "string")


def _cursors(pipeline: Pipeline) -> list[str]:
    sources = (pipeline.settings.source, *(table.source for table in pipeline.tables))
    return sorted({source.cursor for source in sources if source.cursor})


def _interval(context: Context) -> tuple[datetime, datetime] | None:
    start, end = context.get("data_interval_start"), context.get("data_interval_end")
    return (start, end) if start and end and start < end else None


def _is_chosen(interval: tuple[datetime, datetime], context: Context) -> bool:
    """Airflow gives a manual run an interval unasked, and keeps no note of it. Any other one is a person's choice."""
    if trigger_of(context) != "manual":
        return False
    run, timetable = context["dag_run"], context["dag"].timetable
    if not hasattr(timetable, "infer_manual_data_interval"):  # from Airflow 3.2 on, a task has only its description
        from airflow.serialization.encoders import coerce_to_core_timetable

        timetable = coerce_to_core_timetable(timetable)
    moments = (pendulum.instance(moment) for moment in (run.logical_date, run.run_after) if moment)
    return all(interval != tuple(timetable.infer_manual_data_interval(run_after=moment)) for moment in moments)


def _confined(name: str, pipeline: Pipeline) -> str:
    """The file that the form names. Whoever may trigger a DAG must not get to read any file of the worker."""
    folders = [(table.inbox, fixed_folder(table.source.file)) for table in pipeline.tables if table.source.file]
    folders += [(pipeline.tables[0].inbox, "")] if name.lower().endswith(".xlsx") else []
    allowed = []
    for inbox, folder in folders if ".." not in PurePosixPath(name).parts else ():
        for candidate in (name, folder + name):
            if "://" in folder or "://" in candidate:
                is_inside = "://" in folder and candidate.startswith(folder)
            else:
                is_inside = inbox.path(candidate).resolve().is_relative_to(inbox.path(folder).resolve())
            allowed += [(inbox, candidate)] if is_inside else []
    if not allowed:
        raise ConfigError(
            f"`file`: {name} is not in the source's own folder, or a workbook beside the pipeline's config."
        )
    return next((candidate for inbox, candidate in allowed if inbox.path(candidate).exists()), allowed[-1][1])
