"""What a database says about its tables. Every source and every target has a catalog, and asking changes nothing."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from rowgate.databases.schema import ForeignKey, TableName, TableSchema


class Catalog(ABC):
    has_schemas: ClassVar[bool] = True

    def __init__(self) -> None:
        self._naming: tuple[str, bool] | None = None
        self._seen_tables: set[TableName] = set()

    @abstractmethod
    def describe(self, table: TableName) -> TableSchema | None:
        """Return None if there is no such table."""

    @abstractmethod
    def referring(self, table: TableSchema) -> list[ForeignKey]:
        """The foreign keys that point at a table."""

    @abstractmethod
    def has_schema(self, schema: str) -> bool: ...

    @abstractmethod
    def _tables(self, schema: str) -> Iterable[tuple[str, object]]:
        """Each name, and whether it is a view's. A partition is part of its table."""

    @abstractmethod
    def _ask_naming(self) -> tuple[str, bool]:
        """The connection's own schema, and whether names that differ only in letter case are one table's."""

    @property
    def own_schema(self) -> str:
        """Empty if the connection has none."""
        return self._known_naming()[0]

    def tables(self, schema: str | None = None) -> dict[str, bool]:
        """The names in a schema, each with whether it is a view's."""
        return {name: bool(is_view) for name, is_view in sorted(self._tables(schema or self.own_schema))}

    def describe_all(self, tables: Sequence[TableName]) -> Mapping[TableName, TableSchema | None]:
        """The names must be spelled as `tables` lists them."""
        return {table: self.describe(table) for table in tables}

    def has_table(self, table: TableName) -> bool:
        """Only for a table that is never dropped: once the database has said yes, it is not asked again."""
        if table not in self._seen_tables and self.describe(table):
            self._seen_tables.add(table)
        return table in self._seen_tables

    def may_read(self, table: TableName) -> bool:
        """Whether this user may read a table that the catalog shows. Most show no other."""
        return True

    def canonical(self, table: TableName) -> TableName:
        """A name that is the same for every spelling of one table."""
        own_schema, ignores_case = self._known_naming()
        table = TableName(None, table.name) if table.schema == own_schema else table
        return table.lower() if ignores_case else table

    def beside(self, table: TableName, other: TableName) -> TableName:
        """Put a table that names no schema into the schema of the other."""
        return table if table.schema or not self.has_schemas else TableName(other.schema, table.name)

    def select_all(self, table: TableSchema, spelled: TableName, copied: Mapping[TableName, TableSchema]) -> str:
        """The query that copies a table. `copied` has all the tables of the copy, by their canonical names."""
        return f"SELECT * FROM {self.quote_table(spelled)}"

    def forget(self) -> None:
        """Call this after SQL of the user's, which may have chosen another schema."""
        self._naming = None

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def quote_table(self, table: TableName) -> str:
        return ".".join(self.quote(part) for part in table if part is not None)

    def _known_naming(self) -> tuple[str, bool]:
        self._naming = self._naming or self._ask_naming()
        return self._naming
