"""`_rowgate_runs`: the record of each load, written in the load's own transaction."""

import hashlib
from typing import Literal

import msgspec

from rowgate.data import Counts, Type, types
from rowgate.databases.catalogue import Catalogue
from rowgate.databases.shape import Merge
from rowgate.databases.target import Target, Transaction
from rowgate.errors import RowgateError

TABLE = "_rowgate_runs"
FORMAT = 2

_MAY_READ = f"SELECT has_table_privilege(to_regclass('{TABLE}'), 'SELECT')"
_FORMAT_1 = "read_id < 'a'"  # its ids begin with a year


class FileMark(msgspec.Struct, frozen=True, omit_defaults=True):
    """What tells one version of a file from another."""

    name: str
    size: int
    modified: float | str  # format 1 has a text for a file on GCS, which equals no time
    digest: str = ""
    order: int = 0  # among the table's deliveries. It stays when the file is touched, renamed or read again.
    unit: str = ""  # what an append knows the file by, whatever becomes of its name and its bytes
    groups: tuple[int, ...] | None = None  # checksums of its values of `by`, if they are few


class Appended(msgspec.Struct, frozen=True, omit_defaults=True):
    """The rows that a load added from one file or window. Their hashes are in staging."""

    unit: str = ""
    window: tuple[str | None, str | None] = (None, None)
    rows: int | None = None  # None where the load kept no hashes
    start: int = 0  # among the load's hashes
    checksum: int = 0
    columns: tuple[str, ...] = ()  # the source's, that were hashed
    starts_over: bool = False  # what earlier loads added from here no longer counts
    params: dict[str, str] | None = None  # of rows out of quarantine, which another run has read


class Details(msgspec.Struct, frozen=True, omit_defaults=True):
    files: tuple[FileMark, ...] = ()
    appended: tuple[Appended, ...] = ()
    resent: tuple[str, ...] = ()  # the references of the rows that were taken from a workbook of format 1
    warned: int = 0
    recovered: int = 0
    open: int | None = None
    opened: int = 0  # the open rows that were not open before
    added_columns: tuple[str, ...] = ()
    changes: tuple[int | None, int | None, int | None] = (None, None, None)  # inserted, updated, deleted
    children: dict[str, tuple[int | None, int | None, int | None]] = {}  # the same for each child table
    filled_children: tuple[str, ...] = ()  # those that had rows afterwards
    folder: str = ""  # of the config
    origin: str = ""  # a digest of the database and the query that were read
    params: dict[str, str] | None = None  # a digest of each that the config uses
    # Digests of the columns that were loaded, of how their values were made, and of how the key's were.
    columns: str = ""
    mapping: str = ""
    key: str = ""
    whole_rows: int | None = None  # how many the last delivery, or the last full reading, had
    is_alone: bool = False  # nothing else had loaded the table, as `deletes` makes sure
    # Of a table that was found in the source: what its columns have room for, and whether rowgate made it.
    types: dict[str, Type] = {}
    is_own_table: bool = False
    left_rows: bool | None = None  # whether the table had any afterwards


class LoadRecord(msgspec.Struct, frozen=True, kw_only=True):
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
    target: str = ""
    position: int = 0  # among the table's loads
    voided: int = 0  # the table has been dropped or emptied since
    format: int = FORMAT

    @property
    def counts(self) -> Counts:
        inserted, updated, deleted = self.details.changes
        counts = Counts(self.rows_read, self.rows_loaded, self.rows_rejected, self.rows_skipped)
        counts += Counts(warned=self.details.warned, recovered=self.details.recovered, open=self.details.open)
        return counts + Counts(inserted=inserted, updated=updated, deleted=deleted)

    @property
    def children(self) -> dict[str, Counts]:
        changes = self.details.children.items()
        return {name: Counts(inserted=one[0], updated=one[1], deleted=one[2]) for name, one in changes}


_FIELDS = msgspec.structs.fields(LoadRecord)


class Ledger:
    """The loads of one table, by any pipeline and under any spelling of its name. It lives in that table's schema.

    The stored `read_id` is `t<digest of the table><position>_<read id>`. As the primary key, it finds a table's
    records in order, however many tables and runs there have been.
    """

    def __init__(self, target: Target, table: str) -> None:
        self._target, self._columns = target, target.listed(field.name for field in _FIELDS)
        self.shape = target.shape(table) if table else None
        catalogue = Catalogue(target)
        is_named = bool(self.shape or "." in table)  # or else asking could create a SQLite file
        own_schema = catalogue.own_schema if is_named else ""
        name = catalogue.name(self.shape.name if self.shape else table) if is_named else table
        self.name = name.lower() if target.dialect == "sqlite" else name
        self._prefix = f"t{hashlib.sha256(self.name.encode()).hexdigest()[:16]}"
        schema = self.name.rpartition(".")[0] if target.dialect != "sqlite" else ""

        spellings = sorted({table, self.name, f"{own_schema}.{self.name}"})
        of_format_1 = f"{_FORMAT_1} AND target IN ({', '.join('?' * len(spellings))})"
        self._table, self.exists = TABLE, target.has_table(TABLE)
        is_readable = self.exists and (not schema or target.dialect != "postgres" or target.rows(_MAY_READ)[0][0])
        self._condition: tuple[str, list[str]] = (self.from_position(0), [])
        if is_readable and target.rows(f"SELECT 1 FROM {TABLE} WHERE {of_format_1} LIMIT 1", *spellings):
            self._condition = (f"({self.from_position(0)} OR {of_format_1})", spellings)
        elif schema:  # format 1 kept every record in the connection's own schema, and those stay there
            self._table, self.exists = f"{schema}.{TABLE}", target.has_table(f"{schema}.{TABLE}")

    def find(self, condition: str = "1 = 1", *values: str | int, limit: int | None = None) -> list[LoadRecord]:
        """The newest records that are not void, oldest first."""
        order = "position DESC, read_id DESC" if self._condition[1] else "read_id DESC"
        rest = f"voided = 0 AND {condition} ORDER BY {order}" + (f" LIMIT {limit}" if limit else "")
        return [self._record(row) for row in reversed(self._select(self._columns, rest, *values))]

    def every_record(self) -> list[LoadRecord]:
        """Those that are void too."""
        return [self._record(row) for row in self._select(self._columns, "1 = 1 ORDER BY position")]

    def since(self, position: int) -> list[LoadRecord]:
        return self.find(self.from_position(position))

    def next_position(self) -> int:
        order = "position" if self._condition[1] else "read_id"
        return next((last + 1 for (last,) in self._select("position", f"1 = 1 ORDER BY {order} DESC LIMIT 1")), 0)

    def ensure(self, transaction: Transaction) -> None:
        if not (self.exists or self._target.has_table(self._table)):
            schema = self._table.rpartition(".")[0]
            if schema and not Catalogue(self._target).has_schema(schema):
                transaction.define(f"CREATE SCHEMA {self._target.quote(schema)}")
            columns = {field.name: types.INTEGER if field.type is int else types.TEXT for field in _FIELDS}
            transaction.create(self._table, columns, Merge(key=("read_id",)))
        self.exists = True

    def void(self, before: int) -> None:
        """Forgets what any pipeline loaded up to this position, which the table no longer has."""
        condition, values = self._condition
        sql = f"UPDATE {self._target.quote_table(self._table)} SET voided = 1 WHERE {condition}"
        self._target.rows(f"{sql} AND voided = 0 AND position < {before}", *values)

    def add(self, record: LoadRecord) -> None:
        values = msgspec.structs.asdict(record) | {"details": msgspec.json.encode(record.details).decode()}
        values |= {"read_id": f"{self._prefix}{record.position:010}_{record.read_id}", "target": self.name}
        into, marks = f"{self._target.quote_table(self._table)} ({self._columns})", ", ".join("?" * len(values))
        self._target.rows(f"INSERT INTO {into} VALUES ({marks})", *values.values())

    def from_position(self, position: int) -> str:
        return f"read_id BETWEEN '{self._prefix}{position:010}' AND '{self._prefix}{'9' * 10}'"

    def _select(self, columns: str, rest: str, *values: str | int) -> list[tuple[int, ...]]:
        condition, spellings = self._condition
        sql = f"SELECT {columns} FROM {self._target.quote_table(self._table)} WHERE {condition} AND {rest}"
        return self._target.rows(sql, *spellings, *values) if self.exists else []

    def _record(self, row: tuple[object, ...]) -> LoadRecord:
        values = {field.name: value for field, value in zip(_FIELDS, row, strict=True)}
        if values["format"] not in (1, FORMAT):
            raise RowgateError(f"{self._target.label}: {TABLE} was written by a newer rowgate. Upgrade this one.")
        values["read_id"] = str(values["read_id"]).rpartition("_")[2]
        return msgspec.convert(values | {"details": msgspec.json.decode(str(values["details"]))}, LoadRecord)


def tables_loaded_by(target: Target, schema: str | None, pipeline: str) -> set[str]:
    """By the names that the catalogue gives them. It reads all of the schema's records."""
    table = f"{schema}.{TABLE}" if schema else TABLE
    sql = f"SELECT DISTINCT target FROM {target.quote_table(table)} WHERE pipeline = ?"
    return {name for (name,) in target.rows(sql, pipeline)} if target.shape(table) else set()
