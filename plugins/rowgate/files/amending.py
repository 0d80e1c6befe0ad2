"""What `aliases`, `nulls` and a file's folders do to its rows, in every format."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from rowgate.data import Chunk, Column, Kind, Rows, types
from rowgate.data.series import choose, settle
from rowgate.data.values import decoder, to_json
from rowgate.files.file import File


def amended(chunk: Chunk, file: File, supplied: Mapping[str, str]) -> Chunk:
    """A column of the file's own wins over one that a folder supplies."""
    rows, options = chunk.table, file.options
    for name, value in supplied.items():
        column = Column.constant(value or None, len(rows), types.TEXT)
        own = rows.columns.get(name, column)
        rows = rows.with_columns({name: own.replace(own.is_(Kind.MISSING), column)})
    if options.nulls:
        rows = rows.with_columns({name: _with_nulls(column, options.nulls) for name, column in rows.columns.items()})
    return replace(chunk, table=rows)


def with_aliases(rows: Rows, file: File) -> Rows:
    """For records, each of which may name its fields in its own way. A header's names are settled once."""
    for name, aliases in file.options.aliases.items():
        lacks_own = rows.field(name).is_(Kind.MISSING)
        for alias in filter(rows.columns.__contains__, aliases):
            column, other = rows.field(name), rows.columns[alias]
            stands_in = lacks_own & ~other.is_(Kind.MISSING)
            if (stands_in & ~column.is_(Kind.MISSING)).any():
                raise file.error(f'a record has "{alias}" and another alias of "{name}". Keep one in `aliases`.')
            rows = rows.with_columns({name: column.replace(stands_in, other)})
            if alias not in (*file.wanted, *file.optional):
                rest = other.filter(~stands_in).spread(~stands_in)
                rows = rows.with_columns({alias: rest})
                rows = rows.select(one for one in rows.columns if one != alias or not rest.is_(Kind.MISSING).all())
    return rows


def _with_nulls(column: Column, markers: Collection[str]) -> Column:
    is_marker = column.text_of(Kind.TEXT, Kind.NUMBER).is_in(markers).fill_null(False)
    if column.kinds is None:
        return Column(choose(~is_marker, column.values), type=column.type) if is_marker.any() else column

    def cleared(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: cleared(member) for name, member in value.items()}
        if isinstance(value, list):
            return list(map(cleared, value))
        return None if not isinstance(value, bool | None) and str(value) in markers else value

    nested = column.text_of(Kind.OBJECT, Kind.ARRAY)
    may_hold = nested.str.contains_any([to_json(marker)[1:-1] for marker in markers]).fill_null(False)
    text = settle(column.values, may_hold, nested, lambda json: to_json(cleared(decoder.decode(json))))
    return Column(text, column.kinds, column.type).replace(is_marker, Column.constant(None, len(column)))
