"""Types for the columns that a found table leaves open, as SQLite's DATETIME and BOOLEAN do. A server needs one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from rowgate.data import Batch, Column, Kind, Type, types
from rowgate.data.series import matches
from rowgate.data.times import DAY
from rowgate.lazy import pl

_TIME = r"[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?"
# The narrowest first. Text holds whatever the others do not.
_HOLDS: dict[Type, Callable[[Column], pl.Series]] = {
    types.INTEGER: lambda column: column.text_of(Kind.NUMBER).cast(pl.Int64, strict=False).is_not_null(),
    types.NUMBER: lambda column: column.is_(Kind.NUMBER),
    types.DATE: lambda column: matches(column.text_of(Kind.TEXT), f"^{DAY}$"),
    types.DATETIME: lambda column: matches(column.text_of(Kind.TEXT), f"^{DAY}{_TIME}$"),
    types.BYTES: lambda column: column.is_(Kind.BYTES),
}


def types_from_values(names: Sequence[str], batches: Iterable[Batch]) -> dict[str, Type]:
    fitting: dict[str, list[Type]] = {}
    for batch in batches if names else ():
        for name in names:
            if len(column := batch.rows.field(name).filter(~batch.rows.field(name).absent)):
                fitting[name] = [type for type in fitting.get(name, _HOLDS) if _HOLDS[type](column).all()]
    return {name: next(iter(fitting.get(name, ())), types.TEXT) for name in names}
