"""Retrying the open rows of tables that refer to each other in a circle.

Retried table by table, each row would wait for the other. So they are written together with the rows that the run has
read. The ordinary retry that follows finds them stored, and closes them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from rowgate.data import Batch
from rowgate.engine.load.job import Log
from rowgate.engine.load.table_load import PreparedLoad, WrittenLoad
from rowgate.engine.run.key_scan import KeyScan
from rowgate.engine.stored.keys import among
from rowgate.lazy import pl
from rowgate.quarantine.storage.entries import chunks_of, raw_of
from rowgate.quarantine.storage.identity import by_key


class CircularRetry:
    def __init__(self, load: PreparedLoad) -> None:
        self._load, self._job, self._quarantine = load, load.job, load.quarantine

    def screened(self) -> Iterator[Batch]:
        """The open rows that now pass the steps, with their corrections."""
        job = self._job
        for entries in self._entries():
            due = entries.filter(among(entries["ident"], self._due))
            for part, chunk in chunks_of(due, by_place=False) if due.height else ():
                edits = self._quarantine.edits.matching(chunk.table, raw_of(chunk), part["ident"])
                replayed = job.run.quarantine.replay.from_quarantine(job.table.name, job.plan.params, chunk, edits)
                batch = replayed and self._quarantine.corrected_keys.screen(replayed[1], part["ident"], edits)
                if batch and len((batch := self._load.destination.screen(batch)).rows):
                    yield replace(batch, failures=None, skipped=batch.size - len(batch.rows))

    def write(self, load: WrittenLoad, log: Log) -> None:
        """Only a refusal by the database is logged. It may fail the run, which must then show the row."""
        for batch in map(load.write_rows, self.screened()):
            if batch.failures is not None and batch.failures["rule"].str.starts_with("database").any():
                log(batch)

    def _entries(self) -> Iterator[pl.DataFrame]:
        """The missing rows that have a key of their own, and that only a step has rejected."""
        job, policy = self._job, self._job.table.policy
        is_plain_upsert = policy.write == "upsert" and not policy.replaces and not policy.has_groups
        for entries in (
            self._quarantine.earlier_entries() if is_plain_upsert and job.extent.leaves_open_rows_unread else ()
        ):
            is_plain = ~pl.col("is_unsure") & ~pl.col("is_refused").fill_null(False) & pl.col("repeats").is_null()
            has_own_key = by_key(entries["key"]) == entries["ident"]
            if (entries := entries.filter(is_plain, has_own_key, state="missing", params=job.plan.params)).height:
                yield entries

    @cached_property
    def _due(self) -> pl.Series:
        """The idents of the entries that the source still has, and that this run has not read anew."""
        job, identity = self._job, self._quarantine.identity
        idents = pl.concat([pl.Series(dtype=pl.String), *(entries["ident"] for entries in self._entries())])
        for batch in self._load.screened():
            idents = idents.filter(~among(idents, by_key(identity.keys(identity.fields_of(batch.chunk())))))
            idents = idents.filter(~among(idents, by_key(identity.keys(batch.rows))))
        if not job.extent.needs_key_scan:
            return idents
        present = (by_key(identity.keys(keys)) for keys in KeyScan(job.table, job.run.folder).all_keys())
        return pl.concat([idents.clear(), *(some.filter(among(some, idents)) for some in present)])
