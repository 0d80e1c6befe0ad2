"""Keeping out the rows whose parent is missing. They wait in quarantine until it comes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rowgate.data import Batch, Column, Failures, Kind, Rows
from rowgate.data.series import choose, repeat
from rowgate.databases import StoredColumn, TableSchema, Target, Transaction
from rowgate.databases.references import set_checks
from rowgate.databases.target import EVERY_ROW
from rowgate.engine.relations.graph import ForeignKeyGraph
from rowgate.engine.steps.stream import Step
from rowgate.engine.stored.table import Columns, StoredRows, among, filtered
from rowgate.errors import RowgateError
from rowgate.lazy import pl

RULE = "parent"

_SPELLED_DIFFERENTLY = (
    "is spelled differently, in letter case, accents or trailing spaces. Spell it as the parent does: at the source, "
    "with a `transformer` in the mapping, or with `rowgate rejects fix`."
)


class OrphanCheck:
    """For one group of tables: a single one, or those that refer to each other in a circle.

    In a circle a row may refer to one that is written later. So the group's rows are gone through first, to learn which
    will load, and the database's own checks are put off.
    """

    def __init__(
        self, target: Target, transaction: Transaction, links: ForeignKeyGraph, group: Sequence[TableSchema]
    ) -> None:
        self._target, self._name = target, links.name
        names = set(map(links.name, group))
        all_links = [
            link for shape in {links.name(one): one for one in group}.values() for link in links.from_child(shape)
        ]
        self.is_circle = any(links.name(link.parent) in names for link in all_links)
        # The database checks a key to a table that is not this run's, unless its checks are put off.
        self._links = [link for link in all_links if self.is_circle or links.has(link.parent)]
        self._stored = [StoredRows(transaction.writer(link.parent, None)) for link in self._links]
        self._coming = {
            n: pl.Series(dtype=pl.UInt64) for n, link in enumerate(self._links) if links.name(link.parent) in names
        }
        self._has_refused = False
        self._loose_keys: dict[int, pl.Series] = {}  # of each link's parents, read once a text finds none

    @contextmanager
    def writing(self) -> Iterator[None]:
        yield
        for n in self._coming if self._has_refused else ():
            if self._target.has_orphans((link := self._links[n]).key):
                raise RowgateError(
                    f"{self._target.label} refused a row of {link.parent.name} that rows of {link.child.name} refer "
                    "to, so nothing was loaded. The rejected rows show it. Mend it, or add a rule that rejects it."
                )
        if self.is_circle:
            set_checks(self._target, is_checking=True)

    def foresee(self, batches: Iterable[tuple[TableSchema, Batch]]) -> None:
        """Learns which of these rows will load. A row does unless a parent, or a parent's parent, does not."""
        parts: dict[str, list[pl.DataFrame]] = {}
        for shape, batch in batches:
            parts.setdefault(self._name(shape), []).append(self._needs_and_gives(shape, batch.rows))
        frames = {name: pl.concat(some, how="diagonal") for name, some in parts.items()}

        def given(n: int) -> pl.Series:
            frame = frames.get(self._name(self._links[n].parent), pl.DataFrame())
            return frame.get_column(f"gives {n}", default=pl.Series(dtype=pl.UInt64)).drop_nulls()

        is_settled = False
        while not is_settled:
            is_settled = True
            for n, link in enumerate(self._links):
                if (frame := frames.get(child := self._name(link.child))) is not None and f"needs {n}" in frame:
                    frames[child] = frame.filter(among(frame[f"needs {n}"], given(n)).fill_null(True))
                    is_settled &= frames[child].height == frame.height
        self._coming = {n: pl.concat([known, given(n)]).unique().sort() for n, known in self._coming.items()}

    def guarding(self, shape: TableSchema, screen: Step, write: Step) -> Step:
        """`write`, for the rows whose parents are there. `screen` rejects those that the table will not take."""

        def write_with_parents(batch: Batch) -> Batch:
            if not self.is_circle:
                return write(batch.after("load", batch.rows, self._orphans(shape, batch.rows)))
            if orphans := self._orphans(shape, (batch := screen(batch)).rows):  # it may be a batch out of quarantine
                self.foresee([(shape, batch)])
                orphans = self._orphans(shape, batch.rows)
            set_checks(self._target, is_checking=False)
            written = write(batch := batch.after("load", batch.rows, orphans))
            self._has_refused |= written.rejected > batch.rejected
            return written

        return write_with_parents if self._links else write

    def _orphans(self, shape: TableSchema, rows: Rows) -> Failures:
        failures = Failures()
        for n, link in enumerate(self._links):
            if self._name(link.child) == self._name(shape) and (fields := _fields(rows, link.columns)):
                is_orphan, field = self._needs(n, fields).is_not_null(), next(iter(fields))
                if not is_orphan.any():
                    continue
                is_misspelled = is_orphan & self._has_lookalike(n, fields)
                row = f"The {' and '.join(fields)} refers to a row of {link.parent.name}"
                theirs = " and ".join(slot.name for slot in link.parent_columns)
                failures.add(is_orphan & ~is_misspelled, field, RULE, f"{row} that is not there (by {theirs}).")
                failures.add(is_misspelled, field, RULE, f"{row} whose {theirs} {_SPELLED_DIFFERENTLY}")
        return failures

    def _has_lookalike(self, n: int, fields: Mapping[str, Column]) -> pl.Series | bool:
        """Whether a stored parent differs from each reference only as a lenient collation allows."""
        if not any(column.is_(Kind.TEXT).any() for column in fields.values()):
            return False
        if n not in self._loose_keys:
            parents = self._stored[n].select(self._links[n].parent_columns, [EVERY_ROW])
            self._loose_keys[n] = pl.concat([pl.Series(dtype=pl.UInt64), *(_loosely(one.values()) for one in parents)])
        return among(_loosely(fields.values()), self._loose_keys[n])

    def _needs_and_gives(self, shape: TableSchema, rows: Rows) -> pl.DataFrame:
        columns = {"row": repeat(True, len(rows))}
        for n, link in enumerate(self._links):
            if self._name(link.child) == self._name(shape) and (fields := _fields(rows, link.columns)):
                columns[f"needs {n}"] = self._needs(n, fields)
            if self._name(link.parent) == self._name(shape) and (fields := _fields(rows, link.parent_columns)):
                columns[f"gives {n}"] = self._stored[n].hashes(self._as_parents(n, fields))
        return pl.DataFrame(columns)

    def _needs(self, n: int, fields: Mapping[str, Column]) -> pl.Series:
        """For each row, the hash of the parent that it lacks, or null. A reference with a null in it names none."""
        stored, values = self._stored[n], self._as_parents(n, fields)
        hashes = stored.hashes(values)
        is_lacking, could_be_stored = repeat(True, len(hashes)), hashes.is_first_distinct()
        for slot, column in values.items():
            is_lacking &= ~column.absent
            could_be_stored &= ~self._target.misfits(column, slot)
        if len(coming := self._coming.get(n, ())):
            is_lacking &= (
                self._coming[n].gather(self._coming[n].search_sorted(hashes).clip(0, len(coming) - 1)) != hashes
            )
        there = stored.all_hashes(stored.covering(list(values), filtered(values, is_lacking & could_be_stored)))
        return choose(is_lacking & ~among(hashes, there), hashes)

    def _as_parents(self, n: int, fields: Mapping[str, Column]) -> Columns:
        return dict(zip(self._links[n].parent_columns, fields.values(), strict=True))


def _fields(rows: Rows, slots: Sequence[StoredColumn]) -> dict[str, Column]:
    """The fields that fill these columns: all of them, or none."""
    names = {name.lower(): name for name in rows.columns}
    fields = [names[slot.name.lower()] for slot in slots if slot.name.lower() in names]
    return {name: rows.columns[name] for name in fields} if len(fields) == len(slots) and len(rows) else {}


def _loosely(columns: Iterable[Column]) -> pl.Series:
    """Hashes that ignore letter case, accents and trailing spaces."""
    texts = (one.text.str.normalize("NFD").str.replace_all(r"\p{M}| +$", "").str.to_lowercase() for one in columns)
    return pl.DataFrame({str(n): text for n, text in enumerate(texts)}).hash_rows()
