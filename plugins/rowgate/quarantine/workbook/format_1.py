"""A workbook that 0.1 gave out. It holds whole rows, since there was no quarantine for it to refer to."""

from __future__ import annotations

import base64
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from rowgate.data import MISSING, Chunk, Column, Rows, types
from rowgate.data.series import choose
from rowgate.data.values import decoder
from rowgate.lazy import pl
from rowgate.quarantine.editing.editor import QuarantineEditor
from rowgate.quarantine.editing.listing import Listing
from rowgate.quarantine.storage.edits import TableEdits
from rowgate.quarantine.storage.entries import content_of, entries_of, stacked
from rowgate.quarantine.storage.identity import OLD_WORKBOOK, DuplicateNumbers, Identity, by_key
from rowgate.quarantine.storage.store import TableList
from rowgate.quarantine.workbook.originals import Original
from rowgate.quarantine.workbook.returned import ReturnedRow, ReturnedWorkbook
from rowgate.quarantine.workbook.upload import Upload


def chunks_of_rows(workbook: ReturnedWorkbook, references: Collection[str]) -> Iterator[Chunk]:
    """The workbook's rows that have these references, as their source gave them."""
    wanted = (row for row in workbook.rows if row.reference in references)
    for (number, file), alike in groupby(wanted, key=lambda row: (row.original.layout, row.original.file)):
        rows, layout = [row.original for row in alike], workbook.originals.layouts[number]
        columns = {
            name: Column.from_python([_value(row, name) for row in rows], layout.types.get(name, types.UNKNOWN))
            for name in workbook.originals.headings
        }
        raws = [(index, row.raw, row.standing[0][2]) for index, row in enumerate(rows) if row.raw is not None]
        unparsed = pl.DataFrame(raws, {"index": pl.UInt32, "raw": pl.String, "message": pl.String}, orient="row")
        yield Chunk(Rows(columns, len(rows)), layout.reading._replace(file=file), None, unparsed if raws else None)


def adopt(
    editor: QuarantineEditor, table: str, identity: Identity, workbook: ReturnedWorkbook, params: str
) -> tuple[Upload, list[str]]:
    """Record a workbook's corrections. Also return the references of the corrected rows that the quarantine lacks."""
    editor.via, upload, listed = "workbook of 0.1", Upload(workbook.name), editor.listing(table)
    rows = [
        row for row in workbook.rows if row.changed and all(row.changed.keys() & columns for columns in _repeats(row))
    ]
    names, positions = list(workbook.originals.headings), dict[str, list[int]]()
    for at, content in enumerate(content_of(listed.source.select(names), listed.entries["raw"])):
        positions.setdefault(content, []).append(at)
    own = _listing(editor, table, identity, workbook, rows, params)
    known, unknown = {}, []
    for row, content in zip(rows, content_of(own.source, own.entries["raw"]), strict=True):
        if positions.get(content):
            known[positions[content].pop(0)] = row
        else:
            unknown.append(row)
    # What someone has corrected since is newer than any workbook of 0.1.
    newer = set(listed.edits.filter(pl.col("via") != editor.via)["index"])
    upload.outdated += [
        f"Row {row.line} was not taken: it has been edited since." for at, row in known.items() if at in newer
    ]
    _record(editor, listed, {at: row for at, row in known.items() if at not in newer}, upload)
    if table in editor.current.tables and editor.is_complete and not identity.appends and not identity.key:
        upload.outdated += [f"Row {row.line} was not taken: the source no longer has it." for row in unknown]
        return upload, []
    own = _listing(editor, table, identity, workbook, unknown, params)
    is_superseded = own.entries["ident"].is_in(listed.entries["ident"].implode())
    upload.outdated += [
        f"Row {unknown[at].line} was not taken: the source has changed it." for at in is_superseded.arg_true()
    ]
    taken = _record(editor, own, {at: unknown[at] for at in (~is_superseded).arg_true()}, upload)
    return upload, [unknown[at].reference for at in taken]


def _record(editor: QuarantineEditor, listing: Listing, rows: dict[int, ReturnedRow], upload: Upload) -> list[int]:
    typed, lines = {at: row.changed for at, row in rows.items()}, {at: row.line for at, row in rows.items()}
    edits = upload.judge(listing, typed, lines)
    upload.recorded += editor.save(edits)
    return edits["index"].unique().sort().to_list()


def _listing(
    editor: QuarantineEditor,
    table: str,
    identity: Identity,
    workbook: ReturnedWorkbook,
    rows: Sequence[ReturnedRow],
    params: str,
) -> Listing:
    """The rows as the quarantine would list them."""
    frames, duplicates, start = [], DuplicateNumbers(), 0
    for chunk in chunks_of_rows(workbook, {row.reference for row in rows}):
        keys = identity.keys(identity.fields_of(chunk))
        has_own_key = pl.Series([identity.is_by_key and not _repeats(row) for row in rows[start : start + len(keys)]])
        by_content = duplicates.idents(identity.contents(chunk, OLD_WORKBOOK), chunk.reading)
        idents = choose(has_own_key & keys.is_not_null(), by_key(keys), by_content)
        frames.append(entries_of(chunk, ident=idents, key=keys, serial=0, state="missing", edits=0, params=params))
        start += len(keys)
    return Listing(
        table,
        TableList(),
        stacked(frames),
        TableEdits(editor.journal, table),
        editor.exposures[table],
        editor.check,
        "",
    )


def _repeats(row: ReturnedRow) -> list[tuple[str, ...]]:
    """The columns of each failure of `unique`."""
    return [columns for _, rule, _, columns in row.original.standing if rule == "unique"]


def _value(row: Original, name: str) -> object:
    json = row.values.get(name, None if row.raw is None else "null")
    value = MISSING if json is None else decoder.decode(json)
    return base64.b64decode(str(value)) if name in row.binary else value
