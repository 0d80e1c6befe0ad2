"""Following the source's shape: columns that have grown or gone, and tables that have gone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from rowgate.data import Type, types
from rowgate.databases import Target, Transaction
from rowgate.databases.catalogue import Catalogue
from rowgate.databases.ledger import TABLE, Ledger, tables_loaded_by
from rowgate.databases.widening import Widening
from rowgate.engine.pipeline.discovery import is_wanted
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table_list import entry_of, has_own_source
from rowgate.errors import Problems, RowgateError, suggest

_INTEGER_DIGITS = {"boolean": 1, "integer": 19, "unsigned": 20}
_MOST_DIGITS = 65  # MySQL's limit


def gone_tables(pipeline: Pipeline, target: Target) -> Iterator[str]:
    """A note on each. Raises for a name in the config that was never a table, since its rules would go unused."""
    settings, catalogue, place = pipeline.settings, Catalogue(target), pipeline.config.place
    found, schema = [one.name for one in pipeline.found], settings.load.schema_name
    taken = {entry_of(settings, name) for name in found} | {name.lower() for name in found}
    named = {name: place / "source" / "tables" for name in settings.source.tables if not set(name) & set("*?[")}
    named |= {name: place / "tables" / name for name in settings.entries if not has_own_source(settings, name)}
    lacking = {name: at for name, at in named.items() if not {name, name.lower()} & taken}
    stored = catalogue.tables(schema) if target.shape(f"{schema}.{TABLE}" if schema else TABLE) else {}
    own = {catalogue.name(table.target_name).lower() for table in pipeline.tables} if stored else set()
    prefix = f"{schema}." if schema else ""
    left = [n for n in stored if catalogue.name(prefix + n).lower() not in own and "_rowgate_" not in n]
    loaded = tables_loaded_by(target, schema, pipeline.name) if left else set()
    left = [name for name in left if catalogue.name(prefix + name) in loaded]
    problems, renamed = Problems(), set()
    for name, at in lacking.items():
        entry = settings.entries.get(entry_of(settings, name))
        renamed.add(copy := ((entry and entry.load.table) or name).rpartition(".")[2].lower())
        if not is_wanted(settings.source, name) and name in settings.entries:
            problems.add(at.error(f'source.tables does not take "{name}". {suggest(name, found)}'))
        elif copy not in map(str.lower, left):
            raise RowgateError(f'{at}: the source has no table "{name}". {suggest(name, found)}')
    problems.raise_any()
    for name in left:
        if name.lower() in renamed or is_wanted(settings.source, name):
            note = f"The source no longer has the table {name}. Its copy stays as it is."
            keys = target.referring(shape) if (shape := target.shape(prefix + name)) else []
            if children := sorted({child for key in keys if (child := catalogue.name(key.child)).lower() in own}):
                note += (
                    f" Rows of {' and '.join(children)} must still find their parent there. If it was renamed, give "
                    f"the new name `load: {{table: {name}}}` under `tables`. Else drop that foreign key."
                )
            yield note


def follow_columns(
    target: Target,
    transaction: Transaction,
    table: str,
    before: Mapping[str, Type],
    now: Mapping[str, Type],
    *,
    is_own: bool,
) -> tuple[dict[str, Type], list[str]]:
    """Gives the types that the table now has room for, and notes. Only a table that rowgate made is altered."""
    held, notes = dict(now), []
    for name, old in before.items():
        if name not in now:
            notes.append(f'The source no longer gives the column "{name}". It stays in the copy, as it is.')
            continue
        held[name] = old
        if not (is_own and (wider := _grown(old, now[name])) and (shape := target.shape(table))):
            continue
        widening = Widening(target, shape, slot, wider) if (slot := shape.slot(name)) else None
        if widening and widening.is_needed:
            grown = f'The column "{name}" has grown at the source'
            if obstacle := _obstacle(target, widening, old, wider):
                notes.append(f"{grown}, but {obstacle}, so values that do not fit are rejected. Widen it yourself.")
                continue
            notes.append(f"{grown}, and is now {widening.apply(transaction)}.")
        held[name] = wider
    return held, notes


def has_grown(before: Mapping[str, Type], now: Mapping[str, Type]) -> bool:
    return any(_grown(old, now[name]) for name, old in before.items() if name in now)


def _obstacle(target: Target, widening: Widening, old: Type, wider: Type) -> str | None:
    """Why a column of a key must stay as it is."""
    for key in widening.foreign_keys:
        if key.cascades or not (_is_own(target, key.child) and _is_own(target, key.parent)):
            return f"a foreign key of {key.child.rpartition('.')[2]} rests on it"
    becomes_text = target.dialect == "sqlite" and target.column_type(wider) == "TEXT"
    if widening.is_key and becomes_text and (old.scale or wider.scale):
        return "its stored keys would no longer match, as 1.5 and 1.50 do not in text"
    return None


def _is_own(target: Target, table: str) -> bool:
    return any(load.details.is_own_table for load in Ledger(target, table).find(limit=1))


def _grown(old: Type, new: Type) -> Type | None:
    return wider if (wider := _holding_both(old, new)) != old else None


def _holding_both(old: Type, new: Type) -> Type | None:
    if old == new:
        return old
    if types.TEXT in (old, new):
        return types.TEXT if (old.is_number or old == types.TEXT) else None
    if {old, new} == {types.DATE, types.DATETIME}:
        return types.DATETIME
    if (old, new) == (types.BOOLEAN, types.INTEGER):
        return new
    if all(one.name == "decimal" or one.name in _INTEGER_DIGITS for one in (old, new)):
        whole = max(_INTEGER_DIGITS.get(one.name, one.precision - one.scale) for one in (old, new))
        scale = max(old.scale, new.scale)
        return types.decimal(min(whole + scale, _MOST_DIGITS), scale)
    return types.NUMBER if old.is_number and new.is_number else None
