"""The phases of one table's load. Each gives the object of the next, so they cannot be called out of order:

OpenLoad.prepare → PreparedLoad.write → WrittenLoad.conclude → ConcludedLoad.add_to_ledger
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

from rowgate.data import Batch, Counts, Rows, Type
from rowgate.databases import TableName, TableSchema, Target, Transaction
from rowgate.databases.ledger import Details, LoadRecord
from rowgate.engine.load.append_filter import AppendFilter, run_before
from rowgate.engine.load.delivery_loop import Delivered, DeliveryLoop, Guard
from rowgate.engine.load.job import Log, TableJob
from rowgate.engine.load.key_claims import settle_corrected_keys
from rowgate.engine.load.ledger_record import ledger_record
from rowgate.engine.load.reread import changed_waiting_rows, missing_keys, read_again
from rowgate.engine.load.schema_drift import SourceTypes, follow_source_types, types_for_untyped
from rowgate.engine.modes.base import Changes, Destination, PreparedTable, TableWriter
from rowgate.engine.modes.destination import destination_of
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.rejects.run_quarantine import TableOutcome
from rowgate.engine.rejects.table_quarantine import TableQuarantine
from rowgate.engine.stored.keys import KeySet, height
from rowgate.engine.stored.table import StoredTable
from rowgate.engine.stored.vanished_keys import PendingDeletes
from rowgate.errors import RowgateError


class OpenLoad:
    """The target is open, and nothing has been written to it."""

    def __init__(self, job: TableJob, target: Target) -> None:
        self.job, self.target, self.history = job, target, LoadHistory(target, job.table, job.run.plan)
        self._has_lost_rows: bool | None = None  # through `before`, once that has run

    @property
    def is_new(self) -> bool:
        """Whether the table was missing when the load began, or was only made by a run that was killed."""
        schema = self.history.ledger.table_schema
        return schema is None or (not self.history.last and self.target.is_left_by_killed_run(schema.name))

    def _is_own_table(self) -> bool:
        """Whether rowgate makes the table, or has made it. Ask after `before`, which may create it."""
        table = self.job.table
        if table.statement or not table.target:
            return False
        if self.is_new:
            is_made_by_user = table.load.before and self.target.catalog.describe(table.target)
            return bool(self.job.batches.fields) and not is_made_by_user
        return bool((last := self.history.ledger.last()) and last.details.is_own_table)

    def committed_record(self) -> LoadRecord | None:
        """There is one if an earlier try of this load has committed."""
        return self.history.committed(self.job.run.folder.read_id, self.job.plan)

    def is_needed(self) -> bool:
        """Return False if another run has loaded these rows. Raise if they are out of date."""
        if later := self.history.check_not_stale(self.job.plan):
            self.job.note(
                f"The run {later.run_id} read the source later and has loaded it, so this one had nothing to add."
            )
        return not later

    def idle_record(self) -> LoadRecord:
        """What the summary says of a load that was not needed. The ledger does not get it."""
        return ledger_record(self.job, self.target, self.history, Changes(self.job.table.policy.no_changes), Details())

    def new_destination(self) -> Destination:
        """It goes by the table as it is now."""
        return destination_of(self.target, self.job.table, self.job.extent.policy, self.job.plan.values())

    def new_quarantine(self) -> TableQuarantine:
        return TableQuarantine(self.job.run.quarantine, self.job.table, self.job.extent, self.history)

    def new_append_filter(self) -> AppendFilter | None:
        return (
            None if self.job.table.policy.is_idempotent else AppendFilter(self.job, self.history, self._has_lost_rows)
        )

    def prepare(self, transaction: Transaction) -> PreparedLoad:
        """Run `before`, and make every change of schema that the table needs."""
        job, table, batches = self.job, self.job.table, self.job.batches
        is_missing = table.target and not self.history.ledger.table_schema
        # `before` may empty the table, which neither a few corrected rows nor a night with no new file should do.
        if table.load.before and (is_missing or (batches.fields and job.extent.reads_source)):
            self._has_lost_rows = run_before(table, self.target, transaction)
        quarantine = self.new_quarantine()
        batches.default_to(retried := quarantine.retried_fields())
        fields = {**batches.fields, **retried, **batches.fields}  # the source's types and order come first
        source_types = SourceTypes(is_own_table=not table.found and self._is_own_table())
        if table.found:
            source_types = follow_source_types(job, self.target, transaction, self.history, is_new=self.is_new)
            fields |= types_for_untyped(job, self.target, self.history.ledger.table_schema, fields)
        destination = self.new_destination()
        prepared = destination.prepare(transaction, fields)
        settle_corrected_keys(job, self.target, quarantine.corrected_keys)
        return PreparedLoad(self, quarantine, fields, source_types, destination, prepared, prepared.added_columns)


@dataclass(frozen=True, eq=False)
class PreparedLoad:
    """The table has a column for each field, and no row has been written."""

    opened: OpenLoad
    quarantine: TableQuarantine
    fields: Mapping[str, Type]
    source_types: SourceTypes
    destination: Destination
    prepared: PreparedTable
    added_columns: list[str]

    @property
    def job(self) -> TableJob:
        return self.opened.job

    def described_anew(self, transaction: Transaction) -> Self:
        """Call this after the table has gained or lost a foreign key."""
        destination = self.opened.new_destination()
        return replace(self, destination=destination, prepared=destination.prepare(transaction, self.fields))

    def screened(self) -> Iterator[Batch]:
        """A look ahead at the rows that the table will take."""
        return map(self.destination.screen, self.job.batches.look_ahead())

    def write(self, guard: Guard, log: Log, hash_files: ExitStack, *, is_parent: bool) -> WrittenLoad:
        """Write every delivery. An append's hashes are kept when `hash_files` closes without an error."""
        writer = self.prepared.open(is_parent)
        keys_before = writer.key_count() if self._is_key_made_anew else None
        appends = self.opened.new_append_filter()
        loop = DeliveryLoop(self.job, self.quarantine, log, appends and hash_files.enter_context(appends))
        delivered = loop.write(writer, guard, self.opened.history)
        return WrittenLoad(self, writer, guard, loop, appends, delivered, keys_before)

    @property
    def _is_key_made_anew(self) -> bool:
        """Whether the config works the key out in another way than the last load did, as with a new hash key."""
        last, key, policy = self.opened.history.last, self.job.plan.key, self.job.table.policy
        has_changed = last and key and last.details.key not in ("", key)
        return bool(has_changed and policy.is_idempotent and not policy.replaces_table)


@dataclass(frozen=True, eq=False)
class WrittenLoad:
    """The deliveries are written. Single rows may still be, and deletes may be pending."""

    prepared: PreparedLoad
    writer: TableWriter
    guard: Guard
    loop: DeliveryLoop
    appends: AppendFilter | None
    delivered: Delivered
    keys_before: int | None  # how many keys the table had, if the key is now made in another way

    @property
    def job(self) -> TableJob:
        return self.prepared.job

    @property
    def schema(self) -> TableSchema | None:
        return self.prepared.destination.schema

    @property
    def pending_deletes(self) -> PendingDeletes | None:
        return self.writer.pending_deletes

    def write_rows(self, batch: Batch) -> Batch:
        """Write rows that are no part of a delivery. They are not counted."""
        return self.guard(self.writer.write)(batch)

    def load_missing_rows(self) -> None:
        """Load the rows behind the cursor that the table lacks, such as one that was deleted and then restored."""
        job = self.job
        if self.schema and job.extent.needs_key_scan and job.run.quarantine.replay.is_allowed and not job.objection:
            keys = missing_keys(job, self._stored(self.schema), self.writer, self.prepared.quarantine)
            if keys and job.table.reads_its_own_file:  # the load's lock on that file could shut the reader out
                note = f"The table lacks {len(keys):,} of the source's rows behind the cursor. --full loads them."
                self.prepared.opened.target.notes.append(job.table.named(note))
            else:
                self.reread(keys)

    def reread_waiting_rows(self) -> None:
        """Load the rows behind the cursor that wait for a parent to which they no longer refer."""
        job = self.job
        if self.schema and job.extent.unread_range and not (job.objection or job.table.reads_its_own_file):
            for batch in changed_waiting_rows(job, self._stored(self.schema), self.prepared.quarantine):
                self.loop.account(self.write_rows(batch))

    def reread(self, keys: KeySet) -> None:
        """Read the rows behind the cursor that have these keys, and load them."""
        quarantine = self.prepared.quarantine
        for batch in read_again(self.job, self._stored(self.schema), quarantine, keys) if keys and self.schema else ():
            self.loop.account(self.write_rows(batch))

    def conclude(self) -> ConcludedLoad:
        """Retry the rows in quarantine, and count what has changed."""
        blocked = list(self._blocked_deletes())
        if blocked or self.delivered.has_looked_for_deletes:
            self.prepared.quarantine.note_blocked_deletes(blocked)

        def write(batch: Batch, values: Mapping[str, object]) -> Batch:
            return self.guard(lambda rows: self.writer.write_retried(rows, values))(batch)

        outcome = self.loop.retry_open_rows(self.writer.look_up, write)
        changes = self.writer.finish()
        self._check_rows_did_not_double(changes.counts)
        self._check_not_emptied(changes.counts.deleted or 0)
        return ConcludedLoad(self, changes, outcome)

    def _check_not_emptied(self, deleted: int) -> None:
        job, policy = self.job, self.job.extent.policy
        if (
            deleted
            and self.schema
            and not job.counts.loaded
            and not self._stored(self.schema).count(*policy.current_rows)
        ):
            policy.guard.check_emptied(deleted, job.counts.rejected)
            if job.table.found:
                job.note(f"The source has no rows now, so all {deleted:,} were deleted.")

    def _blocked_deletes(self) -> Iterator[tuple[Rows, TableName]]:
        pending, key = self.pending_deletes, self.job.table.load.key
        for keys, child in pending.blocked if pending else ():
            by_lower_case = {stored.name.lower(): column for stored, column in keys.items()}
            yield Rows({name: by_lower_case[name.lower()] for name in key}, height(keys)), child

    def _check_rows_did_not_double(self, changes: Counts) -> None:
        """A key that is made in another way must still find every row that the table had."""
        table, new_keys = self.job.table, changes.inserted or 0
        if table.policy.keeps_history:
            new_keys -= changes.updated or 0  # a version that closes another has found its key
        if self.keys_before and new_keys > 0 and self.keys_before > self.loop.distinct_keys - new_keys:
            raise RowgateError(
                f"the key ({', '.join(table.load.key)}) is now made in another way, and no longer finds the "
                f"rows of {table.target_name}, so they would double. Undo that change, or empty the table, "
                "or load it once with `mode: replace`."
            )

    def _stored(self, schema: TableSchema) -> StoredTable:
        return StoredTable(self.prepared.opened.target, schema)


@dataclass(frozen=True, eq=False)
class ConcludedLoad:
    """Nothing more is written to the table."""

    written: WrittenLoad
    changes: Changes
    quarantine: TableOutcome

    def add_to_ledger(self) -> LoadRecord:
        written, prepared, opened = self.written, self.written.prepared, self.written.prepared.opened
        details = Details(
            files=written.delivered.files,
            whole_rows=written.delivered.whole_rows,
            has_plain_keys=written.delivered.has_plain_keys,
            appended=tuple(written.appends.entries) if written.appends else (),
            added_columns=tuple(prepared.added_columns),
            types=prepared.source_types.types,
            is_own_table=prepared.source_types.is_own_table,
            recovered=self.quarantine.counts.recovered,
            open=self.quarantine.counts.open,
            opened=self.quarantine.opened,
        )
        record = ledger_record(opened.job, opened.target, opened.history, self.changes, details)
        opened.history.ledger.add(record)
        return record
