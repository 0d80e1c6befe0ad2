"""Finding the stored rows that equal any of many given ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from rowgate.data import Column
from rowgate.databases.schema import StoredColumn, TableSchema
from rowgate.databases.sqlite.session import Driver
from rowgate.databases.sqlite.values import Bound, affinity, twin
from rowgate.databases.target import Target


def matching(
    target: Target, driver: Driver, table: TableSchema, values: Mapping[StoredColumn, Column]
) -> Iterator[str]:
    """The values go into a temporary table, so that a table with no index on them is scanned only once."""
    bound, names, run = Bound(), [target.quote(stored.name) for stored in values], target.rows
    placeholders = ", ".join(bound.add(column, stored.declared) for stored, column in values.items())
    listed, quoted_table = ", ".join(names), target.quote_table(table.name)
    run("DROP TABLE IF EXISTS temp._rowgate_values")
    run(f"CREATE TEMP TABLE _rowgate_values AS SELECT {listed} FROM {quoted_table} LIMIT 0")
    driver.write(f"INSERT INTO _rowgate_values VALUES ({placeholders})", bound)
    for stored in values:
        if affinity(stored.declared) == "NONE":  # where 1 and "1" are the same only if both are asked for
            other = twin(own := target.quote(stored.name))
            twins = ", ".join(other if name == own else name for name in names)
            run(f"INSERT INTO _rowgate_values SELECT {twins} FROM _rowgate_values WHERE {other} NOT NULL")
    if not any(column.absent.any() for column in values.values()):
        yield f"({listed}) IN _rowgate_values"
        return
    run(f"CREATE INDEX temp._rowgate_values_in_order ON _rowgate_values ({listed})")
    same = " AND ".join(f"own.{name} IS {quoted_table}.{name}" for name in names)
    yield f"EXISTS (SELECT 1 FROM _rowgate_values own WHERE {same})"
