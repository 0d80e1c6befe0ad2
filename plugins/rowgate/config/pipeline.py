"""The top level of a pipeline's config.yaml."""

from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import Field, PlainValidator, field_validator

from rowgate.config.load import LoadSection
from rowgate.config.lookups import LookupSection
from rowgate.config.operating import AirflowSection, ReportSection
from rowgate.config.section import AnyValue, Names, Section
from rowgate.config.source import SourceSection
from rowgate.config.steps import MapSection, ValidateSection


def _moment(value: Any) -> datetime:
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError("write a date, such as 2026-01-31") from None


class TableSection(Section):
    source: SourceSection = Field(description="The file or the query to read.")
    validation: ValidateSection = Field(default_factory=ValidateSection.model_construct, alias="validate")
    map: MapSection | None = Field(None, description="Reshapes the good rows.")
    load: LoadSection = Field(description="The table to write.")

    @field_validator("load")
    @classmethod
    def _is_whole(cls, section: LoadSection) -> LoadSection:
        return section.checked()


class PipelineSection(TableSection):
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
