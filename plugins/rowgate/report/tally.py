"""Counts a run's failures batch by batch, on columns. Only the few rows that become samples pass through Python."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from rowgate.lazy import pl
from rowgate.report.cells import clip, shown_json, text_of, visible
from rowgate.report.findings import RAW, Cause, Problem, Reject, Sample
from rowgate.report.masking import HIDDEN, mask_message, origins, without_positions
from rowgate.staging import Exposure
from rowgate.staging.summary import EVERY_COLUMN

_SAMPLES = 5
_SAMPLE_COLUMNS = 7
_SAMPLE_LETTERS = 120
_MESSAGE_LETTERS = 400


class ReportedTable(NamedTuple):
    name: str
    exposure: Exposure
    key: tuple[str, ...] = ()


class Tally:
    def __init__(self) -> None:
        self._problems: dict[tuple[str, Cause], Problem] = {}

    def problems(self) -> list[Problem]:
        return sorted(self._problems.values(), key=lambda problem: (-problem.rows, problem.table, problem.cause))

    def add(self, table: ReportedTable, failures: pl.DataFrame, record_at: Callable[[int], Reject]) -> None:
        if failures["field"].str.contains(".", literal=True).any():
            fields = failures.select("step", "field").unique().rows()
            folded = {field: without_positions(step, field, table.exposure) for step, field in fields}
            failures = failures.with_columns(pl.col("field").replace_strict(folded))
        groups = (
            failures.lazy()
            .sort("index", maintain_order=True)
            .unique([*Cause._fields, "index"], keep="first", maintain_order=True)
            .group_by(Cause._fields)
            .agg(pl.len(), pl.col("index", "message").head(_SAMPLES))
            .collect()
        )
        for step, field, rule, rows, firsts, messages in groups.rows():
            cause = Cause(step, field, rule)
            problem = self._problems.setdefault((table.name, cause), Problem(cause, table=table.name))
            problem.rows += rows
            for first, message in islice(zip(firsts, messages, strict=True), _SAMPLES - len(problem.samples)):
                problem.samples.append(_sample(table, record_at(first), cause, message))


def _sample(table: ReportedTable, reject: Reject, cause: Cause, message: str) -> Sample:
    exposure = table.exposure
    values = shown_json(reject, exposure)
    blamed = (RAW,) if reject.is_unparsed else origins(cause.step, cause.field, exposure)
    known = {*values, *exposure.shown} - {EVERY_COLUMN}
    bad = [name for name in dict.fromkeys(blamed) if name in known]

    def cell(name: str) -> str | None:
        return (text := text_of(values.get(name, "null"))) and visible(clip(text, _SAMPLE_LETTERS))

    # The bad cells come first, so that a phone shows them.
    names = dict.fromkeys([*bad, *(name for name in exposure.shown if name in values), *values])
    cells = {name: cell(name) for name in islice(names, _SAMPLE_COLUMNS)}
    key = {
        name: cell(name) or HIDDEN for field in table.key for name in origins("load", field, exposure) if name in known
    }
    message = visible(clip(mask_message(cause.rule, message, exposure), _MESSAGE_LETTERS))
    key = {} if HIDDEN in key.values() else key
    return Sample(reject.row, reject.file, reject.line, cells, tuple(bad[:_SAMPLE_COLUMNS]), message, key)
