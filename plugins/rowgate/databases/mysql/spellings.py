"""Reading a text reference as its parent spells it. MySQL takes 'us' for 'US', and the copy's keys do not."""

from collections.abc import Iterator, Mapping

from rowgate.databases.catalog import Catalog
from rowgate.databases.schema import ForeignKey, TableName, TableSchema

_MOST_JOINS = 60  # MySQL's limit

KeyPath = tuple[ForeignKey, ...]  # from a table to one of its ancestors


class ParentSpellings:
    """Builds the query for one table. The server finds each parent, since only it knows what its collation accepts."""

    def __init__(self, catalog: Catalog, copied: Mapping[TableName, TableSchema]) -> None:
        self._catalog, self._copied = catalog, copied
        self._joins: dict[KeyPath, str] = {}

    def query(self, table: TableSchema, spelled: TableName) -> str | None:
        """Return None if the table has no such reference."""
        quote, columns = self._catalog.quote, []
        for name in (stored.name for stored in table.columns):
            own, above = f"t.{quote(name)}", list(self._ancestors(table, name, "t", ()))
            columns.append(f"COALESCE({', '.join([*reversed(above), own])}) AS {quote(name)}" if above else own)
        joins = " ".join(self._joins.values())
        return f"SELECT {', '.join(columns)} FROM {self._catalog.quote_table(spelled)} t {joins}" if joins else None

    def _ancestors(self, table: TableSchema, column: str, alias: str, path: KeyPath) -> Iterator[str]:
        """Yield the parent's column, then the grandparent's, and so on, and add a join for each."""
        key, parent = self._parent(table, column)
        if key is None or parent is None or key in path or len(self._joins) == _MOST_JOINS:
            return
        quote, path = self._catalog.quote, (*path, key)
        theirs = dict(zip(key.columns, key.parent_columns, strict=True))
        joined = f"p{[*self._joins, path].index(path)}"
        same = " AND ".join(f"{joined}.{quote(its)} = {alias}.{quote(own)}" for own, its in theirs.items())
        self._joins[path] = f"LEFT JOIN {self._catalog.quote_table(parent.name)} {joined} ON {same}"
        yield f"{joined}.{quote(theirs[column])}"
        yield from self._ancestors(parent, theirs[column], joined, path)

    def _parent(self, table: TableSchema, column: str) -> tuple[ForeignKey, TableSchema] | tuple[None, None]:
        """Only a unique key of the parent counts, or the join would repeat rows."""
        stored = table.column(column)
        is_text = stored and stored.declared.startswith(("char", "varchar"))
        for key in table.foreign_keys if is_text else ():
            parent = self._copied.get(self._catalog.canonical(key.parent))
            if column in key.columns and parent and frozenset(key.parent_columns) in parent.unique_keys:
                return key, parent
        return None, None
