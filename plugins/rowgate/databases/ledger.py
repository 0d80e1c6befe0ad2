"""`_rowgate_runs`: the record of each load, written in the load's own transaction."""

from typing import Literal

import msgspec

from rowgate.data import Counts, types
from rowgate.databases.shape import Merge
from rowgate.databases.target import Target, Transaction
from rowgate.errors import RowgateError

TABLE = "_rowgate_runs"
FORMAT = 1


class FileMark(msgspec.Struct, frozen=True):
    """What tells one version of a file from another."""

    name: str
    size: int
    modified: float
    digest: str = ""


class Details(msgspec.Struct, frozen=True, omit_defaults=True):
    files: tuple[FileMark, ...] = ()
    resent: tuple[str, ...] = ()  # the references of corrected rows that were loaded
    added_columns: tuple[str, ...] = ()
    changes: tuple[int | None, int | None, int | None] = (None, None, None)  # inserted, updated, deleted


class Record(msgspec.Struct, frozen=True, kw_only=True):
    read_id: str
    pipeline: str
    run_id: str
    scope: str  # a digest of the query or pattern and the params
    logic: str  # a digest of the rules and the mapping
    kind: Literal["plain", "cursor", "window", "full", "resend"]
    read_at: str
    loaded_at: str
    window_start: str | None
    window_end: str | None
    saved_cursor: str | None  # where the scope's cursor stands after this load
    rows_read: int
    rows_loaded: int
    rows_rejected: int
    rows_skipped: int
    details: Details
    # Set by `add`. `voided` marks the loads of a table that has been dropped since.
    target: str = ""
    position: int = 0
    voided: int = 0
    format: int = FORMAT

    @property
    def counts(self) -> Counts:
        return Counts(self.rows_read, self.rows_loaded, self.rows_rejected, self.rows_skipped, *self.details.changes)


_FIELDS = msgspec.structs.fields(Record)


class Ledger:
    """The loads of one pipeline into one table."""

    def __init__(self, target: Target, pipeline: str, table: str) -> None:
        self._target = target
        self._table = table.lower() if target.dialect == "sqlite" else table  # where case names no other table
        self._pipeline = pipeline
        self._columns = target.listed(field.name for field in _FIELDS)

    def records(self) -> list[Record]:
        """Oldest first."""
        if self._target.shape(TABLE) is None:
            return []
        sql = f"SELECT {self._columns} FROM {TABLE} WHERE pipeline = ? AND target = ?"
        records = [self._record(row) for row in self._target.rows(sql, self._pipeline, self._table)]
        return sorted(records, key=lambda record: record.position)

    def record_of(self, read_id: str) -> Record | None:
        return next((record for record in self.records() if record.read_id == read_id), None)

    @staticmethod
    def ensure(target: Target, transaction: Transaction) -> None:
        if target.shape(TABLE) is None:
            columns = {field.name: types.INTEGER if field.type is int else types.TEXT for field in _FIELDS}
            transaction.create(TABLE, columns, Merge(key=("read_id",)))

    def void(self) -> None:
        """Forgets what any pipeline has loaded into the table, which is gone."""
        self._target.rows(f"UPDATE {TABLE} SET voided = 1 WHERE target = ?", self._table)

    def add(self, record: Record) -> None:
        values = msgspec.structs.asdict(record)
        last = f"SELECT coalesce(max(position), -1) FROM {TABLE} WHERE pipeline = ? AND target = ?"
        values |= {"target": self._table, "position": self._target.rows(last, self._pipeline, self._table)[0][0] + 1}
        values |= {"details": msgspec.json.encode(record.details).decode()}
        marks = ", ".join("?" * len(values))
        self._target.rows(f"INSERT INTO {TABLE} ({self._columns}) VALUES ({marks})", *values.values())

    def _record(self, row: tuple[object, ...]) -> Record:
        values = {field.name: value for field, value in zip(_FIELDS, row, strict=True)}
        if values["format"] != FORMAT:
            raise RowgateError(f"{self._target.label}: {TABLE} was written by a newer rowgate. Upgrade this one.")
        return msgspec.convert(values | {"details": msgspec.json.decode(str(values["details"]))}, Record)
