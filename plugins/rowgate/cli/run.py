"""`rowgate run`."""

from __future__ import annotations

import json
import os
import sys
from contextlib import redirect_stdout
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from rowgate.errors import ConfigError
from rowgate.terminal import exiting_on_error, progress_bar, say

if TYPE_CHECKING:
    from rowgate.config import Config
    from rowgate.engine.gate import Tally
    from rowgate.engine.request import Request
    from rowgate.engine.runner import Result

COUNTS = ("read", "loaded", "rejected", "skipped")

Pipeline = Annotated[str, Argument(help="A name under include/config, a folder or a file.", show_default=False)]


def run(
    pipeline: Pipeline,
    as_json: Annotated[bool, Option("--json", help="Print the outcome as one JSON object.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the first rows and rejects, and change nothing.")] = False,
    params: Annotated[list[str] | None, Option("--param", metavar="K=V", help="A value for one of `params`.")] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="K=V", help="Override a config key, as in load.database=x.db.")
    ] = None,
    file: Annotated[str | None, Option(help="Read this file instead, such as a corrected rejected.xlsx.")] = None,
    start: Annotated[str | None, Option("--from", help="Read from this time or id, and leave the cursor.")] = None,
    end: Annotated[str | None, Option("--to", help="Read up to, but not including, this time or id.")] = None,
    full: Annotated[bool, Option("--full", help="Read everything, whatever the cursor says.")] = False,
    again: Annotated[bool, Option("--again", help="Append rows even if they were appended before.")] = False,
    run_id: Annotated[str | None, Option(help="Name this run. An append skips a run id that it has loaded.")] = None,
) -> None:
    """Run one pipeline now."""
    from rowgate.config import Config, locate
    from rowgate.config.loader import pipeline_name
    from rowgate.engine.request import Request

    run_id = run_id or f"cli__{datetime.now(UTC):%Y-%m-%dT%H-%M-%S}-{os.urandom(3).hex()}"
    outcome: dict[str, Any] = {"pipeline": pipeline, "run_id": run_id, "status": "failed", "error": None}
    outcome |= dict.fromkeys(COUNTS, 0) | {"report": None, "rejects": None}
    with exiting_on_error():
        try:
            path = locate(pipeline)
            outcome["pipeline"] = pipeline_name(path)
            config = Config.read(path, overrides or ())
            file = str(Path(file).absolute()) if file and "://" not in file and Path(file).exists() else file
            request = Request(run_id, "manual", _pairs(params or []), None, start, end, full, again, file)
            (_rehearse if dry_run else _perform)(config, request, outcome, quiet=as_json)
        except Exception as error:
            outcome["error"] = outcome["error"] or str(error)
            raise
        finally:
            if as_json:
                print(json.dumps(outcome))


def _pairs(params: list[str]) -> dict[str, str]:
    for param in params:
        if "=" not in param:
            raise ConfigError(f"--param {param}: write name=value.")
    return dict(param.split("=", 1) for param in params)


def _counted(tally: Tally) -> str:
    return f"{tally.read:,} read, {tally.rejected:,} rejected"


def _perform(config: Config, request: Request, outcome: dict[str, Any], *, quiet: bool) -> None:
    from rowgate.engine.runner import run_pipeline

    # Airflow, where a connection or the mail needs it, logs to stdout.
    with progress_bar(config.name) as show, redirect_stdout(sys.stderr):
        result = run_pipeline(config, request, lambda tally: show(_counted(tally)))
    outcome |= {name: getattr(result.summary, name) for name in ("status", "error", *COUNTS)}
    outcome |= {"report": str(result.folder.report), "rejects": str(result.folder.rejects)}
    if not quiet:
        _print_summary(result, config)
    if result.error:
        raise result.error


def _rehearse(config: Config, request: Request, outcome: dict[str, Any], *, quiet: bool) -> None:
    from rowgate.cli.preview import print_preview
    from rowgate.engine.preview import preview

    with progress_bar(config.name) as show, redirect_stdout(sys.stderr):
        result = preview(config, request, lambda tally: show(_counted(tally)))
    tally = result.tally
    outcome |= {"read": tally.read, "rejected": tally.rejected, "skipped": tally.skipped}
    if not quiet:
        print_preview(config.name, result)
    if result.error:
        raise result.error
    outcome["status"] = "success"


def _print_summary(result: Result, config: Config) -> None:
    summary, folder = result.summary, result.folder
    counts = ", ".join(f"{getattr(summary, name):,} {name}" for name in COUNTS if name != "skipped" or summary.skipped)
    if summary.status == "success":
        seconds = (datetime.now(UTC) - summary.started).total_seconds()
        say(
            f"{summary.pipeline}: {counts} in {seconds:.1f} s → {summary.target}",
            "yellow" if summary.rejected else "green",
        )
    elif summary.read:
        say(f"{summary.pipeline}: failed with {counts}", "red")
    else:
        return  # the error says it all
    lines = [("note", note) for note in summary.notes]
    lines += [("added", ", ".join(summary.added_columns))] * bool(summary.added_columns)
    lines += [("report", str(folder.report))] + [("rejects", str(folder.rejects))] * bool(summary.rejected)
    lines += [("mailed", ", ".join(config.pipeline.report.to))] * result.mailed
    for label, text in lines:
        say(f"  {label:<8} {text}")
