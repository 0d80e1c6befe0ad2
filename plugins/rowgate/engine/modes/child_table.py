"""One child table: the elements of a list field, as rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from rowgate.config.load import POSITION, LoadSection
from rowgate.data import Column, Counts, Failures, Kind, Reading, Rows, Type, types
from rowgate.data.nested import as_lists, parse_structures, positions_in_lists
from rowgate.data.series import choose, join
from rowgate.databases import TableSchema, Target, Transaction
from rowgate.databases.catalogue import Catalogue
from rowgate.databases.references import Link, declare
from rowgate.databases.target import EVERY_ROW
from rowgate.engine.steps.steps import Steps
from rowgate.engine.stored.diff import ChangedRows
from rowgate.engine.stored.schema import SchemaMatcher, add_misfits, check_given
from rowgate.engine.stored.table import Columns, KeySet, among, filtered, plain_slots
from rowgate.lazy import pl
from rowgate.mapping.elements import element_texts

_PLAIN_ELEMENT = "value"


def child_tables(load: LoadSection, target: Target) -> dict[str, str]:
    """What the database calls each child. On a server it lies in its parent's schema, unless it names one."""
    schema, dot, _ = str(load.table).rpartition(".") if target.dialect != "sqlite" else ("", "", "")
    return {name: name if "." in name else f"{schema}{dot}{name}" for name in load.children}


class ChildTable:
    _changed: ChangedRows | None = None

    def __init__(self, target: Target, load: LoadSection, steps: Steps, name: str) -> None:
        self._target, self.name, self.field, self._link = target, name, load.children[name].field, load.link_of(name)
        self._key = (*self._link.values(), POSITION)
        self.target_name = child_tables(load, target)[name]
        own = {"table": self.target_name, "key": self._key, "before": load.before}
        self._fitting = SchemaMatcher(target, LoadSection.model_construct().model_copy(update=own))
        self._declared = steps.element_types(self.field)  # None if only the elements tell their members
        self._columns: dict[str, Type] = {}
        self._counts = Counts(inserted=0, updated=0, deleted=0)

    def lists(self, rows: Rows, reading: Reading, failures: Failures) -> Column:
        """The field as a list in every row. It notes the parents that have a child which the table cannot take."""
        column = rows.field(self.field)
        if not column.is_(Kind.ARRAY).all():
            column = parse_structures(column).replace(column.empty, Column.constant(None, len(column)))
            is_plain = ~column.is_nested & ~column.absent & (not reading.xml)
            failures.add(
                is_plain, self.field, "type", f"The {self.field} must be a list, to become rows of {self.name}."
            )
            elements, parents = as_lists(column).elements
            column = elements.gather_arrays(parents, len(column))
        column = element_texts(column, deep=True) if reading.xml and self._declared is None else column
        members, parents = self._members(column)
        found, shape, children = Failures(), self._fitting.shape, self._keys(rows, parents)
        for name in children.columns:
            for member in (one for one in members.columns if one.lower() == name.lower()):
                differs = members.select([member]).hashes() != children.select([name]).hashes()
                message = f"The {member} is filled by rowgate in {self.name}, and this element has another value."
                found.add(differs & ~members.field(member).absent, member, "key", message)
        for name, values in (self._without_key(members) | children.columns).items():
            if shape and (slot := shape.slot(name)):
                add_misfits(found, self._target, name, values, slot)
        failures.extend(self._of_parents(found, parents))
        return column

    def rehearse(self, columns: Mapping[str, Type]) -> list[str]:
        return self._fitting.rehearse(self._first_columns(columns))

    def prepare(self, transaction: Transaction, columns: Mapping[str, Type], parent: TableSchema) -> list[str]:
        if not (columns or self._fitting.shape):
            return []
        found, self._columns = self._fitting.shape, self._first_columns(columns)
        is_new = found is None or (not found.foreign_keys and Catalogue(self._target).is_left_empty(found.name))
        added = self._fitting.fit(transaction, self._columns)
        if is_new and (shape := self._fitting.shape):
            own = tuple(self._fitting.slots[name] for name in self._link.values())
            key = tuple(filter(None, map(parent.slot, self._link)))
            if declare(self._target, transaction, [Link(shape, own, parent, key)], []):
                self._target.notes.append(
                    f"{shape.name} could not get its foreign key to {parent.name}, whose key may be of another type. "
                    "rowgate keeps them in step anyway."
                )
            self._fitting.shape = self._target.shape(shape.name)
            self._fitting.fit(transaction, self._columns)
        return [f"{self.name}.{name}" for name in added]

    def start(self, transaction: Transaction) -> None:
        if self._fitting.shape and self._columns:
            self._transaction, writer = transaction, self._fitting.writer(transaction, self._fitting.shape)
            self._changed = ChangedRows(writer, list(self._fitting.slots.values()))

    def widen(self, lists: Column) -> None:
        """Adds the members that no mapping names. They have no type, so only SQLite takes them as new columns."""
        known = {name.lower() for name in self._columns}
        members = () if self._declared is not None else self._members(lists)[0].columns
        if new := [name for name in members if name.lower() not in known]:
            self._counts = self.finish()
            self._columns |= dict.fromkeys(new, types.UNKNOWN)
            self._fitting.fit(self._transaction, self._columns)
            self.start(self._transaction)

    def replace(self, parents: Rows) -> Failures:
        """Makes the stored children of these distinct parents what their lists are. Gives the refused parents."""
        assert self._changed
        table, (members, owners) = self._changed, self._members(parents.field(self.field))
        spelt = {name.lower(): column for name, column in members.columns.items()}
        filled = {name: spelt.get(name.lower(), members.field(name)) for name in self._columns}
        rows = self._fitting.placed(Rows(filled | self._keys(parents, owners).columns, len(owners)))
        keys, contents = table.stored.hashes(table.key_of(rows)), table.stored.hashes(rows)
        same, surplus = pl.Series(dtype=pl.UInt64), []
        for stored in table.stored.matching(list(rows), self._linking(parents)):
            same.append(table.stored.hashes(stored))
            surplus.append(filtered(key := table.key_of(stored), ~among(table.stored.hashes(key), keys)))
        for key in surplus:
            table.delete(key)
        if not (differs := ~among(contents, same)).any():
            return Failures()
        if surplus:
            table.displace(filtered(rows, differs))
        return self._of_parents(table.write(filtered(rows, differs)).among(differs), owners)

    def bookmark(self) -> Callable[[], None]:
        assert self._changed
        return self._changed.bookmark()

    def settle(self) -> None:
        """After `replace`, whether it was undone or not: no row stays set aside."""
        assert self._changed
        self._changed.put_back()

    def delete(self, parents: Rows | None) -> None:
        """The children of these parents, or all."""
        if table := self._changed:
            parts = table.stored.select(table.key, [EVERY_ROW]) if parents is None else [self._linking(parents)]
            for keys in KeySet(parts):
                table.delete(keys)

    def finish(self) -> Counts:
        return self._counts + self._changed.finish() if self._changed else self._counts

    def _first_columns(self, columns: Mapping[str, Type]) -> dict[str, Type]:
        shape = self._fitting.shape
        if shape is None:
            check_given(self.field, columns, "load.children")
        members = self._declared
        if members is None:  # an element that lacks a member has null there
            members = {slot.name: types.UNKNOWN for slot in plain_slots(shape)} if shape else {}
        link = {name: columns.get(field, types.UNKNOWN) for field, name in self._link.items()}
        return link | {POSITION: types.INTEGER} | {name: members[name] for name in members if not self._is_key(name)}

    def _members(self, lists: Column) -> tuple[Rows, pl.Series]:
        """A row for each element, and the position of its parent."""
        elements, parents = lists.elements
        if self._declared is not None:
            typed = {name: elements.field(name).typed(type) for name, type in self._declared.items()}
            return Rows(typed, len(elements)), parents
        members = Rows({name: elements.field(name) for name in elements.names}, len(elements))
        if (is_plain := ~elements.is_(Kind.OBJECT) & ~elements.absent).any():
            members = members.with_columns({_PLAIN_ELEMENT: members.field(_PLAIN_ELEMENT).replace(is_plain, elements)})
        return members, parents

    def _keys(self, parents: Rows, owners: pl.Series) -> Rows:
        link = {name: parents.field(field).take(owners) for field, name in self._link.items()}
        return Rows(link | {POSITION: Column(positions_in_lists(owners).cast(pl.Int64) + 1)}, len(owners))

    def _linking(self, parents: Rows) -> Columns:
        return self._fitting.fitting(Rows({name: parents.field(f) for f, name in self._link.items()}, len(parents)))

    def _without_key(self, members: Rows) -> dict[str, Column]:
        return {name: column for name, column in members.columns.items() if not self._is_key(name)}

    def _is_key(self, name: str) -> bool:
        return name.lower() in map(str.lower, self._key)

    def _of_parents(self, of_children: Failures, parents: pl.Series) -> Failures:
        """Under names such as `lines.0.sku`, as the rules have them."""
        failures = Failures()
        if of_children:
            index, field, rule, message = of_children.frame()
            place = join(self.field, positions_in_lists(parents).gather(index), separator=".")
            failures.add(
                parents.gather(index), choose(field == "_record", place, join(place, ".", field)), rule, message
            )
        return failures
