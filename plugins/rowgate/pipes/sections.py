"""The section of a config file that `--config` picks, in aux4's shape or in a pipeline's."""

from __future__ import annotations

from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import Field

from rowgate.config import Config, Document, Place
from rowgate.config.document import read_text
from rowgate.config.language import Rules, Transformer
from rowgate.config.pipeline import PipelineSection
from rowgate.config.section import Section, build
from rowgate.errors import Problems, suggest

if TYPE_CHECKING:
    from rowgate.mapping import Clock
    from rowgate.mapping.context import Given
    from rowgate.pipes.adapter import Adapter
    from rowgate.rules import Validator


class DatabaseSection(Section):
    connection: str | None = None
    host: str | None = None
    port: int | None = None
    user: str | None = None
    password: str | None = None
    database: str | None = None
    query: str | None = None
    file: str | None = None


class Settings:
    def __init__(self, file: str, keys: str | None) -> None:
        self._path, self._text = Path(file), read_text(Path(file), file)
        document = Document.parse(self._text, file)
        top = document.data if isinstance(document.data, dict) else {}
        self._is_pipeline = {"source", "load"} <= top.keys()
        names = keys.split(".") if keys else []
        names = ["config", *names] if "config" in top and names[:1] != ["config"] else names
        self._data, self._place = _follow(top, document.place, names, "--config")

    def validator(self, key: str | None) -> Validator:
        """With no key, the rule set is the section's `rules`, or else the section itself.

        In a pipeline's config the values take their rules' types, which its mapping counts on.
        """
        from rowgate.mapping.transformers import Transformers
        from rowgate.rules import Validator

        names = key.split(".") if key else ["rules"] if "rules" in self._data else []
        rules, place = _follow(self._data, self._place, names, "--rules")
        if not place.keys:
            raise place.error("say where the rule set is, with --config and --rules.")
        name, above = str(place.keys[-1]), Place(place.file, place.lines, place.keys[:-1])

        class RuleSet(Section):
            rules: Rules = Field(alias=name, min_length=1)  # type: ignore[literal-required]
            others: Literal["drop", "pass"] = "drop"
            transformers: dict[str, Transformer] = Field({})

        beside = {key: self._data.get(key) for key in ("others", "transformers") if names == ["rules"]}
        section, clock, problems = build(RuleSet, beside | {name: rules}, above), self._clock(), Problems()
        of_mapping = self._pipeline.map.transformers if self._pipeline and self._pipeline.map else {}
        transformers = Transformers(clock.zone).add(of_mapping | section.transformers, above / "transformers", problems)
        problems.raise_any()
        return Validator(
            section.rules,
            place,
            clock,
            others=section.others,
            convert=self._is_pipeline,
            given=self._given(),
            transformers=transformers,
        )

    def adapter(self, **flags: str | None) -> Adapter:
        from rowgate.pipes.adapter import Adapter, AdapterSection

        if "mapping" not in self._data:
            sections = [name for name, value in self._data.items() if isinstance(value, dict) and "mapping" in value]
            advice = f"Give --config. {suggest('', sections)}" if sections else "Add it, or check --config."
            raise self._place.error(f"there is no `mapping` here. {advice}")
        return Adapter(
            build(AdapterSection, self._overridden(flags), self._place), self._place, self._clock(), self._given()
        )

    def database(self) -> dict[str, Any]:
        return build(DatabaseSection, self._data, self._place).model_dump()

    def _overridden(self, flags: dict[str, str | None]) -> dict[str, Any]:
        return self._data | {name: value for name, value in flags.items() if value is not None}

    def _clock(self) -> Clock:
        from rowgate.mapping import Clock

        return Clock(datetime.now(UTC), self._pipeline.zone if self._pipeline else ZoneInfo("UTC"))

    def _given(self) -> Given:
        from rowgate.mapping.context import Given

        return Given(self._pipeline.params if self._pipeline else {})

    @cached_property
    def _pipeline(self) -> PipelineSection | None:
        return Config.parse(self._path, self._text).pipeline if self._is_pipeline else None


def _follow(data: dict[str, Any], place: Place, names: list[str], flag: str) -> tuple[dict[str, Any], Place]:
    for name in names:
        if name not in data:
            raise place.error(f'{flag}: there is no section "{name}". {suggest(name, data)}')
        data, place = data[name], place / name
        if not isinstance(data, dict):
            raise place.error(f'{flag}: "{name}" must hold keys with values. Check the indentation below it.')
    return data, place
