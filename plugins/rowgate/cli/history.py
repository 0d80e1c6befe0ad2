"""`rowgate history`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import UTC
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

from rowgate.cli.arguments import PipelineName
from rowgate.cli.grid import Cell, grid, one_line
from rowgate.errors import ConfigError, RowgateError
from rowgate.terminal import exiting_on_error, say

if TYPE_CHECKING:
    from rowgate.staging import RunFolder

_COUNTS = ("read", "loaded", "rejected", "skipped", "inserted", "updated", "deleted")
_COLORS = {"success": "green", "partial": "red", "failed": "red", "running": "yellow"}


def history(
    pipeline: PipelineName,
    as_json: Annotated[bool, Option("--json", help="Print the runs as a JSON array.")] = False,
    limit: Annotated[int, Option(min=0, help="How many runs to show; 0 shows all.")] = 20,
) -> None:
    """Show a pipeline's past runs, newest first."""
    with exiting_on_error():
        name, folders = _folders(pipeline)
        runs = list(islice(_runs(folders), limit or None))
    if as_json:
        print(json.dumps(runs))
    elif not runs:
        say(f"{name} has no runs in staging. If it runs elsewhere, set ROWGATE_STAGING as it is set there.")
    else:
        _print_runs(runs)
        if len(runs) == limit < len(folders):
            say(f"\n--limit 0 shows all {len(folders):,} runs.")


def _folders(pipeline: str) -> tuple[str, list[RunFolder]]:
    """The config is not read: it may be broken, or gone."""
    from rowgate.config.loader import locate, pipeline_name
    from rowgate.staging import RunFolder

    try:
        name = pipeline_name(locate(pipeline))
    except ConfigError:
        if not RunFolder.find(pipeline):
            raise
        name = pipeline
    return name, RunFolder.find(name)


def _runs(folders: list[RunFolder]) -> Iterator[dict[str, Any]]:
    from rowgate.api import Outcome

    for folder in folders:
        try:
            summary = folder.summary()
        except RowgateError as error:
            say(str(error), "yellow", err=True)
            continue
        if summary:
            times = {"started": summary.started, "finished": summary.finished}
            texts = {name: time and f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" for name, time in times.items()}
            yield Outcome.of_run(folder, summary).fields() | texts


def _print_runs(runs: list[dict[str, Any]]) -> None:
    header, *lines = grid(["started (UTC)", "status", *_COUNTS, "run"], list(map(_row, runs)))
    echo(header)
    for line, run in zip(lines, runs, strict=True):
        echo(line)
        for name, color in (("error", "red"), ("report", "bright_black")):
            if run[name]:
                say(f"  {one_line(run[name])}", color)


def _row(run: dict[str, Any]) -> list[Cell]:
    return [
        Cell(run["started"].replace("T", " ").rstrip("Z")),
        Cell(run["status"], _COLORS[run["status"]]),
        *(Cell("" if run[name] is None else f"{run[name]:,}", is_number=True) for name in _COUNTS),
        Cell(run["run_id"]),
    ]
