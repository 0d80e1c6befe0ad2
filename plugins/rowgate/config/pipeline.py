"""The shape of a pipeline's config.yaml."""

import codecs
import re
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, PlainValidator, field_validator, model_validator

from rowgate.config.language import Mapping, Rules, Transformer
from rowgate.config.section import AnyValue, Names, Section

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def _duration(value: Any) -> timedelta:
    if not (match := re.fullmatch(r"(\d{1,6}) ?([smhdw])", str(value))):
        raise ValueError("write a length of time, such as 90s, 15m, 2h or 1d")
    return timedelta(seconds=int(match[1]) * _UNITS[match[2]])


def _lookback(value: Any) -> timedelta | int:
    return int(value) if str(value).isdecimal() else _duration(value)


class Allowance(NamedTuple):
    """How many rows may be rejected: a count, or a percentage of those read."""

    amount: Decimal
    is_share: bool

    def __str__(self) -> str:
        return f"{self.amount}%" if self.is_share else str(self.amount)


def _allowance(value: Any) -> Allowance:
    if not (match := re.fullmatch(r"(\d+)|(\d+(?:\.\d+)?) ?%", str(value))):
        raise ValueError("write a count or a share, such as 0, 25 or 5%")
    return Allowance(Decimal(match[1] or match[2]), is_share=not match[1])


def _moment(value: Any) -> datetime:
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError("write a date, such as 2026-01-31") from None


Duration = Annotated[timedelta, PlainValidator(_duration, str)]


class FileOptions(Section):
    """How to read a file."""

    format: Literal["csv", "tsv", "json", "ndjson", "xml", "xlsx", "parquet"] | None = Field(
        None, description="By default, what the file's extension says."
    )
    delimiter: str | None = Field(None, description="CSV: by default, what the header line uses.")
    encoding: str = Field("utf-8", description="The encoding of a text file, such as cp1252 or utf-16.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark in cells.")
    trim: bool = Field(True, description="Whether to trim the space around a cell.")
    columns: Names | None = Field(None, description="The column names of a file that has no header.")
    root: str | None = Field(None, description="JSON and XML: the JSONPath of the records.")
    sheet: str | None = Field(None, description="xlsx: the name of the sheet.")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f'unknown encoding "{name}". Common ones are utf-8, cp1252 and utf-16') from None
        return codecs.lookup(name).name

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str) -> str:
        delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise ValueError('write one character, such as ";" or "\\t"')
        return delimiter


class Partitions(Section):
    column: str | None = Field(None, description="The integer column whose range is split. Not for files.")
    count: int = Field(ge=1, le=256, description="How many parts are read side by side.")


def _count_shorthand(value: Any) -> Any:
    return value if isinstance(value, dict) else {"count": value}


class SourceSection(FileOptions):
    connection: str | None = Field(None, description="An Airflow connection: a database, or the store of `file`.")
    database: str | None = Field(None, description="A SQLite file.")
    query: str | None = Field(None, min_length=1, description="A SELECT. Params are bound as :name.")
    cursor: str | None = Field(None, description="A time or integer column: read only what changed.")
    lookback: Annotated[timedelta | int, PlainValidator(_lookback, str | int)] | None = Field(
        None, description="How far before the saved cursor to read again: 15m, or 1000 ids, by default."
    )
    file: str | None = Field(None, min_length=1, description="A path, a pattern or an object-store URL.")
    skip_if: str | None = Field(None, description="A JSONata test for rows to leave out on purpose.")
    min_rows: int = Field(0, ge=0, description="Fail a run that reads fewer rows.")
    partitions: Annotated[Partitions, BeforeValidator(_count_shorthand, Partitions | int)] | None = Field(
        None, description="Read, validate and map in several Airflow tasks."
    )

    @model_validator(mode="after")
    def _is_one_source(self) -> Self:
        if (self.file is None) == (self.query is None):
            raise ValueError("give either `file`, or `query` with `connection` or `database`")
        foreign = {"database", "cursor", "lookback"} if self.file else set(FileOptions.model_fields)
        if stray := sorted(foreign & self.model_fields_set):
            raise ValueError(f"`{stray[0]}` does not apply to a {'file' if self.file else 'query'}. Remove it")
        if self.query and (self.connection is None) == (self.database is None):
            raise ValueError("give either `connection` or `database`")
        if self.lookback is not None and not self.cursor:
            raise ValueError("`lookback` needs a `cursor`")
        if self.partitions and bool(self.partitions.column) != bool(self.query):
            raise ValueError("`partitions` takes a `column` and a `count` for a query, and a `count` alone for files")
        return self


class ValidateSection(Section):
    rules: Rules = Field({}, description="Each output field, with where it is read and its rules.")
    others: Literal["drop", "pass"] = Field("drop", description="What becomes of the columns that have no rule.")
    max_rejected: Annotated[Allowance, PlainValidator(_allowance, str | int)] | None = Field(
        None, description="A count or a share, over all steps. 0 fails on any bad row."
    )


class MapSection(Section):
    mapping: Mapping = Field(min_length=1, description="Each output field, and how it is made.")
    transformers: dict[str, Transformer] = Field({}, description="Transformers that the mapping uses by name.")


class LoadSection(Section):
    connection: str | None = Field(None, description="An Airflow connection to SQLite, MySQL or PostgreSQL.")
    database: str | None = Field(None, description="A SQLite file, created if missing.")
    table: str | None = Field(None, min_length=1, description="The table, created if missing.")
    key: Names = Field((), description="The columns that identify a row.")
    stated_mode: Literal["upsert", "append", "replace"] | None = Field(
        None, alias="mode", description="By default upsert, if there is a key."
    )
    keep: Names = Field((), description="Columns that are written on insert and never updated.")
    touch: Names = Field((), description="Columns that are written on insert, and then only when another changes.")
    version: str | None = Field(None, description="A time or number column: an older row never overwrites a newer.")
    by: Names = Field((), description="replace: only the rows that share this run's values of these columns.")
    allow_empty: bool = Field(False, description="replace: allow a run with no good rows to empty the table.")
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

    @model_validator(mode="after")
    def _is_one_target(self) -> Self:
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
        for name, mode in {"keep": "upsert", "version": "upsert", "by": "replace", "allow_empty": "replace"}.items():
            if getattr(self, name) and self.mode != mode:
                raise ValueError(f"`{name}` applies only to `mode: {mode}`")
        if self.touch and (self.mode == "append" or not self.key):
            raise ValueError("`touch` needs a `key` to compare rows by, and does not apply to `mode: append`")
        for name, others in (("keep", ()), ("touch", self.key + self.keep)):
            if self.version in getattr(self, name):
                raise ValueError(f"the `version` column must be updated. Take it out of `{name}`")
            if both := set(others) & set(getattr(self, name)):
                raise ValueError(f'"{min(both)}" is never updated. Take it out of `{name}`')
        return self


class ReportSection(Section):
    to: Names = Field((), description="Who gets a mail when rows were rejected or the run failed.")
    connection: str = Field("smtp_default", description="The Airflow SMTP connection.")
    mask: Names = Field((), description="Fields whose values the mail, the page and the logs hide.")
    keep_days: int = Field(90, ge=1, description="How long reports and rejected rows stay in staging.")

    @field_validator("to")
    @classmethod
    def _are_addresses(cls, addresses: tuple[str, ...]) -> tuple[str, ...]:
        for address in addresses:
            if not re.fullmatch(r"[^\s@,;<>]+@[^\s@,;<>]+", address):
                raise ValueError(
                    f"{address!r} is not one address. Write a list, such as [a@example.com, b@example.com]"
                )
        return addresses


class AirflowSection(Section):
    retries: int = Field(2, ge=0, le=1000, description="How often a task is tried again after a transient fault.")
    retry_delay: Duration = Field(timedelta(minutes=1), description="The wait before a retry.")
    timeout: Duration | None = Field(None, description="The longest that one task may run.")
    tags: Names = Field((), description="The DAG's tags, beside `rowgate`.")
    # A text that overflows its column in Airflow's database would stop every DAG of the file.
    owner: str | None = Field(None, max_length=256)
    pool: str | None = Field(None, max_length=256)
    queue: str | None = Field(None, max_length=256)


class TableSection(Section):
    source: SourceSection = Field(description="The file or the query to read.")
    validation: ValidateSection = Field(default_factory=ValidateSection.model_construct, alias="validate")
    map: MapSection | None = Field(None, description="Reshapes the good rows.")
    load: LoadSection = Field(description="The table to write.")


class PipelineSection(TableSection):
    description: str | None = Field(None, description="Shown in Airflow and in the report.")
    schedule: str | None = Field(None, description="A cron line or a preset. Leave it out for on-demand runs only.")
    timezone: str = Field("UTC", description="The zone of the schedule, and of times that have no offset.")
    start_date: Annotated[datetime, PlainValidator(_moment, str)] | None = Field(
        None, description="When the schedule starts."
    )
    params: dict[str, AnyValue] = Field({}, description="Defaults for the trigger form and --param, bound as :name.")
    airflow: AirflowSection = Field(default_factory=AirflowSection.model_construct)
    report: ReportSection = Field(default_factory=ReportSection.model_construct)

    @property
    def tables(self) -> list[TableSection]:
        return [self]

    @property
    def parts(self) -> int:
        """How many tasks read the source side by side."""
        return self.source.partitions.count if self.source.partitions else 1

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f'unknown time zone "{name}". Write a name such as UTC or Europe/London') from None
        return name

    @field_validator("params")
    @classmethod
    def _are_bindable(cls, params: dict[str, Any]) -> dict[str, Any]:
        for name, value in params.items():
            if name in ("from", "to", "full", "again", "file", "window_start", "window_end"):
                raise ValueError(f'rowgate itself uses the name "{name}". Choose another')
            if isinstance(value, dict | list):
                raise ValueError(f'"{name}" takes one text, number or boolean')
        return params
