"""A table's rules and mapping, compiled for one run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rowgate.config import Config, Place
from rowgate.config.pipeline import TableSection
from rowgate.engine.chain import as_step
from rowgate.engine.lineage import Lineage, Stage
from rowgate.errors import Problems
from rowgate.mapping import Clock, Expression, Mapper
from rowgate.rules import Validator


class Steps:
    def __init__(
        self, config: Config, section: TableSection, place: Place, clock: Clock, params: Mapping[str, Any], load: Stage
    ) -> None:
        """`load` says which fields the load reads."""
        source, rules, problems = section.source, section.validation, Problems()
        self.skip_if: Expression | None = None
        self._validator: Validator | None = None
        self._mapper: Mapper | None = None
        with problems.caught():
            if source.skip_if:
                self.skip_if = Expression(source.skip_if, place / "source" / "skip_if", clock)
        with problems.caught():
            if rules.rules:
                self._validator = Validator(rules.rules, place / "validate" / "rules", clock, others=rules.others)
        with problems.caught():
            if section.map:
                self._mapper = Mapper(section.map.mapping, section.map.transformers, place / "map", clock)
        stages = [*self._stages(section), load]
        self.lineage = Lineage(self.skip_if.uses if self.skip_if else [], stages, config.pipeline.report.mask)
        if (bool(rules.rules), bool(section.map)) == (bool(self._validator), bool(self._mapper)):
            with problems.caught():
                self.lineage.check()
        problems.raise_any()
        self.validate, self.map = as_step("validate", self._validator), as_step("map", self._mapper)

    @property
    def needs_whole_run(self) -> bool:
        return bool(self._validator and self._validator.needs_whole_run)

    @property
    def row_by_row(self) -> list[str]:
        """The fields that no columnar form serves."""
        fields = ["skip_if"] if self.skip_if and self.skip_if.row_by_row else []
        return fields + [name for step in (self._validator, self._mapper) if step for name in step.row_by_row]

    def close(self) -> None:
        if self._validator:
            self._validator.close()

    def _stages(self, section: TableSection) -> list[Stage]:
        validator, mapper, stages = self._validator, self._mapper, []
        if validator:
            rules, passes = section.validation.rules, section.validation.others == "pass"
            stages.append(Stage("validate", validator.uses, validator.origins, passes, fields=rules))
        if mapper and section.map:
            stages.append(Stage("map", mapper.uses, mapper.origins, False, mapper.hashed, section.map.mapping))
        return stages
