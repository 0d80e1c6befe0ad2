"""The fields of one mapping, applied to one batch: to its rows, or to the objects nested in them."""

from __future__ import annotations

import weakref
from functools import reduce
from typing import NamedTuple

from rowgate.data import Column, Failures, Kind, Reading, Rows, types
from rowgate.data.lists import numbering
from rowgate.data.nested import Record, as_lists, parse_structures, positions_in_lists
from rowgate.data.numbers import NumberReader
from rowgate.data.series import choose, join, repeat
from rowgate.lazy import pl
from rowgate.mapping.elements import element_texts
from rowgate.mapping.transformers import apply
from rowgate.rules.arguments import SPOKEN, spoken
from rowgate.rules.catalogue import COMPARISONS, SHAPES
from rowgate.rules.fields import Cleaning, Constraint, Field, takes_any_shape
from rowgate.rules.subject import FieldReader, Reference, Subject


class _Origin(NamedTuple):
    """Where each nested value is in the scope around it."""

    scope: Scope
    field: str
    rows: pl.Series
    indexes: pl.Series | None  # in its list

    def filter(self, mask: pl.Series) -> _Origin:
        indexes = None if self.indexes is None else self.indexes.filter(mask)
        return self._replace(rows=self.rows.filter(mask), indexes=indexes)

    def locate(self, at: pl.Series, *names: str | pl.Series) -> tuple[pl.Series, str | pl.Series]:
        index = () if self.indexes is None else (self.indexes.gather(at).cast(pl.String),)
        return self.scope.locate(self.rows.gather(at), self.field, *index, *names)


class _Nest(NamedTuple):
    """The values below a field that has a mapping: its own, or the elements of its lists."""

    values: Column
    origin: _Origin
    entered: pl.Series  # the values that the mapping applies to
    scope: Scope  # of those


class Scope:
    def __init__(
        self, fields: dict[str, Field], record: Record, reading: Reading, origin: _Origin | None = None
    ) -> None:
        self.record, self.reading = record, reading
        self._fields, self._origin = fields, origin
        # Its parts point back weakly: a cycle would keep each batch in memory until the collector next ran.
        self._weak: Scope = weakref.proxy(self)
        self._spoilt = {name: Failures() for name in fields}  # the values that a transformer refused
        self._subjects = {name: Subject(self._read(field), field.reader, self._weak) for name, field in fields.items()}
        self._nests = {
            name: self._nest(field, field.nested) for name, field in fields.items() if field.nested is not None
        }

    def table(self, *, convert: bool) -> Rows:
        return Rows({name: self._value(name, convert) for name in self._fields}, len(self.record))

    def judge(self, failures: Failures) -> None:
        for name, field in self._fields.items():
            self._judge_field(field, failures)
            if nest := self._nests.get(name):
                if field.is_list and not nest.entered.all():
                    rows, key = nest.origin.locate((~nest.entered).arg_true())
                    failures.add(rows, key, "type", _worded(SHAPES["object"].message, key))
                nest.scope.judge(failures)

    def find(self, reference: Reference) -> Subject:
        """Another field, row for row with this scope."""
        up, name, members = reference
        if up and self._origin is not None:
            outer = self._origin.scope.find(reference._replace(up=up - 1))
            return Subject(outer.column.take(self._origin.rows), outer.reader, self)
        if name in self._fields and name not in self._nests and not members:
            return self._subjects[name]
        column = self._value(name, convert=True) if name in self._fields else self.record.field(name)
        return Subject(reduce(Column.field, members, column), FieldReader(NumberReader(name)), self)

    def locate(self, at: pl.Series, *names: str | pl.Series) -> tuple[pl.Series, str | pl.Series]:
        """The batch's rows and the error keys, such as `contacts.0.email`, of these positions."""
        if self._origin is not None:
            return self._origin.locate(at, *names)
        texts = [name for name in names if isinstance(name, str)]
        return at, ".".join(texts) if len(texts) == len(names) else join(*names, separator=".")

    def _read(self, field: Field) -> Column:
        if field.groups:
            return Column.constant({}, len(self.record))  # its mapping reads the record, which need not become JSON
        column, may_be_lone = field.path(self.record, self.reading), self.reading.xml or field.path.searches
        if field.reads_json and not may_be_lone:
            column = parse_structures(column)
        column = _cleaned(column, field.cleaning, self.reading, self._spoilt[field.name])
        return as_lists(column) if field.is_list and may_be_lone else column

    def _nest(self, field: Field, nested: dict[str, Field]) -> _Nest:
        subject = self._subjects[field.name]
        if field.is_list:
            values, rows = subject.column.elements
            indexes = positions_in_lists(rows)
            origin, empty = _Origin(self._weak, field.name, rows, indexes), values.absent
        else:
            values, origin = subject.column, _Origin(self._weak, field.name, numbering(len(self.record)), None)
            empty = subject.blank
        # An object that is not there still lacks its required fields, unless it is only there sometimes.
        skips_empty = field.reader.has("sometimes") and not field.is_list
        fits = repeat(True, len(values)) if takes_any_shape(nested) else values.is_(Kind.OBJECT)
        entered = fits & ~empty if skips_empty else fits | empty
        record = self.record if field.groups else values.filter(entered)
        return _Nest(values, origin, entered, Scope(nested, record, self.reading, origin.filter(entered)))

    def _value(self, name: str, convert: bool) -> Column:
        subject = self._subjects[name]
        if name not in self._nests:
            return subject.converted if convert else subject.column
        values, origin, entered, scope = self._nests[name]
        objects = scope.table(convert=convert).whole
        values = values.replace(entered & ~values.empty, objects.spread(entered))
        if self._fields[name].is_list:
            lists = values.gather_arrays(origin.rows, len(self.record))
            values = subject.column.replace(subject.column.is_(Kind.ARRAY), lists)
        return values.typed(types.JSON)

    def _judge_field(self, field: Field, failures: Failures) -> None:
        own, spoilt = self._subjects[field.name], self._spoilt[field.name]
        for (rule, problem), found in spoilt.frame().group_by("rule", "message", maintain_order=True) if spoilt else ():
            rows, key = self.locate(found["index"], field.name)
            failures.add(rows, key, str(rule), _worded(f"The :attribute {problem}", key))
        warned = own if field.warning_reader is field.reader else Subject(own.column, field.warning_reader, self._weak)
        told = dict.fromkeys((False, True), ~spoilt.passed(len(self.record)))  # the rows that need no more words
        for constraint in field.constraints:
            subject, warns = warned if constraint.warns else own, constraint.warns
            passed, special = constraint.rule.test(subject, constraint.argument)
            if passed.all(ignore_nulls=False):
                continue
            failed = ~passed.fill_null(False) & _applies(constraint, subject) & ~told[warns]
            if field.has_one_message:
                told[warns] = told[warns] | failed
            if failed.any():
                rows, key = self.locate(failed.arg_true(), field.name)
                text = _worded(constraint.message, key)
                if special is not None and (special := special.filter(failed)).any():
                    text = choose(special, _worded(constraint.special_message, key), text)
                if constraint.list_message and (lists := subject.column.is_(Kind.ARRAY).filter(failed)).any():
                    text = choose(lists, _worded(constraint.list_message, key), text)
                (failures.warnings if warns else failures).add(rows, key, constraint.name, text)


def _applies(constraint: Constraint, subject: Subject) -> pl.Series:
    if constraint.rule.is_presence:
        return ~(subject.column.is_(Kind.MISSING) & subject.reader.has("sometimes"))
    if subject.reader.in_pipeline and constraint.name in COMPARISONS:  # "at least 0" is no way to say "not a number"
        return ~(subject.blank | subject.converted.absent)
    return ~subject.blank


def _cleaned(column: Column, cleaning: Cleaning, reading: Reading, spoilt: Failures) -> Column:
    if reading.xml and cleaning.wants_plain_value:
        column = element_texts(column)
    if cleaning.nulls:
        is_null = column.text_of(Kind.TEXT, Kind.NUMBER).str.strip_chars().is_in(list(cleaning.nulls))
        column = column.replace(is_null.fill_null(False), Column.constant(None, len(column)))
    changed = column
    for transform in cleaning.transforms:
        changed = apply(transform, changed, lambda rows, rule, problem: spoilt.add(rows, "", rule, problem))
    return changed.replace(column.is_(Kind.MISSING), column) if cleaning.transforms else column


def _worded(message: str, key: str | pl.Series) -> str | pl.Series:
    if isinstance(key, str):
        return message.replace(":attribute", spoken(key))
    first, *rest = message.split(":attribute")
    name = key.str.replace_many(SPOKEN)
    return join(first, *(part for text in rest for part in (name, text))) if rest else message
