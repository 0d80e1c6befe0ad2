"""Listing a config's tables, and checking that they do not get in each other's way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from rowgate.config.pipeline import PipelineSection, TableSection
from rowgate.config.tables import merged, place_of
from rowgate.databases import TableName
from rowgate.engine.pipeline.discovery import SourceTable, is_wanted, with_found_defaults, with_found_key
from rowgate.engine.pipeline.table import Shared, Table
from rowgate.engine.steps.lineage import Stage
from rowgate.engine.steps.steps import Steps
from rowgate.errors import Problems

EVERY_OTHER = "*"  # the name of the stand-in for the found tables that have no entry


def list_tables(shared: Shared, found: Sequence[SourceTable] | None) -> list[Table]:
    """`found` is None until the source has been asked. Stand-ins then take the place of the found tables."""
    settings, problems, tables = shared.config.pipeline, Problems(), []
    if not settings.has_many_tables:
        return [Table(shared, settings)]
    if found is None:
        names = [
            name for name in settings.entries if is_wanted(settings.source, name) or not has_own_source(settings, name)
        ]
        found = [SourceTable(name) for name in (*names, EVERY_OTHER)] if settings.source.tables else []
    taken = {entry_of(settings, one.name) for one in found}
    for one in found:
        with problems.caught():
            tables.append(found_table(shared, one))
    for name in settings.entries:
        with problems.caught():
            if name not in taken and has_own_source(settings, name):
                tables.append(Table(shared, merged(settings, name), name))
    problems.raise_any()
    _check_together(tables, problems)
    problems.raise_any()
    return tables


def has_own_source(settings: PipelineSection, name: str) -> bool:
    source = settings.entries[name].source
    return bool(source.query or source.file or not settings.source.tables)


def entry_of(settings: PipelineSection, name: str) -> str:
    """The key under `tables` for a found table, which may be spelt in another letter case."""
    alike = (key for key in settings.entries if key.lower() == name.lower())
    return name if name in settings.entries else next(alike, name)


def found_table(shared: Shared, found: SourceTable) -> Table:
    config, settings = shared.config, shared.config.pipeline
    name = entry_of(settings, found.name)
    own, section = settings.entries.get(name) or TableSection.model_construct(), merged(settings, name)
    if own.source.file:
        return Table(shared, section, name)
    if not (own.load.table or own.load.query):
        schema, in_schema = TableName.parse(found.name)
        is_elsewhere = any(schema == pattern.partition(".")[0] for pattern in settings.source.tables)
        bare = in_schema if is_elsewhere else found.name
        section = section.model_copy(update={"load": section.load.model_copy(update={"table": bare})})
    section, load = with_found_defaults(section, own, found), Stage("load", [], {})
    steps = Steps(
        config, section, place_of(config.place, name), shared.clock, shared.params, load, lookups=shared.lookups
    )
    return Table(shared, with_found_key(section, own, found, steps.lineage.field_for), name, found)


def _names_its_table(table: Table) -> bool:
    own = table.config.pipeline.entries.get(table.name)
    return bool(own and own.load.table)


def _check_together(tables: Sequence[Table], problems: Problems) -> None:
    sharing = defaultdict(list)
    for table in tables:
        sharing[table.target_name.lower() or id(table)].append(table)
        load, source, place = table.load, table.source, table.place / "load"
        if (load.connection, load.database) != (tables[0].load.connection, tables[0].load.database):
            problems.add(place.error("one run is one transaction, so all tables load into one database."))
        is_at_home = (source.connection, source.database) == (load.connection, load.database)
        if table.found and is_at_home and table.target_name == table.found.name:
            problems.add(
                place.error("the tables would be loaded onto themselves. Load elsewhere, or state a `schema`.")
            )
    owners = {table.target.name.lower(): table for table in tables if table.target}
    for table in tables:
        for child in table.load.children:
            if (other := owners.setdefault(child.lower(), table)).target_name.lower() != table.target_name.lower():
                problem = f'{other.name} loads the table "{child}" too. Give this child table another name.'
                problems.add((table.place / "load" / "children").error(problem))
    for group in (group for group in sharing.values() if len(group) > 1):
        names = " and ".join(table.name for table in group)
        by_chance = [table for table in group if table.found and not _names_its_table(table)][1:]
        for table in group:
            table.share_target()
            if table in by_chance:
                problem = f"and their rows would mix. Give {table.name} a load.table under `tables`"
            elif table.policy.removal and not table.policy.has_groups and not by_chance:
                problem = "so each may replace or delete only its own rows. Give load a `by`"
            else:
                continue
            problems.add((table.place / "load").error(f"{names} load the same table, {problem}."))
