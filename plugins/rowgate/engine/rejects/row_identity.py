"""Telling the quarantine how one table's rows are known again in a later run."""

from __future__ import annotations

from collections.abc import Sequence

from rowgate.data import Batch, Chunk, Rows
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.fingerprints import digest, params_of
from rowgate.engine.steps.admit import with_file_name
from rowgate.quarantine.storage.identity import Identity


def identity_of(table: Table, key: Sequence[str]) -> Identity:
    def fields(chunk: Chunk, names: Sequence[str]) -> Rows:
        whole = Chunk(with_file_name(table.steps, chunk.table, chunk), chunk.reading)
        return table.steps.fields_of(Batch.start(whole), names)

    load, used = table.load, params_of(table)
    params = digest(sorted(used.items())) if used else ""
    return Identity(fields, tuple(key), load.version, load.by, not table.policy.is_idempotent, params, table.zone)
