"""An entry is a source row as it was read, with what is known of it. Entries are the rows of a frame."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from rowgate.data import Chunk, Column, Kind, Rows
from rowgate.data.digits import canonical
from rowgate.data.series import choose, join, repeat
from rowgate.data.values import to_json
from rowgate.lazy import pl
from rowgate.report.findings import Layout

# An open row is missing from the table, has an older copy there, or is there although the source has deleted it.
EXTRA = "extra"
OPEN_STATES = ("missing", "stale", EXTRA)
CORRECTED = "corrected"  # it has loaded, and is kept so that its corrections can be seen and changed
FAILED = "failed"  # the last failed run rejected it

_VALUES, _KINDS = "value:", "kind:"
_FAILURE = ("step", "field", "rule", "message")


def schema() -> dict[str, Any]:
    """Beside these, an entry has the text and the kind of each source column's value."""
    return {
        "ident": pl.String,  # what makes it the same row in a later run: see identity.py
        "key": pl.String,
        "version": pl.Float64,
        "group": pl.String,  # its values of `by`
        "serial": pl.Int64,
        "since": pl.Datetime("us", "UTC"),
        "state": pl.String,
        "failures": pl.List(pl.Struct(dict.fromkeys(_FAILURE, pl.String))),
        "why": pl.UInt64,  # a hash of the failures, to see quickly whether a try has changed them
        "is_refused": pl.Boolean,  # by the database itself, so that trying it is slow
        "repeats": pl.List(pl.String),  # the columns in which `unique` found it to repeat another row
        "edits": pl.UInt32,  # how many edits it had when a run last tried it
        "is_unsure": pl.Boolean,  # a load that the list knows nothing of may have brought a newer copy
        "params": pl.String,
        "place": pl.String,  # the file or the window that it came in
        "file": pl.String,
        "line": pl.Int64,
        "layout": pl.String,
        "raw": pl.String,  # of a record that could not be parsed
        "parse_error": pl.String,
    }


def no_entries() -> pl.DataFrame:
    return pl.DataFrame(schema=schema())


def entries_of(chunk: Chunk, **known: Any) -> pl.DataFrame:
    """Make an entry of each record. Each of `known` is a Series or a plain value. The other columns are null."""
    layout = Layout(
        chunk.reading._replace(file=None, piece=0),
        {name: column.type for name, column in chunk.table.columns.items()},
    )
    given = {"file": chunk.reading.file, "line": chunk.lines, "layout": to_json(layout), "is_unsure": False} | known
    height = len(chunk.table)
    if chunk.unparsed is not None:
        for name, source in (("raw", "raw"), ("parse_error", "message")):
            given[name] = repeat(None, height, pl.String).scatter(chunk.unparsed["index"], chunk.unparsed[source])
    columns = {
        name: value.cast(dtype) if isinstance(value := given.get(name), pl.Series) else repeat(value, height, dtype)
        for name, dtype in schema().items()
    }
    for name, column in blanked(chunk.table, columns["raw"].is_not_null()).columns.items():
        columns |= {_VALUES + name: column.text, _KINDS + name: column.kind}
    return pl.DataFrame(columns)


def blanked(rows: Rows, mask: pl.Series) -> Rows:
    """Set these records' cells to null. In an unparsed record, a masked value may have slipped into another column."""
    if not mask.any():
        return rows
    null = Column.constant(None, len(rows))
    return rows.with_columns({name: column.replace(mask, null) for name, column in rows.columns.items()})


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames or [no_entries()], how="diagonal")


def layout_of(text: str) -> Layout:
    return msgspec.json.decode(text, type=Layout)


def rows_of(entries: pl.DataFrame) -> Rows:
    """The source values of these entries. A column is missing in an entry whose source did not have it."""
    names = [name.removeprefix(_VALUES) for name in entries.columns if name.startswith(_VALUES)]
    columns = {name: column_of(entries[_VALUES + name], entries[_KINDS + name]) for name in names}
    return Rows(columns, entries.height)


def column_of(text: pl.Series, kinds: pl.Series) -> Column:
    """Rebuild a column. It gets a native dtype where it can, since the steps are quicker on those."""
    kinds = kinds.fill_null(Kind.MISSING.value)
    present = set(kinds.unique()) - {Kind.NULL.value}
    if present <= {Kind.TEXT.value}:
        return Column(text)
    if present == {Kind.NUMBER.value}:
        integers = text.cast(pl.Int64, strict=False)
        if integers.cast(pl.String).equals(text):
            return Column(integers)
    return Column(text, kinds)


def chunks_of(entries: pl.DataFrame, *, by_place: bool) -> Iterator[tuple[pl.DataFrame, Chunk]]:
    """Group the entries by how they were read. Yield each group with its records as the source gave them."""
    alike = ["layout", "params", *(["place", "file"] if by_place else [])]
    is_one = all(entries[name].n_unique() == 1 for name in alike)
    for part in [entries] if is_one else entries.partition_by(alike):
        layout = layout_of(part["layout"][0])
        unparsed = part.select("raw", message="parse_error").with_row_index().drop_nulls("message")
        reading = layout.reading._replace(file=part["file"][0])
        yield part, Chunk(rows_of(part).typed(layout.types), reading, None, unparsed if unparsed.height else None)


def records_at(chunk: Chunk, index: pl.Series) -> Chunk:
    """Some of a chunk's records."""
    unparsed = chunk.unparsed
    if unparsed is not None:
        places = index.to_frame("index").with_row_index("at")
        unparsed = unparsed.unique("index").join(places, on="index").with_columns(index="at").drop("at")
    lines = None if chunk.lines is None else chunk.lines.gather(index)
    return Chunk(chunk.table.take(index), chunk.reading, lines, unparsed)


def end_to_end(chunks: Sequence[Chunk]) -> Chunk:
    """Join chunks that were read in the same way. Only the last may have unparsed records."""
    last, height = chunks[-1], sum(len(chunk.table) for chunk in chunks)
    columns = {name: Column.concat([chunk.table.columns[name] for chunk in chunks]) for name in last.table.columns}
    lines = [chunk.lines for chunk in chunks if chunk.lines is not None]
    unparsed = (
        None if last.unparsed is None else last.unparsed.with_columns(pl.col("index") + (height - len(last.table)))
    )
    return Chunk(Rows(columns, height), last.reading, pl.concat(lines) if len(lines) == len(chunks) else None, unparsed)


def content_of(rows: Rows, raw: pl.Series) -> pl.Series:
    """A text that is the same for the same values, whatever the order of the columns or the spelling of a number."""
    cells = [join(f"{name}\x1e", canonical(rows.columns[name])) for name in sorted(rows.columns)]
    content = join(*cells, separator="\x1f", skip_nulls=True) if cells else repeat("", len(rows))
    return choose(raw.is_null(), content, raw) if raw.null_count() < len(raw) else content


def raw_of(chunk: Chunk) -> pl.Series:
    raw = repeat(None, len(chunk.table), pl.String)
    return raw if chunk.unparsed is None else raw.scatter(chunk.unparsed["index"], chunk.unparsed["raw"])


def waits_for_parent() -> pl.Expr:
    return pl.col("failures").list.eval(pl.element().struct["rule"] == "parent").list.any()


def no_failures() -> pl.DataFrame:
    return pl.DataFrame(schema={"index": pl.UInt32} | dict.fromkeys(("field", "rule", "message", "step"), pl.String))


def whys(failures: pl.DataFrame) -> pl.DataFrame:
    """index and `why` of each rejected row."""
    return failures.select("index", why=failures.select(_FAILURE).hash_rows()).group_by("index").sum()


def verdicts(failures: pl.DataFrame) -> pl.DataFrame:
    """index, failures, is_refused and why of each rejected row."""
    marked = failures.select(
        "index",
        failures=pl.struct(_FAILURE),
        is_refused=pl.col("rule").str.starts_with("database"),
        why=failures.select(_FAILURE).hash_rows(),
    )
    return marked.group_by("index").agg("failures", pl.any("is_refused"), pl.sum("why"))
