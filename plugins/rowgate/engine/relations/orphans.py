"""Keeping out the rows whose parent is missing. They wait in quarantine until it comes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property

from rowgate.data import Batch, Column, Failures, Kind, Rows
from rowgate.data.digits import canonical
from rowgate.data.series import choose, repeat
from rowgate.databases import Link, StoredColumn, TableName, TableSchema, Target, Transaction
from rowgate.engine.relations.graph import ForeignKeyGraph
from rowgate.engine.steps.stream import Step
from rowgate.engine.stored.keys import Columns, among, filtered
from rowgate.engine.stored.table import StoredTable
from rowgate.errors import RowgateError
from rowgate.lazy import pl

RULE = "parent"

# Given a parent table, one of its columns and a value: whether the source is known to have no such row.
SourceLacks = Callable[[TableSchema, str, str], bool]

_PLACEHOLDERS = {"0": "0", "-1": "-1", "": '""'}  # that often mean "no parent", each as a config writes it
_SPELLED_DIFFERENTLY = (
    "is spelled differently, in letter case, accents or trailing spaces. Spell it as the parent does: at the source, "
    "with a `transformer` in the mapping, or with `rowgate rejects fix`."
)


class OrphanCheck:
    """For one group of tables: a single table, or those that refer to each other in a circle.

    In a circle, a row may refer to a row that is written later. So the group's rows are gone through first, to learn
    which of them will load, and the database's own checks are put off.
    """

    def __init__(
        self,
        target: Target,
        transaction: Transaction,
        graph: ForeignKeyGraph,
        group: Sequence[TableSchema],
        source_lacks: SourceLacks,
    ) -> None:
        self._target, self._transaction, self._name = target, transaction, graph.name
        schemas = {graph.name(schema): schema for schema in group}
        links = [link for schema in schemas.values() for link in graph.from_child(schema)]
        self.is_circle = any(graph.name(link.parent) in schemas for link in links)
        # The database itself checks a key to a table that this run does not load, unless its checks are put off.
        checked = (link for link in links if self.is_circle or graph.is_loaded(link.parent))
        self._parents = [
            _Parents(target, link, graph.name(link.child), graph.name(link.parent), source_lacks) for link in checked
        ]
        self._in_circle = [parents for parents in self._parents if parents.table in schemas]
        self._has_refused = False

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Write the group's rows inside this block. At its end the database checks foreign keys again."""
        yield
        for link in (parents.link for parents in self._in_circle if self._has_refused):
            if self._target.has_orphans(link.key):
                raise RowgateError(
                    f"{self._target.label} refused a row of {link.parent.name} that rows of {link.child.name} refer "
                    "to, so nothing was loaded. The rejected rows show it. Mend it, or add a rule that rejects it."
                )
        if self.is_circle:
            self._transaction.resume_foreign_keys()

    def foresee(self, batches: Iterable[tuple[TableSchema, Batch]]) -> None:
        """Learn which of these rows will load. A row does, unless its parent or a further ancestor does not."""
        parts: dict[TableName, list[pl.DataFrame]] = {}
        for schema, batch in batches:
            parts.setdefault(self._name(schema), []).append(self._needs_and_gives(self._name(schema), batch.rows))
        frames = {name: pl.concat(some, how="diagonal") for name, some in parts.items()}

        def given(n: int) -> pl.Series:
            frame = frames.get(self._parents[n].table, pl.DataFrame())
            return frame.get_column(f"gives {n}", default=pl.Series(dtype=pl.UInt64)).drop_nulls()

        is_settled = False
        while not is_settled:
            is_settled = True
            for n, parents in enumerate(self._parents):
                if (frame := frames.get(parents.child)) is not None and f"needs {n}" in frame:
                    frames[parents.child] = frame.filter(among(frame[f"needs {n}"], given(n)).fill_null(True))
                    is_settled &= frames[parents.child].height == frame.height
        for n, parents in enumerate(self._parents):
            if parents in self._in_circle:
                parents.expect(given(n))

    def guard(self, schema: TableSchema, screen: Step, write: Step) -> Step:
        """Return a `write` that first rejects the orphans. `screen` rejects the rows that the table will not take."""

        def write_alone(batch: Batch) -> Batch:
            return write(batch.after("load", batch.rows, self._orphans(schema, batch.rows)))

        def write_in_circle(batch: Batch) -> Batch:
            batch = screen(batch)
            if orphans := self._orphans(schema, batch.rows):  # a batch out of quarantine has not been foreseen
                self.foresee([(schema, batch)])
                orphans = self._orphans(schema, batch.rows)
            self._transaction.defer_foreign_keys()
            written = write(batch := batch.after("load", batch.rows, orphans))
            self._has_refused |= written.rejected > batch.rejected
            return written

        return write_in_circle if self.is_circle else write_alone if self._parents else write

    def _orphans(self, schema: TableSchema, rows: Rows) -> Failures:
        failures = Failures()
        for parents in self._parents:
            if parents.child == self._name(schema) and (fields := _fields(rows, parents.link.columns)):
                parents.add_orphans(failures, fields)
        return failures

    def _needs_and_gives(self, table: TableName, rows: Rows) -> pl.DataFrame:
        """For each row and link: the hash of the parent that it still lacks, and its own hash as a parent."""
        columns = {"row": repeat(True, len(rows))}
        for n, parents in enumerate(self._parents):
            if parents.child == table and (fields := _fields(rows, parents.link.columns)):
                columns[f"needs {n}"] = parents.lacking(fields)
            if parents.table == table and (fields := _fields(rows, parents.link.parent_columns)):
                columns[f"gives {n}"] = parents.hashes(fields)
        return pl.DataFrame(columns)


class _Parents:
    """The rows that one link may refer to: the stored ones, and those that the run is known to be bringing."""

    def __init__(
        self, target: Target, link: Link, child: TableName, table: TableName, source_lacks: SourceLacks
    ) -> None:
        self.link, self.child, self.table = link, child, table
        self._source_lacks = cache(lambda value: source_lacks(link.parent, link.parent_columns[0].name, value))
        self._stored, self._coming = StoredTable(target, link.parent), pl.Series(dtype=pl.UInt64)

    def expect(self, hashes: pl.Series) -> None:
        self._coming = pl.concat([self._coming, hashes]).unique().sort()

    def hashes(self, fields: Mapping[str, Column]) -> pl.Series:
        return self._stored.hashes(self._placed(fields))

    def lacking(self, fields: Mapping[str, Column]) -> pl.Series:
        """For each row, the hash of its missing parent, or else null. A reference with a null in it needs no parent."""
        hashes, coming = self.hashes(fields), self._coming
        is_lacking = repeat(True, len(hashes))
        for column in fields.values():
            is_lacking &= ~column.absent
        if len(coming):
            is_lacking &= coming.gather(coming.search_sorted(hashes).clip(0, len(coming) - 1)) != hashes
        if is_lacking.any():
            is_stored = self._stored.has(filtered(self._placed(fields), is_lacking))
            is_lacking = is_lacking.scatter(is_lacking.arg_true(), ~is_stored)
        return choose(is_lacking, hashes)

    def add_orphans(self, failures: Failures, fields: Mapping[str, Column]) -> None:
        if not (is_orphan := self.lacking(fields).is_not_null()).any():
            return
        is_misspelled, field = is_orphan & self._has_lookalike(fields), next(iter(fields))
        row = f"The {' and '.join(fields)} refers to a row of {self.link.parent.name}"
        theirs = " and ".join(self.link.key.parent_columns)
        is_waiting, waits = is_orphan & ~is_misspelled, f"{row} that has not been loaded (matched on {theirs})."
        for value, spelled in _PLACEHOLDERS.items() if len(fields) == 1 else ():
            if (has_value := is_waiting & canonical(fields[field]).eq_missing(value)).any():
                known = " The source has no such row either." if self._source_lacks(value) else ""
                advice = f'If {spelled} means "none", add `nulls: [{spelled}]` to {field} under validate.rules.'
                failures.add(has_value, field, RULE, f"{waits}{known} {advice}")
                is_waiting &= ~has_value
        failures.add(is_waiting, field, RULE, waits)
        failures.add(is_misspelled, field, RULE, f"{row} whose {theirs} {_SPELLED_DIFFERENTLY}")

    def _has_lookalike(self, fields: Mapping[str, Column]) -> pl.Series | bool:
        """Whether a stored parent differs from each reference only in ways that a lenient collation allows."""
        has_text = any(column.is_(Kind.TEXT).any() for column in fields.values())
        return has_text and among(_loose_hashes(fields.values()), self._loose_keys)

    @cached_property
    def _loose_keys(self) -> pl.Series:
        parts = self._stored.select(self.link.parent_columns)
        return pl.concat([pl.Series(dtype=pl.UInt64), *(_loose_hashes(part.values()) for part in parts)])

    def _placed(self, fields: Mapping[str, Column]) -> Columns:
        return dict(zip(self.link.parent_columns, fields.values(), strict=True))


def _fields(rows: Rows, columns: Sequence[StoredColumn]) -> dict[str, Column]:
    """The fields that fill these columns: all of them, or none."""
    names = {name.lower(): name for name in rows.columns}
    fields = [names[stored.name.lower()] for stored in columns if stored.name.lower() in names]
    return {name: rows.columns[name] for name in fields} if len(fields) == len(columns) and len(rows) else {}


def _loose_hashes(columns: Iterable[Column]) -> pl.Series:
    """Hashes that ignore letter case, accents and trailing spaces."""
    texts = (one.text.str.normalize("NFD").str.replace_all(r"\p{M}| +$", "").str.to_lowercase() for one in columns)
    return pl.DataFrame({str(n): text for n, text in enumerate(texts)}).hash_rows()
