"""What makes a row the same row in a later reading.

A row's ident is its key, if it has a key that no other row shares. Otherwise it is the row's content, with a number
that tells identical rows apart. In an append, the row's file or window is part of the ident too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from rowgate.data import Chunk, Column, Rows
from rowgate.data.digits import canonical
from rowgate.data.series import choose, join, repeat
from rowgate.data.times import instants
from rowgate.lazy import pl
from rowgate.quarantine.storage.entries import blanked, content_of, raw_of

BY_KEY, BY_CONTENT = "k", "c"
KEY_SEPARATOR = "\x1f"
OLD_WORKBOOK = "workbook"  # the place of rows that came in one of format 1
_NUMBERED = "\x1d"


@dataclass(frozen=True)
class Identity:
    """Works out the idents, keys, versions and groups of one table's rows."""

    fields: Callable[[Chunk, Sequence[str]], Rows]  # what loaded fields would be, whatever else is wrong with a row
    key: tuple[str, ...]
    version: str | None
    by: tuple[str, ...]
    appends: bool
    params: str  # a digest of the values that the config uses
    zone: ZoneInfo

    @property
    def is_by_key(self) -> bool:
        return bool(self.key) and not self.appends

    def fields_of(self, chunk: Chunk) -> Rows:
        names = list(dict.fromkeys(filter(None, (*self.key, self.version, *self.by))))
        fields = self.fields(chunk, names) if names else Rows({}, len(chunk.table))
        return fields if chunk.unparsed is None else blanked(fields, raw_of(chunk).is_not_null())

    def keys(self, fields: Rows) -> pl.Series:
        """Each key as one text. It is null if any part of the key is null."""
        parts = [canonical(fields.field(name)) for name in self.key]
        return join(*parts, separator=KEY_SEPARATOR) if parts else repeat(None, len(fields), pl.String)

    def groups(self, fields: Rows) -> pl.Series:
        none = repeat(None, len(fields), pl.String)
        return content_of(fields.select(self.by), none) if self.by else none

    def versions(self, fields: Rows) -> pl.Series:
        if not self.version:
            return repeat(None, len(fields), pl.Float64)
        return ordinals(fields.field(self.version), self.zone)

    def contents(self, chunk: Chunk, place: str) -> pl.Series:
        """Idents by content, still without their numbers."""
        return join(
            BY_CONTENT, self.params, f"{place}\x1c" if self.appends else "", content_of(chunk.table, raw_of(chunk))
        )


class DuplicateNumbers:
    """Numbers the identical rows of a file, from batch to batch."""

    def __init__(self) -> None:
        self._place: object = None
        self._seen: list[pl.Series] = []

    def idents(self, contents: pl.Series, place: object) -> pl.Series:
        if place != self._place:
            self._place, self._seen = place, []
        hashes = contents.hash().alias("hash")
        earlier = pl.concat([hashes.clear(), *self._seen])
        known = pl.concat([earlier.filter(earlier.is_in(hashes.implode())), hashes])
        self._seen.append(hashes)
        if known.is_unique().all():
            return join(contents, f"{_NUMBERED}0")
        numbers = known.to_frame().select(pl.int_range(pl.len()).over("hash")).to_series().tail(len(hashes))
        return join(contents, _NUMBERED, numbers.cast(pl.String))


def ordinals(version: Column, zone: ZoneInfo) -> pl.Series:
    """Numbers that sort as the versions do."""
    numbers = version.text.cast(pl.Float64, strict=False)
    times = choose(numbers.is_null(), version.text)
    return numbers.fill_null(instants(times, zone).dt.epoch("us")) if numbers.has_nulls() else numbers


def by_key(keys: pl.Series) -> pl.Series:
    return join(BY_KEY, keys)


def unnumbered(idents: pl.Series) -> pl.Series:
    """For idents by content, what `Identity.contents` gave. Null for the others."""
    contents = choose(idents.str.starts_with(BY_CONTENT), idents).cast(pl.String)
    return contents.str.strip_chars_end("0123456789").str.strip_suffix(_NUMBERED)
