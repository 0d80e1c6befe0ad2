"""The `load` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, PlainValidator

from rowgate.config.amounts import Allowance, allowance
from rowgate.config.section import Names, Section


class LoadSection(Section):
    connection: str | None = Field(None, description="An Airflow connection to SQLite, MySQL or PostgreSQL.")
    database: str | None = Field(None, description="A SQLite file, created if missing.")
    table: str | None = Field(None, min_length=1, description="The table, created if missing.")
    schema_name: str | None = Field(None, alias="schema", min_length=1, description="On a server: the tables' schema.")
    key: Names = Field((), description="The columns that identify a row.")
    stated_mode: Literal["upsert", "append", "replace"] | None = Field(
        None, alias="mode", description="By default upsert, if there is a key."
    )
    keep: Names = Field((), description="Columns that are written on insert and never updated.")
    touch: Names = Field((), description="Columns that are written on insert, and then only when another changes.")
    version: str | None = Field(None, description="A time or number column: an older row never overwrites a newer.")
    by: Names = Field((), description="Replace or delete only among the rows that share this run's values of these.")
    deletes: Literal["follow", "mark"] | None = Field(
        None, description="Remove the rows that the source no longer has, or set their _deleted_at."
    )
    max_deleted: Annotated[Allowance, PlainValidator(allowance, str | int)] | None = Field(
        None, description="Fail a run that would delete more. With `deletes`: 20%, or 100 rows if that is more."
    )
    allow_empty: bool = Field(False, description="Allow `replace` or `deletes` to empty the table.")
    before: str | None = Field(None, description="SQL that runs first, in the load's transaction.")
    query: str | None = Field(None, min_length=1, description="Your own statement for each row; fields bind as :name.")
    shared: bool = Field(False, description="States that every worker sees this same SQLite file.")

    @property
    def mode(self) -> Literal["upsert", "append", "replace", "query"]:
        return "query" if self.query else self.stated_mode or "upsert"

    @property
    def named_fields(self) -> dict[str, tuple[str, ...]]:
        """The fields that each key names."""
        version = (self.version,) if self.version else ()
        return {"key": self.key, "keep": self.keep, "touch": self.touch, "by": self.by, "version": version}

    def checked(self) -> Self:
        """Raises a ValueError unless it is all that one table needs. Defaults for many tables may be less."""
        if (self.connection is None) == (self.database is None):
            raise ValueError("give either `connection` or `database`")
        if (self.table is None) == (self.query is None):
            raise ValueError("give either `table` or `query`")
        if (self.table or "").lower().endswith("_rowgate_runs"):
            raise ValueError("rowgate keeps its own records in `_rowgate_runs`. Choose another `table`")
        if self.query and (self.key or self.stated_mode):
            raise ValueError("`query` stands instead of `table`, `key` and `mode`. Remove them")
        if self.mode == "upsert" and not self.key:
            raise ValueError("give a `key` to upsert by, or state `mode: append` or `mode: replace`")
        for name in ("keep", "version", "deletes"):
            if getattr(self, name) and self.mode != "upsert":
                raise ValueError(f"`{name}` applies only to `mode: upsert`")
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
        return self
