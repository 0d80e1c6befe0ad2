"""What `rowgate run --dry-run` prints."""

import shutil
import textwrap
from decimal import Decimal
from typing import Any

import typer

from rowgate.api import Preview
from rowgate.cli.grid import Cell, grid, one_line
from rowgate.data.values import to_json
from rowgate.engine.commands.dry_run import TablePreview
from rowgate.report.cells import clip
from rowgate.terminal import say

_CELL_LENGTH = 40


def print_preview(preview: Preview) -> None:
    for table in preview.tables:
        _print_table(table.table.name if len(preview.tables) > 1 else preview.outcome.pipeline, table)


def _print_table(name: str, table: TablePreview) -> None:
    counts, width = table.counts, shutil.get_terminal_size((120, 0)).columns
    if table.held:
        say(f"{name}: a real run would hold this table.", "red")
        return
    if fields := list(dict.fromkeys(field for row in table.rows for field in row)):
        say(f"{_heading('Good rows', len(table.rows), counts.loaded)}\n", "green")
        header = [clip(field, _CELL_LENGTH) for field in fields]
        rows = [[_cell(row.get(field)) for field in fields] for row in table.rows]
        typer.echo("\n".join(grid(header, rows, width)) + "\n")
    if table.rejects:
        say(f"{_heading('Rejected rows', len(table.rejects), counts.rejected)}\n", "yellow")
        for reject in table.rejects:
            _print_reject(reject, width)
        say("")
    for note in table.notes:
        say(textwrap.fill(one_line(note), width, break_long_words=False))
    summary = f"{counts.read:,} read, {counts.loaded:,} {'good' if table.error else 'would load'}"
    summary += f" ({counts.warned:,} with a warning)" * bool(counts.warned)
    summary += f", {counts.rejected:,} rejected" + f", {counts.skipped:,} skipped" * bool(counts.skipped)
    ending = "Nothing was changed." + " A real run would fail:" * bool(table.error)
    say(f"{name}: {summary}. {ending}", "red" if table.error else "yellow" if counts.rejected else "green")


def _heading(title: str, shown: int, count: int) -> str:
    return f"{title}: the first {shown} of {count:,}" if shown < count else f"{title}: {count:,}"


def _cell(value: Any) -> Cell:
    if value is None:
        return Cell("null", "bright_black")
    text = value if isinstance(value, str) else to_json(value)
    return Cell(clip(text, _CELL_LENGTH), is_number=type(value) in (int, float, Decimal))


def _print_reject(reject: dict[str, Any], width: int) -> None:
    place = f"row {reject['row']:,}"
    if "file" in reject:
        line = f":{reject['line']}" if reject.get("line") else ""
        place += f" ({reject['file'].rpartition('/')[2]}{line})"
    say(one_line(f"{place}, at {reject['step']}"))
    for field, messages in reject["errors"].items():
        for message in messages:
            say(one_line(f"  {field}: {message}"), "red")
    room = max(_CELL_LENGTH, 2 * width // max(1, len(reject["item"])))
    values = ", ".join(f"{name}: {clip(to_json(value), room)}" for name, value in reject["item"].items())
    say(f"  {clip(one_line(values), 3 * width - 2)}", "bright_black")
