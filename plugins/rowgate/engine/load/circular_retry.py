"""Open rows of tables that refer to each other in a circle. Tried table by table, each would wait for the other."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from rowgate.data import Batch
from rowgate.engine.load.delivery_loop import Log
from rowgate.engine.load.table_load import TableLoad
from rowgate.engine.rejects.row_origin import identity_of
from rowgate.engine.run import key_scan
from rowgate.engine.steps.stream import Step
from rowgate.engine.stored.table import among
from rowgate.lazy import pl
from rowgate.quarantine.storage.edits import TableEdits, amended
from rowgate.quarantine.storage.entries import chunks_of, raw_of
from rowgate.quarantine.storage.identity import by_key


class WaitingRows:
    """Those that a run which reads only some rows would try. They are written with the rows that it has read.

    The try that follows finds them stored, and closes them.
    """

    def __init__(self, load: TableLoad) -> None:
        assert load.quarantine
        self._load, self._table, self._quarantine = load, load.table, load.quarantine
        self._identity = identity_of(load.table, load.plan.row_key)

    def screened(self) -> Iterator[Batch]:
        """The rows that now pass the steps, with their corrections."""
        table, amendments = self._table, TableEdits(self._quarantine.run.journal, self._table.name)
        for entries in self._entries():
            due = entries.filter(among(entries["ident"], self._due))
            for part, chunk in chunks_of(due, by_place=False) if due.height else ():
                table.steps.new_delivery()
                batch = amended(chunk, amendments.matching(chunk.table, raw_of(chunk), part["ident"]), table.admit)
                batch = self._load.mode.screen(table.steps.map(table.steps.validate(batch)))
                if len(batch.rows):
                    yield replace(batch, failures=None, skipped=batch.size - len(batch.rows))

    def write(self, write: Step, log: Log) -> None:
        """Only a refusal is news. It may fail the run, which must then show the row."""
        for batch in map(write, self.screened()):
            if batch.failures is not None and batch.failures["rule"].str.starts_with("database").any():
                log(batch)

    def _entries(self) -> Iterator[pl.DataFrame]:
        table, plan = self._table, self._load.plan
        reads_some = table.query and (plan.cursor_from or plan.kind == "resend")
        if not reads_some or table.load.mode != "upsert" or table.load.by or self._quarantine.run.has_own_step:
            return
        for entries in self._quarantine.earlier_entries():
            is_plain = ~pl.col("is_unsure") & ~pl.col("is_refused").fill_null(False) & pl.col("repeats").is_null()
            is_own = by_key(entries["key"]) == entries["ident"]
            if (entries := entries.filter(is_plain, is_own, state="missing", params=plan.params)).height:
                yield entries

    @cached_property
    def _due(self) -> pl.Series:
        """The idents of those that the source still has, and that this run has not read anew."""
        identity, folder = self._identity, self._quarantine.run.folder
        idents = pl.concat([pl.Series(dtype=pl.String), *(entries["ident"] for entries in self._entries())])
        for batch in self._load.screened():
            idents = idents.filter(~among(idents, by_key(identity.keys(identity.fields_of(batch.chunk())))))
            idents = idents.filter(~among(idents, by_key(identity.keys(batch.rows))))
        if not (folder and key_scan.are_needed(self._table, self._load.plan)):
            return idents
        present = (by_key(identity.keys(keys)) for keys in key_scan.staged_keys(self._table, folder))
        return pl.concat([idents.clear(), *(some.filter(among(some, idents)) for some in present)])
