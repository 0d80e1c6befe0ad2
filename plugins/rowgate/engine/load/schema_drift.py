"""Following the columns of a found table: widening those that have grown, and typing those that have no type."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from rowgate.data import Column, Kind, Type, types
from rowgate.data.series import matches
from rowgate.data.times import DAY
from rowgate.databases import ForeignKey, TableName, TableSchema, Target, Transaction
from rowgate.databases.ledger import Ledger
from rowgate.databases.schema import Widening
from rowgate.engine.load.job import TableJob
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.relations.graph import ForeignKeyGraph
from rowgate.lazy import pl

_INTEGER_DIGITS = {"boolean": 1, "integer": 19, "unsigned": 20}
_MOST_DIGITS = 65  # no target's decimal has room for more
_TIME = r"[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?"
# Which values each type holds, the narrowest type first. Text holds whatever these do not.
_HOLDS: dict[Type, Callable[[Column], pl.Series]] = {
    types.INTEGER: lambda column: column.text_of(Kind.NUMBER).cast(pl.Int64, strict=False).is_not_null(),
    types.NUMBER: lambda column: column.is_(Kind.NUMBER),
    types.DATE: lambda column: matches(column.text_of(Kind.TEXT), f"^{DAY}$"),
    types.DATETIME: lambda column: matches(column.text_of(Kind.TEXT), f"^{DAY}{_TIME}$"),
    types.BYTES: lambda column: column.is_(Kind.BYTES),
}


class SourceTypes(NamedTuple):
    """What the ledger keeps about a found table, so that the next run can tell what has grown."""

    types: dict[str, Type] = {}  # what each column has room for
    is_own_table: bool = False  # rowgate made the table, and so may alter it


def follow_source_types(
    job: TableJob, target: Target, transaction: Transaction, history: LoadHistory, *, is_new: bool
) -> SourceTypes:
    """Widen the columns whose type has grown at the source, and note those that are gone."""
    last = None if is_new else history.ledger.last(pipeline=job.table.ledger_name)
    before = SourceTypes(last.details.types, last.details.is_own_table) if last else SourceTypes(is_own_table=is_new)
    if not ((now := job.batches.fields) and job.extent.reads_source):
        return before
    room = dict(now)
    for name, old in before.types.items():
        if name not in now:
            job.note(f'The column "{name}" is no longer loaded. rowgate does not drop it from the table.')
            continue
        wider = _grown(old, now[name]) if before.is_own_table else None
        room[name] = wider if wider and _widen(job, target, transaction, name, old, wider) else old
    return before._replace(types=room)


def has_grown(before: Mapping[str, Type], now: Mapping[str, Type]) -> bool:
    return any(_grown(old, now[name]) for name, old in before.items() if name in now)


def types_for_untyped(
    job: TableJob, target: Target, schema: TableSchema | None, fields: Mapping[str, Type]
) -> dict[str, Type]:
    """Give each new column that the target cannot declare the narrowest type that holds its values.

    A server needs a type, and SQLite gives none to a column that is declared DATETIME or BOOLEAN.
    """
    new = (name for name in fields if not (schema and schema.column(name)))
    names = [name for name in new if target.column_type(fields[name]) is None]
    possible: dict[str, list[Type]] = {}
    for batch in job.batches.stream.batches() if names else ():
        for name in names:
            if len(column := batch.rows.field(name).filter(~batch.rows.field(name).absent)):
                possible[name] = [type for type in possible.get(name, _HOLDS) if _HOLDS[type](column).all()]
    return {name: next(iter(possible.get(name, ())), types.TEXT) for name in names}


def _widen(job: TableJob, target: Target, transaction: Transaction, name: str, old: Type, wider: Type) -> bool:
    """Return whether the table has room for the wider type afterwards."""
    if not (schema := job.table.target and target.catalog.describe(job.table.target)):
        return False
    stored = schema.column(name)
    if not (widening := stored and transaction.plan_widening(schema, stored, wider)):
        return True
    grown = f'The column "{name}" has grown at the source'
    if obstacle := _obstacle(job, target, transaction, widening, has_fraction=bool(old.scale or wider.scale)):
        job.note(f"{grown}, but {obstacle[0]}, so values that do not fit are rejected. {obstacle[1]}")
        return False
    transaction.widen(widening)
    job.note(f"{grown}, and is now {widening.declared}.")
    return True


def _obstacle(
    job: TableJob, target: Target, transaction: Transaction, widening: Widening, *, has_fraction: bool
) -> tuple[str, str] | None:
    """Say why a column of a key must stay as it is, if it must, and what to do."""
    for key in widening.foreign_keys:
        is_own = _is_own_copy(target, key.child) and _is_own_copy(target, key.parent)
        if (
            key.cascades
            or not is_own
            or (transaction.widening_drops_foreign_keys and not _comes_back(job, target, key))
        ):
            return (
                f"a foreign key of {key.child.name} rests on it",
                "Drop that foreign key, or widen the column yourself.",
            )
    if widening.turns_key_into_text and has_fraction:
        return "its stored keys would no longer match, as 1.5 and 1.50 do not in text", "Widen it yourself."
    return None


def _comes_back(job: TableJob, target: Target, key: ForeignKey) -> bool:
    """Whether this run would make a foreign key again after dropping it. It would not make one that the user added."""
    ends = {key.child.name.lower(), key.parent.name.lower()}
    schemas = {
        table: schema
        for table in job.run.pipeline.tables
        if table.target and table.target.name.lower() in ends and (schema := target.catalog.describe(table.target))
    }
    return ForeignKeyGraph(target, schemas).is_of_source(key)


def _is_own_copy(target: Target, table: TableName) -> bool:
    """Whether rowgate made it for a found table, and so knows which foreign keys to give it again."""
    last = Ledger(target, table).last()
    return bool(last and last.details.is_own_table and last.details.types)


def _grown(old: Type, new: Type) -> Type | None:
    """The type that holds both, if the old one does not."""
    return wider if (wider := _holding_both(old, new)) != old else None


def _holding_both(old: Type, new: Type) -> Type | None:
    if old == new:
        return old
    if types.TEXT in (old, new):
        return None if old == types.BYTES else types.TEXT
    if {old, new} == {types.DATE, types.DATETIME}:
        return types.DATETIME
    if (old, new) == (types.BOOLEAN, types.INTEGER):
        return new
    if all(one.name == "decimal" or one.name in _INTEGER_DIGITS for one in (old, new)):
        whole = max(_INTEGER_DIGITS.get(one.name, one.precision - one.scale) for one in (old, new))
        scale = max(old.scale, new.scale)
        return types.decimal(min(whole + scale, _MOST_DIGITS), scale)
    return types.NUMBER if old.is_number and new.is_number else None
