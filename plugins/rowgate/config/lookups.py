"""The `lookups` section."""

from typing import Self

from pydantic import Field, model_validator

from rowgate.config.files import FileOptions


class LookupSection(FileOptions):
    key: str = Field(min_length=1, description="The column that values are matched with.")
    query: str | None = Field(None, min_length=1, description="A SELECT, by default in the target. It may use params.")
    connection: str | None = Field(None, description="An Airflow connection: a database, or the store of `file`.")
    database: str | None = Field(None, description="A SQLite file.")
    file: str | None = Field(None, min_length=1, description="A path or an object-store URL.")

    @model_validator(mode="after")
    def _is_one_source(self) -> Self:
        if (self.file is None) == (self.query is None):
            raise ValueError("give either `query` or `file`")
        if self.file:
            self._refuse_stated({"database"}, "does not apply to a file. Remove it")
        else:
            self._refuse_stated(set(FileOptions.model_fields), "does not apply to a query. Remove it")
        if self.connection and self.database:
            raise ValueError("give either `connection` or `database`, or neither for the target")
        return self
