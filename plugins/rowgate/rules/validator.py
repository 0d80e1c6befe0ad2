"""One rule set, for one run."""

from __future__ import annotations

from typing import Literal

from rowgate.config import Place
from rowgate.config.language import Rules
from rowgate.data import Failures, Reading, Rows
from rowgate.mapping import Clock
from rowgate.rules.fields import compile_fields, every_field
from rowgate.rules.scope import Scope
from rowgate.rules.unique import Seen


class Validator:
    """Making one checks the whole rule set, and computes nothing: it is safe while Airflow parses a DAG.

    With `convert`, values take the types that their rules give them. Without, they pass on as they came.
    """

    def __init__(
        self,
        rules: Rules,
        place: Place,
        clock: Clock,
        *,
        others: Literal["drop", "pass"] = "drop",
        convert: bool = True,
    ) -> None:
        self._fields = compile_fields(rules, place, clock)
        self._passes_others, self._convert = others == "pass", convert
        self.uses = [use for field in self._fields.values() for use in field.uses]
        self.origins = {name: field.origins for name, field in self._fields.items()}
        self._ruled = {*self._fields, *(use.name for uses in self.origins.values() for use in uses)}

        fields = list(every_field(self._fields))
        self.row_by_row = [field.label for field in fields if field.is_row_by_row]
        self._seen = [c.argument for field in fields for c in field.constraints if isinstance(c.argument, Seen)]

    @property
    def needs_whole_run(self) -> bool:
        """Whether a row's outcome depends on the rows before it, so that one instance must see them all, in order."""
        return bool(self._seen)

    def __call__(self, rows: Rows, reading: Reading) -> tuple[Rows, Failures]:
        """The renamed rows, one for each that came in, and the reasons to reject some of them."""
        scope, failures = Scope(self._fields, rows, reading), Failures()
        scope.judge(failures)
        table = scope.table(convert=self._convert)
        if self._passes_others:
            others = (name for name in rows.columns if name not in self._ruled)
            table = table.with_columns(rows.select(others).columns)
        return table, failures

    def close(self) -> None:
        for seen in self._seen:
            seen.close()
