"""`rowgate rejects`: the rows in quarantine."""

from __future__ import annotations

import getpass
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer, echo

from rowgate.cli.arguments import PipelineName, pairs
from rowgate.cli.grid import Cell, grid, one_line
from rowgate.errors import ConfigError, RowgateError
from rowgate.terminal import exiting_on_error, inert_json, results_only, say

if TYPE_CHECKING:
    from rowgate.quarantine.editing.editor import QuarantineEditor
    from rowgate.quarantine.editing.listing import ListedRow

app = Typer(help="See, correct and dismiss the rows in quarantine.", no_args_is_help=True)

Overrides = Annotated[list[str] | None, Option("--set", metavar="K=V", help="As the run had it: load.database=x.db.")]
Find = Annotated[str, Option(metavar="TEXT", help="Only the rows that show this text.", show_default=False)]
AllStates = Annotated[bool, Option("--all", help="Also corrected and dismissed rows, and those of failed runs.")]

_COLORS = {"missing": "red", "stale": "yellow", "extra": "yellow", "failed": "red", "corrected": "green"}
_LETTERS = 40


@app.command("list")
def list_rows(
    pipeline: PipelineName,
    find: Find = "",
    everything: AllStates = False,
    as_json: Annotated[bool, Option("--json", help="Print every row, as a JSON array.")] = False,
    limit: Annotated[int, Option(min=0, help="How many rows to show without --json; 0 shows all.")] = 50,
    overrides: Overrides = None,
) -> None:
    """Show the rows that are still out, newest first."""
    from rowgate.data.values import to_json
    from rowgate.quarantine.editing.editor import Selection

    with _desk(pipeline, overrides) as editor:
        chosen = editor.select(Selection("all" if everything else "open", find))
        if not editor.is_complete:
            say("This list may lack rows that earlier runs rejected. A --full run rebuilds it.", "yellow", err=True)
        if as_json:
            for number, row in enumerate(editor.rows(chosen)):
                sys.stdout.write(f"{',' if number else '['}\n{inert_json(to_json(_record(row)))}")
            print("\n]" if chosen else "[]")
            return
        total, rows = sum(map(len, chosen.values())), list(editor.rows(chosen, count=limit or None))
        for line in grid(["id", "state", "since (UTC)", "what is wrong"], list(map(_cells, rows))) if rows else ():
            echo(line)
        if not rows:
            say(f"{editor.store.pipeline} has no {'such ' * bool(find)}{'open ' * (not everything)}row in quarantine.")
        elif len(rows) < total:
            say(f"\n--limit 0 shows all {total:,} rows.")
        if not everything and editor.failed.read_id:
            say("A run failed. Add --all to see the rows that it rejected.", "yellow")


@app.command()
def fix(
    pipeline: PipelineName,
    id: Annotated[str, Argument(metavar="ID", help="As `list` shows it.", show_default=False)],
    values: Annotated[list[str] | None, Argument(metavar="COLUMN=VALUE…", help="No value means null.")] = None,
    undo: Annotated[bool, Option("--undo", help="Withdraw the corrections of these columns, or of all.")] = False,
    overrides: Overrides = None,
) -> None:
    """Correct source columns of a row, for as long as the source has their present values."""
    with _desk(pipeline, overrides) as editor:
        listing, index = editor.find(id)
        if undo:
            if not editor.withdraw(listing, index, [value.partition("=")[0] for value in values or ()]):
                raise RowgateError(
                    f"{id} has no such correction. `rowgate rejects list --all` shows those that there are."
                )
            say(f"{id}: withdrawn.")
            return
        if not values:
            raise ConfigError(f"give the new values, as in: rowgate rejects fix {pipeline} {id} COLUMN=VALUE")
        editor.fix(listing, index, pairs(values, "{}: write COLUMN=VALUE."))
        row = next((editor := editor.refreshed()).rows({listing.name: editor.find(id)[1]}))
    if row.reasons:
        say(f"{id}: the correction is saved. Still wrong: {_wrong(row)}", "yellow")
    else:
        command = f"rowgate run {pipeline}{'' if row.state == 'failed' else ' --rejects'}"
        if row.state == "failed" and editor.failed.rerun:
            command = f"run its window again, as `rowgate status {pipeline}` shows."
        say(f"{id}: the correction is saved. To load the row now: {command}", "green")


@app.command()
def dismiss(
    pipeline: PipelineName,
    ids: Annotated[list[str], Argument(metavar="ID…", show_default=False)],
    undo: Annotated[bool, Option("--undo", help="Open them again.")] = False,
    overrides: Overrides = None,
) -> None:
    """Accept that these rows stay out, until the source changes them."""
    from rowgate.lazy import pl
    from rowgate.report.narrative import rows

    with _desk(pipeline, overrides) as editor:
        found, count = [editor.find(id) for id in dict.fromkeys(ids)], 0
        for id, (listing, index) in zip(dict.fromkeys(ids), found, strict=True):
            if not undo and (listing.states.gather(index) == "corrected").all():
                raise RowgateError(f"{id} has been corrected and loaded. `rowgate rejects fix --undo` withdraws that.")
        for listing in dict.fromkeys(listing for listing, _ in found):
            index = pl.concat(index for its, index in found if its is listing)
            count += editor.reopen(listing, index) if undo else editor.dismiss(listing, index)
    say(f"{rows(count)} {'reopened' if undo else 'dismissed'}.")


@app.command()
def export(
    pipeline: PipelineName,
    file: Annotated[Path, Argument(metavar="FILE.xlsx", show_default=False)],
    find: Find = "",
    everything: AllStates = False,
    overrides: Overrides = None,
) -> None:
    """Write the workbook of all open rows. `rowgate run --file` takes it back."""
    from rowgate import storage
    from rowgate.quarantine.editing.editor import Selection
    from rowgate.quarantine.workbook.export import write_workbook
    from rowgate.report.narrative import rows

    with _desk(pipeline, overrides) as editor:
        if file.suffix.lower() != ".xlsx":
            raise ConfigError(f"{file}: a workbook's name ends in .xlsx. For other formats, use `list --json`.")
        workbook = write_workbook(editor, Selection("all" if everything else "open", find))
        storage.publish(file, workbook.content)
    say(f"{file}: {rows(workbook.rows)}.")


@contextmanager
def _desk(pipeline: str, overrides: list[str] | None) -> Iterator[QuarantineEditor]:
    from rowgate.config import Config, locate
    from rowgate.engine.rejects.editing import opening_editor

    user = "command line"
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = getpass.getuser()
    with exiting_on_error(), ExitStack() as stack:
        with results_only():
            editor = stack.enter_context(opening_editor(Config.read(locate(pipeline), overrides or ()), user))
        yield editor


def _record(row: ListedRow) -> dict[str, Any]:
    errors: dict[str, list[str]] = {}
    for reason in row.reasons:
        errors.setdefault(reason.field, []).append(reason.message)
    item = row.item if row.raw is None else {"_raw": row.raw} | {name: row.item[name] for name in row.was}
    record = {"id": row.id, "table": row.table, "state": row.state, "since": f"{row.since:%Y-%m-%dT%H:%M:%SZ}"}
    edits = [edit._asdict() | {"id": row.id} for edit in row.history]
    return record | {"item": item, "errors": errors} | ({"edits": edits} if edits else {})


def _cells(row: ListedRow) -> list[Cell]:
    return [
        Cell(one_line(row.id)),
        Cell(row.state, _COLORS.get(row.state)),
        Cell(f"{row.since:%Y-%m-%d %H:%M}"),
        Cell(_wrong(row) or ("Nothing: it waits for the next run." if row.is_waiting else _corrections(row))),
    ]


def _wrong(row: ListedRow) -> str:
    def values(columns: tuple[str, ...]) -> str:
        return "".join(f"{name}={_short(row.item.get(name))}: " for name in columns[:2])

    return one_line(" ".join(f"{values(reason.columns)}{reason.message}" for reason in row.reasons))


def _corrections(row: ListedRow) -> str:
    return one_line(", ".join(f"{name}: {_short(old)} → {_short(row.item.get(name))}" for name, old in row.was.items()))


def _short(value: Any) -> str:
    from rowgate.data.values import to_json
    from rowgate.report.cells import clip

    return clip(to_json(value), _LETTERS)
