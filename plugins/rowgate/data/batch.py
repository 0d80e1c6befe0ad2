"""Rows on their way through the steps, with the reasons of those left behind."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import msgspec

from rowgate.data.lists import numbering
from rowgate.data.rows import Rows
from rowgate.data.series import mask_of, repeat
from rowgate.lazy import pl


class Reading(NamedTuple):
    """What the rules and the mapping need to know about where rows came from."""

    file: str | None = None
    # How numbers are written in text. "plain" is JSON's and a database's way; "cell" and "semicolon" are
    # cells of a file that states no `decimal`; "." and "," are its stated decimal mark.
    numbers: Literal["plain", "cell", "semicolon", ".", ","] = "plain"
    xml: bool = False
    workbook: bool = False  # its date cells are ISO text, and may share a column with dates typed as text
    piece: int = 0  # which of the plan's files or windows


@dataclass(frozen=True)
class Chunk:
    """Consecutive records as a source gave them. Each has a row in `table`, parsed or not."""

    table: Rows
    reading: Reading = Reading()  # noqa: RUF009 - immutable
    lines: pl.Series | None = None  # the line or sheet row on which each record starts
    # index (UInt32), raw, message: the records that could not be parsed
    unparsed: pl.DataFrame | None = None


class Failures:
    """Reasons to reject rows, in the order that they were found."""

    def __init__(self) -> None:
        self._frames: list[pl.DataFrame] = []

    @cached_property
    def warnings(self) -> Failures:
        """Those that are reported, and reject nothing."""
        return Failures()

    def add(self, rows: pl.Series, field: str | pl.Series, rule: str | pl.Series, message: str | pl.Series) -> None:
        """`rows` is a mask or positions. A Series beside it has one entry for each failing row."""
        is_mask = rows.dtype == pl.Boolean
        if rows.any() if is_mask else len(rows):
            index = rows.arg_true() if is_mask else rows.cast(pl.UInt32)
            texts = {"field": field, "rule": rule, "message": message}
            columns = {name: repeat(v, len(index)) if isinstance(v, str) else v for name, v in texts.items()}
            self._frames.append(pl.DataFrame({"index": index, **columns}))

    def extend(self, other: Failures) -> None:
        self._frames += other._frames

    def __bool__(self) -> bool:
        return bool(self._frames)

    def frame(self) -> pl.DataFrame:
        """index, field, rule, message. Ask only when there are any."""
        return pl.concat(self._frames) if len(self._frames) > 1 else self._frames[0]

    def among(self, mask: pl.Series) -> Failures:
        """These failures of the rows that a mask chose, as failures of all the rows."""
        self._frames = [frame.with_columns(index=mask.arg_true().gather(frame["index"])) for frame in self._frames]
        return self

    def passed(self, height: int) -> pl.Series:
        """The mask of the rows that have no failure."""
        return ~mask_of(self.frame()["index"], height) if self else repeat(True, height)


@dataclass(frozen=True)
class Batch:
    """One chunk after some steps: size = len(rows) + rejected + skipped."""

    chunk: Callable[[], Chunk]  # called only to describe rejected rows, so a staged chunk is seldom read again
    reading: Reading
    size: int
    rows: Rows
    index: pl.Series  # each remaining row's position in the chunk
    failures: pl.DataFrame | None = None  # index (in the chunk), field, rule, message, step
    skipped: int = 0
    warnings: pl.DataFrame | None = None  # like `failures`. Some may be of rows that have since been left behind.

    @staticmethod
    def start(chunk: Chunk) -> Batch:
        size = len(chunk.table)
        batch = Batch(lambda: chunk, chunk.reading, size, chunk.table, numbering(size))
        failures = Failures()
        if chunk.unparsed is not None:
            failures.add(chunk.unparsed["index"], "_record", "parse", chunk.unparsed["message"])
        return batch.after("query", chunk.table, failures)

    @property
    def rejected(self) -> int:
        return self.size - len(self.rows) - self.skipped

    @property
    def remains(self) -> pl.Series:
        """The mask of the chunk's records that are still among the rows."""
        return repeat(False, self.size).scatter(self.index, True)

    def standing_warnings(self) -> pl.DataFrame | None:
        """The warnings of the rows that remain, if there are any."""
        if self.warnings is None:
            return None
        standing = self.warnings.filter(self.remains.gather(self.warnings["index"]))
        return standing if len(standing) else None

    @property
    def warned(self) -> int:
        return 0 if (warnings := self.standing_warnings()) is None else warnings["index"].n_unique()

    def after(self, step: str, rows: Rows, failures: Failures) -> Batch:
        """The batch once a step has made `rows` from its rows, one for one, and found these failures among them."""
        batch = replace(self, rows=rows, warnings=self._with(self.warnings, step, failures.warnings))
        if not failures:
            return batch
        found, passed = self._with(self.failures, step, failures), failures.passed(len(rows))
        return replace(batch, rows=rows.filter(passed), index=self.index.filter(passed), failures=found)

    def _with(self, earlier: pl.DataFrame | None, step: str, more: Failures) -> pl.DataFrame | None:
        if not more:
            return earlier
        found = more.frame()
        found = found.with_columns(index=self.index.gather(found["index"]), step=pl.lit(step))
        return found if earlier is None else pl.concat([earlier, found])

    def skip(self, mask: pl.Series) -> Batch:
        skipped = self.skipped + int(mask.sum())
        return replace(self, rows=self.rows.filter(~mask), index=self.index.filter(~mask), skipped=skipped)


class Counts(msgspec.Struct, frozen=True):
    """read = loaded + rejected + skipped. The others count rows of the table, and are None where that is not known."""

    read: int = 0
    loaded: int = 0
    rejected: int = 0
    skipped: int = 0
    inserted: int | None = None
    updated: int | None = None
    deleted: int | None = None
    warned: int = 0  # of the loaded rows
    recovered: int = 0  # of the loaded rows: those that were in quarantine
    open: int | None = None  # rows in quarantine afterwards

    @staticmethod
    def of(batch: Batch) -> Counts:
        return Counts(batch.size, len(batch.rows), batch.rejected, batch.skipped, warned=batch.warned)

    def __add__(self, other: Counts) -> Counts:
        pairs = ((getattr(self, name), getattr(other, name)) for name in Counts.__struct_fields__)
        return Counts(*(mine if theirs is None else (mine or 0) + theirs for mine, theirs in pairs))

    def uncommitted(self) -> Counts:
        return Counts(self.read, 0, self.rejected, self.skipped)

    def in_words(self) -> str:
        skipped = f", {self.skipped:,} skipped" if self.skipped else ""
        warned = f" ({self.warned:,} with a warning)" if self.warned else ""
        return f"{self.read:,} read, {self.loaded:,} loaded{warned}, {self.rejected:,} rejected{skipped}"

    def changes_in_words(self) -> str:
        changes = {"inserted": self.inserted, "updated": self.updated, "deleted": self.deleted}
        words = ", ".join(f"{count:,} {name}" for name, count in changes.items() if count)
        return words or ("" if self.inserted is None else "nothing")
