"""The `source` section."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator

from rowgate.config.amounts import CountOrShare, allowance, duration
from rowgate.config.files import FileOptions
from rowgate.config.section import Names, Section, shorthand


def _lookback(value: Any) -> timedelta | int:
    return int(value) if str(value).isdecimal() else duration(value)


def _full_every(value: Any) -> timedelta | None:
    try:
        return None if value == "never" else duration(value)
    except ValueError as error:
        raise ValueError(f"{error}, or `never`") from None


CURSOR_KEYS = ("cursor", "lookback", "start", "full_every")


class Partitions(Section):
    column: str | None = Field(None, description="The integer column whose range is split. Not for files.")
    count: int = Field(ge=1, le=256, description="How many parts are read side by side.")


class SourceSection(FileOptions):
    connection: str | None = Field(None, description="An Airflow connection: a database, or the store of `file`.")
    database: str | None = Field(None, description="A SQLite file.")
    query: str | None = Field(None, min_length=1, description="A SELECT. Params are bound as :name.")
    tables: Names = Field((), description="The tables to copy: names, or patterns such as `*`.")
    excepted: Names = Field((), alias="except", description="Names or patterns that `tables` leaves out.")
    cursor: str | None = Field(None, description="A time or integer column: read only what changed.")
    lookback: Annotated[timedelta | int, PlainValidator(_lookback, str | int)] | None = Field(
        None, description="How far before the saved cursor to read again: 15m, or 1000 ids, by default."
    )
    start: str | None = Field(None, description="With a cursor: the time or id at which the first run begins.")
    full_every: Annotated[timedelta | None, PlainValidator(_full_every, str)] = Field(
        timedelta(days=7), description="With a cursor: how often a run reads everything. 7d by default, or `never`."
    )
    file: str | None = Field(None, min_length=1, description="A path, a pattern or an object-store URL.")
    files: Literal["deliveries", "parts"] | None = Field(
        None, description="Whether each file of a pattern stands by itself, or the files make one delivery."
    )
    skip_if: str | None = Field(None, description="A JSONata test for rows to leave out on purpose.")
    min_rows: CountOrShare = Field(
        allowance(0), description="Fail a delivery that has fewer rows: a count, or a share of the last one."
    )
    partitions: Annotated[Partitions, shorthand("count", Partitions | int)] | None = Field(
        None, description="Read, validate and map in several Airflow tasks."
    )

    def checked(self) -> Self:
        """Raises a ValueError unless it is all that one table needs. Defaults for many tables may be less."""
        if self.excepted or self.tables:
            raise ValueError("`except` needs `tables`, and both belong in the top level's `source`")
        if (self.file is None) == (self.query is None):
            raise ValueError("say what to read, with exactly one of `file`, `query` and `tables`")
        if self.file:
            self._refuse_stated({"database", *CURSOR_KEYS}, "does not apply to a file. Remove it")
        else:
            self._refuse_stated({"files", *FileOptions.model_fields}, "does not apply to a query. Remove it")
        if self.query and (self.connection is None) == (self.database is None):
            raise ValueError("give either `connection` (an Airflow connection) or `database` (a SQLite file)")
        if not self.cursor:
            self._refuse_stated(set(CURSOR_KEYS) - {"cursor"}, "needs a `cursor`")
        if self.partitions and bool(self.partitions.column) != bool(self.query):
            raise ValueError("`partitions` takes a `column` and a `count` for a query, and a `count` alone for files")
        return self
