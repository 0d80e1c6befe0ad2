"""One table's corrections and dismissals, and applying them to its rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from rowgate.data import Batch, Chunk, Column, Rows
from rowgate.data.digits import canonical
from rowgate.data.series import choose, mask_of, repeat
from rowgate.lazy import pl
from rowgate.quarantine.storage.entries import blanked, column_of, content_of, raw_of
from rowgate.quarantine.storage.identity import DuplicateNumbers, Identity, by_key, unnumbered
from rowgate.quarantine.storage.journal import CORRECT, DISMISS, LAPSE, SUBJECT


class TableEdits:
    def __init__(self, journal: pl.DataFrame, table: str) -> None:
        self.history = self.live = journal.filter(journal["table"] == table) if journal.height else journal
        if self.history.height:
            last = self.history.unique(SUBJECT, keep="last", maintain_order=True)
            self.live = last.filter(pl.col("action").is_in([CORRECT, DISMISS]))

    def __bool__(self) -> bool:
        return not self.live.is_empty()

    def counts(self, idents: pl.Series) -> pl.Series:
        """How many edits people have made to each row, undone ones included."""
        made = self.history.filter(pl.col("action") != LAPSE)["ident"].value_counts()
        if made.is_empty():
            return repeat(0, len(idents), pl.UInt32)
        return idents.replace_strict(made["ident"], made["count"], default=0, return_dtype=pl.UInt32)

    def matching(self, rows: Rows, raw: pl.Series, idents: pl.Series) -> pl.DataFrame:
        """The live edits of these rows, each with its row's `index`, and whether the source's value still `holds`."""
        found = idents.to_frame("ident").with_row_index().join(self.live, on="ident", maintain_order="left")
        parts = [found.clear().with_columns(holds=pl.lit(False))]
        for (column,), edits in found.group_by("column", maintain_order=True):
            at = edits["index"]
            now = (
                content_of(rows.take(at), raw.gather(at)) if column is None else canonical(rows.field(column).take(at))
            )
            now = now if column is None else choose(raw.gather(at).is_null(), now).cast(pl.String)
            parts.append(edits.with_columns(holds=now.eq_missing(edits["old"])))
        return pl.concat(parts)


def corrected(rows: Rows, edits: pl.DataFrame) -> Rows:
    """Put the values of the corrections that hold into the rows. `edits` are as `TableEdits.matching` gives them."""
    for (name,), part in edits.filter("holds", action=CORRECT).group_by("column", maintain_order=True):
        part, old = part.sort("index"), rows.field(name)
        mask = mask_of(part["index"], len(rows))
        new = column_of(part["new"], part["kind"]).take((mask.cum_sum().cast(pl.Int64) - 1).clip(0))
        rows = rows.with_columns({name: old.replace(mask, new)})
    return rows


def as_before_corrections(rows: Rows, mask: pl.Series, table_edits: TableEdits) -> Iterator[tuple[pl.Series, Rows]]:
    """Yield the positions of the rows in the mask that hold a correction's value, and those rows with it undone.

    A row comes once for each set of corrections that it may have had.
    """
    if not mask.any():
        return
    corrections = table_edits.live.filter(pl.col("column").is_in(list(rows.columns)), action=CORRECT)
    corrections = corrections.with_columns(new=canonical(column_of(corrections["new"], corrections["kind"])))
    values = {name: canonical(rows.field(name)) for name in corrections["column"].unique()}
    present = {(name, value) for name, column in values.items() for value in column.filter(mask).unique()}
    by_row: dict[str, set[tuple[str, str | None, str | None]]] = {}
    for ident, name, old, new in corrections.select("ident", "column", "old", "new").rows():
        if (name, new) in present:
            by_row.setdefault(ident, set()).add((name, old, new))
    for changes in set(map(frozenset, by_row.values())):
        holds = {name: values[name].eq_missing(pl.Series([new], dtype=pl.String)) for name, _, new in changes}
        index = (mask & pl.DataFrame(holds).select(pl.any_horizontal(pl.all())).to_series()).arg_true()
        found = rows.take(index)
        olds = {name: Column(repeat(old, len(index), pl.String)) for name, old, _ in changes}
        undone = {name: found.field(name).replace(holds[name].gather(index), old) for name, old in olds.items()}
        yield index, found.with_columns(undone)


def having(edits: pl.DataFrame, action: str, height: int) -> pl.Series:
    """The mask of the rows for which such an edit holds."""
    return mask_of(edits.filter("holds", action=action)["index"], height)


def with_edits(chunk: Chunk, edits: pl.DataFrame, admit: Callable[[Chunk], Batch]) -> Batch:
    """Admit a chunk with its corrections made and its dismissed rows skipped. The batch keeps the original chunk."""
    if not edits["holds"].any():
        return admit(chunk)
    height, rows, unparsed = len(chunk.table), chunk.table, chunk.unparsed
    is_dismissed = having(edits, DISMISS, height)
    if unparsed is not None:  # someone has filled in the cells of these records
        is_filled_in = having(edits, CORRECT, height) & raw_of(chunk).is_not_null()
        rows, unparsed = blanked(rows, is_filled_in), unparsed.filter(~is_filled_in.gather(unparsed["index"]))
    batch = admit(replace(chunk, table=corrected(rows, edits), unparsed=unparsed))
    return replace(skipping(batch, is_dismissed), chunk=lambda: chunk)


def skipping(batch: Batch, mask: pl.Series) -> Batch:
    """The batch with these records of its chunk skipped, whether they had passed or been rejected."""
    batch = batch.skip(mask.gather(batch.index))
    if (failures := batch.failures) is None:
        return batch
    excused = mask.gather(failures["index"])
    skipped = batch.skipped + failures["index"].filter(excused).n_unique()
    return replace(batch, failures=None if excused.all() else failures.filter(~excused), skipped=skipped)


class EditMatcher:
    """Finds the rows that have edits. It must be given a run's chunks in order."""

    def __init__(self, table_edits: TableEdits, identity: Identity) -> None:
        self._table_edits, self._identity, self._duplicates = table_edits, identity, DuplicateNumbers()
        self._contents = unnumbered(table_edits.live["ident"]).drop_nulls().unique()

    def __call__(self, chunk: Chunk, place: str) -> tuple[pl.Series, pl.DataFrame]:
        """Return the idents and the edits. An ident is null unless its row, or an identical one, has edits."""
        identity, known = self._identity, self._table_edits.live["ident"].implode()
        idents = repeat(None, len(chunk.table), pl.String)
        if identity.is_by_key:
            keyed = by_key(identity.keys(identity.fields_of(chunk)))
            idents = choose(keyed.is_in(known).fill_null(False), keyed).cast(pl.String)
        if len(self._contents):
            contents = identity.contents(chunk, place)
            if len(at := contents.is_in(self._contents.implode()).arg_true()):
                idents = idents.scatter(at, self._duplicates.idents(contents.gather(at), (place, chunk.reading)))
        return idents, self._table_edits.matching(chunk.table, raw_of(chunk), idents)
