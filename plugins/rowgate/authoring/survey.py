"""What each column of a file holds, and which of its lines are no rows."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial

from rowgate.authoring.profile import Profile
from rowgate.authoring.sample import FieldPath, FileSample
from rowgate.authoring.totals import MOST_TOTALS, Label, is_sum_of
from rowgate.data import Batch, Chunk, Reading, Rows
from rowgate.data.nested import TEXT_KEY, follow
from rowgate.data.series import choose, mask_of
from rowgate.errors import RowgateError
from rowgate.files.delimited import QuoteError
from rowgate.lazy import pl
from rowgate.rules.unique import Seen

# Each captures a footer's fixed words, which a config can look for.
_REMARK = (
    r"(?i)^\W*((?:report )?(?:generated|exported|created|printed|downloaded)(?: (?:on|at|by|from)\b|:)"
    r"|(?:sources?|notes?|total(?: rows| records)?|(?:row|record) count):|end of (?:file|report|data)|copyright |©)"
)
_COUNT = r"(?i)^\W*\d[\d,.]*( rows| records)\b"
_SHORT_TOTAL = r"(?i)^((?:\w+ )?totals?):?$"  # on a line that has too few cells to be a row


@dataclass
class Survey:
    """Of the whole file: a code with a leading zero may be on its last line."""

    sample: FileSample
    rows: int = 0
    unparsed: int = 0
    columns: dict[str, Profile] = field(default_factory=dict)
    totals: list[str] = field(default_factory=list)  # a test for each of the last rows that sum up the others
    footers: dict[str, str] = field(default_factory=dict)  # the words that they are known by, and in which column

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

    def skip_if(self, unnameable: Collection[str]) -> str | None:
        """The test that leaves out the totals and the footers."""
        names = [name for name in self.columns if name not in (*self.sample.folders, *unnameable)]
        tests = [*self.totals]
        for words, first in self.footers.items():
            last = next((name for name in reversed(names) if name != first), None)
            tests.append(f"$not($exists(`{last}`)) and " * bool(last) + f"$contains($string(`{first}`), '{words}')")
        unquotable = [name for name in self.columns if "`" in name or name in unnameable]
        return " or ".join(test for test in tests if not any(f"`{name}`" in test for name in unquotable)) or None

    def count_repeats(self, steps: FieldPath) -> int:
        count = 0
        with closing(Seen()) as seen:
            for batch in map(Batch.start, self.sample.chunks()):
                column = follow(batch.rows, steps, lone=batch.reading.xml)
                count += int((~seen.claim(column.filter(~column.empty).text)).sum())
        return count

    def _read(self) -> Survey:
        held: list[tuple[Rows, Reading]] = []  # the last rows, which may be totals
        for chunk in self.sample.chunks():
            rows = self._without_footers(chunk)
            if len(rows) or not held:
                held.append((rows, chunk.reading))
            while sum(len(rows) for rows, _ in held[1:]) >= MOST_TOTALS:
                self._add(*held.pop(0))
        self._add_last(held)
        return self

    def _add_last(self, held: list[tuple[Rows, Reading]]) -> None:
        """All but the totals. The other rows tell which those are, and so are added first."""
        labelled: list[tuple[Label, Rows, Reading]] = []
        for at in reversed(range(len(held)) if self.sample.has_header else ()):
            rows, reading = held[at]
            columns = [name for name in rows.columns if name not in self.sample.folders]
            while len(rows) and len(labelled) < MOST_TOTALS:
                if not (label := Label.of(last := rows.slice(len(rows) - 1, 1), columns)):
                    break
                labelled.insert(0, (label, last, reading))
                rows = rows.slice(0, len(rows) - 1)
            held[at] = rows, reading
            if len(rows):
                break
        for rows, reading in held:
            self._add(rows, reading)
        for label, row, reading in labelled:
            if test := label.test(self.columns, self.rows, partial(is_sum_of, row, self._rows_so_far())):
                self.totals += [test] * (test not in self.totals)
            else:
                self._add(row, reading)

    def _rows_so_far(self) -> Iterator[Rows]:
        """Those that are counted in `rows`, read once more."""
        left, again = self.rows, Survey(self.sample)
        for rows in map(again._without_footers, self.sample.chunks()):
            yield rows.slice(0, min(left, len(rows)))
            left = max(0, left - len(rows))

    def _add(self, rows: Rows, reading: Reading) -> None:
        self.rows += len(rows)
        for name, column in rows.columns.items():
            self.columns.setdefault(name, Profile()).add(column, reading)

    def _without_footers(self, chunk: Chunk) -> Rows:
        """The rows that were parsed."""
        rows = chunk.table
        names = [name for name in rows.columns if name not in self.sample.folders]
        while names and names[0].startswith("column_") and rows.field(names[0]).absent.all():
            names.pop(0)  # a sheet's margin
        cells = [rows.field(name) for name in names]
        is_unparsed = mask_of(
            pl.Series(dtype=pl.UInt32) if chunk.unparsed is None else chunk.unparsed["index"], len(rows)
        )
        is_footer = is_unparsed & False
        if self.sample.has_header and len(cells) > 1:
            words = cells[0].text.str.extract(_REMARK).fill_null(cells[0].text.str.extract(_COUNT))
            short_totals = cells[0].text.str.extract(_SHORT_TOTAL)
            words = choose(is_unparsed & short_totals.is_not_null(), short_totals, words)
            stands_alone = pl.select(pl.all_horizontal(one.absent for one in cells[1:])).to_series()
            is_footer = words.is_not_null() & (stands_alone | (is_unparsed & cells[-1].absent))
            self.footers |= dict.fromkeys(words.filter(is_footer).unique(maintain_order=True), names[0])
        self.unparsed += int((is_unparsed & ~is_footer).sum())
        return rows.filter(~is_unparsed & ~is_footer)


def _leaves(profiles: dict[str, Profile], above: FieldPath) -> Iterator[tuple[FieldPath, Profile]]:
    for name, profile in profiles.items():
        steps, counts = (*above, name), profile.counts
        if not profile.members or profile.repeats or not (profile.is_xml or counts["object"] == counts["filled"]):
            yield steps, profile
            continue
        if profile.is_xml and (counts["filled"] or profile.markers):
            yield (*steps, TEXT_KEY), profile
        yield from _leaves(profile.members, steps)
