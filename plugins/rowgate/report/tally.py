"""Gathers a run's findings batch by batch, on columns. Only the few rows that become samples pass through Python."""

from __future__ import annotations

from itertools import islice

import msgspec

from rowgate import limits
from rowgate.data import Chunk, Kind
from rowgate.lazy import pl
from rowgate.report.cells import clip, shown_json, text_of, visible
from rowgate.report.findings import RAW, Cause, Findings, Layout, Problem, Reject, Sample, message_key
from rowgate.report.masking import is_shown, mask_message, origins, without_positions
from rowgate.staging import Exposure
from rowgate.staging.summary import EVERY_COLUMN

# With its hidden copy and a mail's base64, a workbook this full stays under the 10 MB that most servers accept.
WORKBOOK_ROWS = 10_000
WORKBOOK_BYTES = 4 * limits.MB
_SAMPLES = 5
_SAMPLE_COLUMNS = 7
_SAMPLE_LETTERS = 120
_MESSAGE_LETTERS = 400


class FindingsBuilder:
    def __init__(self, exposure: Exposure) -> None:
        self._exposure = exposure
        self._findings = Findings()
        self._problems: dict[Cause, Problem] = {}
        self._rules: set[tuple[str, str]] = set()
        self._room = WORKBOOK_BYTES

    def add(self, chunk: Chunk, failures: pl.DataFrame, index: pl.Series, lines: pl.Series) -> None:
        """`index` has the rejected rows' positions in the chunk, in order, and `lines` their JSON."""
        self._count(failures, index, lines)
        if self._findings.kept == self._findings.rejected:
            self._keep(chunk, failures, index.head(WORKBOOK_ROWS - self._findings.kept), lines)
        self._findings.rejected += len(index)

    def findings(self) -> Findings:
        problems = sorted(self._problems.values(), key=lambda problem: (-problem.rows, problem.cause))
        return msgspec.structs.replace(self._findings, problems=problems, rules=sorted(self._rules))

    def _count(self, failures: pl.DataFrame, index: pl.Series, lines: pl.Series) -> None:
        if failures["field"].str.contains(".", literal=True).any():
            fields = failures.select("step", "field").unique().rows()
            folded = {field: without_positions(step, field, self._exposure) for step, field in fields}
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
            problem = self._problems.setdefault(cause, Problem(cause))
            problem.rows += rows
            for first, message in islice(zip(firsts, messages, strict=True), _SAMPLES - len(problem.samples)):
                reject = msgspec.json.decode(lines[index.search_sorted(first)], type=Reject)
                problem.samples.append(self._sample(reject, cause, message))

    def _sample(self, reject: Reject, cause: Cause, message: str) -> Sample:
        values = shown_json(reject, self._exposure)
        blamed = (RAW,) if reject.is_unparsed else origins(cause.step, cause.field, self._exposure)
        known = {*values, *self._exposure.shown} - {EVERY_COLUMN}
        bad = [name for name in dict.fromkeys(blamed) if name in known]
        # The bad cells come first, so that a phone shows them.
        names = dict.fromkeys([*bad, *(name for name in self._exposure.shown if name in values), *values])
        texts = {name: text_of(values.get(name, "null")) for name in islice(names, _SAMPLE_COLUMNS)}
        cells = {name: text and visible(clip(text, _SAMPLE_LETTERS)) for name, text in texts.items()}
        message = visible(clip(mask_message(cause.rule, message, self._exposure), _MESSAGE_LETTERS))
        return Sample(reject.row, reject.file, reject.line, cells, tuple(bad[:_SAMPLE_COLUMNS]), message)

    def _keep(self, chunk: Chunk, failures: pl.DataFrame, index: pl.Series, lines: pl.Series) -> None:
        findings = self._findings
        sizes = lines.head(len(index)).str.len_bytes().cast(pl.Int64).cum_sum()
        fitting = max(int((sizes <= self._room).sum()), 0 if findings.kept else 1)
        if not fitting:
            return
        index, self._room = index.head(fitting), self._room - sizes[fitting - 1]
        columns = {name: column for name, column in chunk.table.columns.items() if is_shown(name, self._exposure)}
        layout = Layout(chunk.reading, {name: column.type for name, column in columns.items()})
        if layout != next(reversed(findings.layouts.values()), None):
            findings.layouts[findings.kept] = layout
        for name, column in columns.items():
            if column.kinds is not None or column.values.dtype == pl.Binary:
                positions = column.take(index).is_(Kind.BYTES).arg_true() + findings.kept
                findings.binary.setdefault(name, []).extend(positions)
        given = failures.filter(failures["index"] <= index[-1]).select("message", "rule").unique()
        self._rules.update((message_key(message), rule) for message, rule in given.rows())
        findings.kept += fitting
