"""What follows the colon of a rule. Each reader raises ValueError for an argument that it cannot use."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from rowgate.config import Place
from rowgate.data.digits import LITERAL, spell
from rowgate.mapping import Expression
from rowgate.mapping.lookup import Lookup, named_lookup
from rowgate.rules.dates import read_date
from rowgate.rules.patterns import Pattern
from rowgate.rules.subject import Reference
from rowgate.rules.unique import Seen

SPOKEN = {"_": " ", "[": " ", "]": ""}


@dataclass(frozen=True)
class Context:
    """The field whose rule is being read."""

    name: str
    place: Place
    zone: ZoneInfo
    refer: Callable[[str], Reference]
    lookups: Mapping[str, Lookup]


class Argument(NamedTuple):
    value: Any = None  # what the rule's test is given
    words: dict[str, str] = {}  # what fills the placeholders of its message.


class Form(NamedTuple):
    example: str  # empty if the rule takes no argument
    read: Callable[[str, Context], Argument]
    is_optional: bool = False


class Choices(NamedTuple):
    texts: list[str]
    numbers: list[str]  # those that are numbers, in their canonical spelling


class Check(NamedTuple):
    expression: Expression
    references: dict[str, Reference]


def spoken(name: str) -> str:
    """A field's name as a message gives it."""
    return name.translate(str.maketrans(SPOKEN))


def _parts(text: str, count: int | None = None) -> list[str]:
    parts = [part.strip() for part in text.split(",")]
    if count not in (None, len(parts)):
        raise ValueError(f"it takes {'one argument' if count == 1 else 'two arguments'}")
    return parts


def _numbers(count: int, *, whole: bool = False) -> Callable[[str, Context], Argument]:
    def read(text: str, _: Context) -> Argument:
        parts = _parts(text, count)
        for part in parts:
            if not re.fullmatch("[0-9]{1,9}" if whole else LITERAL, part):
                raise ValueError(f'"{part}" is not a {"whole " if whole else ""}number')
        low, high = Decimal(parts[0]), Decimal(parts[-1])
        if low > high:
            raise ValueError("the smaller number comes first")
        return Argument((low, high), {"min": parts[0], "max": parts[-1]})

    return read


def _choices(parts: list[str]) -> Choices:
    return Choices(parts, [spell(part) for part in parts if re.fullmatch(LITERAL, part)])


def _field(text: str, context: Context) -> Argument:
    (name,) = _parts(text, 1)
    return Argument([context.refer(name)], dict.fromkeys(("field", "same"), spoken(name)))


def _fields(text: str, context: Context) -> Argument:
    names = _parts(text)
    return Argument([context.refer(name) for name in names], {"fields": ", ".join(map(spoken, names))})


def _condition(text: str, context: Context) -> Argument:
    name, *values = _parts(text)
    if not values:
        raise ValueError("it takes a field and a value")
    return Argument((context.refer(name), _choices(values)), {"other": spoken(name), "value": " or ".join(values)})


def _date_or_field(text: str, context: Context) -> Argument:
    words = dict.fromkeys(("after", "after_or_equal", "before", "before_or_equal"), spoken(text))
    if iso := read_date(text):
        return Argument((iso, context.zone), words)
    if re.match(r"[0-9]+([-/., ]|$)", text):
        raise ValueError(f'"{text}" is not a real date in a clear spelling')
    return Argument((context.refer(*_parts(text, 1)), context.zone), words)


def _pattern(text: str, context: Context) -> Argument:
    return Argument(Pattern(text, f"{context.place}: {context.name}"))


def _date_format(text: str, context: Context) -> Argument:
    from rowgate.mapping.moment import MomentFormat

    return Argument(MomentFormat(text, context.place))


def _boolean_words(text: str, _: Context) -> Argument:
    if not text:
        return Argument(None, {"true": "true", "false": "false"})
    true, false = _parts(text, 2)
    if not (true and false) or true.lower() == false.lower():
        raise ValueError("it takes the word for true, then another for false")
    return Argument((true.lower(), false.lower()), {"true": true, "false": false})


def _currency_signs(text: str, _: Context) -> Argument:
    signs = _parts(text) if text else []
    for sign in signs:
        if not re.fullmatch(r"[^-+−().\d][^-+−()\d]*", sign):
            raise ValueError(f'"{sign}" is not a currency sign')
    return Argument(signs, {"signs": f", with {' or '.join(signs)} or no sign" if signs else ""})


NOTHING = Form("", lambda *_: Argument())
CONFIRMATION = Form("", lambda _, context: Argument([context.refer(f"{context.name}_confirmation")]))
SEEN = Form("", lambda *_: Argument(Seen()))
NUMBER = Form("18", _numbers(1))
RANGE = Form("1,99", _numbers(2))
COUNT = Form("5", _numbers(1, whole=True))
COUNTS = Form("4,6", _numbers(2, whole=True))
CHOICES = Form("red,green", lambda text, _: Argument(_choices(_parts(text))))
FIELD = Form("other", _field)
FIELDS = Form("one,other", _fields)
CONDITION = Form("other,value", _condition)
DATE_OR_FIELD = Form("2026-01-31", _date_or_field)
PATTERN = Form("/^[a-z]+$/i", _pattern)
WORDS = Form("yes,no", _boolean_words, is_optional=True)
SIGNS = Form("€,EUR", _currency_signs, is_optional=True)
LOOKUP = Form("products", lambda text, context: Argument(named_lookup(text, context.lookups)))
DATE_FORMAT = Form("DD/MM/YYYY", _date_format)
