"""The settings of one table: the top level's keys, with those of its entry under `tables` laid over them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from rowgate.config.document import Place
from rowgate.config.files import FileOptions
from rowgate.config.pipeline import PipelineSection, TableSection
from rowgate.config.section import S, Section
from rowgate.config.source import CURSOR_KEYS

# What an entry's key takes out of the defaults.
_DATABASE_RIVALS: dict[str, tuple[str, ...]] = {"connection": ("database",), "database": ("connection",)}
_SOURCE_RIVALS = _DATABASE_RIVALS | {
    "file": ("query", "database", *CURSOR_KEYS),
    "query": ("file", "files", *FileOptions.model_fields),
}
_FOR_CHANGING_ROWS = ("deletes", "keep", "version", "touch", "by", "max_deleted", "allow_empty")
_LOAD_RIVALS = _DATABASE_RIVALS | {
    "query": ("table", "key", "stated_mode", "children", *_FOR_CHANGING_ROWS),
    "table": ("query",),
}
_NOT_FOR_MODE = {
    "replace": ("deletes", "keep", "version"),
    "history": ("children",),
    "append": _FOR_CHANGING_ROWS,
}


def merged(pipeline: PipelineSection, name: str) -> TableSection:
    entry = pipeline.entries.get(name) or TableSection.model_construct()
    source, load = without(pipeline.source, "tables", "excepted"), pipeline.load
    if entry.source.file and (source.query or pipeline.source.tables):  # that connection is a database
        source = without(source, "connection")
    load = _overlaid(without(load, *_NOT_FOR_MODE.get(entry.load.mode, ())), entry.load, _LOAD_RIVALS)
    return TableSection.model_construct(
        source=_overlaid(source, entry.source, _SOURCE_RIVALS),
        validation=_overlaid(pipeline.validation, entry.validation, {}),
        map=_overlaid(pipeline.map, entry.map, {}) if pipeline.map and entry.map else entry.map or pipeline.map,
        load=load if load.query else with_defaults(load, table=name),
    )


def place_of(place: Place, name: str) -> Place:
    """Where the merged keys stand: in the entry if it has them."""
    own = {keys[2:]: line for keys, line in place.lines.items() if keys[:2] == ("tables", name)}
    return replace(place, lines=place.lines | own)


def finished(section: TableSection, place: Place, label: str) -> TableSection:
    """Raises unless it is all that a table needs. The table's name gets its schema."""
    for key, part in (("source", section.source), ("load", section.load)):
        try:
            part.checked()
        except ValueError as error:
            raise (place / key).error(f"{label}{key}: {error}.") from None
    load = section.load
    if load.schema_name and "." not in str(load.table):
        load = load.model_copy(update={"table": f"{load.schema_name}.{load.table}"})
    return section.model_copy(update={"load": load})


def without(section: S, *names: str) -> S:
    return section.model_construct(**{name: value for name, value in _stated(section).items() if name not in names})


def with_defaults(section: S, **values: Any) -> S:
    return section.model_copy(update={n: value for n, value in values.items() if n not in section.model_fields_set})


def _overlaid(defaults: S, own: S, rivals: dict[str, tuple[str, ...]]) -> S:
    displaced = (rival for name in own.model_fields_set for rival in rivals.get(name, ()))
    return without(defaults, *displaced).model_copy(update=_stated(own))


def _stated(section: Section) -> dict[str, Any]:
    return {name: getattr(section, name) for name in section.model_fields_set}
