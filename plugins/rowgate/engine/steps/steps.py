"""A table's rules and mapping, compiled for one run."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from rowgate.config import Config, Place
from rowgate.config.pipeline import TableSection
from rowgate.data import Batch, Column, Failures, Rows, Type
from rowgate.engine.steps.lineage import Lineage, Stage
from rowgate.engine.steps.stream import Step, as_step
from rowgate.engine.steps.unmatched_paths import UnmatchedPaths
from rowgate.errors import Problems
from rowgate.lazy import pl
from rowgate.mapping import Clock, Expression, Given, Mapper, Use
from rowgate.mapping.lookup import Lookup
from rowgate.mapping.recipe import copied_field
from rowgate.mapping.transformers import Transformers
from rowgate.rules import Validator


class Steps:
    def __init__(
        self,
        config: Config,
        section: TableSection,
        place: Place,
        clock: Clock,
        params: Mapping[str, Any],
        load: Stage,
        *,
        keeps_order: bool = False,
        lookups: Mapping[str, Lookup] = {},
    ) -> None:
        """`load` says which fields the load reads. `keeps_order` leaves ruled fields in the source's order."""
        source, rules, problems = section.source, section.validation, Problems()
        self._place, given = place, Given(params, lookups)
        transformers = Transformers(clock.zone)
        transformers.add(section.map.transformers if section.map else {}, place, Problems())  # the mapping says those
        transformers.add(rules.transformers, place / "validate" / "transformers", problems)
        self.skip_if: Expression | None = None
        self._validator: Validator | None = None
        self._mapper: Mapper | None = None
        with problems.caught():
            if source.skip_if:
                self.skip_if = Expression(source.skip_if, place / "source" / "skip_if", clock, params)
        with problems.caught():
            if rules.rules:
                self._validator = Validator(
                    rules.rules,
                    place / "validate" / "rules",
                    clock,
                    others=rules.others,
                    keeps_order=keeps_order,
                    in_pipeline=True,
                    given=given,
                    transformers=transformers,
                )
        with problems.caught():
            if section.map:
                self._mapper = Mapper(
                    section.map.mapping,
                    section.map.transformers,
                    place / "map",
                    clock,
                    others=section.map.others,
                    given=given,
                )
        stages = [*self._stages(section), load]
        self.lineage = Lineage(
            self.skip_if.uses if self.skip_if else [],
            stages,
            config.pipeline.report.mask,
            is_alone=not config.pipeline.has_many_tables,
        )
        if (bool(rules.rules), bool(section.map)) == (bool(self._validator), bool(self._mapper)):
            with problems.caught():
                self.lineage.check()
        problems.raise_any()
        self._watches: list[UnmatchedPaths | Lookup] = [*lookups.values()]
        self.validate, self.map = self._step("validate", self._validator), self._step("map", self._mapper)
        self.volatile: set[str] = self._mapper.volatile if self._mapper else set()  # from the clock or uuid()

    @property
    def needs_whole_run(self) -> bool:
        return bool(self._validator and self._validator.needs_whole_run)

    @property
    def row_by_row(self) -> list[str]:
        """The fields that must be worked out one row at a time, which is slow."""
        fields = ["skip_if"] if self.skip_if and self.skip_if.row_by_row else []
        return fields + [name for step in (self._validator, self._mapper) if step for name in step.row_by_row]

    def fields_of(self, batch: Batch, names: Sequence[str]) -> Rows:
        """What these loaded fields would be in each row of an admitted batch, whatever else is wrong with the row.

        A field is null where it cannot itself be worked out. No `unique` value is claimed.
        """
        rows, failures, validator, mapper = batch.rows, Failures(), self._validator, self._mapper
        mapped = mapper.origins if mapper else {}
        inputs = {name: mapped.get(name, [Use(name, self._place)]) for name in names}
        if validator:
            read = {use.name for uses in inputs.values() for use in uses}
            ruled = [name for name in validator.origins if read & {name, None}]
            values, failures = validator.values(ruled, rows, batch.reading)
            rows = validator.with_others(values, rows)
        columns, null = {}, Column.constant(None, len(rows))
        for name, uses in inputs.items():
            column = mapper.field(name, rows, batch.reading) if mapper and name in mapped else rows.field(name)
            columns[name] = column.replace(column.absent | _unreadable(uses, failures, len(rows)), null)
        return Rows(columns, len(rows))

    def keep_lists(self, names: Sequence[str]) -> None:
        """Keep these fields as lists even when they have only one element, since they fill child tables."""
        if self._mapper:
            self._mapper.keep_lists(names)

    def element_types(self, name: str) -> dict[str, Type] | None:
        """The members of a list's objects, where nested rules or a nested mapping state them."""
        ruled = self._validator.members if self._validator else lambda _: None
        members = self._mapper.members(name, ruled) if self._mapper else ruled([name])
        return None if members is None else {member: column.type for member, column in members.columns.items()}

    def fingerprint(self, names: Sequence[str] | None = None) -> str:
        """A digest of how these fields, or all, are made. Checks, messages and the config's layout do not change it."""
        steps = [step for step in (self._validator, self._mapper) if step]
        made = _recipe(steps, None) if names is None else [_recipe(steps, name) for name in names]
        return hashlib.sha256(msgspec.json.encode(made, order="sorted")).hexdigest()[:32]

    def notes(self) -> list[str]:
        """The notes on the rows that the steps have seen so far."""
        return [note for watch in self._watches for note in watch.notes()]

    def new_delivery(self) -> None:
        """Make the rule `unique` forget the values that it has seen."""
        if self._validator:
            self._validator.close()

    def close(self) -> None:
        self.new_delivery()

    def _step(self, name: str, change: Validator | Mapper | None) -> Step:
        if change is None:
            return as_step(name, None)
        self._watches.append(watch := UnmatchedPaths(change.uses))

        def step(batch: Batch) -> Batch:
            watch.look_at(batch.rows)
            return as_step(name, change)(batch)

        return step

    def _stages(self, section: TableSection) -> list[Stage]:
        validator, mapper, stages = self._validator, self._mapper, []
        if validator:
            rules, passes = section.validation.rules, section.validation.others == "pass"
            stages.append(
                Stage(
                    "validate",
                    validator.uses,
                    validator.origins,
                    passes,
                    validator.hashed,
                    rules,
                    validator.replaced,
                    validator.wording(),
                )
            )
        if mapper and section.map:
            fields, passes = section.map.mapping, mapper.passes_others
            stages.append(
                Stage(
                    "map",
                    mapper.uses,
                    mapper.origins,
                    passes,
                    mapper.hashed,
                    fields,
                    mapper.replaced,
                    mapper.wording(validator.columns if validator else {}),
                )
            )
        return stages


def _unreadable(uses: Sequence[Use], failures: Failures, height: int) -> pl.Series:
    """The rows in which a value that these uses read has failed."""
    own = Failures()
    for (field,), found in failures.frame().group_by("field") if failures else ():
        if any(_reads(use, str(field)) for use in uses):
            own.add(found["index"], "", "", "")
    return ~own.passed(height)


def _reads(use: Use, field: str) -> bool:
    if use.name in (None, field):
        return True
    return field.startswith(f"{use.name}.") and (not use.members or field.rpartition(".")[2] in use.members)


def _recipe(steps: Sequence[Validator | Mapper], name: str | None) -> object:
    """Describe how these steps make one field, or the whole record for None. A source column is just its name."""
    if not steps:
        return name
    *earlier, step = steps
    if name is None:
        made = {field: _recipe(steps, field) for field in step.origins}
        if not step.passes_others:
            return [made, False]
        before = _recipe(earlier, None)
        fields, rest = before if isinstance(before, list) else ({}, True)
        kept = {field: how for field, how in fields.items() if field not in step.replaced} | made
        # Among columns that all pass, naming one changes nothing.
        kept = {field: how for field, how in kept.items() if not (rest and how == field)}
        return None if rest and not kept else [kept, rest]
    if name not in step.origins:
        return _recipe(earlier, name)
    own = step.recipe(name)
    if (copied := copied_field(own)) is not None:
        return _recipe(earlier, copied)
    return own | {"inputs": [_recipe(earlier, use.name) for use in step.origins[name]]}
