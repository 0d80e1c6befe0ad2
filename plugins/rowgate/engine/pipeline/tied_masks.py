"""A column that a foreign key ties to a masked column holds the same values, so it is masked too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rowgate.databases import TableName, Target
from rowgate.engine.pipeline.table import Table
from rowgate.report.masking import is_masked
from rowgate.staging import Exposure

_Column = tuple[str | TableName, str]  # the name of a source's table or of the target's, and a column in lower case
_Tie = tuple[_Column, _Column]


def tied_columns(tables: Sequence[Table], target: Target | None = None) -> dict[str, tuple[str, ...]]:
    """For each table, the source columns to mask as well. With `target`, its foreign keys count beside the source's."""
    exposures = {table.name: table.lineage.exposure() for table in tables}
    if not any(exposure.masked for exposure in exposures.values()):
        return {}
    neighbours = defaultdict[_Column, set[_Column]](set)
    for one, other in (*_in_source(tables), *(_in_target(tables, target) if target else ())):
        neighbours[one].add(other)
        neighbours[other].add(one)
    stated = Exposure(masked=tuple(name.lower().rpartition(".")[2] for name in tables[0].config.pipeline.report.mask))
    frontier = {
        (table, name)
        for table, name in neighbours
        if is_masked(name, exposures.get(table, stated) if isinstance(table, str) else stated)
    }
    masked: set[_Column] = set()
    while frontier:
        masked |= frontier
        frontier = {further for column in frontier for further in neighbours[column]} - masked
    tied = {name: tuple(sorted(column for table, column in masked if table == name)) for name in exposures}
    return {name: columns for name, columns in tied.items() if columns}


def _in_source(tables: Sequence[Table]) -> Iterator[_Tie]:
    names = {table.found.name: table.name for table in tables if table.found}
    for table in tables:
        for key in (*table.found.references, *table.found.outside_references) if table.found else ():
            for own, its in zip(key.columns, key.parent_columns, strict=True):
                yield (table.name, own.lower()), (names.get(key.parent, key.parent), its.lower())


def _in_target(tables: Sequence[Table], target: Target) -> Iterator[_Tie]:
    """Tie the two ends of each of the target's keys, and each end to the source columns that fill it."""
    catalog, ends = target.catalog, defaultdict[TableName, set[str]](set)
    schemas = {table: schema for table in tables if table.target and (schema := catalog.describe(table.target))}
    for key in (key for schema in schemas.values() for key in schema.foreign_keys):
        child, parent = catalog.canonical(key.child), catalog.canonical(key.parent)
        for own, its in zip(key.columns, key.parent_columns, strict=True):
            ends[child].add(own.lower())
            ends[parent].add(its.lower())
            yield (child, own.lower()), (parent, its.lower())
    for table, schema in schemas.items():
        name, filled = catalog.canonical(schema.name), table.columns_filled(schema)
        for field in {*table.lineage.exposure().origins["load"], *filled, *ends[name]}:
            if (column := filled.get(field, field).lower()) in ends[name]:
                for source in table.lineage.source_columns([field]) or ():
                    yield (name, column), (table.name, source.lower())
