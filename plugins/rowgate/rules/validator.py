"""One rule set, for one run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

from rowgate.config import Place
from rowgate.config.language import Rules
from rowgate.data import Column, Failures, Reading, Rows
from rowgate.mapping import Clock, Given
from rowgate.mapping.recipe import Recipe
from rowgate.mapping.tools import Tools
from rowgate.mapping.transformers import Transformers
from rowgate.rules.arguments import spoken
from rowgate.rules.fields import Field, compile_fields, every_field
from rowgate.rules.scope import Scope
from rowgate.rules.unique import Seen


class Validator:
    """Making one checks the whole rule set, and computes nothing: it is safe while Airflow parses a DAG.

    With `convert`, values take the types that their rules give them. Without, they pass on as they came.
    With `keeps_order`, a ruled field stands where its column did among the others, and not before them.
    `in_pipeline` leaves validatorjs's words and ways where they mislead.
    """

    def __init__(
        self,
        rules: Rules,
        place: Place,
        clock: Clock,
        *,
        others: Literal["drop", "pass"] = "drop",
        convert: bool = True,
        keeps_order: bool = False,
        in_pipeline: bool = False,
        given: Given = Given(),  # noqa: B008 - immutable
        transformers: Transformers | None = None,
    ) -> None:
        tools = Tools(clock, given, transformers or Transformers(clock.zone))
        self._fields = compile_fields(rules, place, tools, in_pipeline)
        self.passes_others, self._convert, self._keeps_order = others == "pass", convert, keeps_order
        self.uses = [use for field in self._fields.values() for use in field.uses]
        self.origins = {name: field.origins for name, field in self._fields.items()}
        self.hashed = [use for field in self._fields.values() if field.is_hashed for use in field.origins]
        self.columns = {name: field.column for name, field in self._fields.items()}
        self.replaced: dict[str, list[str]] = {}  # the input fields that do not pass on, and what takes their place
        for name, uses in self.origins.items():
            for source in filter(None, (name, *(use.name for use in uses))):
                self.replaced.setdefault(source, []).append(name)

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
        return self.with_others(scope.table(convert=self._convert), rows), failures

    def with_others(self, ruled: Rows, rows: Rows) -> Rows:
        if not self.passes_others:
            return ruled
        whole = rows.overlaid(ruled, self.replaced)
        return whole if self._keeps_order else ruled.with_columns(whole.columns)

    def values(self, names: Iterable[str], rows: Rows, reading: Reading) -> tuple[Rows, Failures]:
        """These fields alone, whatever their checks would say, and the failures to read them."""
        scope, failures = Scope({name: self._fields[name].unchecked() for name in names}, rows, reading), Failures()
        scope.judge(failures)
        return scope.table(convert=True), failures

    def members(self, names: Sequence[str]) -> Rows | None:
        """No rows, with the columns of the nested mapping that these names lead to, if there is one."""
        fields: dict[str, Field] | None = self._fields
        for name in names:
            fields = fields[name].nested if fields and name in fields else None
        return None if fields is None else Scope(fields, Column.from_python([]), Reading()).table(convert=True)

    def recipe(self, name: str) -> Recipe:
        return self._fields[name].recipe()

    def wording(self) -> dict[str, str]:
        """The messages of each field that has a new name, and the same by the source's name for it."""
        return {
            message.replace(":attribute", spoken(field.label)): message.replace(":attribute", field.column)
            for field in every_field(self._fields)
            if field.column != field.label
            for one in field.constraints
            for message in (one.message, one.special_message, one.list_message)
            if ":attribute" in message
        }

    def close(self) -> None:
        """`unique` forgets what it has seen. The rule set may be used again."""
        for seen in self._seen:
            seen.close()
