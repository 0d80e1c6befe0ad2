"""Counts of what a column's values look like, over a whole file. The rules' own readers are the judges."""

from __future__ import annotations

import re
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo

from rowgate.config import Place
from rowgate.config.language import RuleField
from rowgate.data import Column, Kind, Reading, Rows, types
from rowgate.data.booleans import read_booleans
from rowgate.data.nested import TEXT_KEY, element_text
from rowgate.data.numbers import NumberReader, half_width
from rowgate.data.series import matches
from rowgate.lazy import pl
from rowgate.mapping import Clock
from rowgate.rules import Validator
from rowgate.rules.amounts import without_currency, without_percent
from rowgate.rules.dates import read_dates

BOOLEAN_WORDS = [
    pair.split(",") for pair in ("yes,no", "y,n", "t,f", "on,off", "ja,nein", "ja,nej", "oui,non", "sí,no")
]
# Each sign, with the code that may stand for it in the same column.
CURRENCIES = {
    "$": "USD",
    "US$": "USD",
    "€": "EUR",
    "£": "GBP",
    "¥": "JPY",
    "₹": "INR",
    "R$": "BRL",
    "kr": "SEK",
    "zł": "PLN",
}
_CODES = "|".join(
    map(re.escape, dict.fromkeys([*CURRENCIES, *CURRENCIES.values(), "AUD", "CAD", "CHF", "CNY", "DKK", "NOK"]))
)
_SIGN = rf"^[-+−(\s]*({_CODES}|\p{{Sc}})[-+−(\s]*[.,]?[0-9]|[0-9][-)\s]*({_CODES}|\p{{Sc}})[-)\s]*$"
_MARKER = r"(?i)^(n/?a|n\.a\.|n/?d|#n/a|<na>|nan|nat|\(?null\)?|none|nil|missing|unknown|\\N|[-–—]{1,3}|\.{1,3}|[…:?])$"
_MOST_MEMBERS = 50  # an object with more is a look-up table rather than a record
_DEEPEST = 3
_SIGNS = {"email": "@", "url": "^(?i)http", "uuid": "^[0-9a-fA-F]{8}-"}  # spare the rule most other values
_CODE = r"^(0[0-9]+|\+[0-9 ]{7,}|[0-9]{16,}|[0-9]+[eE][0-9]+)$"
_DATE_SERIAL = r"^4[0-9]{4}(\.[0-9]+)?$"  # how a spreadsheet counts the days from 2009 to 2036
_LONG_INTEGER = "^-?[0-9]{19,}$"  # which may not fit 64 bits
_MAY_BE_DATE = r"(?i)^[0-9]+[-/.年년]|^[0-9a-z,. -]{0,16}(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|^[0-9]{8}T"
_DAY_AND_MONTH = r"^(?P<first>[0-9]{1,2})[-/.](?P<second>[0-9]{1,2})[-/.]"
# From a date to its layout in Moment's tokens, with `1` and `2` for the day and the month in either order.
_LAYOUT = (
    (r"[0-9]{1,2}:[0-9]{2}(:[0-9]{2})?( ?)[AaPp][Mm]$", "h:mm${1}${2}A"),
    (r"[0-9]{1,2}:[0-9]{2}", "HH:mm"),
    (r":[0-9]{2}", ":ss"),
    (r"^[0-9]+([-/.])[0-9]+([-/.])[0-9]{4}", "1${1}2${2}YYYY"),
    (r"^[0-9]+([-/.])[0-9]+([-/.])[0-9]{2}", "1${1}2${2}YY"),
)
_KNOWN_LAYOUT = r"^1[-/.]2[-/.]Y+( (HH:mm(:ss)?|h:mm(:ss)? ?A))?$"


class Profile:
    def __init__(self, depth: int = 0) -> None:
        self._depth = depth
        self.type = types.UNKNOWN
        self.counts = Counter[str]()
        self.layouts = Counter[str]()
        self.markers = Counter[str]()  # texts that may mean no value, which are in no other count
        self.words = Counter[str]()
        self.signs: set[str] = set()
        self.is_xml = self.repeats = False  # an XML element that some record has twice is a list in all
        self.members: dict[str, Profile] | None = {} if depth < _DEEPEST else None

    @property
    def may_nest(self) -> bool:
        """Whether the field may hold a list or an object."""
        has_objects = self.counts["object"] and not (self.is_xml and self.members)
        return bool(self.repeats or self.counts["array"] or has_objects)

    def add(self, column: Column, reading: Reading) -> None:
        self.type, self.is_xml = column.type, reading.xml
        self._add_objects(column.filter(column.is_(Kind.OBJECT)), reading)
        if reading.xml:
            self.repeats = self.repeats or column.is_(Kind.ARRAY).any()
            column = column if self.repeats else element_text(column)
        is_marker = matches(column.text_of(Kind.TEXT), _MARKER)
        self.markers.update(_tally(column.text.filter(is_marker)))
        column = column.filter(~column.absent & ~is_marker & ~matches(column.text_of(Kind.TEXT), r"^[\s\ufeff]*$"))
        text = column.text_of(Kind.TEXT).drop_nulls()
        self.counts["filled"] += len(column)
        self._count(text=column.is_(Kind.TEXT), array=column.is_(Kind.ARRAY), code=matches(half_width(text), _CODE))
        self._count(code=matches(column.text_of(Kind.NUMBER), _LONG_INTEGER))
        self._count(empty_array=column.text_of(Kind.ARRAY) == "[]")
        self._count(boolean=read_booleans(column).is_not_null(), word=matches(column.text, "^(?i)(true|false)$"))
        for rule, sign in _SIGNS.items():
            self.counts[rule] += _passing(rule, Column(text.filter(matches(text, sign))), reading)
        short = text.filter(text.str.len_bytes() <= 4).str.to_lowercase()
        self.words.update(_tally(short.filter(short.is_in([word for pair in BOOLEAN_WORDS for word in pair]))))
        self._count(serial=matches(column.text, _DATE_SERIAL))
        self._count(lettered=matches(text, "^([A-Za-z]{1,3}[0-9]+|[0-9]+ ?[A-Za-z])$"))
        is_adorned = matches(half_width(column.text_of(Kind.TEXT)), rf"[%％)-]$|{_SIGN}")
        self._add_numbers(column.filter(~is_adorned), reading)
        self._add_amounts(column.filter(is_adorned), reading)
        self._add_dates(text.filter(matches(text, _MAY_BE_DATE)))

    def _add_amounts(self, column: Column, reading: Reading) -> None:
        """Money and percentages, which a person wrote wherever they are kept."""
        if not len(column):
            return
        reading = reading._replace(numbers="cell") if reading.numbers == "plain" else reading
        found = half_width(column.text).str.extract_groups(_SIGN)
        signs = pl.concat(found.struct.unnest().get_columns()).drop_nulls().unique()
        self.signs.update(signs)
        is_percent = matches(column.text, "[%％]$")
        percents, money = (
            without_percent(column.filter(is_percent)),
            without_currency(column.filter(~is_percent), list(signs)),
        )
        for name, bare in {"percent": percents, "money": money}.items():
            before = self.counts["number"]
            self._add_numbers(bare, reading)
            self.counts[name] += self.counts["number"] - before

    def _add_numbers(self, column: Column, reading: Reading) -> None:
        column = column.filter(column.is_(Kind.TEXT, Kind.NUMBER) & matches(column.text, r"^[^a-df-zA-DF-Z@/:]+$"))
        if not len(column):
            return
        is_open = reading.numbers in ("cell", "semicolon")
        readings = (reading._replace(numbers="."), reading._replace(numbers=",")) if is_open else (reading, reading)
        point, comma = (~NumberReader("")(column, one)[0].absent for one in readings)
        text = half_width(column.text_of(Kind.TEXT))
        twofold = point & comma & matches(text, "[.,]") & is_open
        self._count(number=point | comma, native=column.is_(Kind.NUMBER), point=point & ~comma, comma=comma & ~point)
        self._count(twofold=twofold, refused=twofold & (matches(text, ",") | (reading.numbers == "semicolon")))
        self.counts["integer"] += _passing("integer", column.filter(point & ~matches(text, "[.,]")), readings[0])

    def _add_dates(self, text: pl.Series) -> None:
        if not len(text):
            return
        iso, unclear = read_dates(text)
        self._count(date=iso.is_not_null() | unclear, unclear=unclear)
        text = text.filter((iso.is_not_null() | unclear) & matches(text, _DAY_AND_MONTH))
        first, second = (part.cast(pl.Int64) for part in text.str.extract_groups(_DAY_AND_MONTH).struct.unnest())
        self._count(day_first=first > 12, month_first=second > 12)
        for pattern, tokens in _LAYOUT:
            text = text.str.replace(pattern, tokens)
        self.layouts.update(_tally(text.filter(matches(text, _KNOWN_LAYOUT))))

    def _add_objects(self, objects: Column, reading: Reading) -> None:
        self.counts["object"] += len(objects)
        if self.members is None or not len(objects):
            return
        names = dict.fromkeys(
            name for one in objects.to_python() for name in one if name != TEXT_KEY or not reading.xml
        )
        if len(names.keys() | self.members.keys()) > _MOST_MEMBERS:
            self.members = None
            return
        for name in names:
            self.members.setdefault(name, Profile(self._depth + 1)).add(objects.field(name), reading)

    def _count(self, **masks: pl.Series) -> None:
        self.counts.update({name: int(mask.sum()) for name, mask in masks.items()})


def _tally(texts: pl.Series) -> dict[str, int]:
    return dict(texts.alias("text").value_counts().rows())


def _passing(rule: str, column: Column, reading: Reading) -> int:
    if not len(column):
        return 0
    _, failures = _validator(rule)(Rows({"value": column}, len(column)), reading)
    return int(failures.passed(len(column)).sum())


@cache
def _validator(rule: str) -> Validator:
    rules = {"value": RuleField.model_validate({"rule": rule})}
    return Validator(rules, Place("init", {}), Clock(datetime.now(UTC), ZoneInfo("UTC")), convert=False)
