import textwrap
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import pytest

from rowgate.config import Document
from rowgate.config.section import build
from rowgate.config.steps import MapSection
from rowgate.data import Reading, Rows
from rowgate.mapping import Clock, Mapper


class Outcome(NamedTuple):
    rows: list[dict[str, Any]]  # those that passed, without their null fields
    errors: dict[int, dict[str, str]]  # by position, then field


@pytest.fixture(scope="session")
def clock() -> Clock:
    return Clock(datetime(2026, 7, 1, 9, 30, 12, 345678, tzinfo=UTC), ZoneInfo("Europe/Paris"))


@pytest.fixture(scope="session")
def mapper(clock: Clock) -> Callable[[str], Mapper]:
    def make(config: str) -> Mapper:
        document = Document.parse(textwrap.dedent(config).lstrip("\n"), "config.yaml")
        section = build(MapSection, document.data, document.place)
        return Mapper(section.mapping, section.transformers, document.place, clock)

    return make


@pytest.fixture(scope="session")
def run_map(mapper: Callable[[str], Mapper]) -> Callable[..., Outcome]:
    """Maps the records together and one at a time, which must give the same."""

    def run_once(config: str, records: list[dict], reading: Reading, size: int) -> Outcome:
        mapping, outcome = mapper(config), Outcome([], {})
        assert len(mapping(Rows.from_records(records).slice(0, 0), reading)[0].to_json()) == 0
        for start in range(0, len(records), size):
            table, failures = mapping(Rows.from_records(records[start : start + size]), reading)
            passed = table.filter(failures.passed(len(table))).to_python()
            outcome.rows.extend({name: value for name, value in row.items() if value is not None} for row in passed)
            for index, field, _, message in failures.frame().rows() if failures else ():
                outcome.errors.setdefault(start + index, {})[field] = message
        return outcome

    def run(config: str, records: list[dict], **reading: Any) -> Outcome:
        together, apart = (run_once(config, records, Reading(**reading), size) for size in (len(records), 1))
        assert repr(together.rows) == repr(apart.rows)
        assert together.errors == apart.errors
        return together

    return run


@pytest.fixture(scope="session")
def map_values(run_map: Callable[..., Outcome]) -> Callable[..., list[Any]]:
    """What one field makes of each value of `v`: its result, or ValueError if the row is rejected."""

    def run(field: str, values: list[Any], transformers: str = "{}", **reading: Any) -> list[Any]:
        config = f"transformers: {transformers}\nmapping:\n  x: {field}"
        rows, errors = run_map(config, [{"v": value} for value in values], **reading)
        passed = iter(rows)
        return [ValueError if n in errors else next(passed).get("x") for n in range(len(values))]

    return run
