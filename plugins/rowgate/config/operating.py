"""The `report` and `airflow` sections."""

import re
from datetime import timedelta

from pydantic import Field, field_validator

from rowgate.config.amounts import Duration
from rowgate.config.section import Names, Section


class ReportSection(Section):
    to: Names = Field((), description="Who gets a mail when rows were rejected or the run failed.")
    connection: str = Field("smtp_default", description="The Airflow SMTP connection.")
    notify: Names = Field((), description="Apprise connections that are told when a mail is due, with no row's values.")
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
