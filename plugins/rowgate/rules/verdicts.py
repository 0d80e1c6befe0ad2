"""How the rules test a batch of values. Each test takes the subject and its rule's argument."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from rowgate.data import Column, Kind, Rows
from rowgate.data.digits import canonical, compare
from rowgate.data.series import choose, matches, repeat
from rowgate.data.times import instant, instants
from rowgate.lazy import pl
from rowgate.mapping.lookup import Lookup
from rowgate.rules.arguments import Check, Choices
from rowgate.rules.patterns import Pattern
from rowgate.rules.subject import NUMERIC, Reference, Subject
from rowgate.rules.unique import Seen


class Verdict(NamedTuple):
    passed: pl.Series  # a null fails
    special: pl.Series | None = None  # the rows that get the rule's second message, if they fail


Test = Callable[[Subject, Any], Verdict]


def holds(view: Callable[[Subject], pl.Series]) -> Test:
    return lambda subject, _: Verdict(view(subject))


def written_as(pattern: str) -> Test:
    return holds(lambda subject: matches(subject.text, f"^(?:{pattern})$"))


def accepted(subject: Subject, _: None) -> Verdict:
    return Verdict(matches(subject.text, "(?i-u)^(on|yes)$") | subject.booleans)


def required_when(how_many: Callable[[Any, Any], Any], *, filled: bool) -> Test:
    """Required when any (`or_`) or all (`and_`) of the other fields are filled, or are not."""

    def test(subject: Subject, others: list[Reference]) -> Verdict:
        needed = reduce(how_many, (subject.scope.find(other).filled == filled for other in others))
        return Verdict(subject.filled | ~needed)

    return test


def required_by_value(*, listed: bool) -> Test:
    def test(subject: Subject, condition: tuple[Reference, Choices]) -> Verdict:
        other, choices = condition
        return Verdict(subject.filled | (_is_listed(subject.scope.find(other), choices) != listed))

    return test


def integer(subject: Subject, _: None) -> Verdict:
    integers, ambiguous = subject.integers
    return Verdict(~integers.absent, ambiguous)


def numeric(subject: Subject, _: object) -> Verdict:
    numbers, ambiguous = subject.numbers
    return Verdict(~numbers.absent, ambiguous)


def sized(*, at_least: bool = True, at_most: bool = True) -> Test:
    def test(subject: Subject, bounds: tuple[Decimal, Decimal]) -> Verdict:
        sizes, is_length = subject.sizes
        # No length is below 0 or has a fraction, so such a bound means the number that a cell spells.
        if subject.reader.in_pipeline and (
            (not at_most and not bounds[0]) or any(b < 0 or b != b.to_integral() for b in bounds)
        ):
            is_number = ~subject.numbers[0].absent
            sizes, is_length = sizes.replace(is_number, subject.numbers[0]), is_length & ~is_number
        passed = ~sizes.absent
        if at_least:
            passed &= compare(sizes, bounds[0]) >= 0
        if at_most:
            passed &= compare(sizes, bounds[1]) <= 0
        if subject.reader.has(*NUMERIC):
            passed |= subject.numbers[1]  # ambiguous, so refused already, and perhaps in range
        return Verdict(passed, is_length)

    return test


def digits(subject: Subject, bounds: tuple[Decimal, Decimal]) -> Verdict:
    text = choose(subject.text.is_not_null(), canonical(subject.column))
    return Verdict(matches(text, "^[0-9]+$") & text.str.len_bytes().is_between(int(bounds[0]), int(bounds[1])))


def among(*, listed: bool) -> Test:
    return lambda subject, choices: _each(subject, lambda one: _is_listed(one, choices) == listed)


def exists(subject: Subject, lookup: Lookup) -> Verdict:
    return _each(subject, lambda one: lookup.find(one.converted).is_not_null())


def alike(*, equal: bool) -> Test:
    def test(subject: Subject, others: list[Reference]) -> Verdict:
        other = subject.scope.find(others[0])
        return Verdict((_equal(subject.column, other.column) | _equal(subject.converted, other.converted)) == equal)

    return test


def date(subject: Subject, _: object) -> Verdict:
    iso, unclear = subject.dates
    return Verdict(iso.is_not_null(), unclear)


def in_order(relation: Callable[[Any, Any], Any]) -> Test:
    def test(subject: Subject, argument: tuple[str | Reference, ZoneInfo]) -> Verdict:
        bound, zone = argument
        iso, unclear = subject.dates
        if isinstance(bound, str):
            return Verdict(relation(instants(iso, zone), instant(bound, zone)), unclear)
        other_iso, other_unclear = subject.scope.find(bound).dates
        return Verdict(relation(instants(iso, zone), instants(other_iso, zone)), unclear | other_unclear)

    return test


def searched(subject: Subject, pattern: Pattern) -> Verdict:
    found = pattern.search(subject.text)
    return Verdict(found, found.is_null())


def unique(subject: Subject, seen: Seen) -> Verdict:
    # A value that failed to convert is refused for that, and claims nothing.
    identity = choose(~subject.blank, subject.identity) if subject.blank.any() else subject.identity
    return Verdict(seen.claim(identity) | identity.is_null())


def checked(subject: Subject, check: Check) -> Verdict:
    scope = subject.scope
    record = Rows({name: scope.find(other).converted for name, other in check.references.items()}, len(scope.record))
    if any(use.name is None for use in check.expression.uses):
        as_read = scope.record.columns if isinstance(scope.record, Rows) else {}
        record = Rows(as_read | scope.table(convert=True).columns | record.columns, len(record))
    # A value that failed to convert is refused for that, and has nothing to check.
    asked = ~(subject.blank | subject.converted.absent)
    true, errors = check.expression.test(record.filter(asked), scope.reading)
    at, broken = asked.arg_true(), errors.is_not_null()
    return Verdict((~asked).scatter(at, true & ~broken), repeat(False, len(asked)).scatter(at, broken))


def _each(subject: Subject, passes: Callable[[Subject], pl.Series]) -> Verdict:
    """A list passes if every element does."""
    passed = passes(subject)
    if (is_array := subject.column.is_(Kind.ARRAY)).any():
        elements, rows = subject.column.elements
        each = passes(Subject(elements, subject.reader, subject.scope))
        passed = (passed | is_array).scatter(rows.filter(~each).unique(), False)
    return Verdict(passed)


def _is_listed(subject: Subject, choices: Choices) -> pl.Series:
    listed = subject.text.is_in(choices.texts)
    converted = subject.converted
    if converted is not subject.column:
        listed |= converted.text.is_in(choices.texts)
    if choices.numbers and (is_number := converted.is_(Kind.NUMBER)).any():
        listed |= is_number & subject.identity.is_in(choices.numbers)
    return listed.fill_null(False)


def _equal(one: Column, other: Column) -> pl.Series:
    return ((one.kind == other.kind) & (canonical(one) == canonical(other))).fill_null(False)
