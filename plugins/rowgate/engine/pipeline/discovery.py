"""`source.tables`: finding the source's tables, and the settings that each one gets from its columns and keys."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

import msgspec

from rowgate.config.pipeline import TableSection
from rowgate.config.source import CURSOR_KEYS, SourceSection
from rowgate.config.tables import with_defaults, without
from rowgate.connections import Connection
from rowgate.databases import Catalog, TableName, TableSchema, open_source
from rowgate.databases.source import ANY_QUERY
from rowgate.errors import RowgateError, TransientError

_ANY_KEY = ("",)  # stands for the primary key until the source has been asked


class SourceForeignKey(msgspec.Struct, frozen=True):
    columns: tuple[str, ...]
    parent: str  # the name of another SourceTable
    parent_columns: tuple[str, ...]
    is_unique: bool  # MySQL lets a key refer to any indexed columns


class SourceTable(msgspec.Struct, frozen=True, omit_defaults=True):
    """A table that `source.tables` has found. With only a name, it stands for one that may be found."""

    name: str  # as the config spells it
    query: str = ANY_QUERY
    columns: tuple[str, ...] | None = None
    primary_key: tuple[str, ...] = _ANY_KEY
    references: tuple[SourceForeignKey, ...] = ()
    outside_references: tuple[SourceForeignKey, ...] = ()  # to tables that are not copied. Only masks follow them.
    problem: str = ""  # why it cannot be read. If so, only its name is known.

    def has(self, column: str | None) -> bool:
        return self.columns is None or column in self.columns


def is_wanted(source: SourceSection, name: str) -> bool:
    return _matches(name, source.tables) and not _matches(name, source.excepted) and "_rowgate_" not in name


def find_tables(connection: Connection, section: SourceSection) -> list[SourceTable]:
    """A pattern finds no view: a view must be named. `schema.pattern` looks in another schema."""
    with open_source(connection) as source:
        catalog = source.catalog
        full_names = {one: one._replace(schema=one.schema or catalog.own_schema) for one in _wanted(catalog, section)}
        described, schemas, unreadable = _describe(catalog, list(full_names.values())), {}, []
        for table, full_name in full_names.items():
            if isinstance(schema := described[full_name], TableSchema):
                schemas[table] = schema
            else:
                problem = schema or f"{connection.label}: cannot read the table {table}. Grant SELECT on it."
                unreadable.append(SourceTable(str(table), problem=f"{problem} Or add {table} to source.except."))
        copied = {catalog.canonical(full_names[table]): schema for table, schema in schemas.items()}
        names = {catalog.canonical(full_name): str(table) for table, full_name in full_names.items()}
        return [
            SourceTable(
                str(table),
                # The ledger knows a table's cursor by this text, so its spelling must stay as it is.
                catalog.select_all(schema, full_names[table] if "." in table.name else table, copied),
                tuple(stored.name for stored in schema.columns),
                schema.primary_key,
                tuple(_references(catalog, schema, copied, names)),
                tuple(_outside_references(catalog, schema, copied)),
            )
            for table, schema in schemas.items()
        ] + unreadable


def with_found_defaults(section: TableSection, own: TableSection, found: SourceTable) -> TableSection:
    """Fill in a found table's source, rules and mapping.

    A top-level `cursor` or `partitions` applies only if the table has that column. What its entry `own` states
    always applies.
    """
    source = with_defaults(section.source, query=found.query)
    if source.cursor and not (found.has(source.cursor) or own.source.cursor):
        source = without(source, *CURSOR_KEYS)
    if source.partitions and not (found.has(source.partitions.column) or own.source.partitions):
        source = without(source, "partitions")
    validation, mapped = (part and with_defaults(part, others="pass") for part in (section.validation, section.map))
    return section.model_copy(update={"source": source, "validation": validation, "map": mapped})


def with_found_key(
    section: TableSection, own: TableSection, found: SourceTable, field_for: Callable[[str], str | None]
) -> TableSection:
    """Fill in a found table's key and mode. `field_for` gives the name under which a source column is loaded."""
    source, load = section.source, section.load
    if load.query:
        return section
    made = {*section.validation.rules, *(section.map.mapping if section.map else ())}
    for key in {"keep", "touch", "version"} & load.model_fields_set - own.load.model_fields_set:
        names = tuple(name for name in load.named_fields[key] if name in made or found.has(name))
        load = load.model_copy(update={key: next(iter(names), None) if key == "version" else names})
    if "children" not in own.load.model_fields_set and load.children:
        children = {name: one for name, one in load.children.items() if one.field in made or found.has(one.field)}
        load = load.model_copy(update={"children": children})
    if found.primary_key:
        load = with_defaults(load, key=tuple(field_for(name) or name for name in found.primary_key))
    if not load.key and load.mode != "append" and not own.load.stated_mode:
        load = without(load, "deletes", "keep", "touch", "version").model_copy(update={"stated_mode": "replace"})
    if load.mode in ("replace", "append") and not own.source.cursor:
        source = without(source, *CURSOR_KEYS)
    return section.model_copy(update={"source": source, "load": load})


def _describe(catalog: Catalog, names: Sequence[TableName]) -> Mapping[TableName, TableSchema | str | None]:
    """Each table's schema, or else what the database said of it. One broken view must not hide the other tables."""
    try:
        return catalog.describe_all(names)
    except TransientError:
        raise
    except RowgateError as error:
        if len(names) == 1:
            return {names[0]: str(error)}
        return {name: _describe(catalog, [name])[name] for name in names}


def _wanted(catalog: Catalog, source: SourceSection) -> Iterator[TableName]:
    """The tables to copy. Those of the connection's own schema name none."""
    others = filter(None, (TableName.parse(pattern).schema for pattern in source.tables if catalog.has_schemas))
    for schema in [None, *dict.fromkeys(others)]:
        patterns = [pattern for pattern in source.tables if schema in (None, TableName.parse(pattern).schema)]
        for name, is_view in catalog.tables(schema).items():
            spelled = str(table := TableName(schema, name))
            is_named = spelled.lower() in map(str.lower, patterns)
            if is_wanted(source, spelled) and (is_named or (not is_view and _matches(spelled, patterns))):
                yield table


def _references(
    catalog: Catalog, schema: TableSchema, copied: Mapping[TableName, TableSchema], names: Mapping[TableName, str]
) -> Iterator[SourceForeignKey]:
    """A table's foreign keys to the tables that are copied with it."""
    for key in schema.foreign_keys:
        parent = copied.get(name := catalog.canonical(key.parent))
        if parent and (columns := tuple(stored.name for stored in parent.all_columns(key.parent_columns))):
            yield SourceForeignKey(key.columns, names[name], columns, frozenset(columns) in parent.unique_keys)


def _outside_references(
    catalog: Catalog, schema: TableSchema, copied: Mapping[TableName, TableSchema]
) -> Iterator[SourceForeignKey]:
    for key in schema.foreign_keys:
        if (name := catalog.canonical(key.parent)) not in copied:
            yield SourceForeignKey(key.columns, str(name), key.parent_columns, is_unique=False)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name.lower() == pattern or fnmatchcase(name.lower(), pattern) for pattern in map(str.lower, patterns))
