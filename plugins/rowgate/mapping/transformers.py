"""The transformers: each changes one field's plain values, and leaves an absent value absent."""

from __future__ import annotations

import hmac
import os
from collections.abc import Callable
from functools import reduce
from typing import Self
from zoneinfo import ZoneInfo

from rowgate.config import Place
from rowgate.config.language import Transformer
from rowgate.data import Column, Kind, types
from rowgate.data.series import settle
from rowgate.errors import Problems, suggest
from rowgate.lazy import pl
from rowgate.mapping import moment
from rowgate.mapping.context import Refuse
from rowgate.mapping.declared import literal_type

Transform = Callable[[Column, Refuse], Column]

# For each type that has any, the keys that it takes.
_KEYS = {
    "date": ("pattern", "format"),
    "replace": ("replace", "defaultValue"),
    "remove": ("list",),
    "hash": ("key_env",),
}
_PLAIN: dict[str, Callable[[pl.Series], pl.Series]] = {
    "trim": lambda text: text.str.strip_chars(),
    "lowercase": lambda text: text.str.to_lowercase(),
    "uppercase": lambda text: text.str.to_uppercase(),
}


class Transformers:
    """The built-in transformers and a config's own, by name."""

    def __init__(self, zone: ZoneInfo) -> None:
        self._zone = zone
        self._configs: dict[str, Transformer] = {}
        self._named: dict[str, Transform | None] = {"default": None} | {n: _text(f) for n, f in _PLAIN.items()}

    def add(self, configs: dict[str, Transformer], place: Place, problems: Problems) -> Self:
        """These take the place of any that have their names."""
        for name, config in configs.items():
            self._named[name], self._configs[name] = None, config
            with problems.caught():
                self._named[name] = _build(name, config, place / name, self._zone)
        return self

    def chain(self, text: str, place: Place) -> list[Transform]:
        names, problems = _names_in(text), Problems()
        for name in names:
            if name in _KEYS and name not in self._named:
                advice = f"Name one with `type: {name}` under `transformers`, and use that name here."
                problems.add(place.error(f'the transformer "{name}" needs settings. {advice}'))
            elif name not in self._named:
                problems.add(place.error(f'unknown transformer "{name}". {suggest(name, self._named)}'))
        problems.raise_any()
        return [transform for name in names if (transform := self._named[name])]

    def recipe(self, text: str | None) -> list[object]:
        """What a chain does, whatever its transformers are called."""
        steps: list[object] = []
        for name in _names_in(text) if text else ():
            transform, config = self._named[name], self._configs.get(name)
            if isinstance(transform, Hash):
                steps.append({"type": "hash", "key": transform.key_digest()})
            elif transform:
                stated = config.model_dump(exclude_none=True) if config else {"type": name}
                steps.append(stated | ({"zone": self._zone.key} if "format" in stated else {}))
        return steps


def apply(transform: Transform, column: Column, refuse: Refuse) -> Column:
    """The transformer on each value, or on each element of a list."""
    lists = column.is_(Kind.ARRAY)
    if not lists.any():
        return transform(column, refuse)
    elements, rows = column.elements
    changed = transform(elements, lambda mask, *reason: refuse(rows.filter(mask).unique().sort(), *reason))
    plain = transform(column.replace(lists, Column.constant(None, len(column))), refuse)
    return plain.replace(lists, changed.gather_arrays(rows, len(column)))


def _names_in(chain: str) -> list[str]:
    return [name.strip() for name in chain.split("|")]


def _build(name: str, config: Transformer, place: Place, zone: ZoneInfo) -> Transform | None:
    keys = _KEYS.get(config.type, ())
    stated = [Transformer.model_fields[key].alias or key for key in sorted(config.model_fields_set - {"type"})]
    for key in stated:
        if key not in keys:
            raise (place / key).error(f"{name}: `{key}` does not apply to `type: {config.type}`. Remove it.")
    if keys and not stated:
        raise place.error(f"{name}: `type: {config.type}` needs {' or '.join(f'`{key}`' for key in keys)}. Add it.")
    if config.type == "date":
        return _date(config, place, zone)
    if config.type == "replace":
        return _replace(config)
    if config.type == "remove":
        return _text(lambda text: reduce(_remove, filter(None, config.list or ()), text))
    if config.type == "hash":
        return Hash(config.key_env or "", place / "key_env")
    return _text(_PLAIN[config.type]) if config.type in _PLAIN else None


def _remove(text: pl.Series, part: str) -> pl.Series:
    return text.str.replace_all(part, "", literal=True)


def _text(change: Callable[[pl.Series], pl.Series]) -> Transform:
    def transform(column: Column, refuse: Refuse) -> Column:
        refuse(column.is_(Kind.OBJECT, Kind.ARRAY, Kind.BYTES), "transformer", "must be text or a number.")
        return Column(change(column.text), type=types.TEXT)

    return transform


def _replace(config: Transformer) -> Transform:
    table, fallback = config.replace or {}, config.default_value
    outcomes = [*table.values(), fallback]
    declared = [literal_type(outcome) for outcome in outcomes if outcome is not None]

    def transform(column: Column, refuse: Refuse) -> Column:
        positions = column.text.replace_strict(
            pl.Series(list(table), dtype=pl.String), range(len(table)), default=len(table), return_dtype=pl.UInt32
        )
        changes = positions < len(table) if fallback is None else ~column.absent
        kept = [column.type] if fallback is None else []
        changed = column.replace(changes, Column.from_python(outcomes).take(positions))
        return changed.typed(reduce(types.common, declared + kept))

    return transform


def _date(config: Transformer, place: Place, zone: ZoneInfo) -> Transform:
    reader = moment.MomentFormat(config.pattern, place / "pattern")
    layout = None if config.format is None else moment.split(config.format, place / "format")
    written = {token.part for _, token in layout or () if token}
    if not reader.has_date and written - moment.TIME_PARTS:
        raise (place / "format").error(f'"{config.format}" needs a date, and the pattern reads only a time.')
    declared = reader.type if layout is None else types.DATE if config.format == "YYYY-MM-DD" else types.TEXT
    message = f"must be a real date written as {config.pattern or 'ISO 8601'}."

    def transform(column: Column, refuse: Refuse) -> Column:
        if layout is None:
            text = reader.parse(column.text)
        else:
            text = reader.convert(
                column.text, moment.write(layout, *_in_zone(zone, bool(written & moment.ZONED_PARTS)))
            )
        refuse(text.is_null() & ~column.empty, "date", message)
        return Column(text, type=declared)

    return transform


def _in_zone(zone: ZoneInfo, needs_offset: bool) -> tuple[pl.Expr, pl.Expr]:
    """The wall time and offset in the pipeline's zone. A time that states no offset is in that zone already."""
    wall, stated = pl.col("wall"), pl.col("offset")
    utc = wall - pl.duration(minutes=stated)
    if needs_offset:
        # As in `instant`, a repeated time is its second pass. One that was skipped takes the offset of the day before.
        local = [
            (wall - pl.duration(days=days)).dt.replace_time_zone(zone.key, ambiguous="latest", non_existent="null")
            for days in (0, 1)
        ]
        utc = pl.coalesce(
            utc, local[0].dt.epoch().cast(pl.Datetime), (local[1].dt.epoch() + moment.DAY).cast(pl.Datetime)
        )
    moved = utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone.key).dt.replace_time_zone(None)
    return pl.coalesce(moved, wall), (moved - utc).dt.total_minutes()


class Hash:
    """HMAC-SHA-256. The key is read for each batch, so that it is needed only where the mapping runs."""

    def __init__(self, variable: str, place: Place) -> None:
        self._variable, self._place = variable, place

    def __call__(self, column: Column, refuse: Refuse) -> Column:
        key, text = self._key(), column.text
        digests = settle(text, ~column.absent, text, lambda one: hmac.digest(key, one.encode(), "sha256").hex())
        return Column(digests, type=types.TEXT)

    def key_digest(self) -> str:
        """It tells one key from another, and says no more about the key than any hashed value does."""
        return hmac.digest(self._key(), b"\xffthe key itself", "sha256").hex()

    def _key(self) -> bytes:
        if not (key := os.fsencode(os.environ.get(self._variable, ""))):
            raise self._place.error(f"the variable {self._variable} is not set, or is empty. Set it to the hash's key.")
        return key
