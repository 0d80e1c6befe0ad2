"""rejects.ndjson: every rejected row as it was read, with its reasons, in source order."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any, BinaryIO

import msgspec

from rowgate import storage
from rowgate.data import Batch, Chunk
from rowgate.data.series import choose, join, json_string
from rowgate.data.values import decoder, to_json
from rowgate.lazy import pl
from rowgate.report.findings import FINDINGS, FINGERPRINTS, Findings, Reject
from rowgate.report.masking import mask_message, mask_record
from rowgate.report.tally import ReportedTable, Tally
from rowgate.staging import Exposure, RunFolder, Summary


class RejectLog:
    """Takes every batch of a run, in order, once its last step is done with it."""

    def __init__(self, file: BinaryIO, fingerprints: BinaryIO | None, *, names_tables: bool) -> None:
        self._file, self._fingerprints, self._names_tables = file, fingerprints, names_tables
        self._problems, self._warnings = Tally(), Tally()
        self._source: tuple[str, str | None] | None = None
        self._rows_before = self._rejected = 0

    def add(self, table: ReportedTable, batch: Batch) -> None:
        if (table.name, batch.reading.file) != self._source:
            self._source, self._rows_before = (table.name, batch.reading.file), 0
        if batch.failures is not None:
            chunk = batch.chunk()
            rows = rejected_rows(chunk, batch.failures)
            lines = _lines(chunk, rows, self._rows_before, table.name if self._names_tables else None)
            self._file.writelines([lines.str.join("\n").cast(pl.Binary).item(), b"\n"])
            self._problems.add(table, batch.failures, lambda at: _decoded(lines[rows["index"].search_sorted(at)]))
            self._rejected += len(lines)
            if self._fingerprints:
                # polars may hash differently after an upgrade, which costs one repeated mail.
                hashes = join(rows["item"], rows["errors"]).hash().to_list()
                self._fingerprints.write(struct.pack(f"<{len(hashes)}Q", *hashes))
        if (warnings := batch.standing_warnings()) is not None and warnings.height:
            self._warnings.add(table, warnings, partial(self._record_at, cache(lambda: batch.chunk()), warnings))
        self._rows_before += batch.size

    def findings(self) -> Findings:
        return Findings(rejected=self._rejected, problems=self._problems.problems(), warnings=self._warnings.problems())

    def _record_at(self, chunk: Callable[[], Chunk], warnings: pl.DataFrame, at: int) -> Reject:
        return _decoded(_lines(chunk(), rejected_rows(chunk(), warnings.filter(index=at)), self._rows_before).item())


@contextmanager
def logging_rejects(folder: RunFolder, summary: Summary) -> Iterator[RejectLog]:
    """The log and its findings are durable once this ends."""
    moves_cursor = summary.kind in ("cursor", "full")
    with ExitStack() as files:
        file = files.enter_context(storage.publishing(folder.rejects))
        fingerprints = files.enter_context(storage.publishing(folder.path / FINGERPRINTS)) if moves_cursor else None
        yield (log := RejectLog(file, fingerprints, names_tables=len(summary.tables) > 1))
    folder.save(FINDINGS, log.findings())


def _decoded(line: str) -> Reject:
    return msgspec.json.decode(line, type=Reject)


def masked_rejects(batch: Batch, rows_before: int, exposure: Exposure, limit: int) -> list[dict[str, Any]]:
    """A batch's first rejected rows as the log has them, less what people may not see."""
    if batch.failures is None or limit <= 0:
        return []
    failures = batch.failures.filter(pl.col("index").rank("dense") <= limit)
    messages = [mask_message(rule, message, exposure) for rule, message in failures.select("rule", "message").rows()]
    chunk = batch.chunk()
    rows = rejected_rows(chunk, failures.with_columns(message=pl.Series(messages)))
    records = map(decoder.decode, _lines(chunk, rows, rows_before))
    return [record | {"item": mask_record(record["item"], exposure)} for record in records]


def rejected_rows(chunk: Chunk, failures: pl.DataFrame) -> pl.DataFrame:
    """index, step, and the JSON of the errors and of the item."""
    rows = _errors_by_row(failures)
    item = chunk.table.take(rows["index"]).to_json()
    if chunk.unparsed is not None:
        raws = chunk.unparsed.select("index", "raw").unique("index")
        raw = rows.join(raws, on="index", how="left", maintain_order="left")["raw"]
        item = choose(raw.is_null(), item, join('{"_raw":', json_string(raw), "}"))
    return rows.with_columns(item=item)


def _lines(chunk: Chunk, rows: pl.DataFrame, rows_before: int, table: str | None = None) -> pl.Series:
    index = rows["index"]
    place: list[pl.Series | str] = ['{"row":', (index.cast(pl.Int64) + rows_before + 1).cast(pl.String)]
    if chunk.reading.file is not None:
        place += [f',"file":{to_json(chunk.reading.file)}']
    if chunk.lines is not None:
        place += [',"line":', chunk.lines.gather(index).cast(pl.String)]
    if table is not None:
        place += [f',"table":{to_json(table)}']
    return join(*place, ',"step":"', rows["step"], '","item":', rows["item"], ',"errors":{', rows["errors"], "}}")


def _errors_by_row(failures: pl.DataFrame) -> pl.DataFrame:
    """index, step, and the members of each row's `errors`."""
    failures = failures.sort("index", maintain_order=True)
    opens_row = failures["index"].is_first_distinct()
    is_one_each = opens_row.all()
    opens_field = opens_row if is_one_each else failures.select("index", "field").to_struct().is_first_distinct()
    if not opens_field.all():  # a field's messages go together, also where another field's came between them
        order = failures.with_row_index("at").select(pl.col("at").min().over("index", "field")).to_series()
        failures = failures.with_columns(at=order, opens=opens_field).sort("at", maintain_order=True)
        opens_field = failures["opens"]
    field, message = json_string(failures["field"]), json_string(failures["message"])
    if is_one_each:
        return failures.select("index", "step", errors=join(field, ":[", message, "]"))
    # One text for the whole batch, split at each row, is several times quicker than a join for each group.
    openings = choose(opens_field, join(choose(opens_row, "]\n", "],"), field, ":["), ",")
    errors = (join(openings, message).str.join("") + "]").str.split("\n").item().slice(1)
    return failures.filter(opens_row).select("index", "step", errors=errors)
