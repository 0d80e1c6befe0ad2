"""From a chunk of records to the batch that the rules see."""

from __future__ import annotations

from dataclasses import replace

from rowgate.data import Batch, Chunk, Column, Failures, Rows, types
from rowgate.engine.steps.lineage import FILE_FIELD
from rowgate.engine.steps.steps import Steps
from rowgate.lazy import pl
from rowgate.mapping import Expression


def admit(steps: Steps, chunk: Chunk) -> Batch:
    """Start a batch. It rejects the records that could not be parsed, and skips those that `skip_if` names."""
    batch = Batch.start(chunk)
    batch = batch.after("query", with_file_name(steps, batch.rows, chunk), Failures())
    if not steps.skip_if:
        return batch
    batch = _without_footers(steps, steps.skip_if, batch, chunk)
    (skipped, errors), failures = steps.skip_if.test(batch.rows, batch.reading), Failures()
    failures.add(errors.is_not_null(), "skip_if", "expression", errors.drop_nulls())
    return batch.after("query", batch.rows, failures).skip(skipped.filter(errors.is_null()))


def with_file_name(steps: Steps, rows: Rows, chunk: Chunk) -> Rows:
    if not steps.lineage.reads_file_name or FILE_FIELD in rows.columns:
        return rows
    name = (chunk.reading.file or "").rpartition("/")[2] or None
    return rows.with_columns({FILE_FIELD: Column.constant(name, len(rows), types.TEXT)})


def _without_footers(steps: Steps, skip_if: Expression, batch: Batch, chunk: Chunk) -> Batch:
    """Skip a short line, such as a file's totals, instead of rejecting it, if `skip_if` holds for its cells."""
    if chunk.unparsed is None or batch.failures is None or "has_cells" not in chunk.unparsed.columns:
        return batch
    index = chunk.unparsed.filter("has_cells")["index"]
    holds, errors = skip_if.test(with_file_name(steps, chunk.table.take(index), chunk), chunk.reading)
    skipped = index.filter(holds & errors.is_null())
    failures = batch.failures.filter(~pl.col("index").is_in(skipped.implode()))
    return replace(batch, failures=failures if len(failures) else None, skipped=batch.skipped + len(skipped))
