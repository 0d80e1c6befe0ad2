"""Working out one table's new list of entries, from its old list and from what a run has seen."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property

from msgspec.structs import replace

from rowgate import limits
from rowgate.data import Chunk, Failures, Rows
from rowgate.data.series import choose
from rowgate.lazy import pl
from rowgate.quarantine.storage.edits import EditMatcher, TableEdits, having
from rowgate.quarantine.storage.entries import (
    EXTRA,
    FAILED,
    OPEN_STATES,
    chunks_of,
    content_of,
    rows_of,
    stacked,
    verdicts,
)
from rowgate.quarantine.storage.identity import BY_KEY, DuplicateNumbers, Identity, by_key, ordinals
from rowgate.quarantine.storage.journal import DISMISS
from rowgate.quarantine.storage.store import DamagedError, Segment, Store, TableList
from rowgate.quarantine.tracking.newest import Coverage, judge
from rowgate.quarantine.tracking.retries import REFUSALS_PER_RUN, Retries, RetryTarget
from rowgate.quarantine.tracking.seen_rows import MENDED, Origin, SeenRows, outline

_SEGMENT_BYTES = 16 * limits.MB
_SMALL_SEGMENT_BYTES = 1 * limits.MB  # smaller ones are merged, so that years of runs leave few files


class Tracker:
    """Memory holds an outline of every entry, and the values of one segment at a time."""

    def __init__(
        self,
        store: Store,
        before: TableList,
        failed: TableList,
        after: TableList,
        identity: Identity,
        table_edits: TableEdits,
        now: datetime,
        *,
        is_behind: bool,
    ) -> None:
        """`after` says how the table is loaded now. `is_behind` is true if `before` has missed some loads."""
        self._store, self._before, self._after, self._is_behind = store, before, after, is_behind
        self._identity, self._table_edits = identity, table_edits
        self.seen_rows = SeenRows(identity, table_edits, after.exposure, now)
        self._is_complete = before.is_complete and not is_behind
        self.opened = self.recovered = 0
        self.lapsed: list[pl.DataFrame] = []
        self._next_serial = max(before.next_serial, failed.next_serial)
        self._segments: list[Segment] = []
        self._samples: list[pl.DataFrame] = []
        self._source_keys: list[pl.Series] = []
        self._has_new_blocked = False
        self._reopened = pl.Series(dtype=pl.String)  # idents
        self._why_reopened = pl.DataFrame()
        self._match_edits = EditMatcher(table_edits, identity) if table_edits and identity.appends else None
        self._out: list[pl.Series] = []
        self._old: list[pl.DataFrame] = []
        self._earlier: list[pl.DataFrame] = []  # what a new entry takes over from one of the same row
        for segment in (*before.segments, *failed.segments):
            try:
                self._recall(segment, is_listed=segment in before.segments)
            except DamagedError:
                self._is_complete &= segment not in before.segments

    def finish(
        self, target: RetryTarget, coverage: Coverage, prefix: str, *, tries_all: bool, has_seen_all: bool
    ) -> TableList:
        """Close and open rows by what the run has read, and retry the others. Return the new list."""
        self._is_complete |= has_seen_all
        outlines = [*self._old, *self.seen_rows.outlines()]
        if not outlines:
            return self._result((), 0)
        everything = pl.concat(outlines)
        passed = self.seen_rows.passed(pl.concat(everything.select("ident", "key", "content", "group")))
        judged = judge(everything, passed, coverage)
        is_old, is_extra = pl.col("delivery") == -1, pl.col("state") == EXTRA
        is_gone = is_extra & self._has_new_blocked
        if self._source_keys:
            is_gone |= ~is_extra & ~pl.col("key").is_in(pl.concat(self._source_keys).implode()).fill_null(True)
        judged = judged.with_columns(stands=pl.col("stands") & ~(is_old & is_gone))
        old = judged.head(sum(map(len, self._old)))
        refusals = old.filter("stands", "is_refused")["serial"]
        start = self._before.rotation if self._before.rotation < len(refusals) else 0
        retries = Retries(self._identity, self._table_edits, target, tries_all, refusals.slice(start, REFUSALS_PER_RUN))
        writer, still_open = _SegmentWriter(self._store, prefix), 0
        listed = old.filter(pl.col("state").is_in(OPEN_STATES))["ident"].implode()
        for entries in self._new_entries(judged["stands"].slice(old.height), target):
            writer.add(entries)
            is_open = self._are_open(entries)
            still_open += int(is_open.sum())
            self.opened += int((is_open & ~entries["ident"].hash().is_in(listed)).sum())
        for segment, stands in zip(self._segments, _cut(old["stands"], self._old), strict=True):
            if stands.any():
                stored = self._store.get(segment)
                entries = self._updated(stored)
                entries = self._with_reopened(entries if stands.all() else entries.filter(stands))
                entries = self._without_lost_copies(retries(entries), target)
                writer.add(entries, segment if entries is stored else None)
                still_open += int(self._are_open(entries).sum())
        self.recovered = int(old["has_loaded"].sum()) + retries.recovered
        return replace(self._result(writer.finish(), still_open), rotation=start + REFUSALS_PER_RUN)

    def samples(self) -> Iterator[Chunk]:
        """One listed record of each layout. They show which columns a retry may bring."""
        if self._samples and (entries := stacked(self._samples).filter(pl.col("state") != EXTRA)).height:
            yield from (chunk for _, chunk in chunks_of(entries.unique("layout", maintain_order=True), by_place=False))

    def surely_out(self, chunk: Chunk, place: str) -> pl.Series | None:
        """The mask of the records that are still open. Call it for each chunk in order.

        An append needs this, since it cannot tell a row that it added with corrections from an identical open one.
        """
        if not self._match_edits or not (out := pl.concat([pl.Series(dtype=pl.String), *self._out])).len():
            return None
        return self._match_edits(chunk, place)[0].is_in(out.implode()).fill_null(False)

    def note_source_keys(self, keys: Rows) -> None:
        """Take all the keys that the source has, batch by batch. The entries of other keys will close."""
        hashes = by_key(self._identity.keys(keys)).hash()
        listed = pl.concat(
            [hashes.clear(), *(old[name] for old in self._old for name in ("key", "ident"))]
        ).drop_nulls()
        self._source_keys.append(hashes.filter(hashes.is_in(listed.implode())))

    def note_blocked_deletes(self, blocked: Iterable[tuple[Rows, str]], origin: Origin) -> None:
        """List these keys as `extra`, each with its message. The `extra` rows of earlier runs close."""
        self._has_new_blocked = True
        for keys, message in blocked:
            self.seen_rows.note_blocked(keys, message, origin)

    def reopen(self, idents: pl.Series, field: str, rule: str, message: str) -> None:
        """Call this before `finish`, for listed rows that had loaded under a corrected key and have now lost it."""
        (failures := Failures()).add(pl.Series([0]), field, rule, message)
        self._why_reopened = verdicts(failures.frame().with_columns(step=pl.lit("load"))).drop("index")
        self._reopened.append(idents)
        is_reopened, as_read = pl.col("ident").is_in(idents.hash().implode()), pl.when(pl.col("content").is_null())
        key = pl.when(is_reopened).then(as_read.then("ident")).otherwise("key")
        self._old = [old.with_columns(key=key) for old in self._old]

    def failed(self, prefix: str) -> TableList:
        """List the rows that a failed run has rejected, except those that are listed already with the same values."""
        writer = _SegmentWriter(self._store, prefix)
        listed = pl.concat(_readings(self._store.get(segment)) for segment in self._segments) if self._old else None
        for entries, _ in self.seen_rows.entries():
            entries = entries.filter(pl.col("failures").is_not_null(), pl.col("state") != EXTRA)
            entries = entries if listed is None else entries.filter(~_readings(entries).is_in(listed.implode()))
            writer.add(self._numbered(entries).with_columns(state=pl.lit(FAILED)))
        return self._result(writer.finish(), 0)

    def _result(self, segments: Iterable[Segment], still_open: int) -> TableList:
        return replace(
            self._after,
            segments=tuple(segments),
            open=still_open,
            is_complete=self._is_complete,
            next_serial=self._next_serial,
        )

    def _recall(self, segment: Segment, *, is_listed: bool) -> None:
        entries = self._updated(self._store.get(segment)) if is_listed else self._store.get(segment)
        # A dismissed row is skipped before its rules are tried, so its reasons are known only from here.
        has_edits = pl.col("ident").is_in(self._table_edits.live["ident"].implode())
        reasons = entries.filter(has_edits).select("serial", "failures", "is_refused", "repeats")
        earlier = entries.select("serial", "since", hash=entries["ident"].hash())
        self._earlier.append(earlier.join(reasons.unique("serial"), on="serial", how="left"))
        if is_listed:
            self._segments.append(segment)
            self._old.append(outline(entries))
            if self._match_edits:  # the first of some repeats may have loaded, so their numbers say nothing
                is_out = pl.col("state").is_in(OPEN_STATES) & pl.col("repeats").is_null() & ~pl.col("is_refused")
                self._out.append(entries.filter(is_out, ~pl.col("is_unsure"))["ident"])
            self._samples.append(entries.filter(entries["layout"].is_first_distinct()))
            self.seen_rows.watches_keys = True
            self.seen_rows.watches_contents |= self._old[-1]["content"].is_not_null().any()

    def _updated(self, entries: pl.DataFrame) -> pl.DataFrame:
        """Return old entries as this run must see them: unsure if the list is behind, and keyed as the table is now."""
        if self._is_behind:
            entries = entries.with_columns(is_unsure=True)
        if self._before.keying == self._after.keying:
            return entries
        identity, parts = self._identity, []
        for part, chunk in chunks_of(entries.with_row_index("at"), by_place=True):
            fields = identity.fields_of(chunk)
            keys = identity.keys(fields)
            by_content = DuplicateNumbers().idents(identity.contents(chunk, part["place"][0]), None)
            idents = by_key(keys).fill_null(by_content) if identity.is_by_key else by_content
            idents = choose(part["ident"].str.starts_with(BY_KEY), idents, part["ident"])
            parts.append(
                part.with_columns(
                    ident=idents, key=keys, version=identity.versions(fields), group=identity.groups(fields)
                )
            )
        return stacked(parts).sort("at").drop("at")

    def _with_reopened(self, entries: pl.DataFrame) -> pl.DataFrame:
        if self._reopened.is_empty() or not (mask := entries["ident"].is_in(self._reopened.implode())).any():
            return entries
        self.opened += int((mask & ~entries["state"].is_in(OPEN_STATES)).sum())
        as_read = pl.when(pl.col("ident").str.starts_with(BY_KEY)).then(pl.col("ident").str.strip_prefix(BY_KEY))
        changes = {name: pl.lit(one).first() for name, one in self._why_reopened.to_dict().items()}
        changes |= {"state": pl.lit("missing"), "key": as_read}
        return entries.with_columns(
            pl.when(mask).then(new).otherwise(name).alias(name) for name, new in changes.items()
        )

    def _without_lost_copies(self, entries: pl.DataFrame, target: RetryTarget) -> pl.DataFrame:
        """A stale row becomes missing once the table no longer has its old copy."""
        is_stale = (pl.col("state") == "stale") & (pl.col("ident") == BY_KEY + pl.col("key"))
        stale = entries.with_row_index("at").filter(is_stale)
        lost = [
            part["at"].filter(~target.stored(self._identity.fields_of(chunk))[0])
            for part, chunk in (chunks_of(stale, by_place=True) if stale.height else ())
        ]
        if not any(map(len, lost)):
            return entries
        return entries.with_columns(entries["state"].clone().scatter(pl.concat(lost), "missing"))

    def _new_entries(self, stands: pl.Series, target: RetryTarget) -> Iterator[pl.DataFrame]:
        outlines = self.seen_rows.outlines()
        for (entries, fields), keeps, seen in zip(
            self.seen_rows.entries(), _cut(stands, outlines), outlines, strict=True
        ):
            is_outdated = seen["delivery"][0] < -1
            entries, fields = entries.filter(keeps), fields.filter(keeps)
            if self._identity.key and entries.height:
                entries = self._against_table(entries, fields, target, is_outdated=is_outdated)
            if self._table_edits and not is_outdated:
                edits = self._table_edits.matching(rows_of(entries), entries["raw"], entries["ident"])
                self.lapsed.append(edits.remove("holds"))
            yield self._numbered(entries.filter(pl.col("state") != MENDED))

    def _against_table(
        self, entries: pl.DataFrame, fields: Rows, target: RetryTarget, *, is_outdated: bool
    ) -> pl.DataFrame:
        """Mark a rejected row as stale if the table has its key. Drop it if the table's copy is newer."""
        is_stored, version = target.stored(fields)
        is_out = pl.col("state") == "missing"
        is_older = pl.lit(is_stored & is_outdated)
        if version is not None:
            is_older = (pl.col("version") < ordinals(version, self._identity.zone)).fill_null(is_older)
        is_stale = is_out & is_stored & pl.col("ident").str.starts_with(BY_KEY)
        state = pl.when(is_stale).then(pl.lit("stale")).otherwise("state")
        return entries.with_columns(state=state, is_older=is_stale & is_older).remove("is_older").drop("is_older")

    def _numbered(self, entries: pl.DataFrame) -> pl.DataFrame:
        """A row that was listed before keeps its serial and its age."""
        if any(map(len, self._earlier)):
            earlier, hashes = self._earlier_by_hash, entries["ident"].hash()
            at = earlier["hash"].search_sorted(hashes).clip(upper_bound=earlier.height - 1)
            known = earlier.select(pl.all().gather(choose(earlier["hash"].gather(at) == hashes, at)))
            was_tried = pl.col("failures").is_not_null()
            entries = entries.with_columns(
                *(
                    pl.when(was_tried).then(name).otherwise(known[name])
                    for name in ("failures", "is_refused", "repeats")
                ),
                serial=known["serial"],
                since=known["since"].fill_null(entries["since"]),
            )
        is_new = entries["serial"].is_null()
        serials = entries["serial"].fill_null(is_new.cum_sum().cast(pl.Int64) + self._next_serial - 1)
        self._next_serial += int(is_new.sum())
        return entries.with_columns(serial=serials)

    @cached_property
    def _earlier_by_hash(self) -> pl.DataFrame:
        """The earlier entries, sorted by hash. Entries with one hash keep their order."""
        self._earlier = [pl.concat(self._earlier).sort("hash", maintain_order=True)]
        return self._earlier[0]

    def _are_open(self, entries: pl.DataFrame) -> pl.Series:
        is_open = entries["state"].is_in(OPEN_STATES)
        if not self._table_edits:
            return is_open
        edits = self._table_edits.matching(rows_of(entries), entries["raw"], entries["ident"])
        return is_open & ~having(edits, DISMISS, entries.height)


class _SegmentWriter:
    def __init__(self, store: Store, prefix: str) -> None:
        self._store, self._prefix = store, prefix
        self._segments: list[Segment] = []
        self._waiting: list[tuple[pl.DataFrame, Segment | None]] = []

    def add(self, entries: pl.DataFrame, stored_as: Segment | None = None) -> None:
        is_settled = stored_as and entries.estimated_size() > _SMALL_SEGMENT_BYTES
        if is_settled:
            self._flush()
        self._waiting += [(entries, stored_as)] if entries.height else []
        if is_settled or sum(frame.estimated_size() for frame, _ in self._waiting) > _SEGMENT_BYTES:
            self._flush()

    def finish(self) -> list[Segment]:
        self._flush()
        return self._segments

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        if len(waiting) == 1 and waiting[0][1]:
            self._segments.append(waiting[0][1])
        elif waiting:
            self._segments.append(self._store.put(self._prefix, stacked([frame for frame, _ in waiting])))


def _cut(series: pl.Series, like: Iterable[pl.DataFrame]) -> Iterator[pl.Series]:
    start = 0
    for frame in like:
        yield series.slice(start, frame.height)
        start += frame.height


def _readings(entries: pl.DataFrame) -> pl.Series:
    return (entries["ident"] + content_of(rows_of(entries), entries["raw"])).hash()
