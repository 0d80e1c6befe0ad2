"""Tables that the config names or that were copied before, and that the source no longer has."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rowgate.databases import TableName, Target
from rowgate.databases.ledger import other_tables_loaded_by
from rowgate.engine.pipeline.discovery import is_wanted
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table_list import entry_of, has_own_source
from rowgate.errors import Problems, RowgateError, suggest


def dropped_table_notes(pipeline: Pipeline, target: Target) -> Iterator[str]:
    """Yield a note on each copy whose source table is gone. Raise if the config names a table that never was there."""
    catalog, settings = target.catalog, pipeline.settings
    own = {catalog.canonical(table.target).lower() for table in pipeline.tables if table.target}
    left = other_tables_loaded_by(target, settings.load.schema_name, pipeline.name, own)
    named = _copies_of_missing_names(pipeline, left)
    for copy in left:
        if copy.name.lower() not in named and not is_wanted(settings.source, copy.name):
            continue
        note = f"The source no longer has the table {copy.name}. Its copy stays as it is."
        keys = catalog.referring(schema) if (schema := catalog.describe(copy)) else []
        if children := sorted({str(child) for key in keys if (child := catalog.canonical(key.child)).lower() in own}):
            note += (
                f" Rows of {' and '.join(children)} must still find their parent there. If it was renamed, give "
                f"the new name `load: {{table: {copy.name}}}` under `tables`. Else drop that foreign key."
            )
        yield note


def _copies_of_missing_names(pipeline: Pipeline, left: Sequence[TableName]) -> set[str]:
    """For each table that the config names and the source lacks, the name of its copy in lower case.

    Raise if it has no copy either. The name is then likely to be misspelt, and its rules would go unused.
    """
    settings, place, found = pipeline.settings, pipeline.config.place, [one.name for one in pipeline.found]
    taken = {entry_of(settings, name) for name in found} | {name.lower() for name in found}
    listed = (name for name in settings.source.tables if is_wanted(settings.source, name))
    named = {name: place / "source" / "tables" for name in listed if not set(name) & set("*?[")}
    named |= {name: place / "tables" / name for name in settings.entries if not has_own_source(settings, name)}
    problems, copies = Problems(), set()
    for name, at in named.items():
        if {name, name.lower()} & taken:
            continue
        entry = settings.entries.get(entry_of(settings, name))
        copies.add(copy := TableName.parse((entry and entry.load.table) or name).name.lower())
        if not is_wanted(settings.source, name) and name in settings.entries:
            problem = f'tables has an entry for "{name}", but source.tables does not include that table.'
            problems.add(at.error(f"{problem} Remove the entry, or correct its name. {suggest(name, found)}"))
        elif all(copy != table.name.lower() for table in left):
            raise RowgateError(f'{at}: the source has no table "{name}". {suggest(name, found)}')
    problems.raise_any()
    return copies
