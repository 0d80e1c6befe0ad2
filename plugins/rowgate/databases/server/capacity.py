"""What a server's column can hold exactly. Servers round, cut and reinterpret the rest, often in silence."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import ClassVar
from zoneinfo import ZoneInfo

import msgspec

from rowgate.data import Column, Kind, types
from rowgate.data.digits import PLAIN_NUMBER, canonical_digits, is_double, survives_double
from rowgate.data.nested import structures_in
from rowgate.data.series import choose, join, matches, settle
from rowgate.data.times import CLOCK, DAY, HOURS, OFFSET, SURE_DAY, instants
from rowgate.data.values import decoder
from rowgate.lazy import pl

_UTC = ZoneInfo("UTC")
_FLAGS = {"true": "1", "false": "0", "1": "1", "0": "0"}


class Capacity(ABC):
    is_text: ClassVar[bool] = False  # whether its values order as text does
    is_number: ClassVar[bool] = False

    @abstractmethod
    def spell(self, column: Column) -> pl.Series:
        """Each value as the server is to read it. Null where it is absent, or would not read back equal."""

    def identity(self, spelled: pl.Series) -> pl.Series:
        """One spelling for those that the server stores alike."""
        return canonical_digits(spelled) if self.is_number else spelled


@dataclass(frozen=True)
class Integers(Capacity):
    low: int
    high: int
    is_number = True

    @staticmethod
    def of(bits: int, *, signed: bool = True) -> Integers:
        return Integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else Integers(0, 2**bits - 1)

    def spell(self, column: Column) -> pl.Series:
        whole, (low, high) = column.values, (max(self.low, -(2**63)), min(self.high, 2**63 - 1))
        if whole.dtype != pl.Int64:
            whole, low, high = _written_out(_digits(column), 0).cast(pl.Int128, strict=False), self.low, self.high
        fits = (whole >= low) & (whole <= high)
        return (whole if fits.all() else choose(fits, whole)).cast(pl.String)

    def identity(self, spelled: pl.Series) -> pl.Series:
        return spelled


@dataclass(frozen=True)
class Decimals(Capacity):
    precision: int | None = None
    scale: int = 0
    is_number = True

    def spell(self, column: Column) -> pl.Series:
        digits = _digits(column)
        if self.precision is None:
            return digits
        digits = _written_out(digits, max(self.scale, 0))
        whole = self.precision - self.scale
        if self.scale < 0:  # PostgreSQL rounds to tens, hundreds and so on
            return _only(digits, rf"^-?(0|[0-9]{{1,{self.precision}}}0{{{-self.scale}}})$")
        return _only(digits, rf"^-?0?[0-9]{{0,{max(whole, 0)}}}(\.|$)")


@dataclass(frozen=True)
class Floats(Capacity):
    is_single: bool = False
    within: Decimals = Decimals()
    is_number = True

    def spell(self, column: Column) -> pl.Series:
        digits = self.within.spell(column)
        nearest = digits.cast(pl.Float64)
        exact = nearest.is_finite() & survives_double(digits)
        if self.is_single:
            exact &= nearest.cast(pl.Float32).cast(pl.String).cast(pl.Float64) == nearest
        return choose(exact, digits)


class Booleans(Capacity):
    def spell(self, column: Column) -> pl.Series:
        return column.text.replace_strict(_FLAGS, default=None, return_dtype=pl.String)


@dataclass(frozen=True)
class Texts(Capacity):
    characters: int | None = None
    size: int | None = None  # in bytes
    required: str | None = None  # a pattern
    refuses_nul: bool = False
    is_padded: bool = False  # so a trailing space would be lost
    is_text = True

    def spell(self, column: Column) -> pl.Series:
        blobs = column.is_(Kind.BYTES)
        text, fits = column.text, ~blobs
        if self.characters is not None:
            is_short = text.str.len_bytes() <= self.characters  # which is known without looking at the text
            fits &= is_short if is_short.all() else text.str.len_chars() <= self.characters
        if self.size is not None:
            fits &= text.str.len_bytes() <= self.size
        if self.required:
            fits &= matches(text, self.required)
        if self.refuses_nul:
            fits &= ~text.str.contains("\0", literal=True)
        if self.is_padded:
            fits &= ~text.str.ends_with(" ")
        return text if fits.all() else choose(fits, text)


@dataclass(frozen=True)
class Enumerated(Capacity):
    """Text that `allows` accepts. MySQL would match another letter case, or take a number for a position."""

    allows: Callable[[str], bool]
    is_text = True

    def spell(self, column: Column) -> pl.Series:
        text = Texts().spell(column)
        return choose(settle(text.is_null(), text.is_not_null(), text, self.allows), text)


@dataclass(frozen=True)
class Bytes(Capacity):
    """Spelled in hex. Text goes in as its UTF-8."""

    prefix: str = ""
    least: int = 0
    most: int = 2**32 - 1

    def spell(self, column: Column) -> pl.Series:
        blobs = column.values
        if blobs.dtype != pl.Binary:
            blobs = column.text_of(Kind.BYTES).str.decode("base64").fill_null(column.text.cast(pl.Binary))
        return join(self.prefix, choose(blobs.bin.size().is_between(self.least, self.most), blobs).bin.encode("hex"))


@dataclass(frozen=True)
class Documents(Capacity):
    """JSON. Text that holds an object or an array, as a CSV cell or SQLite does, goes in as that document."""

    has_doubles: bool = False  # MySQL keeps a number as a 64-bit integer or a double
    keeps_text: bool = False  # else the order of an object's members is lost
    is_text = True

    def spell(self, column: Column) -> pl.Series:
        documents = choose(~column.absent, column.json)
        if column.type != types.JSON:
            text = column.text_of(Kind.TEXT)
            documents = choose(structures_in(text).is_not_null(), text, documents)
        if not self.has_doubles:
            return documents
        unsure = matches(documents, r"[0-9.]{16}|[0-9][eE][+-]?[0-9]{3}")
        return choose(settle(~unsure, unsure, documents, _has_only_doubles), documents)

    def identity(self, spelled: pl.Series) -> pl.Series:
        return spelled if self.keeps_text else settle(spelled, spelled.is_not_null(), spelled, _in_order)


class Dates(Capacity):
    def spell(self, column: Column) -> pl.Series:
        days = _only(column.text_of(Kind.TEXT), rf"^{DAY}([T ]00:00(:00(\.0+)?)?)?$").str.head(10)
        return choose(instants(days, _UTC).is_not_null(), days)


@dataclass(frozen=True)
class _Times(Capacity):
    """Each has one spelling: 2026-07-01T08:00:00, and then any fraction with no trailing zero."""

    places: int
    zone: ZoneInfo
    suffix: str = ""
    first: datetime = datetime.min
    last: datetime = datetime.max
    _ending: ClassVar[str]  # of a time that is on the column's own clock

    def spell(self, column: Column) -> pl.Series:
        """Most need no parsing: a pattern shows that they are real times, and on the right clock already."""
        text, ending = column.text_of(Kind.TEXT), "Z?" if self.zone == _UTC else self._ending
        is_usual = matches(text, f"^{SURE_DAY}[T ]{HOURS}:[0-5][0-9]:[0-5][0-9]{_fraction(self.places)}{ending}$")
        text = text.str.strip_suffix("Z")
        if (is_other := ~is_usual & text.is_not_null()).any():
            others = self._on_own_clock(*_iso(column.filter(is_other), self.places))
            text = text.clone().scatter(is_other.arg_true(), others)
        text = text.str.replace(" ", "T", literal=True)
        if (has_fraction := text.str.len_bytes() > len("2026-07-01T08:00:00")).any():
            text = choose(has_fraction, text.str.strip_chars_end("0").str.strip_suffix("."), text)
        if (self.first, self.last) != (datetime.min, datetime.max):
            text = choose((text >= self.first.isoformat()) & (text <= self.last.isoformat()), text)
        return join(text, self.suffix) if self.suffix else text

    @abstractmethod
    def _on_own_clock(self, text: pl.Series, has_offset: pl.Series) -> pl.Series: ...


class WallTimes(_Times):
    """A column with no offset, which holds the time on `zone`'s clocks."""

    _ending = ""

    def _on_own_clock(self, text: pl.Series, has_offset: pl.Series) -> pl.Series:
        moments = _within_calendar(instants(text, _UTC))
        if self.zone == _UTC or not has_offset.any():
            return _on_clocks(moments, _UTC)
        wall = _on_clocks(moments, self.zone)
        # Of the hour that a clock change repeats, only the second pass reads back as itself.
        return choose(has_offset, choose(instants(wall, self.zone) == moments, wall), _on_clocks(moments, _UTC))


class Instants(_Times):
    """A column of instants, spelled in UTC. A time with no offset is on `zone`'s clocks."""

    _ending = "Z"

    def _on_own_clock(self, text: pl.Series, has_offset: pl.Series) -> pl.Series:
        moments = _within_calendar(instants(text, self.zone))
        if self.zone != _UTC and not has_offset.all():  # a time that a clock change skips names no instant
            shown = moments.dt.convert_time_zone(self.zone.key).dt.replace_time_zone("UTC")
            moments = choose(has_offset | (shown == instants(text, _UTC)), moments)
        return _on_clocks(moments, _UTC)


def time_of_day(places: int, hours: str, after: str = "") -> Texts:
    return Texts(required=rf"^{hours}:[0-5][0-9](:[0-5][0-9]{_fraction(places)})?{after}$")


def _only(text: pl.Series, pattern: str) -> pl.Series:
    found = text.str.contains(pattern)
    return text if found.all() else choose(found, text)


def _digits(column: Column) -> pl.Series:
    """The numbers, the booleans as 1 and 0, and the texts that mean a number and nothing more."""
    if column.values.dtype.is_numeric():
        return column.text
    flags = (column.text_of(Kind.BOOLEAN) == "true").cast(pl.Int8).cast(pl.String)
    return column.text_of(Kind.NUMBER).fill_null(_only(column.text_of(Kind.TEXT), PLAIN_NUMBER)).fill_null(flags)


def _written_out(digits: pl.Series, places: int) -> pl.Series:
    """The numbers that need at most so many decimal places, with no exponent and no further zeros."""
    if (unusual := matches(digits, r"[eE]|^-?\.")).any():
        digits = choose(unusual, _only(canonical_digits(choose(unusual, digits)), "^[^eE]*$"), digits)
    if not matches(digits, rf"\.[0-9]{{{places + 1}}}").any():
        return digits
    return digits.str.extract(rf"^(-?[0-9]+(\.[0-9]{{0,{places}}})?)0*$").str.strip_suffix(".")


def _fraction(places: int) -> str:
    return rf"(\.[0-9]{{1,{places}}}0*)?" if places else r"(\.0+)?"


def _iso(column: Column, places: int) -> tuple[pl.Series, pl.Series]:
    """The ISO 8601 times whose fractions need at most so many places, and which of them have an offset."""
    text = _only(column.text_of(Kind.TEXT), f"^{DAY}([T ]{CLOCK}{OFFSET}?)?$")
    text = choose(~finer, text) if (finer := matches(text, rf"\.[0-9]{{{places}}}0*[1-9]")).any() else text
    return text, matches(text.str.slice(16), "[Z+-]")


def _within_calendar(moments: pl.Series) -> pl.Series:
    return choose(moments.is_between(datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)), moments)


def _on_clocks(moments: pl.Series, zone: ZoneInfo) -> pl.Series:
    return moments.dt.convert_time_zone(zone.key).dt.replace_time_zone(None).cast(pl.String)


def _in_order(document: str) -> str:
    return msgspec.json.Encoder(decimal_format="number", order="sorted").encode(decoder.decode(document)).decode()


def _has_only_doubles(document: str) -> bool:
    integers: list[str] = []
    fractions: list[str] = []
    json.loads(document, parse_int=integers.append, parse_float=fractions.append)
    too_long = [digits for digits in integers if not -(2**63) <= Decimal(digits) < 2**64]
    return all(map(is_double, fractions + too_long))
