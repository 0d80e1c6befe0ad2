"""Deleting, marking or closing the stored rows whose keys the source no longer has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from rowgate.config.load import LoadSection
from rowgate.data import Batch, Counts, Rows
from rowgate.databases.conditions import IsNotNull
from rowgate.engine.modes.base import Delivery
from rowgate.engine.modes.policy import DELETED_AT, LoadPolicy
from rowgate.engine.modes.removing.base import Removal, Remover
from rowgate.engine.modes.writing.versions import Versions
from rowgate.engine.stored.diff import ChangedRows
from rowgate.engine.stored.keys import KeySet, among, filtered, height
from rowgate.engine.stored.schema import MatchedTable
from rowgate.engine.stored.vanished_keys import PendingDeletes, PresentKeys
from rowgate.lazy import pl
from rowgate.quarantine.storage.identity import ordinals


@dataclass
class KeyRemover(Remover, ABC):
    """Finds the vanished keys. A subclass says what becomes of their rows."""

    table: MatchedTable
    changed: ChangedRows
    load: LoadSection
    policy: LoadPolicy
    fields_of_rejected: Callable[[Batch, Sequence[str]], Rows]

    def __post_init__(self) -> None:
        # Removing last takes only one pass over the delivery. But a row that goes may be in a new row's way.
        has_rivals = self.table.stored.schema.has_rivals([stored.name for stored in self.changed.key])
        self.must_go_first = bool(self.policy.has_groups or self.load.children or has_rivals)

    def begin(self, delivery: Delivery) -> Removal:
        if not delivery.shows_deletes:
            return Removal()
        self.changed.restore_displaced()
        current = self.table.stored.count(*self.policy.current_rows)
        if not (self.policy.has_groups or current or self.table.stored.has_rows()):
            return Removal()
        return _KeyRemoval(self, delivery, current)

    @abstractmethod
    def remove(self, vanished: KeySet) -> None: ...

    def made_anew(self, keys: Rows) -> pl.Series:
        """The hashes of those of the source's keys whose marked row has a greater version than the source's."""
        if not (self.policy.revives_by_version and self._marked_versions.height):
            return pl.Series(dtype=pl.UInt64)
        stored, version = self.table.stored, keys.field(str(self.load.version))
        hashes = stored.hashes(self.changed.key_of(self.table.placed(keys)))
        given = pl.DataFrame({"key": hashes, "given": ordinals(version, stored.target.zone)})
        return given.join(self._marked_versions, on="key").filter(pl.col("given") < pl.col("version"))["key"]

    def unmark_returned(self, present: PresentKeys, made_anew: pl.Series) -> None:
        """A row that returns with its old cursor value is not read, so no upsert would clear its mark.

        A key that was made anew stays marked until its new row is written.
        """
        for keys in present.found(IsNotNull(DELETED_AT)) if self.policy.clears_marks else ():
            if height(keys := filtered(keys, ~among(self.table.stored.hashes(keys), made_anew))):
                self.changed.update(keys, {self.table.columns[DELETED_AT]: None})

    @cached_property
    def _marked_versions(self) -> pl.DataFrame:
        stored, version = self.table.stored, self.table.columns[str(self.load.version)]
        parts = [
            pl.DataFrame(
                {
                    "key": stored.hashes(self.changed.key_of(rows)),
                    "version": ordinals(rows[version], stored.target.zone),
                }
            )
            for rows in stored.select(list(dict.fromkeys([*self.changed.key, version])), IsNotNull(DELETED_AT))
        ]
        return pl.concat([pl.DataFrame(schema={"key": pl.UInt64, "version": pl.Float64}), *parts])


@dataclass
class DeleteKeys(KeyRemover):
    """`deletes: follow`, and `replace` with a key."""

    is_parent: bool  # whether another table of the run refers to this one

    def remove(self, vanished: KeySet) -> None:
        self.pending = PendingDeletes(self.changed, vanished) if vanished and self._may_be_referred_to() else None
        for keys in () if self.pending else vanished:
            self.changed.delete(keys)

    def _may_be_referred_to(self) -> bool:
        stored = self.table.stored
        return self.is_parent or bool(self.policy.follows_deletes and stored.target.catalog.referring(stored.schema))


class MarkKeys(KeyRemover):
    """`deletes: mark`. A row that is marked counts as deleted."""

    _marked = 0

    def remove(self, vanished: KeySet) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        for keys in vanished:
            self.changed.update(keys, {self.table.columns[DELETED_AT]: now})
        self._marked += len(vanished)

    def finish(self, written: Counts) -> Counts:
        return written + Counts(updated=-min(self._marked, written.updated or 0), deleted=self._marked)


@dataclass
class CloseVersions(KeyRemover):
    """`deletes: follow` in a history. A version that is closed because its key is gone counts as deleted."""

    versions: Versions

    def begin(self, delivery: Delivery) -> Removal:
        return Removal() if delivery.is_outdated else super().begin(delivery)

    def remove(self, vanished: KeySet) -> None:
        for keys in vanished:
            self.versions.close(keys)

    def finish(self, written: Counts) -> Counts:
        closed = self.versions.count_closed()
        return written + Counts(updated=-closed, deleted=closed)


class _KeyRemoval(Removal):
    """Gathers the keys of one delivery. A rejected or dismissed row is present too."""

    needs_rows = True

    def __init__(self, remover: KeyRemover, delivery: Delivery, current: int) -> None:
        """`current` is how many stored rows could go."""
        self._remover, self._delivery, self._current = remover, delivery, current
        self._table, self._load, self._policy = remover.table, remover.load, remover.policy
        key = [self._table.columns[name] for name in self._load.key]
        self._present = PresentKeys(self._table.stored, key, in_groups=self._policy.has_groups)
        self._has_unparsed = False
        self.groups = () if self._policy.has_groups else None
        self._made_anew = pl.Series(dtype=pl.UInt64)
        for keys in delivery.source_keys or ():
            self._add(keys)
            self._made_anew.append(remover.made_anew(keys))

    def note_keys(self, batch: Batch) -> None:
        self._has_unparsed |= batch.failures is not None and (batch.failures["step"] == "query").any()
        self._add(batch.rows)
        if len(batch.rows) < batch.size:
            self._present.add(self._table.possible_keys(self._remover.fields_of_rejected(batch, self._load.key)))
        if self._policy.replaces and len(batch.rows):
            self._remover.changed.displace(self._table.placed(batch.rows))

    def apply(self) -> int:
        remover, present = self._remover, self._present
        if self._has_unparsed:
            self._delivery.note("A record could not be read, and it may be any row, so none was deleted.")
            return 0
        if self._delivery.source_keys is not None:
            remover.unmark_returned(present, self._made_anew)
        vanished = present.vanished(*self._policy.current_rows, pending=remover.pending.keys if remover.pending else ())
        if self._policy.follows_deletes and not present:
            self._policy.guard.check_empty_source(len(vanished))
        self._policy.guard.check(len(vanished), self._current)
        remover.remove(vanished)
        return len(vanished)

    def _add(self, rows: Rows) -> None:
        self._present.add(self._table.possible_keys(rows.select(self._load.key)))
        if self._policy.has_groups and len(rows):
            self._present.add_groups(self._table.placed(self._distinct_groups(rows.select(self._load.by))))
