"""What one run saw of a table's rows: those that need an entry, and the keys of the others."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from rowgate.data import Batch, Chunk, Failures, Reading, Rows, Type
from rowgate.data.lists import numbering
from rowgate.data.series import choose, join, mask_of, repeat
from rowgate.data.spool import Spool
from rowgate.lazy import pl
from rowgate.quarantine.storage.edits import EditMatcher, TableEdits, having
from rowgate.quarantine.storage.entries import (
    CORRECTED,
    EXTRA,
    end_to_end,
    entries_of,
    no_failures,
    records_at,
    verdicts,
)
from rowgate.quarantine.storage.identity import BY_KEY, DuplicateNumbers, Identity, by_key, unnumbered
from rowgate.quarantine.storage.journal import CORRECT, DISMISS
from rowgate.report.findings import WHOLE_RECORD
from rowgate.report.masking import origins
from rowgate.staging import Exposure

MENDED = "mended"  # an entry of this run only: the row had edits, and the source has outdated them all
_GROUP = "g"
_GATHERED_BATCHES, _GATHERED_ROWS = 6, 20_000
_SEARCHED_BATCHES = 24  # at once, since each search indexes all that is wanted anew


class Origin(NamedTuple):
    """Where a batch came from."""

    params: str
    place: str
    delivery: int = 0  # its number in this run
    is_outdated: bool = False  # a later delivery was loaded before, so this one only fills gaps
    replaces_groups: bool = False


class _Rejected(NamedTuple):
    read_as: tuple[Origin, Reading, list[tuple[str, Type]]]
    chunk: Chunk
    failures: pl.DataFrame
    orders: pl.Series


class _Passed(NamedTuple):
    """The rows of one batch that loaded or were skipped, in twelve bytes each."""

    hashes: pl.Series
    positions: pl.Series
    versions: pl.Series | None
    read_before: int
    delivery: int
    is_loaded: bool

    def rows(self, at: pl.Series) -> pl.DataFrame:
        return pl.DataFrame({"key": self.hashes[at], "order": self.positions[at].cast(pl.Int64)}).with_columns(
            pl.col("order") + self.read_before,
            delivery=pl.lit(self.delivery, pl.Int64),
            version=pl.lit(None if self.versions is None else self.versions[at], pl.Float64),
            is_loaded=self.is_loaded,
        )


class SeenRows:
    def __init__(self, identity: Identity, table_edits: TableEdits, exposure: Exposure, now: datetime) -> None:
        self._identity, self._table_edits, self._exposure, self._now = identity, table_edits, exposure, now
        self._match_edits, self._duplicates = (
            EditMatcher(table_edits, identity) if table_edits else None,
            DuplicateNumbers(),
        )
        self._entries, self._passed = Spool[tuple[pl.DataFrame, Rows]](), Spool[_Passed]()
        self._read = 0
        self._outlines: list[pl.DataFrame] = []
        self._gathered: list[_Rejected] = []
        # Until there is an entry that they could close, the rows that pass are of no interest.
        self.watches_keys = self.watches_contents = False

    def note(self, batch: Batch, origin: Origin) -> None:
        """Takes every batch in order, once the load is done with it."""
        if self._table_edits:
            self._note_entries(batch, origin, pl.int_range(batch.size, eager=True) + self._read)
        elif batch.failures is not None:
            self._gather(batch.chunk(), batch.failures, origin)
        if self.watches_keys and not origin.is_outdated:
            self._note_passed(batch, origin)
        self._read += batch.size

    def note_blocked(self, keys: Rows, message: str, origin: Origin) -> None:
        """Add an `extra` entry for each key. The source no longer has these rows, so the entries have no values."""
        failures, index = Failures(), numbering(len(keys))
        failures.add(index, WHOLE_RECORD, "delete", message)
        found = verdicts(failures.frame().with_columns(step=pl.lit("load"))).sort("index").drop("index")
        texts = self._identity.keys(keys)
        known = {
            "ident": by_key(texts),
            "key": texts,
            "since": self._now,
            "params": origin.params,
            "place": origin.place,
        }
        edits = self._table_edits.counts(by_key(texts))
        entries = entries_of(Chunk(Rows({}, len(keys))), **found.to_dict(), **known, state=EXTRA, edits=edits)
        self._flush()
        self._outlines.append(outline(entries, index.cast(pl.Int64) + self._read, origin.delivery))
        self._entries.park((entries, keys))

    def entries(self) -> Iterator[tuple[pl.DataFrame, Rows]]:
        """The new entries, each frame with its rows' keys and versions. They can be taken only once."""
        self._flush()
        return iter(self._entries)

    def outlines(self) -> list[pl.DataFrame]:
        """One for each frame of `entries`."""
        self._flush()
        return self._outlines

    def passed(self, hashes: pl.Series) -> pl.DataFrame:
        """The rows that loaded or were skipped, and have one of these keys, contents or groups. Call it only once."""
        wanted = hashes.drop_nulls().unique().implode()
        schema = {"key": pl.UInt64, "order": pl.Int64, "delivery": pl.Int64, "version": pl.Float64}
        found, passed = [pl.DataFrame(schema=schema | {"is_loaded": pl.Boolean})], iter(self._passed)
        while group := list(islice(passed, _SEARCHED_BATCHES)):
            is_wanted = pl.concat(some.hashes for some in group).is_in(wanted)
            for some in group:
                mask, is_wanted = is_wanted[: len(some.hashes)], is_wanted[len(some.hashes) :]
                found += [some.rows(mask.arg_true())] if mask.any() else []
        return pl.concat(found)

    def _gather(self, chunk: Chunk, failures: pl.DataFrame, origin: Origin) -> None:
        """Collect the rejected rows of several batches. A few entries take as long to make as thousands do."""
        index = failures["index"].unique().sort()
        read_as = origin, chunk.reading, [(name, column.type) for name, column in chunk.table.columns.items()]
        if self._gathered and self._gathered[0].read_as != read_as:
            self._flush()
        before = sum(len(one.orders) for one in self._gathered)
        failures = failures.with_columns(index=index.search_sorted(failures["index"]) + before)
        self._gathered.append(_Rejected(read_as, records_at(chunk, index), failures, index.cast(pl.Int64) + self._read))
        self.watches_keys = True
        # Even a few rows of a batch keep all of its text in memory, so only a few batches may wait.
        if (
            len(self._gathered) == _GATHERED_BATCHES
            or before + len(index) > _GATHERED_ROWS
            or chunk.unparsed is not None
        ):
            self._flush()

    def _flush(self) -> None:
        gathered, self._gathered = self._gathered, []
        if gathered:
            chunk, orders = end_to_end([one.chunk for one in gathered]), pl.concat(one.orders for one in gathered)
            failures = pl.concat(one.failures for one in gathered)
            batch = Batch(lambda: chunk, chunk.reading, len(orders), Rows({}, 0), failures["index"].clear(), failures)
            self._note_entries(batch, gathered[0].read_as[0], orders)

    def _note_entries(self, batch: Batch, origin: Origin, orders: pl.Series) -> None:
        """`orders` has each record's place in the whole reading."""
        chunk, identity, size = batch.chunk(), self._identity, batch.size
        rejected = verdicts(batch.failures if batch.failures is not None else no_failures())
        facts = pl.DataFrame({"is_listed": mask_of(rejected["index"], size)}).with_row_index()
        facts = facts.with_columns(ident=pl.lit(None, pl.String), state=pl.lit("missing"))
        if self._match_edits:
            idents, edits = self._match_edits(chunk, origin.place)
            stays_out = facts["is_listed"] | having(edits, DISMISS, size)
            state = choose(stays_out, "missing", choose(having(edits, CORRECT, size), CORRECTED, MENDED))
            facts = facts.with_columns(is_listed=stays_out | mask_of(edits["index"], size), ident=idents, state=state)
        facts = facts.filter("is_listed").join(rejected, on="index", how="left", maintain_order="left")
        if facts.is_empty():
            return
        index, chunk = facts["index"], records_at(chunk, facts["index"])
        fields = identity.fields_of(chunk)
        repeats = self._repeats(batch, index)
        idents = self._idents(chunk, facts["ident"], identity.keys(fields), repeats, origin)
        if self._table_edits:  # a correction may have changed the key or the version
            fields = _as_loaded(fields, batch, index)
        entries = entries_of(
            chunk,
            **facts.select("state", "failures", "is_refused", "why").to_dict(),
            ident=idents,
            key=identity.keys(fields),
            version=identity.versions(fields),
            group=identity.groups(fields),
            since=self._now,
            repeats=repeats,
            edits=self._table_edits.counts(idents),
            params=origin.params,
            place=origin.place,
        )
        # A delivery that only fills gaps counts as older than every listed entry.
        order = orders.gather(index) - 2**62 * origin.is_outdated
        self._outlines.append(outline(entries, order, -2 if origin.is_outdated else origin.delivery))
        self._entries.park((entries, fields))
        self.watches_keys = True

    def _idents(self, chunk: Chunk, known: pl.Series, keys: pl.Series, repeats: pl.Series, origin: Origin) -> pl.Series:
        identity, idents = self._identity, known
        if identity.is_by_key:
            columns = {column for name in identity.key for column in origins("load", name, self._exposure)}
            shares_key = repeats.list.eval(pl.element().is_in(columns)).list.any().fill_null(False)
            idents = known.fill_null(by_key(keys))
            idents = choose(~(shares_key & idents.str.starts_with(BY_KEY)), idents).cast(pl.String)
        if len(at := idents.is_null().arg_true()):
            contents = identity.contents(records_at(chunk, at), origin.place)
            idents = idents.clone().scatter(at, self._duplicates.idents(contents, (origin.place, chunk.reading)))
        return idents

    def _repeats(self, batch: Batch, index: pl.Series) -> pl.Series:
        found = no_failures() if batch.failures is None else batch.failures.filter(rule="unique")
        if found.is_empty():
            return repeat(None, len(index), pl.List(pl.String))
        columns = {field: list(origins("validate", field, self._exposure)) for field in found["field"].unique()}
        each = found.select("index", repeats=pl.col("field").replace_strict(columns, return_dtype=pl.List(pl.String)))
        by_row = each.explode("repeats").group_by("index").agg("repeats")
        return index.to_frame().join(by_row, on="index", how="left", maintain_order="left")["repeats"]

    def _note_passed(self, batch: Batch, origin: Origin) -> None:
        identity = self._identity

        def add(texts: pl.Series, index: pl.Series, fields: Rows, *, is_loaded: bool = True) -> None:
            versions = identity.versions(fields) if identity.version else None
            self._passed.park(_Passed(texts.hash(), index, versions, self._read, origin.delivery, is_loaded))

        if len(rows := batch.rows):
            if identity.key:
                add(by_key(identity.keys(rows)), batch.index, rows)
            if origin.replaces_groups:
                groups = join(_GROUP, identity.groups(rows))
                first = groups.is_first_distinct()
                add(groups.filter(first), batch.index.filter(first), rows.filter(first))
            if self.watches_contents:
                add(identity.contents(records_at(batch.chunk(), batch.index), origin.place), batch.index, rows)
        if batch.skipped and identity.is_by_key:
            judged = batch.index if batch.failures is None else pl.concat([batch.index, batch.failures["index"]])
            index = (~mask_of(judged, batch.size)).arg_true()
            fields = identity.fields_of(records_at(batch.chunk(), index))
            add(by_key(identity.keys(fields)), index, fields, is_loaded=False)


def outline(entries: pl.DataFrame, order: pl.Series | int = -1, delivery: int = -1) -> pl.DataFrame:
    """The few columns that tell which entries are outdated. They are small enough to keep in memory for all."""

    def hashed(texts: pl.Series) -> pl.Series:
        return choose(texts.is_not_null(), texts.hash()).cast(pl.UInt64)

    return entries.select(
        "version",
        "state",
        "serial",
        "since",
        "params",
        "place",
        "is_refused",
        ident=entries["ident"].hash(),
        key=hashed(by_key(entries["key"])),
        content=hashed(unnumbered(entries["ident"])),
        group=hashed(join(_GROUP, entries["group"])),
        order=pl.lit(order, pl.Int64),
        delivery=pl.lit(delivery, pl.Int64),
    )


def _as_loaded(fields: Rows, batch: Batch, index: pl.Series) -> Rows:
    is_loaded = index.is_in(batch.index.implode())
    if not is_loaded.any():
        return fields
    loaded = batch.rows.select(fields.columns).take(batch.index.search_sorted(index).clip(0, len(batch.index) - 1))
    return fields.with_columns(
        {name: one.replace(is_loaded, loaded.field(name)) for name, one in fields.columns.items()}
    )
