"""`rowgate verify`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from rowgate.cli.arguments import Params, PipelineName, param_values, set_values
from rowgate.cli.grid import one_line
from rowgate.errors import RowgateError
from rowgate.terminal import exiting_on_error, inert_json, progress_bar, results_only, say

if TYPE_CHECKING:
    from rowgate.engine.commands.comparison import Comparison

_MEANINGS = {
    "missing": "in the source, and not in the table",
    "extra": "in the table, and not in the source",
    "different": "with other values in the table",
}


def verify(
    pipeline: PipelineName,
    as_json: Annotated[bool, Option("--json", help="Print the differences as one JSON object.")] = False,
    params: Params = None,
    overrides: Annotated[list[str] | None, Option("--set", metavar="K=V", help="Override a config key.")] = None,
    limit: Annotated[int, Option(min=1, help="How many rows of each kind to list for a table.")] = 100,
) -> None:
    """Compare the source with the target, and change nothing."""
    from rowgate import api
    from rowgate.data.values import to_json

    with exiting_on_error(), progress_bar(pipeline), results_only():
        tables = api.verify(pipeline, limit=limit, params=param_values(params), set=set_values(overrides))
    totals = {kind: sum(getattr(table, kind) for table in tables) for kind in _MEANINGS}
    if as_json:
        print(inert_json(to_json({"pipeline": pipeline, **totals, "tables": {one.table: one for one in tables}})))
    else:
        for table in tables:
            _print_table(table)
        if any(totals.values()) and not any(table.newer for table in tables):  # else a note says what to run
            say(f"To read every row again: rowgate run {pipeline} --full")
        if totals["extra"]:
            say("A run deletes extra rows only if load has `deletes: follow` or `mode: replace`.")
    if any(totals.values()):
        raise Exit(RowgateError.exit_code)


def _print_table(table: Comparison) -> None:
    from rowgate.data.values import to_json

    verdict = f"{table.differences:,} out of step" if table.differences else "no differences outside the quarantine"
    if table.rows or table.differences or not table.notes:
        say(one_line(f"{table.table}: {table.rows:,} source rows, {verdict}"), "red" if table.differences else "green")
    for note in table.notes:
        say(one_line(f"{table.table}: {note}"), "yellow")
    for kind, meaning in _MEANINGS.items():
        if count := getattr(table, kind):
            say(f"  {count:,} {kind} ({meaning})")
        for key in table.keys[kind]:
            say(one_line("    " + ", ".join(f"{name}: {to_json(value)}" for name, value in key.items())))
        if count > len(table.keys[kind]):
            say(f"    and {count - len(table.keys[kind]):,} more")
