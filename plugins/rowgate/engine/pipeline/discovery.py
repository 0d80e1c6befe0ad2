"""`source.tables`: the tables that a source has, and what each one's shape means for its load."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase

import msgspec

from rowgate.config.pipeline import TableSection
from rowgate.config.source import SourceSection
from rowgate.config.tables import with_defaults, without
from rowgate.connections import Connection
from rowgate.databases import open_source, open_target
from rowgate.databases.catalogue import Catalogue
from rowgate.engine.pipeline.spellings import Spellings
from rowgate.errors import RowgateError

_ANY_KEY = ("",)  # stands for the primary key while the source has not been asked


class SourceForeignKey(msgspec.Struct, frozen=True):
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]
    is_unique: bool  # MySQL lets a key refer to any indexed columns


class SourceTable(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    query: str = "SELECT 1"
    columns: tuple[str, ...] | None = None  # None while the source has not been asked
    primary_key: tuple[str, ...] = _ANY_KEY
    references: tuple[SourceForeignKey, ...] = ()

    def has(self, column: str | None) -> bool:
        return self.columns is None or column in self.columns


def is_wanted(source: SourceSection, name: str) -> bool:
    return _matches(name, source.tables) and not _matches(name, source.excepted) and "_rowgate_" not in name


def find_tables(connection: Connection, source: SourceSection) -> list[SourceTable]:
    """A view is taken only by its very name. `schema.pattern` looks in another schema."""
    open_source(connection).close()  # which says what is wrong with a source in a source's words
    with open_target(connection) as database:
        catalogue = Catalogue(database)
        places = dict(_wanted(catalogue, source, has_schemas=database.dialect != "sqlite"))
        by_place = database.shapes(list(places.values()))
        shapes = {name: by_place[place] for name, place in places.items()}
        if unreadable := [name for name, shape in shapes.items() if shape is None]:
            raise RowgateError(f"{connection.label}: cannot read the table {unreadable[0]}. Add it to source.except.")
        names = {catalogue.name(place): name for name, place in places.items()}
        spellings = Spellings(database, {own: shape for own, name in names.items() if (shape := shapes[name])})
        return [
            SourceTable(
                name,
                spellings.query(shape, database.quote_table(place if "." in name else name)),
                tuple(slot.name for slot in shape.slots),
                shape.primary_key,
                tuple(
                    SourceForeignKey(key.columns, parent, columns, frozenset(columns) in its.unique_keys)
                    for key in shape.foreign_keys
                    if (parent := names.get(catalogue.name(key.parent))) and (its := shapes[parent])
                    if all(slots := [its.slot(column) for column in key.parent_columns])
                    for columns in [tuple(slot.name for slot in slots if slot)]
                ),
            )
            for name, place in places.items()
            if (shape := shapes[name])
        ]


def with_found_defaults(section: TableSection, own: TableSection, found: SourceTable) -> TableSection:
    """All but those of the key. `own` is the table's entry: what that states applies whatever the table has."""
    source = with_defaults(section.source, query=found.query)
    if source.cursor and not (found.has(source.cursor) or own.source.cursor):
        source = without(source, "cursor", "lookback", "start")
    if source.partitions and not (found.has(source.partitions.column) or own.source.partitions):
        source = without(source, "partitions")
    validation, mapped = (part and with_defaults(part, others="pass") for part in (section.validation, section.map))
    return section.model_copy(update={"source": source, "validation": validation, "map": mapped})


def with_found_key(
    section: TableSection, own: TableSection, found: SourceTable, field_for: Callable[[str], str | None]
) -> TableSection:
    """`field_for` gives the loaded name of a source column."""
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
        source = without(source, "cursor", "lookback", "start")
    load = with_defaults(load, allow_empty=True) if load.deletes or load.mode == "replace" else load
    return section.model_copy(update={"source": source, "load": load})


def _wanted(catalogue: Catalogue, source: SourceSection, *, has_schemas: bool) -> Iterator[tuple[str, str]]:
    """Each table's name in the config, and its full name."""
    others = (pattern.partition(".")[0] for pattern in source.tables if "." in pattern and has_schemas)
    for schema in ["", *dict.fromkeys(others)]:
        for table, is_view in catalogue.tables(schema).items():
            name = f"{schema}.{table}" if schema else table
            patterns = [pattern for pattern in source.tables if not schema or pattern.startswith(f"{schema}.")]
            is_named = name.lower() in map(str.lower, patterns)
            if is_wanted(source, name) and (is_named or (not is_view and _matches(name, patterns))):
                yield name, f"{schema or catalogue.own_schema}.{table}"


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name.lower() == pattern or fnmatchcase(name.lower(), pattern) for pattern in map(str.lower, patterns))
