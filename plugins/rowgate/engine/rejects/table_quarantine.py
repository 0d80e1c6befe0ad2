"""One table's part of the quarantine during a load: noting its rejected rows, and retrying the open ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from rowgate.data import Batch, Chunk, Column, Counts, Failures, Rows, Type
from rowgate.data.values import to_json
from rowgate.databases import TableName
from rowgate.databases.ledger import LoadRecord
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.extent import Extent
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.planning.row_origin import place_of
from rowgate.engine.rejects.corrected_keys import CorrectedKeys
from rowgate.engine.rejects.replay import Replay
from rowgate.engine.rejects.row_identity import identity_of
from rowgate.engine.rejects.run_quarantine import RunQuarantine, TableOutcome
from rowgate.engine.stored.keys import among
from rowgate.lazy import pl
from rowgate.quarantine.storage.entries import records_at
from rowgate.quarantine.storage.identity import by_key, unnumbered
from rowgate.quarantine.storage.store import DamagedError, TableList
from rowgate.quarantine.tracking.seen_rows import Origin
from rowgate.quarantine.tracking.tracker import Tracker

_REBUILD = "`open` is unknown until a run has read everything. --full does that."

LookUp = Callable[[Rows], tuple["pl.Series", Column | None]]  # see TableWriter.look_up
WriteRetried = Callable[[Batch, Table, str], Batch]  # takes the rows, their table with their params, and their place


class TableQuarantine:
    def __init__(self, run: RunQuarantine, table: Table, extent: Extent, history: LoadHistory | None) -> None:
        """`history` is None for a run that is bound to fail, and has not opened the target."""
        self._run, self._table, self._extent, self._plan = run, table, extent, run.plan.tables[table.name]
        self.identity, self.edits = identity_of(table, self._plan.row_key), run.edits_of(table)
        self.last_load = _last_load(history) if history else None
        before, self._is_behind = self._earlier_list(history)
        self._before, load = before or TableList(), table.load
        self._keying = to_json([self._plan.key, self.identity.key, self.identity.appends, load.version, load.by])
        after = TableList(
            read_id=run.read_id,
            keying=self._keying,
            key=self.identity.key,
            can_rewrite=table.policy.is_idempotent,
            exposure=table.lineage.exposure(),
        )
        failed = run.failed.tables.get(table.name, TableList())
        self._tracker = Tracker(
            run.store,
            self._before,
            failed,
            after,
            self.identity,
            self.edits,
            run.plan.started,
            is_behind=self._is_behind,
        )
        run.add_tracker(table, self._tracker)
        self.corrected_keys = CorrectedKeys(table, self._plan, self.edits, self._before.owners)
        for entries in self.earlier_entries() if self.corrected_keys else ():
            self.corrected_keys.recall(entries, self._are_unread(entries))

    def retried_fields(self) -> dict[str, Type]:
        """The fields that a retry may bring. The table needs columns for them before anything is written."""
        return self._run.replay.fields(self._table, self._tracker.samples())

    def earlier_entries(self) -> Iterator[pl.DataFrame]:
        """The entries from before this run. There are none if they are out of date, or were keyed in another way."""
        for segment in self._before.segments if self._before.keying == self._keying and not self._is_behind else ():
            with suppress(DamagedError):  # which the tracker has noticed
                yield self._run.store.get(segment)

    def listed(self) -> pl.Series:
        """Hashes of the idents of the rows that have an entry so far, under their keys as read and as corrected."""
        hashes = [outline[name] for outline in self._tracker.seen_rows.outlines() for name in ("ident", "key")]
        for entries in self.earlier_entries():
            hashes += [entries["ident"].hash(), by_key(entries["key"]).hash()]
        return pl.concat([pl.Series(dtype=pl.UInt64), *hashes]).drop_nulls()

    def already_open(self, batch: Batch) -> pl.Series:
        """The positions of the batch's rejected rows that were in quarantine before this run."""
        assert batch.failures is not None
        if not len(self._earlier_idents):
            return batch.failures["index"].clear()
        index, identity = batch.failures["index"].unique().sort(), self.identity
        chunk = records_at(batch.chunk(), index)
        keys = by_key(identity.keys(identity.fields_of(chunk)))
        contents = identity.contents(chunk, self._origin(batch).place)
        return index.filter(among(keys.hash(), self._earlier_idents) | among(contents.hash(), self._earlier_idents))

    @cached_property
    def _earlier_idents(self) -> pl.Series:
        """Hashes of the earlier entries' keys, as read and as corrected, and of the contents of those with no key."""
        texts = (
            one
            for entries in self.earlier_entries()
            for one in (entries["ident"], by_key(entries["key"]), unnumbered(entries["ident"]))
        )
        return pl.concat([pl.Series(dtype=pl.String), *texts]).drop_nulls().hash().unique()

    def surely_out(self, batch: Batch) -> pl.Series | None:
        """See `Tracker.surely_out`."""
        return self._tracker.surely_out(batch.chunk(), self._origin(batch).place)

    def note(self, batch: Batch) -> None:
        """Take each batch in order, once the load is done with it."""
        self._tracker.seen_rows.note(batch, self._origin(batch))

    def note_source_keys(self, keys: Rows) -> None:
        self._tracker.note_source_keys(keys)

    def note_blocked_deletes(self, blocked: Iterable[tuple[Rows, TableName]]) -> None:
        """List the vanished rows that other tables keep in the table, in place of those that earlier runs listed."""
        origin = Origin(self._plan.params, "", max((piece.delivery for piece in self._plan.pieces), default=0))
        message = "The source no longer has this row, but rows of {} still refer to it."
        self._tracker.note_blocked_deletes(((keys, message.format(child)) for keys, child in blocked), origin)

    def finish(self, look_up: LookUp, write: WriteRetried) -> TableOutcome:
        """Once the source's rows are written, open and close rows by what was read, and retry the others."""
        run, table, tracker = self._run, self._table, self._tracker
        by_place = table.lineage.reads_file_name or not table.policy.is_idempotent
        keys = self.corrected_keys
        for entries in self.earlier_entries() if keys else ():
            tracker.reopen(keys.displaced(entries), *keys.failure)
        retries = _Retrying(table.name, run.replay, keys, look_up, write, run.replay.is_allowed, by_place)
        listed = tracker.finish(
            retries,
            self._extent.covers,
            f"rows/{run.number:010}",
            tries_all=self._plan.tries_all,
            has_seen_all=self._extent.completes_quarantine,
        )
        listed = replace(listed, owners=keys.owners)
        counts = retries.counts + Counts(recovered=tracker.recovered, open=listed.open if listed.is_complete else None)
        follows = self.last_load.read_id if self.last_load else ""
        return TableOutcome(listed, follows, counts, tracker.opened, tracker.lapsed, list(self._notes(listed)))

    def _are_unread(self, entries: pl.DataFrame) -> pl.Series:
        """The mask of the entries of which this run will not learn whether the source still has them."""
        places = entries.select("params", "place").rows()
        is_known = {
            place: self._extent.needs_key_scan or self._extent.covers(*place) is not None for place in {*places}
        }
        return pl.Series([not is_known[place] for place in places], dtype=pl.Boolean)

    def _origin(self, batch: Batch) -> Origin:
        piece = self._plan.pieces[batch.reading.piece]
        place, replaces_groups = place_of(self._table, self._plan, piece), self._extent.policy.removes_in_groups
        return Origin(self._plan.params, place, piece.delivery, piece.is_overtaken, replaces_groups)

    def _earlier_list(self, history: LoadHistory | None) -> tuple[TableList | None, bool]:
        """Return the list of the table's last load, or else that of an earlier load; and whether it is behind."""
        name = self._table.name
        if history is None:
            return self._run.store.current().tables.get(name), False
        if self.last_load is None:
            return None, False
        lists = [listed.tables[name] for listed in self._run.lists if name in listed.tables]
        if found := next((listed for listed in lists if listed.read_id == self.last_load.read_id), None):
            return found, False
        known = {load.read_id for load in history.own()} if lists else ()
        return next((listed for listed in lists if listed.read_id in known), None), True

    def _notes(self, listed: TableList) -> Iterator[str]:
        cause, unlisted = "The quarantine may lack rows that earlier runs rejected", self._is_behind and self.last_load
        if unlisted and unlisted.format == 1:
            cause = "The earlier runs were made by a release that kept no quarantine"
        elif unlisted:
            cause = f"Staging lacks the quarantine of the run {unlisted.run_id} (lost, or in another ROWGATE_STAGING)"
        if not listed.is_complete:
            yield f"{cause}, so {_REBUILD}"
        elif unlisted and unlisted.format > 1:
            yield f"{cause}. This run has rebuilt the list, but any corrections that were lost stay lost."
        if not (self._run.replay.is_allowed or self._extent.reads_source):
            yield "This DAG has a step of its own, so corrections apply only when the source is read again."


def _last_load(history: LoadHistory) -> LoadRecord | None:
    """This pipeline's last load of any kind, even from before its folder was renamed."""
    return next(iter(history.own(limit=1) or filter(history.is_own, history.find(limit=1))), None)


@dataclass
class _Retrying:
    """The RetryTarget that the quarantine is given."""

    name: str
    replay: Replay
    corrected_keys: CorrectedKeys
    look_up: LookUp
    write: WriteRetried
    can_retry: bool
    retries_by_place: bool
    counts: Counts = Counts()  # noqa: RUF009 - immutable

    def stored(self, keys: Rows) -> tuple[pl.Series, Column | None]:
        return self.look_up(keys)

    def attempt(self, entries: pl.DataFrame, chunk: Chunk, edits: pl.DataFrame, must_be_new: pl.Series) -> Batch | None:
        if not (replayed := self.replay.from_quarantine(self.name, entries["params"][0], chunk, edits)):
            return None
        table, batch = replayed[0], self.corrected_keys.screen(replayed[1], entries["ident"], edits)
        if len(batch.rows) and table.load.key and (is_new := must_be_new.gather(batch.index)).any():
            failures, key = Failures(), table.load.key
            message = f"The table has another row with this {' and '.join(key)}, which may be newer."
            failures.add(is_new & self.stored(batch.rows)[0], key[0], "key", message)
            batch = batch.after("load", batch.rows, failures)
        if len(batch.rows):
            batch = self.write(batch, table, entries["place"][0])
        self.counts += Counts(read=len(batch.rows), loaded=len(batch.rows), warned=batch.warned)
        return batch
