"""tests.yaml: given rows, and what a config's rules and mapping must make of them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from rowgate.config import Config, Place
from rowgate.config.document import Unquoted, read_text, typed
from rowgate.config.files import FileOptions
from rowgate.config.loader import read_document
from rowgate.config.section import VARIABLE, AnyValue, Names, Section, build
from rowgate.data import Batch, Chunk, Reading, Rows
from rowgate.data.values import to_json
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.pipeline.table_list import EVERY_OTHER
from rowgate.engine.ranges.request import Request
from rowgate.errors import ConfigError, Problems, RowgateError, suggest
from rowgate.files import format_of
from rowgate.mapping.lookup import Lookup

GivenRow = dict[str, Any]


class ConfigTest(Section):
    given: list[GivenRow] = Field(min_length=1)
    expect: list[GivenRow] | None = None
    rejects: dict[int, Names] | None = None
    warns: dict[int, Names] | None = None
    table: str | None = None
    lookups: dict[str, list[GivenRow]] = {}
    params: dict[str, AnyValue] = {}

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if self.expect is None and self.rejects is None and self.warns is None:
            raise ValueError("it checks nothing. Add `expect` or `rejects`")
        return self


def tests_beside(config: Path) -> Path | None:
    return next((path for name in ("tests.yaml", "tests.yml") if (path := config.with_name(name)).is_file()), None)


def run_tests(config_path: Path, tests_path: Path) -> dict[str, list[str]]:
    """The differences that each test found, by its name."""
    document, problems, results = read_document(tests_path), Problems(), {}
    if not isinstance(document.data, dict) or not document.data:
        raise document.place.error("write each test's name, with its `given` and `expect` rows below it.")
    with _stand_in_variables(config_path):
        config = Config.read(config_path, ["report="])
    for name, written in document.data.items():
        with problems.caught():
            test = build(ConfigTest, written, document.place / name)
            results[name] = _run(config, test, document.place / name)
    problems.raise_any()
    return results


@contextmanager
def _stand_in_variables(config: Path) -> Iterator[None]:
    """They name connections, files and tables, none of which a test opens."""
    found = VARIABLE.finditer(read_text(config, config.name))
    unset = {one["name"] for one in found if one["default"] is None and one["name"] not in os.environ}
    os.environ.update(dict.fromkeys(unset, "unset.csv"))
    try:
        yield
    finally:
        for name in unset:
            del os.environ[name]


def _run(config: Config, test: ConfigTest, place: Place) -> list[str]:
    try:
        params = Request("test", params=test.params).values(config.pipeline.params)
    except ConfigError as error:
        raise (place / "params").error(str(error)) from None
    with closing(Pipeline(config, params=params)) as pipeline:
        table = _table(pipeline, test.table, place / "table")
        _give_lookups(pipeline, test, place)
        try:
            batch = table.steps.map(table.steps.validate(table.admit(_chunk(test.given, table.source))))
        except ConfigError:
            raise
        except RowgateError as error:
            return [f"the run would fail: {error}"]
    differences = [] if test.expect is None else list(_row_differences(test.expect, batch))
    # A row that is rejected unawares explains a difference in the others.
    if test.rejects is not None or differences:
        differences += _failure_differences(test.rejects or {}, batch.failures, "rejected")
    if test.warns is not None:
        differences += _failure_differences(test.warns, batch.standing_warnings(), "warned")
    return differences


def _table(pipeline: Pipeline, name: str | None, place: Place) -> Table:
    named = [table for table in pipeline.tables if table.name != EVERY_OTHER]
    if name is None and len(named) <= 1:
        return (named or pipeline.tables)[0]
    if (table := pipeline.table(name) if name else None) is None:
        raise place.error(f"say which `table` the test is of. {suggest(name or '', (one.name for one in named))}")
    return table


def _give_lookups(pipeline: Pipeline, test: ConfigTest, place: Place) -> None:
    def read(lookup: Lookup) -> Chunk:
        if lookup.name not in test.lookups:
            raise place.error(f'a test reads no lookup itself. Give the rows of "{lookup.name}" under `lookups`.')
        return _chunk(test.lookups[lookup.name], lookup.section)

    for name in test.lookups.keys() - pipeline.lookups.keys():
        raise (place / "lookups" / name).error(f'there is no lookup "{name}". {suggest(name, pipeline.lookups)}')
    for lookup in pipeline.lookups.values():
        lookup.read = read


def _chunk(rows: Sequence[GivenRow], source: FileOptions) -> Chunk:
    """The rows as this source would give them: a CSV or XML file holds only text."""
    file, format = getattr(source, "file", None), None
    with suppress(ConfigError):  # a pattern may have no extension
        format = file and format_of(file, source)
    if format not in ("csv", "tsv", "xml"):
        return Chunk(Rows.from_records(typed(list(rows))), Reading(numbers=source.decimal or "plain"))
    numbers = source.decimal or ("semicolon" if source.delimiter == ";" else "cell")
    return Chunk(Rows.from_records(_cells(list(rows), source.nulls)), Reading(None, numbers, xml=format == "xml"))


def _cells(value: Any, nulls: Sequence[str]) -> Any:
    if isinstance(value, dict):
        return {str(name): _cells(member, nulls) for name, member in value.items()}
    if isinstance(value, list):
        return [_cells(element, nulls) for element in value]
    return None if value is None or value in nulls else str(value)


def _row_differences(expected: Sequence[GivenRow], batch: Batch) -> Iterator[str]:
    """Only the fields that an expected row names are compared."""
    rows, numbers = batch.rows.to_python(), [index + 1 for index in batch.index]
    for number, row, wanted in zip(numbers, rows, expected, strict=False):
        for name, value in wanted.items():
            if name not in batch.rows.columns:
                yield f'row {number}: there is no field "{name}". {suggest(name, batch.rows.columns)}'
            elif not _is_as_written(row.get(name), value):
                yield f"row {number}: {name} is {to_json(row.get(name))}, expected {to_json(typed(value))}"
    for number, row in list(zip(numbers, rows, strict=True))[len(expected) :]:
        yield f"row {number}: not expected, but it gives {to_json(row)}"
    for wanted in expected[len(rows) :]:
        yield f"no row is left to give {to_json(typed(wanted))}"


def _is_as_written(value: Any, written: Any) -> bool:
    """An unquoted 5 stands for the number or the text. In quotes it is only text."""
    if isinstance(value, dict) and isinstance(written, dict):
        return all(_is_as_written(value.get(name), written.get(name)) for name in {*value, *written})
    if isinstance(value, list) and isinstance(written, list):
        return len(value) == len(written) and all(map(_is_as_written, value, written))
    if isinstance(written, Unquoted) and isinstance(value, bool | int | Decimal):
        return bool(typed(written) == value and isinstance(typed(written), bool) == isinstance(value, bool))
    return bool(value == written)


def _failure_differences(expected: dict[int, tuple[str, ...]], failures: Any, outcome: str) -> Iterator[str]:
    found: dict[int, dict[str, str]] = {}
    for index, field, message in () if failures is None else failures.select("index", "field", "message").rows():
        found.setdefault(index + 1, {}).setdefault(field, message)
    for number in sorted({*expected, *found}):
        fields, wanted = found.get(number, {}), expected.get(number)
        if wanted is None or not fields or not fields.keys() >= set(wanted):
            why = "; ".join(f"{field}: {message}" for field, message in fields.items())
            hope = "which was not expected" if wanted is None else f"expected for {', '.join(wanted)}"
            yield f"row {number}: {outcome} ({why}), {hope}" if fields else f"row {number}: not {outcome}, {hope}"
