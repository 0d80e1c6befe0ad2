"""One table of `load.children`: the elements of a list field, as rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rowgate.config.load import POSITION, LoadSection
from rowgate.data import Batch, Column, Failures, Kind, Reading, Rows, Type, types
from rowgate.data.nested import as_lists, parse_structures, positions_in_lists
from rowgate.data.series import choose, join
from rowgate.databases import Link, Merge, TableName, TableSchema, Target, Transaction
from rowgate.engine.steps.steps import Steps
from rowgate.engine.stored.schema import MatchedTable, SchemaMatcher, add_misfits, check_given
from rowgate.lazy import pl
from rowgate.mapping.elements import element_texts

_PLAIN_ELEMENT = "value"  # the column of an element that is no object


def child_name(target: Target, parent: TableName, child: str) -> TableName:
    """A child table lies in its parent's schema, unless its name has one."""
    return target.catalog.beside(TableName.parse(child), parent)


def screen_lists(children: Sequence[ChildTable], batch: Batch) -> Batch:
    """Make each child's field a list in every row, and reject the parents of the elements that cannot be stored."""
    failures = Failures()
    lists = {child.field: child.lists(batch.rows, batch.reading, failures) for child in children}
    return batch.after("load", batch.rows.with_columns(lists), failures)


class ChildTable:
    def __init__(self, target: Target, parent: TableName, load: LoadSection, steps: Steps, name: str) -> None:
        self.name, self.table_name, self.field = name, child_name(target, parent, name), load.children[name].field
        self.link = load.link_of(name)  # for each field of the parent's key, the column that holds it here
        self.key = (*self.link.values(), POSITION)
        self.declared = steps.element_types(self.field)  # None if only the elements tell what members they have
        self._target = target
        self._load = LoadSection.model_construct().model_copy(update={"key": self.key, "before": load.before})
        self.matcher = self._new_matcher()

    def lists(self, rows: Rows, reading: Reading, failures: Failures) -> Column:
        """Return the field as a list in every row. Add a failure for each element that the table cannot take."""
        column = rows.field(self.field)
        if not column.is_(Kind.ARRAY).all():
            column = parse_structures(column).replace(column.empty, Column.constant(None, len(column)))
            is_plain = ~column.is_nested & ~column.absent & (not reading.xml)
            message = f"The {self.field} must be a list, to become rows of {self.name}."
            failures.add(is_plain, self.field, "type", message)
            elements, parents = as_lists(column).elements
            column = elements.gather_arrays(parents, len(column))
        column = element_texts(column, deep=True) if reading.xml and self.declared is None else column
        members, parents = self.members(column)
        found, schema, keys = Failures(), self.matcher.schema, self.keys(rows, parents)
        for name in keys.columns:
            for member in (one for one in members.columns if one.lower() == name.lower()):
                differs = members.select([member]).hashes() != keys.select([name]).hashes()
                message = f"The {member} is filled by rowgate in {self.name}, and this element has another value."
                found.add(differs & ~members.field(member).absent, member, "key", message)
        for name, values in (self.without_key(members) | keys.columns).items():
            if schema and (stored := schema.column(name)):
                add_misfits(found, self._target, name, values, stored)
        failures.extend(self.blame_parents(found, parents))
        return column

    def dry_run(self, parent_fields: Mapping[str, Type]) -> list[str]:
        return self.matcher.dry_run(self._first_fields(parent_fields))

    def prepare(
        self, transaction: Transaction, parent_fields: Mapping[str, Type], parent: TableSchema
    ) -> MatchedTable | None:
        """Create or alter the table. A new one also gets its foreign key."""
        before = self.matcher.schema
        if not (parent_fields or before):
            return None
        fields = self._first_fields(parent_fields)
        is_new = before is None or (not before.foreign_keys and self._target.is_left_by_killed_run(before.name))
        table = self.match(transaction, fields)
        if not is_new:
            return table
        schema, own = table.stored.schema, tuple(table.columns[name] for name in self.link.values())
        if transaction.add_foreign_keys([Link(schema, own, parent, parent.all_columns(self.link))]):
            self._target.notes.append(
                f"{schema.name} could not get its foreign key to {parent.name}, whose key may be of another type. "
                "rowgate keeps them in step anyway."
            )
        self.matcher = self._new_matcher()  # the foreign key may have changed a column's type
        return replace(self.match(transaction, fields), added=table.added)

    def match(self, transaction: Transaction, fields: Mapping[str, Type]) -> MatchedTable:
        table = self.matcher.match(transaction, fields)
        assert table  # the key alone gives it fields
        return table

    def members(self, lists: Column) -> tuple[Rows, pl.Series]:
        """Return a row for each element, and the position of each one's parent."""
        elements, parents = lists.elements
        if self.declared is not None:
            typed = {name: elements.field(name).typed(type) for name, type in self.declared.items()}
            return Rows(typed, len(elements)), parents
        members = Rows({name: elements.field(name) for name in elements.names}, len(elements))
        if (is_plain := ~elements.is_(Kind.OBJECT) & ~elements.absent).any():
            members = members.with_columns({_PLAIN_ELEMENT: members.field(_PLAIN_ELEMENT).replace(is_plain, elements)})
        return members, parents

    def keys(self, parents: Rows, owners: pl.Series) -> Rows:
        """The key of each element. `owners` has the position of its parent."""
        link = {name: parents.field(field).take(owners) for field, name in self.link.items()}
        return Rows(link | {POSITION: Column(positions_in_lists(owners).cast(pl.Int64) + 1)}, len(owners))

    def without_key(self, members: Rows) -> dict[str, Column]:
        return {name: column for name, column in members.columns.items() if not self.is_key(name)}

    def is_key(self, name: str) -> bool:
        return name.lower() in map(str.lower, self.key)

    def blame_parents(self, of_elements: Failures, owners: pl.Series) -> Failures:
        """Turn failures of elements into failures of their parents, under names such as `lines.0.sku`."""
        failures = Failures()
        if of_elements:
            index, field, rule, message = of_elements.frame()
            place = join(self.field, positions_in_lists(owners).gather(index), separator=".")
            failures.add(
                owners.gather(index), choose(field == "_record", place, join(place, ".", field)), rule, message
            )
        return failures

    def _new_matcher(self) -> SchemaMatcher:
        return SchemaMatcher(self._target, self.table_name, self._load, Merge(self.key))

    def _first_fields(self, parent_fields: Mapping[str, Type]) -> dict[str, Type]:
        """The fields that are known before any element is seen."""
        schema, members = self.matcher.schema, self.declared
        if schema is None:
            check_given(self.field, parent_fields, "load.children")
        if members is None:  # an element that lacks one of the table's columns has null there
            members = {stored.name: types.UNKNOWN for stored in schema.plain_columns} if schema else {}
        link = {name: parent_fields.get(field, types.UNKNOWN) for field, name in self.link.items()}
        return link | {POSITION: types.INTEGER} | {name: members[name] for name in members if not self.is_key(name)}
