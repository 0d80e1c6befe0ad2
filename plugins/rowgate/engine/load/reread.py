"""Rows behind the cursor that the source has and the table lacks, such as one that was deleted and then restored."""

from __future__ import annotations

from rowgate.data import Rows
from rowgate.databases import Target, Transaction
from rowgate.engine.load.delivery_loop import Log
from rowgate.engine.load.table_load import TableLoad
from rowgate.engine.rejects.row_origin import identity_of
from rowgate.engine.run import key_scan
from rowgate.engine.stored.table import StoredRows, among
from rowgate.lazy import pl
from rowgate.quarantine.storage.identity import by_key


def load_forgotten(target: Target, transaction: Transaction, one: TableLoad, log: Log) -> None:
    """Once the rows past the cursor are written. The source is read again only if there is such a row."""
    table, quarantine = one.table, one.quarantine
    if not (key_scan.are_needed(table, one.plan) and quarantine and quarantine.run.folder) or one.intake.objection:
        return
    staged = key_scan.StagedKeys.of(table, quarantine.run.folder)
    # A step of the user's own may leave rows out, and the load could not take a row through it.
    if quarantine.run.has_own_step or _has_all(target, one, staged.count):
        return
    identity = identity_of(table, table.load.row_key)
    key, listed, forgotten = identity_of(table, table.load.key), quarantine.listed(), pl.Series(dtype=pl.UInt64)
    for keys in staged.since_start(quarantine.run.folder):
        if len(keys) and len(keys := keys.filter(~_are_stored(transaction, one, keys))):
            names = by_key(identity.keys(keys))
            forgotten.append(key.keys(keys.filter(names.is_not_null() & ~among(names.hash(), listed))).hash())

    def is_forgotten(keys: Rows) -> pl.Series:
        return among(key.keys(keys).hash(), forgotten)

    if len(forgotten) and table.reads_its_own_file:  # the load's lock on it could shut the reader out
        note = f"The table lacks {len(forgotten):,} of the source's rows behind the cursor. --full loads them."
        target.notes.append(table.named(note))
    elif len(forgotten):
        one.read_again(is_forgotten, log)


def _are_stored(transaction: Transaction, one: TableLoad, keys: Rows) -> pl.Series:
    """A history that has a row's version may have closed it."""
    mode, load, is_stored = one.mode, one.table.load, one.mode.stored(keys)[0]
    if not (load.mode == "history" and load.version and mode.shape and is_stored.any()):
        return is_stored
    stored, known = StoredRows(transaction.writer(mode.shape, None)), keys.filter(is_stored)
    key = {slot: known.field(name) for name in load.key if (slot := mode.shape.slot(name))}
    is_current = mode.current_rows(stored.writer.target)
    current = stored.select(list(key), (f"{some} AND {is_current}" for some in stored.writer.conditions(key)))
    return is_stored.clone().scatter(is_stored.arg_true(), among(stored.hashes(key), stored.all_hashes(current)))


def _has_all(target: Target, one: TableLoad, source_rows: int) -> bool:
    """Without `by`, each row that stays is one of the source's, so a count spares most runs a search."""
    mode, name = one.mode, target.quote_table(one.table.target_name)
    if mode.shape is None or one.table.load.by:
        return mode.shape is None
    stored = int(target.rows(f"SELECT count(*) FROM {name} WHERE {mode.current_rows(target)}")[0][0])
    return stored - len(mode.leaving.keys if mode.leaving else ()) == source_rows
