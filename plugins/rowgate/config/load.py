"""The `load` section."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field

from rowgate.config.amounts import CountOrShare
from rowgate.config.section import Names, Section

VALID_FROM, VALID_TO, POSITION = "valid_from", "valid_to", "_position"


class ChildSection(Section):
    field: str = Field(alias="from", min_length=1, description="The list field whose elements are the rows.")
    link: dict[str, str] = Field({}, description="Other names than <table>_<key> for the parent's key: {order_id: id}.")


Child = Annotated[
    ChildSection,
    BeforeValidator(lambda value: {"from": value} if isinstance(value, str) else value, str | ChildSection),
]


class LoadSection(Section):
    connection: str | None = Field(None, description="An Airflow connection to SQLite, MySQL or PostgreSQL.")
    database: str | None = Field(None, description="A SQLite file, created if missing.")
    table: str | None = Field(None, min_length=1, description="The table, created if missing.")
    schema_name: str | None = Field(None, alias="schema", min_length=1, description="On a server: the tables' schema.")
    key: Names = Field((), description="The columns that identify a row.")
    stated_mode: Literal["upsert", "append", "replace", "history"] | None = Field(
        None, alias="mode", description="By default upsert, if there is a key."
    )
    keep: Names = Field((), description="Columns that are written on insert and never updated.")
    touch: Names = Field((), description="Columns that are written on insert, and then only when another changes.")
    version: str | None = Field(None, description="A time or number column: an older row never overwrites a newer.")
    by: Names = Field((), description="Replace or delete only among the rows that share this run's values of these.")
    deletes: Literal["follow", "mark"] | None = Field(
        None, description="Remove the rows that the source no longer has, or set their _deleted_at."
    )
    max_deleted: CountOrShare | None = Field(
        None, description="Fail a run that would delete more. With `deletes`: 20%, or 100 rows if that is more."
    )
    allow_empty: bool = Field(False, description="Allow `replace` or `deletes` to empty the table.")
    children: dict[str, Child] = Field({}, description="Child tables, each with the list field that fills it.")
    before: str | None = Field(None, description="SQL that runs first, in the load's transaction.")
    query: str | None = Field(None, min_length=1, description="Your own statement for each row; fields bind as :name.")
    shared: bool = Field(False, description="States that every worker sees this same SQLite file.")

    @property
    def mode(self) -> Literal["upsert", "append", "replace", "history", "query"]:
        return "query" if self.query else self.stated_mode or "upsert"

    @property
    def named_fields(self) -> dict[str, tuple[str, ...]]:
        """The fields that each key names."""
        version = (self.version,) if self.version else ()
        return {"key": self.key, "keep": self.keep, "touch": self.touch, "by": self.by, "version": version}

    @property
    def row_key(self) -> tuple[str, ...]:
        """The fields that tell one source row from another."""
        return (*self.key, self.version) if self.mode == "history" and self.version else self.key

    @property
    def table_key(self) -> tuple[str, ...]:
        """The columns that tell one stored row from another."""
        return (*self.key, VALID_FROM) if self.mode == "history" else self.key

    @property
    def child_fields(self) -> tuple[str, ...]:
        return tuple(child.field for child in self.children.values())

    def link_of(self, child: str) -> dict[str, str]:
        """For each field of the key, the column of the child table that holds it."""
        stated = {field: column for column, field in self.children[child].link.items()}
        return {field: stated.get(field, f"{str(self.table).rpartition('.')[2]}_{field}") for field in self.key}

    def checked(self) -> Self:
        """Raises a ValueError unless it is all that one table needs. Defaults for many tables may be less."""
        if (self.connection is None) == (self.database is None):
            raise ValueError("give either `connection` (an Airflow connection) or `database` (a SQLite file)")
        if (self.table is None) == (self.query is None):
            raise ValueError("give either `table` or `query`")
        if (self.table or "").lower().endswith("_rowgate_runs"):
            raise ValueError("rowgate keeps its own records in `_rowgate_runs`. Choose another `table`")
        if self.query and (self.key or self.stated_mode):
            raise ValueError("a `query` does its own writing, so `key` and `mode` do not apply. Remove them")
        if self.mode == "upsert" and not self.key:
            raise ValueError(
                "an upsert needs a `key`: the columns that identify a row. "
                "Add one, or state `mode: append` or `mode: replace`"
            )
        for name in ("keep", "version", "deletes"):
            if getattr(self, name) and self.mode not in ("upsert", "history"):
                raise ValueError(f"`{name}` applies only to `mode: upsert` and `mode: history`")
        for name in ("by", "allow_empty", "max_deleted"):
            if getattr(self, name) and not (self.mode == "replace" or self.deletes):
                raise ValueError(f"`{name}` applies only to `mode: replace`, or with `deletes`")
        if self.schema_name and (self.database or self.query):
            raise ValueError("`schema` applies only to a `table` on a server. Remove it")
        if self.touch and (self.mode == "append" or not self.key):
            raise ValueError("`touch` needs a `key` to compare rows by, and does not apply to `mode: append`")
        for name, others in (("keep", ()), ("touch", self.key + self.keep)):
            if self.version in getattr(self, name):
                raise ValueError(f"the `version` column must be updated. Take it out of `{name}`")
            if both := set(others) & set(getattr(self, name)):
                raise ValueError(f'"{min(both)}" is never updated. Take it out of `{name}`')
        if self.mode == "history":
            self._check_history()
        for child in self.children:
            self._check_child(child)
        return self

    def _check_history(self) -> None:
        if not self.key:
            raise ValueError("`mode: history` keeps the versions of each key. Give a `key`")
        if self.deletes == "mark":
            raise ValueError("`mode: history` deletes no row. Write `deletes: follow`, which closes its last version")
        if self.version in self.key:
            raise ValueError("the `version` tells the rows of one key apart. Take it out of `key`")
        if self.children:
            raise ValueError("`children` have no history. Remove them, and each version keeps its list as a column")

    def _check_child(self, child: str) -> None:
        field, link = self.children[child].field, self.children[child].link
        if not self.key:
            raise ValueError("`children` refer to their parent by its key. Give a `table` and a `key`")
        tables = [name.rpartition(".")[2].lower() for name in (str(self.table), "_rowgate_runs", *self.children)]
        if not child or tables.count(child.rpartition(".")[2].lower()) > 1:
            raise ValueError(f'children: "{child}" needs a table of its own. Choose another name')
        for name, fields in self.named_fields.items():
            if field in fields:
                raise ValueError(f'"{field}" becomes rows of {child}, and is no column. Take it out of `{name}`')
        if unknown := [name for name in link.values() if name not in self.key]:
            raise ValueError(
                f'children: {child}: "{unknown[0]}" is not in the key. Write `link` as {{child_column: {self.key[0]}}}'
            )
        columns = {name.lower() for name in (*self.link_of(child).values(), POSITION)}
        if len(columns) <= len(self.key) or len(set(link.values())) < len(link):
            raise ValueError(f"children: {child}: `link` takes one column of its own for each field of the key")
