"""The top level of a pipeline's config.yaml."""

from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from rowgate.config.load import LoadSection
from rowgate.config.lookups import LookupSection
from rowgate.config.operating import AirflowSection, ReportSection
from rowgate.config.section import AnyValue, Names, Section
from rowgate.config.source import Partitions, SourceSection
from rowgate.config.steps import MapSection, ValidateSection


def _moment(value: Any) -> datetime:
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError("write a date, such as 2026-01-31") from None


_RESERVED_PARAMS = ("from", "to", "full", "again", "file", "rejects", "allow_deletes", "window_start", "window_end")


class TableSection(Section):
    source: SourceSection = Field(default_factory=SourceSection.model_construct, description="What to read.")
    validation: ValidateSection = Field(default_factory=ValidateSection.model_construct, alias="validate")
    map: MapSection | None = Field(None, description="Reshapes the good rows.")
    load: LoadSection = Field(default_factory=LoadSection.model_construct, description="The table to write.")


class _WithEntries(Section):
    """A base, so that `tables` is known when the sections that are its defaults are checked."""

    entries: dict[str, Annotated[TableSection, BeforeValidator(lambda value: value or {}, TableSection | None)]] = (
        Field({}, alias="tables", description="The same sections, each for one table.")
    )


class PipelineSection(TableSection, _WithEntries):
    model_config = ConfigDict(json_schema_extra={"anyOf": [{"required": ["source", "load"]}, {"required": ["tables"]}]})

    source: SourceSection = Field(description="The file, the query or the tables to read.")
    load: LoadSection = Field(description="The table to write.")
    description: str | None = Field(None, description="Shown in Airflow and in the report.")
    schedule: str | None = Field(None, description="A cron line or a preset. Leave it out for on-demand runs only.")
    after: Names = Field((), description="Run when these pipelines have all loaded.")
    timezone: str = Field("UTC", description="The zone of the schedule, and of times that have no offset.")
    start_date: Annotated[datetime, PlainValidator(_moment, str)] | None = Field(
        None, description="When the schedule starts."
    )
    params: dict[str, AnyValue] = Field({}, description="Defaults for the trigger form and --param, bound as :name.")
    lookups: dict[str, LookupSection] = Field({}, description="Tables of keys, for `exists` and `lookup`.")
    airflow: AirflowSection = Field(default_factory=AirflowSection.model_construct)
    report: ReportSection = Field(default_factory=ReportSection.model_construct)

    @property
    def has_many_tables(self) -> bool:
        return bool(self.entries or self.source.tables)

    @property
    def partitions(self) -> Partitions | None:
        """Those with the greatest count, which is how many tasks read the source side by side."""
        stated = (one.source.partitions for one in (self, *self.entries.values()))
        return max(filter(None, stated), key=lambda one: one.count, default=None)

    @property
    def parts(self) -> int:
        return self.partitions.count if self.partitions else 1

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @model_validator(mode="before")
    @classmethod
    def _entries_need_no_defaults(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("tables"):
            return data | {key: {} for key in ("source", "load") if data.get(key) is None}
        return data

    @field_validator("source")
    @classmethod
    def _is_whole_source(cls, source: SourceSection, info: ValidationInfo) -> SourceSection:
        if source.tables and (source.file or source.query or not (source.connection or source.database)):
            raise ValueError("`tables` takes a `connection` or a `database`, and no `file` or `query`")
        return source.checked() if info.data.get("entries") == {} and not source.tables else source

    @field_validator("load")
    @classmethod
    def _is_whole_load(cls, load: LoadSection, info: ValidationInfo) -> LoadSection:
        source = info.data.get("source")
        if source and source.tables and (load.table or load.query):
            raise ValueError("each of source.tables has a `table` of its own. Rename one under `tables`")
        is_for_one = info.data.get("entries") == {} and (not source.tables if source else load.table or load.query)
        return load.checked() if is_for_one else load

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
            if name in _RESERVED_PARAMS:
                raise ValueError(f'rowgate itself uses the name "{name}". Choose another')
            if isinstance(value, dict | list):
                raise ValueError(f'"{name}" takes one text, number or boolean')
        return params
