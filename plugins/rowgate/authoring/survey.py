"""What each column of a file holds, and which of its lines are no rows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field

from rowgate.authoring.profile import Profile
from rowgate.authoring.sample import FieldPath, FileSample
from rowgate.data import Batch, Chunk, Reading, Rows
from rowgate.data.nested import TEXT_KEY, follow
from rowgate.data.series import mask_of
from rowgate.errors import RowgateError
from rowgate.files.delimited import QuoteError
from rowgate.lazy import pl
from rowgate.rules.unique import Seen

_TOTAL = re.compile(r"(grand )?totals?:?|sum(me)?:?|gesamt:?", re.IGNORECASE)
# Each captures a footer's fixed words, which a config can look for.
_REMARK = (
    r"(?i)^\W*((?:report )?(?:generated|exported|created|printed|downloaded)(?: (?:on|at|by|from)\b|:)"
    r"|(?:sources?|notes?|total(?: rows| records)?|(?:row|record) count):|end of (?:file|report|data)|copyright |©)"
)
_COUNT = r"(?i)^\W*\d[\d,.]*( rows| records)\b"


@dataclass
class Survey:
    """Of the whole file: a code with a leading zero may be on its last line."""

    sample: FileSample
    rows: int = 0
    unparsed: int = 0
    columns: dict[str, Profile] = field(default_factory=dict)
    total: str | None = None  # the first cell of the last row, if that row sums up the others
    footers: dict[str, None] = field(default_factory=dict)  # the words that they are known by

    @staticmethod
    def of(sample: FileSample) -> Survey:
        """With the `root`, `delimiter`, `quote` and `escape` that the file turns out to need."""
        try:
            survey = Survey(sample.settled())._read()
        except QuoteError:
            for other in sample.other_quotings():
                with suppress(RowgateError):
                    if not (survey := Survey(other.settled())._read()).unparsed:
                        return survey
            raise
        has_null_escapes = any("\\N" in profile.markers for profile in survey.columns.values())
        if has_null_escapes and not sample.options.escape and sample.is_dump():
            return Survey(survey.sample.with_escapes())._read()
        return survey

    def leaves(self) -> dict[FieldPath, Profile]:
        """Each column or, where it always holds an object, that object's members."""
        return dict(_leaves(self.columns, ()))

    def skip_if(self) -> str | None:
        """The test that leaves out the total and the footers."""
        names = [name for name in self.columns if name not in self.sample.folders] or list(self.columns)
        first, last = names[0], names[-1]
        tests = [f"`{first}` = '{self.total}'"] if self.total else []
        tests += [f"$not($exists(`{last}`)) and $contains($string(`{first}`), '{words}')" for words in self.footers]
        return " or ".join(tests) if tests and "`" not in first + last else None

    def count_repeats(self, steps: FieldPath) -> int:
        count = 0
        with closing(Seen()) as seen:
            for batch in map(Batch.start, self.sample.chunks()):
                column = follow(batch.rows, steps, lone=batch.reading.xml)
                count += int((~seen.claim(column.filter(~column.empty).text)).sum())
        return count

    def _read(self) -> Survey:
        last: tuple[Rows, Reading] | None = None
        for chunk in self.sample.chunks():
            rows = self._without_footers(chunk)
            if len(rows) or last is None:
                if last:
                    self._add(*last)
                last = rows, chunk.reading
        if last:
            self._add(self._without_total(last[0]), last[1])
        return self

    def _add(self, rows: Rows, reading: Reading) -> None:
        self.rows += len(rows)
        for name, column in rows.columns.items():
            self.columns.setdefault(name, Profile()).add(column, reading)

    def _without_footers(self, chunk: Chunk) -> Rows:
        """The rows that were parsed."""
        rows = chunk.table
        cells = [column for name, column in rows.columns.items() if name not in self.sample.folders]
        is_unparsed = mask_of(
            pl.Series(dtype=pl.UInt32) if chunk.unparsed is None else chunk.unparsed["index"], len(rows)
        )
        is_footer = is_unparsed & False
        if self.sample.has_header and len(cells) > 1:
            words = cells[0].text.str.extract(_REMARK).fill_null(cells[0].text.str.extract(_COUNT))
            stands_alone = pl.select(pl.all_horizontal(one.absent for one in cells[1:])).to_series()
            is_footer = words.is_not_null() & (stands_alone | (is_unparsed & cells[-1].absent))
            self.footers |= dict.fromkeys(words.filter(is_footer).unique(maintain_order=True))
        self.unparsed += int((is_unparsed & ~is_footer).sum())
        return rows.filter(~is_unparsed & ~is_footer)

    def _without_total(self, rows: Rows) -> Rows:
        label = next(iter(rows.columns.values())).text[-1] if len(rows) and self.sample.has_header else None
        if not (label and _TOTAL.fullmatch(label)):
            return rows
        self.total = label
        return rows.slice(0, len(rows) - 1)


def _leaves(profiles: dict[str, Profile], above: FieldPath) -> Iterator[tuple[FieldPath, Profile]]:
    for name, profile in profiles.items():
        steps, counts = (*above, name), profile.counts
        if not profile.members or profile.repeats or not (profile.is_xml or counts["object"] == counts["filled"]):
            yield steps, profile
            continue
        if profile.is_xml and (counts["filled"] or profile.markers):
            yield (*steps, TEXT_KEY), profile
        yield from _leaves(profile.members, steps)
