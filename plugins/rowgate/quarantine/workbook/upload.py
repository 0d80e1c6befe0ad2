"""Taking the changed cells of a workbook as corrections. An old workbook never overwrites anything newer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rowgate.data.values import to_json
from rowgate.errors import ConfigError
from rowgate.lazy import pl
from rowgate.quarantine.editing.cell_text import shown_text
from rowgate.quarantine.editing.corrections import TypedCells, judge
from rowgate.quarantine.editing.editor import QuarantineEditor
from rowgate.quarantine.editing.listing import Listing
from rowgate.quarantine.storage.journal import LAPSE
from rowgate.quarantine.workbook.returned import ReturnedRow, ReturnedWorkbook
from rowgate.report import narrative
from rowgate.report.masking import mask_value

_TOLD = 10


@dataclass
class Upload:
    name: str
    recorded: int = 0  # rows
    refused: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        left_out = [*self.refused, *self.outdated]
        more = [f"{len(left_out) - _TOLD:,} more changes were not taken."] if len(left_out) > _TOLD else []
        return [f"{self.name}: corrections to {narrative.rows(self.recorded)} were recorded.", *left_out[:_TOLD], *more]

    def judge(self, listing: Listing, typed: Mapping[int, TypedCells], lines: Mapping[int, int]) -> pl.DataFrame:
        """The corrections that can be taken. It notes the others, by their lines in the workbook."""
        edits, refusals = judge(listing, typed)
        self.refused += [f"Row {lines[one.at]}, {one.column}, was not taken: {one.message}" for one in refusals]
        return edits


def take(editor: QuarantineEditor, workbook: ReturnedWorkbook) -> Upload:
    upload, by_table = Upload(workbook.name), defaultdict(list)
    if workbook.originals.written is None:
        raise ConfigError(
            f"{workbook.name} is from an earlier release, and holds rows that the quarantine may not have. "
            "Load it with `rowgate run --file`, or name it in the trigger form."
        )
    editor.via = f"workbook of {workbook.originals.written:%Y-%m-%d %H:%M:%S.%f}"
    for row in workbook.rows:
        if row.changed:
            by_table[row.original.table].append(row)
    for table, rows in by_table.items():
        listing = editor.listing(table)
        current = list(_still_current(listing, workbook, rows, editor.via, upload))
        typed, lines = {at: cells for at, _, cells in current}, {at: line for at, line, _ in current}
        edits = upload.judge(listing, typed, lines)
        # Sending the same workbook twice is one edit.
        same = ["index", "column", "new", "kind"]
        editor.save(edits.join(listing.edits.filter("holds"), on=same, how="anti", nulls_equal=True))
        upload.recorded += edits["index"].n_unique()
    return upload


def _still_current(
    listing: Listing, workbook: ReturnedWorkbook, rows: Sequence[ReturnedRow], via: str, upload: Upload
) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """The position, the line and those changed cells of each row that nothing else has changed since."""
    # The last failed run's copy of a row comes first, and the workbook may show either.
    positions = defaultdict(list)
    for at, row in enumerate(listing.entries.select("serial", "since").rows()):
        positions[row].append(at)
    made = listing.table_edits.history.filter(pl.col("at") > workbook.originals.written, pl.col("action") != LAPSE)
    editors = {(ident, column): by for ident, column, by in made.select("ident", "column", "via").rows()}
    own = set(listing.edits.filter("holds", via=via).select("index", "column").rows())
    names = {name for row in rows for name in row.changed}
    values, idents = listing.rows.select(names).to_python(), listing.entries["ident"]
    for row in rows:
        if not (found := positions[row.original.serial, row.original.since]):
            upload.outdated.append(f"Row {row.line} was not taken: it has left the quarantine since.")
        taken = set[str]()
        for at in found:
            cells = {}
            for name, cell in row.changed.items():
                now = shown_text(to_json(mask_value(name, values[at].get(name), listing.exposure)))
                is_same = now == shown_text(row.original.values.get(name)) or (at, name) in own
                if is_same and editors.get((idents[at], name), via) == via:
                    cells[name] = cell
            taken.update(cells)
            yield at, row.line, cells
        for name in sorted(row.changed.keys() - taken) if found else ():
            upload.outdated.append(
                f"Row {row.line}, {name}, was not taken: it has changed since the workbook was written."
            )
