"""From a chunk of records to the batch that the rules see."""

from __future__ import annotations

from rowgate.data import Batch, Chunk, Column, Failures, types
from rowgate.engine.lineage import FILE_FIELD
from rowgate.engine.steps import Steps


def admit(steps: Steps, chunk: Chunk) -> Batch:
    """The records that were parsed and are not skipped."""
    batch = Batch.start(chunk)
    if chunk.references is not None and not steps.lineage.reads_file_name:  # corrected rows bring theirs unasked
        rows = batch.rows.select(name for name in batch.rows.columns if name != FILE_FIELD)
        batch = batch.after("query", rows, Failures())
    if steps.lineage.reads_file_name and FILE_FIELD not in batch.rows.columns:
        name = Column.constant((chunk.reading.file or "").rpartition("/")[2] or None, len(batch.rows), types.TEXT)
        batch = batch.after("query", batch.rows.with_columns({FILE_FIELD: name}), Failures())
    if not steps.skip_if:
        return batch
    (skipped, errors), failures = steps.skip_if.test(batch.rows, batch.reading), Failures()
    failures.add(errors.is_not_null(), "skip_if", "expression", errors.drop_nulls())
    return batch.after("query", batch.rows, failures).skip(skipped.filter(errors.is_null()))
