import textwrap
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import pytest

from rowgate.config import Document
from rowgate.config.section import build
from rowgate.config.steps import ValidateSection
from rowgate.data import Reading, Rows
from rowgate.mapping import Clock
from rowgate.rules import Validator


class Outcome(NamedTuple):
    rows: list[dict[str, Any]]  # those that passed
    errors: dict[int, dict[str, list[str]]]  # by position


def make_validator(rules: str | dict, zone: str = "UTC", **options: Any) -> Validator:
    document = Document.parse(textwrap.dedent(rules).lstrip("\n") if isinstance(rules, str) else "", "config.yaml")
    section = build(ValidateSection, {"rules": document.data or rules}, document.place)
    return Validator(section.rules, document.place, Clock(datetime(2026, 7, 1, tzinfo=UTC), ZoneInfo(zone)), **options)


@pytest.fixture(scope="session")
def validator() -> Callable[..., Validator]:
    return make_validator


@pytest.fixture(scope="session")
def validate() -> Callable[..., Outcome]:
    def run(rules, records, reading=None, batch=1000, **options) -> Outcome:
        checker, outcome = make_validator(rules, **options), Outcome([], {})
        try:
            for start in range(0, len(records), batch):
                table, failures = checker(Rows.from_records(records[start : start + batch]), reading or Reading())
                outcome.rows.extend(table.filter(failures.passed(len(table))).to_python())
                for index, field, _, message in failures.frame().rows() if failures else ():
                    outcome.errors.setdefault(start + index, {}).setdefault(field, []).append(message)
        finally:
            checker.close()
        return outcome

    return run
