"""Comparing a child table with the lists of the source's rows, for `verify`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack

from rowgate.config.load import POSITION
from rowgate.data import Column, Rows
from rowgate.data.series import choose, repeat
from rowgate.databases import Target
from rowgate.engine.commands.comparison import Comparison, HashedRows, Side
from rowgate.engine.modes.children.table import ChildTable
from rowgate.engine.pipeline.table import Table
from rowgate.engine.stored.table import StoredTable
from rowgate.lazy import pl


class ChildComparison:
    """It files children and parents alike under the hash of the parent's key. A parent's entry has no `position`."""

    def __init__(
        self, target: Target, table: Table, name: str, hashed: Callable[[Rows], pl.Series], files: ExitStack
    ) -> None:
        """`hashed` hashes fields of the parent."""
        assert table.target
        self.child = ChildTable(target, table.target, table.load, table.steps, name)
        self._table, self._hashed, self._entries = table, hashed, files.enter_context(HashedRows(table))
        self._result, self._readings = Comparison(table=str(self.child.table_name)), 0
        schema, declared = self.child.matcher.schema, self.child.declared
        self._stored = schema and StoredTable(target, schema)
        columns = []
        if schema and self.child.field not in table.steps.volatile:
            columns = schema.plain_columns if declared is None else list(filter(None, map(schema.column, declared)))
        self._compared = [stored for stored in columns if not self.child.is_key(stored.name)]

    def add_parents(self, parents: Rows, side: Side, origins: pl.DataFrame, *, has_lists: bool) -> None:
        """`origins` has each one's delivery and group. A parent's `row` is a hash of its version."""
        version, first = self._table.load.version, self._readings
        self._readings += len(parents)
        own = origins.with_columns(
            key=self._key_hashes(parents),
            reading=pl.int_range(first, self._readings),
            row=self._hashed(parents.select([version])) if version else pl.lit(0),
        )
        self._add(own, side)
        if has_lists:
            owners, children = self._children_of(parents)
            self._add(own[owners].with_columns(children), side)
            self._result.rows += len(owners)

    def add_stored(self, marked: Iterator[Rows]) -> None:
        """The children of a marked parent stay as they were, like those of a parent in quarantine."""
        for parents in filter(len, marked):
            self._add(self._key_hashes(parents).to_frame("key"), Side.QUARANTINED)
        if not (self._stored and (key := self._stored.schema.all_columns(self.child.key))):
            return
        for part in self._stored.select([*key, *self._compared]):
            *link, position = (part[stored] for stored in key)
            rows = Rows({stored.name: column for stored, column in part.items()}, len(position))
            if len(parents := Rows(dict(zip(self.child.link, link, strict=True)), len(rows))):
                children = _child_entries(position, self._value_hashes(rows))
                self._add(children.with_columns(key=self._key_hashes(parents)), Side.STORED)

    def judge(self, standing: Callable[[pl.DataFrame], pl.DataFrame], limit: int, *, with_extra: bool) -> Comparison:
        """`standing` leaves out the entries that a later delivery has replaced."""
        verdicts = (_verdicts(standing(part), with_extra=with_extra) for part in self._entries.parts())
        for kind, parent, verdict in self._entries.count(self._result, verdicts, limit, with_extra=True):
            link = {name: parent[field] for field, name in self.child.link.items()}
            self._result.keys[kind].append(link | {POSITION: verdict["position"]})
        return self._result

    def _children_of(self, parents: Rows) -> tuple[pl.Series, pl.DataFrame]:
        """Return the position of each child's parent, and the children. A hash is null if the table lacks a column."""
        members, owners = self.child.members(parents.field(self.child.field))
        hashes = self._value_hashes(members)
        for name, column in self.child.without_key(members).items():
            if not (self._stored and self._stored.schema.column(name)):
                hashes = choose(column.absent, hashes).cast(pl.UInt64)
        return owners, _child_entries(self.child.keys(parents, owners).field(POSITION), hashes)

    def _value_hashes(self, rows: Rows) -> pl.Series:
        by_lower_case = {name.lower(): column for name, column in rows.columns.items()}
        columns = {one: by_lower_case.get(one.name.lower(), rows.field(one.name)) for one in self._compared}
        return (
            self._stored.hashes(columns) if self._stored and columns and len(rows) else repeat(0, len(rows), pl.UInt64)
        )

    def _key_hashes(self, parents: Rows) -> pl.Series:
        hashes = self._hashed(keys := parents.select(self._table.load.key))
        self._entries.keep_keys(hashes, keys)
        return hashes

    def _add(self, entries: pl.DataFrame, side: Side) -> None:
        hashes = dict.fromkeys(("key", "row", "group"), pl.UInt64)
        schema = hashes | {"position": pl.Int64, "reading": pl.Int64, "delivery": pl.Int32, "side": pl.UInt8}
        given = {"delivery": -1, "side": int(side)} | entries.to_dict()
        columns = entries.with_columns(pl.lit(given.get(name)).cast(type).alias(name) for name, type in schema.items())
        self._entries.add(**columns.select(list(schema)).to_dict())


def _child_entries(position: Column, hashes: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"position": position.text.cast(pl.Int64, strict=False).fill_null(0), "row": hashes})


def _verdicts(part: pl.DataFrame, *, with_extra: bool) -> pl.DataFrame:
    """If a parent comes twice, its children are those of the last reading that has the stored version."""
    side, row, is_parent = pl.col("side"), pl.col("row"), pl.col("position").is_null()
    part = part.remove(side.is_in([Side.REJECTED, Side.QUARANTINED]).any().over("key"))
    parents, children = part.filter(is_parent), part.remove(is_parent)
    has_stored_version = (row == row.filter(side == Side.STORED).first()).over("key").fill_null(False)
    read = parents.with_columns(wins=has_stored_version).filter(side=Side.GOOD)
    winners = read.sort("wins", "reading").unique("key", keep="last")
    wanted, held = children.join(winners, on="reading", how="semi"), children.filter(side=Side.STORED)
    held = held if with_extra else held.join(winners, on="key", how="semi")
    both = wanted.join(held, on=["key", "position"], how="full", coalesce=True, suffix="_held")
    is_wanted, is_held = side.is_not_null(), pl.col("side_held").is_not_null()
    return both.select(
        "key",
        "position",
        missing=~is_held,
        extra=~is_wanted,
        different=is_wanted & is_held & row.ne_missing(pl.col("row_held")),
    )
