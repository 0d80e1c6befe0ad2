"""One field's values in one batch, and the readings of them that its rules share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from rowgate.data import Column, Kind, Reading, Rows, Type, types
from rowgate.data.booleans import read_booleans
from rowgate.data.caching import cached_property
from rowgate.data.digits import canonical
from rowgate.data.lists import list_bounds
from rowgate.data.nested import Record
from rowgate.data.numbers import UNSURE_THOUSANDS, NumberReader, exact_numbers, half_width
from rowgate.data.series import choose, matches, repeat
from rowgate.lazy import pl
from rowgate.rules.amounts import hundredths, without_currency, without_percent
from rowgate.rules.dates import read_dates

NUMERIC = ("integer", "numeric", "money", "percent")
CONVERTING = ("date", "date_format", "boolean", *NUMERIC)  # the rules that change a value
_AS_AN_INTEGER = r"^(0|-?0[.,]0+|[-−]?[1-9](.*[0-9])?)$"


class Reference(NamedTuple):
    """Another field that a rule reads."""

    up: int  # how many nested mappings further out it is
    name: str
    members: tuple[str, ...] = ()


@dataclass(frozen=True)
class FieldReader:
    """How one field's values are read through a run, which its rules decide."""

    numbers: NumberReader
    rules: Mapping[str, Any] = field(default_factory=dict)  # each with its argument
    in_pipeline: bool = False  # and so not bound to say and do just what validatorjs does

    def has(self, *rules: str) -> bool:
        return any(rule in self.rules for rule in rules)


class Neighbours(Protocol):
    """The other fields of a subject's mapping."""

    record: Record
    reading: Reading

    def find(self, reference: Reference) -> Subject: ...

    def table(self, *, convert: bool) -> Rows: ...


@dataclass(frozen=True)
class Subject:
    """Each reading is null where a value cannot be read that way, and is made only if a rule asks for it."""

    column: Column
    reader: FieldReader
    scope: Neighbours

    @cached_property
    def blank(self) -> pl.Series:
        """Missing, null, or text with nothing but space."""
        if self.column.kinds is None and self.column.values.dtype != pl.String:
            return self.column.absent
        text = self.column.text_of(Kind.TEXT)
        may_be_space = ((text < "!") | (text > "\x7f")).any()
        return self.column.absent | matches(text, r"^[\s\ufeff]*$") if may_be_space else self.column.absent

    @cached_property
    def filled(self) -> pl.Series:
        if self.column.kinds is None:
            return ~self.blank
        return ~(self.blank | self.column.empty_lists)

    @cached_property
    def text(self) -> pl.Series:
        """The text of each plain value."""
        return self.column.text_of(Kind.TEXT, Kind.NUMBER, Kind.BOOLEAN)

    @cached_property
    def numbers(self) -> tuple[Column, pl.Series]:
        """The numbers, and the mask of the spellings that have more than one reading."""
        numbers, ambiguous = self.reader.numbers(self._unadorned, self._reading)
        if self.reader.has("percent"):
            numbers = numbers.replace(self.column.is_(Kind.TEXT), hundredths(numbers))
        return numbers, ambiguous

    @property
    def _reading(self) -> Reading:
        """An amount with a sign was written for people, even if JSON or a database holds it."""
        reading = self.scope.reading
        is_for_people = reading.numbers == "plain" and self.reader.has("money", "percent")
        return reading._replace(numbers="cell") if is_for_people else reading

    @cached_property
    def _unadorned(self) -> Column:
        if self.reader.has("money"):
            return without_currency(self.column, self.reader.rules["money"])
        return without_percent(self.column) if self.reader.has("percent") else self.column

    @cached_property
    def integers(self) -> tuple[Column, pl.Series]:
        numbers, ambiguous = self.numbers
        if self.column.values.dtype == pl.Int64:
            return self.column, ambiguous
        # In text, `007` and `+5` say something that the integer would lose.
        text, style = self._unadorned.text_of(Kind.TEXT), self._reading.numbers
        as_written = self.column.is_(Kind.NUMBER) | matches(text, _AS_AN_INTEGER)
        if not (as_written | numbers.absent).all():
            text = half_width(text)
            as_written |= matches(text, _AS_AN_INTEGER)
        if numbers.values.dtype == pl.Int64:
            whole = numbers.values if (as_written | numbers.absent).all() else choose(as_written, numbers.values)
            return Column(whole), ambiguous
        digits = choose(self.column.is_(Kind.NUMBER), canonical(self.column), numbers.text)
        if style == "cell":  # 7.000 may be seven thousand
            ambiguous = ambiguous | matches(text, UNSURE_THOUSANDS)
        if style != "plain":  # spreadsheets and dataframes write 7 as 7.0
            digits = digits.str.replace(r"^(?:-(0)|(.+))\.0+$", "${1}${2}")
        return exact_numbers(choose(as_written & ~ambiguous & matches(digits, "^-?[0-9]+$"), digits)), ambiguous

    @cached_property
    def booleans(self) -> pl.Series:
        if not (words := self.reader.rules.get("boolean")):
            return read_booleans(self.column)
        text = canonical(self.column).str.strip_chars().str.to_lowercase()
        stated = choose(text.is_in(list(words)), text == words[0])
        return stated.fill_null(self.column.text_of(Kind.BOOLEAN) == "true")

    @cached_property
    def dates(self) -> tuple[pl.Series, pl.Series]:
        """ISO 8601 text, and the mask of the spellings that have more than one reading."""
        text = self.column.text_of(Kind.TEXT)
        if not self.reader.has("date_format"):
            return read_dates(text)
        iso = self.reader.rules["date_format"].parse(self.text)
        if self.column.type.is_time or self.scope.reading.workbook:  # a real date was never written in any format
            iso = iso.fill_null(choose(read_dates(text)[0] == text, text))
        return iso, repeat(False, len(self.column))

    @cached_property
    def sizes(self) -> tuple[Column, pl.Series]:
        """What min, max, between and size compare, and the mask of those that are lengths."""
        column = self.column
        if self.reader.has(*NUMERIC):
            return self.numbers[0], repeat(False, len(column))
        lengths = column.text_of(Kind.TEXT).str.len_chars().cast(pl.Int64)
        if (is_list := column.is_(Kind.ARRAY)).any():
            starts, ends = list_bounds(column.elements[1], len(column))
            lengths = choose(is_list, (ends - starts).cast(pl.Int64), lengths)
        if (is_bytes := column.is_(Kind.BYTES)).any():
            lengths = lengths.scatter(is_bytes.arg_true(), list(map(len, column.filter(is_bytes).to_python())))
        is_number = column.is_(Kind.NUMBER)
        return Column(lengths).replace(is_number, column), ~is_number

    @cached_property
    def converted(self) -> Column:
        """The values as the type that the field's rules give them."""
        own, has = self.column.type, self.reader.has
        if has("date", "date_format"):
            values, type = Column(self.dates[0]), own if own.is_time else types.TEXT
        elif has("boolean"):
            values, type = Column(self.booleans), types.BOOLEAN
        elif has("integer"):
            values, type = self.integers[0], own if _is_whole(own) else types.INTEGER
        elif has(*NUMERIC):
            values, type = self.numbers[0], own if own.is_number else types.NUMBER
        else:
            return (
                self.column.typed(types.TEXT)
                if own == types.UNKNOWN and has("string", "email", "url", "uuid")
                else self.column
            )
        return values.replace(self.column.is_(Kind.MISSING), self.column).typed(type)

    @cached_property
    def identity(self) -> pl.Series:
        """A text that is the same for values that would be stored the same."""
        return canonical(self.converted)


def _is_whole(type: Type) -> bool:
    return type in (types.INTEGER, types.UNSIGNED) or (type.name == "decimal" and not type.scale)
