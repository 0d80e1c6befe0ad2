"""Which tables a database has, and one name for each."""

from functools import cached_property

from rowgate.databases.target import Target

# The connection's own schema, and whether case names no other table.
_NAMING = {
    "sqlite": "SELECT 'main', 1",
    "mysql": "SELECT DATABASE(), @@lower_case_table_names",
    "postgres": "SELECT current_schema(), 0",
}
# Each name, and whether it is a view's. A partition is part of its table.
_TABLES = {
    "sqlite": "SELECT name, type = 'view' FROM pragma_table_list"
    " WHERE schema = ? AND type <> 'shadow' AND name NOT GLOB 'sqlite_*'",
    "mysql": "SELECT table_name, table_type NOT IN ('BASE TABLE', 'SYSTEM VERSIONED')"
    " FROM information_schema.tables WHERE table_schema = ?",
    "postgres": "SELECT relname, relkind NOT IN ('r', 'p') FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace"
    " WHERE nspname = ? AND relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition",
}
_HAS_SCHEMA = {
    "mysql": "SELECT 1 FROM information_schema.schemata WHERE schema_name = ?",
    "postgres": "SELECT 1 FROM pg_namespace WHERE nspname = ?",
}
# MySQL commits a new table at once, so a run that is killed leaves it behind. This comment says whose it is.
OWN_TABLE = "Made by rowgate"
_IS_OWN = "SELECT 1 FROM information_schema.tables WHERE table_schema = ? AND table_name = ? AND table_comment = ?"


class Catalogue:
    def __init__(self, target: Target) -> None:
        self._target = target

    @property
    def own_schema(self) -> str:
        return self._naming[0]

    def tables(self, schema: str | None = None) -> dict[str, bool]:
        """By name, with whether it is a view."""
        rows = self._target.rows(_TABLES[self._target.dialect], schema or self.own_schema)
        return {name: bool(is_view) for name, is_view in sorted(rows)}

    def has_schema(self, schema: str) -> bool:
        return self._target.dialect == "sqlite" or bool(self._target.rows(_HAS_SCHEMA[self._target.dialect], schema))

    def is_left_empty(self, table: str) -> bool:
        """Whether it may be one that a killed run made."""
        target, (schema, _, name) = self._target, table.rpartition(".")
        is_own = target.dialect == "mysql" and target.rows(_IS_OWN, schema or self.own_schema, name, OWN_TABLE)
        return bool(is_own) and not target.has_rows(table)

    def name(self, table: str) -> str:
        """The same for every spelling of one table."""
        own_schema, ignores_case = self._naming
        name = table.removeprefix(f"{own_schema}.")
        return name.lower() if ignores_case else name

    @cached_property
    def _naming(self) -> tuple[str, int]:
        schema, ignores_case = self._target.rows(_NAMING[self._target.dialect])[0]
        return schema or "", ignores_case
