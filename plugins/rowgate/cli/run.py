"""`rowgate run`."""

from __future__ import annotations

import json
import time
from typing import TYPE_CHECKING, Annotated

from typer import Option

from rowgate.cli.arguments import Params, PipelineName, param_values, set_values
from rowgate.errors import RowgateError
from rowgate.terminal import exiting_on_error, progress_bar, results_only, say

if TYPE_CHECKING:
    from rowgate.api import Options, Outcome

_SHOWN_ROWS = 10


def run(
    pipeline: PipelineName,
    as_json: Annotated[bool, Option("--json", help="Print the outcome as one JSON object.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the first rows and rejects, and change nothing.")] = False,
    params: Params = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="K=V", help="Override a config key, as in load.database=x.db.")
    ] = None,
    file: Annotated[str | None, Option(help="Read this file instead, such as a corrected rejected.xlsx.")] = None,
    start: Annotated[str | None, Option("--from", help="Read from this time or id, and leave the cursor.")] = None,
    end: Annotated[str | None, Option("--to", help="Read up to, but not including, this time or id.")] = None,
    full: Annotated[bool, Option("--full", help="Read everything, whatever the cursor says.")] = False,
    again: Annotated[bool, Option("--again", help="Append rows even if they were appended before.")] = False,
    rejects: Annotated[bool, Option("--rejects", help="Try the rows in quarantine, and read no source.")] = False,
    allow_deletes: Annotated[
        int | None, Option(min=0, metavar="N", help="Let this run delete up to N rows from each table.")
    ] = None,
    run_id: Annotated[str | None, Option(help="Name this run. An append skips a run id that it has loaded.")] = None,
) -> None:
    """Run one pipeline now."""
    from rowgate import api

    options: Options = {"file": file, "from_": start, "to": end, "full": full, "again": again, "run_id": run_id}
    options |= {"rejects": rejects, "allow_deletes": allow_deletes}
    started, preview, error = time.monotonic(), None, None
    with exiting_on_error():
        try:
            options["params"] = param_values(params)
            options["set"] = set_values(overrides)
            with progress_bar(pipeline) as show, results_only():
                options["progress"] = lambda counts: show(f"{counts.read:,} read, {counts.rejected:,} rejected")
                preview = api.preview(pipeline, limit=_SHOWN_ROWS, **options) if dry_run else None
                outcome = preview.outcome if preview else api.run(pipeline, **options)
        except RowgateError as raised:
            error = raised
            outcome = error.outcome or api.Outcome(pipeline=pipeline, run_id=run_id or "", error=str(error))
        if as_json:
            print(json.dumps(outcome.fields()))
        elif preview:
            from rowgate.cli.preview import print_preview

            print_preview(preview)
        else:
            _print_outcome(outcome, time.monotonic() - started)
        if error := error or (preview.error if preview else None):
            raise error


def _print_outcome(outcome: Outcome, seconds: float) -> None:
    from rowgate.staging.summary import gaps_in_words

    is_committed = outcome.status in ("success", "partial")
    if is_committed:
        color = "yellow" if outcome.rejected or outcome.open or outcome.held or outcome.gaps else "green"
        say(f"{outcome.pipeline}: {outcome.in_words()} in {seconds:.1f} s → {outcome.target}", color)
    elif outcome.read:
        say(f"{outcome.pipeline}: failed with {outcome.in_words()}", "red")
    else:
        return  # the error says it all
    lines = [
        ("changed", is_committed and outcome.changes_in_words()),
        *(("reason", reason) for reason in _reasons(outcome)),
        ("mended", outcome.recovered and f"{outcome.recovered:,} loaded from quarantine"),
        ("open", outcome.open and f"{outcome.open:,} in quarantine: rowgate rejects list {outcome.pipeline}"),
        ("gap", outcome.gaps and f"{gaps_in_words(outcome.gaps)} See: rowgate status {outcome.pipeline}"),
        *(("note", note) for note in outcome.notes),
        ("report", outcome.report),
        ("rejects", outcome.rejected and outcome.rejects),
        ("mailed", ", ".join(outcome.mailed)),
    ]
    for label, text in lines:
        if text:
            say(f"  {label:<8} {text}")


def _reasons(outcome: Outcome) -> list[str]:
    from rowgate.report.narrative import reasons_in_words
    from rowgate.staging import RunFolder

    folders = RunFolder.find(outcome.pipeline, outcome.run_id) if outcome.rejected else []
    return reasons_in_words(folders[0], names_tables=len(outcome.tables) > 1) if folders else []
