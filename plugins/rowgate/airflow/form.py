"""The trigger form, and the Request that a DAG run amounts to."""

from decimal import Decimal
from pathlib import PurePosixPath
from typing import Any

from airflow.sdk import Context, Param

from rowgate.config import Config
from rowgate.engine.pipeline import Pipeline
from rowgate.engine.request import Request
from rowgate.errors import ConfigError
from rowgate.files.listing import Inbox, fixed_folder
from rowgate.staging.summary import Trigger

_OWN = ("from", "to", "full", "again", "file")
_TRIGGERS: dict[str, Trigger] = {"scheduled": "scheduled", "backfill": "backfill"}


def form(pipeline: Pipeline) -> dict[str, Param]:
    """Only what this pipeline can use."""
    source, fields = pipeline.settings.source, {}
    for name, default in pipeline.settings.params.items():
        fields[name] = _param(default)
    if source.cursor or pipeline.is_windowed:
        example = f"such as 2026-07-01 or 2026-07-01T08:00, in {pipeline.settings.timezone}"
        fields["from"] = _optional("From", f"Read from this time or id, {example}. The cursor stays where it is.")
        fields["to"] = _optional("To", "Read up to, but not including, this time or id.")
    fields["full"] = Param(False, type="boolean", title="Full", description="Read everything, not only what is new.")
    if not all(table.mode.may_repeat for table in pipeline.tables):
        fields["again"] = Param(
            False, type="boolean", title="Again", description="Append rows that were appended before."
        )
    beside = "A corrected rejected.xlsx, uploaded beside the pipeline's config"
    fields["file"] = _optional("File", f"{beside}, or a file in the source's folder." if source.file else f"{beside}.")
    return fields


def trigger_of(context: Context) -> Trigger:
    run_type = context["dag_run"].run_type
    return _TRIGGERS.get(getattr(run_type, "value", run_type), "manual")


def request_of(context: Context, config: Config) -> Request:
    run = context["dag_run"]
    # The run's conf, and not its params: those also hold defaults from when the DAG was last parsed.
    given: dict[str, Any] = dict(run.conf or {})
    start, end = (str(given[name]).strip() if given.get(name) not in (None, "") else None for name in ("from", "to"))
    interval = (
        (context["data_interval_start"], context["data_interval_end"]) if context.get("data_interval_end") else None
    )
    others = {*_OWN, *context["dag"].params} - set(config.pipeline.params)  # a hand-written DAG has its own
    return Request(
        run_id=run.run_id,
        trigger=trigger_of(context),
        params={name: value for name, value in given.items() if name not in others},
        interval=interval,  # type: ignore[arg-type]
        start=start,
        end=end,
        full=given.get("full") is True,
        again=given.get("again") is True,
        file=_confined(str(given["file"]), config) if given.get("file") else None,
    )


def _param(default: Any) -> Param:
    if isinstance(default, bool):
        return Param(default, type="boolean")
    if isinstance(default, int | Decimal):
        return Param(float(default) if isinstance(default, Decimal) else default, type="number")
    return Param(default, type=["string", "null"] if not default else "string")


def _optional(title: str, description: str) -> Param:
    return Param(
        None,
        type=["string", "integer", "null"] if title != "File" else ["string", "null"],
        title=title,
        description=description,
    )


def _confined(name: str, config: Config) -> str:
    """The file that the form names. Whoever may trigger a DAG must not get to read any file of the worker."""
    source = config.pipeline.source
    inbox = Inbox(config.folder, source.connection if source.file else None)
    folders = [fixed_folder(source.file)] if source.file else []
    folders += [""] if name.lower().endswith(".xlsx") else []
    allowed = []
    for folder in folders if ".." not in PurePosixPath(name).parts else ():
        for candidate in (name, folder + name):
            if "://" in folder or "://" in candidate:
                is_inside = "://" in folder and candidate.startswith(folder)
            else:
                is_inside = inbox.path(candidate).resolve().is_relative_to(inbox.path(folder).resolve())
            allowed += [candidate] if is_inside else []
    if not allowed:
        raise ConfigError(
            f"file: {name} is not in the source's own folder, or a workbook beside the pipeline's config."
        )
    return next((candidate for candidate in allowed if inbox.path(candidate).exists()), allowed[-1])
