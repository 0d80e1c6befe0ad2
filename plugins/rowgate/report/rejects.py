"""rejects.ndjson: every rejected row as it was read, with its reasons, in source order."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from rowgate import storage
from rowgate.data import Batch
from rowgate.data.series import choose, join, json_string
from rowgate.data.values import to_json
from rowgate.lazy import pl
from rowgate.staging import RunFolder


class RejectLog:
    """Takes every batch of a run, in order, once its last step is done with it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._source_file: str | None = None
        self._rows_before = 0

    def add(self, batch: Batch) -> None:
        if batch.reading.file != self._source_file:
            self._source_file, self._rows_before = batch.reading.file, 0
        if batch.failures is not None:
            lines = reject_lines(batch, self._rows_before)
            self._file.write(lines.str.join("\n").item().encode() + b"\n")
        self._rows_before += batch.size


@contextmanager
def logging_rejects(folder: RunFolder) -> Iterator[RejectLog]:
    """The log is durable once this ends."""
    with storage.publishing(folder.rejects) as file:
        yield RejectLog(file)


def reject_lines(batch: Batch, rows_before: int) -> pl.Series:
    """The JSON of each rejected row of a batch that has some."""
    assert batch.failures is not None
    chunk, rows = batch.chunk(), _errors_by_row(batch.failures)
    index = rows["index"]
    item, place = chunk.table.take(index).to_json(), list[pl.Series | str]()
    if chunk.unparsed is not None:
        raw = rows.join(chunk.unparsed, on="index", how="left", maintain_order="left")["raw"]
        item = choose(raw.is_null(), item, join('{"_raw":', json_string(raw), "}"))
    if batch.reading.file is not None:
        place += [f',"file":{to_json(batch.reading.file)}']
    if chunk.lines is not None:
        place += [',"line":', chunk.lines.gather(index).cast(pl.String)]
    number = (index.cast(pl.Int64) + rows_before + 1).cast(pl.String)
    return join(
        '{"row":', number, *place, ',"step":"', rows["step"], '","item":', item, ',"errors":{', rows["errors"], "}}"
    )


def _errors_by_row(failures: pl.DataFrame) -> pl.DataFrame:
    quoted = failures.with_columns(field=json_string(failures["field"]), message=json_string(failures["message"]))
    errors = pl.concat_str("field", pl.lit(":["), "message", pl.lit("]")).alias("errors")
    quoted = quoted.sort("index", maintain_order=True)
    if quoted["index"].n_unique() == quoted.height:
        return quoted.select("index", "step", errors)
    by_field = quoted.group_by("index", "step", "field", maintain_order=True).agg(pl.col("message").str.join(","))
    return (
        by_field.with_columns(errors).group_by("index", "step", maintain_order=True).agg(pl.col("errors").str.join(","))
    )
