"""What one run is asked to do, beyond what its config says."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from rowgate.config.document import Unquoted, typed
from rowgate.errors import ConfigError, suggest
from rowgate.staging.summary import Trigger


@dataclass(frozen=True)
class Request:
    run_id: str
    trigger: Trigger = "manual"
    params: Mapping[str, Any] = field(default_factory=dict)
    interval: tuple[datetime, datetime] | None = None  # Airflow's data interval
    start: str | None = None  # `from` and `to`, as they were typed
    end: str | None = None
    full: bool = False
    again: bool = False
    file: str | None = None
    rejects: bool = False  # try the rows in quarantine, and read no source
    allow_deletes: int = 0  # how many rows this run may delete from each table, whatever the guard says

    def __post_init__(self) -> None:
        if type(self.allow_deletes) is not int or self.allow_deletes < 0:
            raise ConfigError("--allow-deletes takes a number of rows, such as 500.")

    def values(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """The pipeline's params with this run's values. A text stays text if the param's default is text."""
        values = dict(defaults)
        for name, value in self.params.items():
            if name not in defaults:
                raise ConfigError(f'unknown param "{name}". {suggest(name, defaults)}')
            if isinstance(value, dict | list):
                raise ConfigError(f'the param "{name}" takes one text, number or boolean.')
            if isinstance(value, str) and not isinstance(defaults[name], str | None):
                value = typed(Unquoted(value))
            value = Decimal(repr(value)) if isinstance(value, float) else value
            # The trigger form sends 1.10 back as 1.1, which must not count as a new value with a cursor of its own.
            is_default = isinstance(value, int | Decimal) and value == defaults[name]
            values[name] = defaults[name] if is_default else value
        return values
