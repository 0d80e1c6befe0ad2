"""`_rowgate_runs`: the record of each load, written in the load's own transaction."""

import hashlib
from collections.abc import Collection, Iterator
from typing import Literal, TypedDict, Unpack

import msgspec

from rowgate.data import Counts, Type, types
from rowgate.databases.schema import TableName, TableSpec
from rowgate.databases.target import Target, Transaction
from rowgate.errors import RowgateError

TABLE = TableName(None, "_rowgate_runs")
FORMAT = 2

_FORMAT_1 = "read_id < 'a'"  # its ids begin with a year
_HAS_FILES = "details LIKE '%\"files\"%'"
_HAS_RECOVERED = "details LIKE '%\"recovered\"%'"  # such a load may have added rows of any file or window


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
    # With a cursor: when a run last read from the beginning, and `source.start`, which is "" if there was none.
    # Both are None in a record of 0.2.
    read_all_at: str | None = None
    cursor_start: str | None = None
    whole_rows: int | None = None  # how many the last delivery, or the last full reading, had
    is_alone: bool = False  # the table has no rows of another pipeline, as `deletes` and `replace` make sure
    # What the columns of a table that was found in the source have room for, and whether rowgate made the table.
    types: dict[str, Type] = {}
    is_own_table: bool = False
    has_plain_keys: bool | None = None  # no Python step has changed the key of a stored row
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


class LoadFilter(TypedDict, total=False):
    """Which loads to find. A load must meet all that is given."""

    pipeline: str
    scope: str
    run_id: str
    other_than: tuple[str, str]  # it is of another pipeline than this, or of another scope
    read_source: bool  # false for a load that only tried the quarantine
    loaded_rows: Literal[True]
    since: int  # at this position or a later one. It finds no load of format 1.
    before: int  # at an earlier position
    files: Literal["read", "read or recovered"]  # whether it read any file, or else recovered any row
    overlapping: tuple[str, str]  # it may have loaded rows of this window
    limit: int | None  # only so many of the newest


class Ledger:
    """The loads of one table, by any pipeline and under any spelling of its name. It lives in that table's schema.

    The stored `read_id` is `t<digest of the table><position>_<read id>`. As the primary key, it finds a table's
    records in order, however many tables and runs there have been.
    """

    def __init__(self, target: Target, table: TableName | None) -> None:
        """A `load.query` that is no INSERT has no table."""
        catalog = target.catalog
        self._target, self._columns = target, target.listed(field.name for field in _FIELDS)
        self.table_schema = table and catalog.describe(table)  # as it was before the load
        self.name = str(catalog.canonical(self.table_schema.name if self.table_schema else table)) if table else ""
        self._prefix = f"t{hashlib.sha256(self.name.encode()).hexdigest()[:16]}"
        # Format 2 knows a table by that text alone, and keeps its records beside what the text seems to name.
        schema = self.name.rpartition(".")[0] if catalog.has_schemas else ""

        spellings = sorted({str(table or ""), self.name, f"{catalog.own_schema}.{self.name}"})
        of_format_1 = f"{_FORMAT_1} AND target IN ({', '.join('?' * len(spellings))})"
        self._table, self.exists = TABLE, catalog.has_table(TABLE)
        is_readable = self.exists and (not schema or catalog.may_read(TABLE))
        self._condition: tuple[str, list[str]] = (self._from_position(0), [])
        if is_readable and target.rows(f"SELECT 1 FROM {TABLE} WHERE {of_format_1} LIMIT 1", *spellings):
            self._condition = (f"({self._from_position(0)} OR {of_format_1})", spellings)
        elif schema:  # format 1 kept every record in the connection's own schema, and those stay there
            self._table = TableName.parse(f"{schema}.{TABLE}")
            self.exists = catalog.has_table(self._table)

    def find(self, **wanted: Unpack[LoadFilter]) -> list[LoadRecord]:
        """The records that are not void, oldest first."""
        conditions = dict(self._conditions(wanted))
        order = "position DESC, read_id DESC" if self._condition[1] else "read_id DESC"
        limit = f" LIMIT {most}" if (most := wanted.get("limit")) else ""
        rest = f"{' AND '.join(['voided = 0', *conditions])} ORDER BY {order}{limit}"
        rows = self._select(self._columns, rest, *(value for values in conditions.values() for value in values))
        return [self._record(row) for row in reversed(rows)]

    def last(self, **wanted: Unpack[LoadFilter]) -> LoadRecord | None:
        wanted["limit"] = 1
        return next(iter(self.find(**wanted)), None)

    def every_record(self) -> list[LoadRecord]:
        """The void ones too."""
        return [self._record(row) for row in self._select(self._columns, "1 = 1 ORDER BY position")]

    def next_position(self) -> int:
        order = "position" if self._condition[1] else "read_id"
        return next((last + 1 for (last,) in self._select("position", f"1 = 1 ORDER BY {order} DESC LIMIT 1")), 0)

    def ensure(self, transaction: Transaction) -> None:
        """Create the ledger's table, and its schema, if they are missing."""
        catalog, schema = self._target.catalog, self._table.schema
        if not (self.exists or catalog.has_table(self._table)):
            if schema and not catalog.has_schema(schema):
                transaction.define(f"CREATE SCHEMA {self._target.quote(schema)}")
            columns = {field.name: types.INTEGER if field.type is int else types.TEXT for field in _FIELDS}
            transaction.create(TableSpec(self._table, columns, primary_key=("read_id",)))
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

    def _conditions(self, wanted: LoadFilter) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Each with the values for its `?`."""
        for column in ("pipeline", "scope", "run_id"):
            if column in wanted:
                yield f"{column} = ?", (wanted[column],)
        if "other_than" in wanted:
            yield "(pipeline <> ? OR scope <> ?)", wanted["other_than"]
        if "read_source" in wanted:
            yield "kind <> 'resend'" if wanted["read_source"] else "kind = 'resend'", ()
        if "loaded_rows" in wanted:
            yield "rows_loaded > 0", ()
        if "since" in wanted:
            yield self._from_position(wanted["since"]), ()
        if "before" in wanted:
            yield f"position < {wanted['before']}", ()
        if "files" in wanted:
            yield _HAS_FILES if wanted["files"] == "read" else f"({_HAS_FILES} OR {_HAS_RECOVERED})", ()
        if "overlapping" in wanted:
            yield (
                f"(window_end IS NULL OR window_end > ? AND window_start < ? OR {_HAS_RECOVERED})",
                wanted["overlapping"],
            )

    def _from_position(self, position: int) -> str:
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


def other_tables_loaded_by(
    target: Target, schema: str | None, pipeline: str, besides: Collection[TableName]
) -> list[TableName]:
    """The tables of a schema that a pipeline has loaded. `besides` are canonical names in lower case."""
    catalog, ledger = target.catalog, TABLE._replace(schema=schema)
    tables = [TableName(schema, name) for name in catalog.tables(schema)] if catalog.describe(ledger) else []
    others = [one for one in tables if catalog.canonical(one).lower() not in besides and "_rowgate_" not in one.name]
    if not others:  # as in most runs, which then need not read every record
        return []
    sql = f"SELECT DISTINCT target FROM {target.quote_table(ledger)} WHERE pipeline = ?"
    loaded = {name for (name,) in target.rows(sql, pipeline)}
    return [table for table in others if str(catalog.canonical(table)) in loaded]
