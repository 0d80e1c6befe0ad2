"""What is left of a faulty config once its known faults are taken out, so that the compiler can find the others.

A faulty part gives way to a stand-in that keeps its name, so that one mistake is not reported again downstream.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rowgate.config import Config, Document
from rowgate.config.document import Keys
from rowgate.config.language import MapField, RuleField
from rowgate.config.pipeline import PipelineSection
from rowgate.config.section import explain, keys_beside
from rowgate.errors import ConfigError, nearest
from rowgate.mapping import Clock, Mapper
from rowgate.rules import Validator

_ANY_FIELD = {"default": ""}
_ANY_SOURCE = {"file": "any.csv"}
_ANY_LOAD = {"database": "any.db", "query": "REPLACE INTO anything VALUES (1)"}
_STAND_INS: dict[Keys, Any] = {
    ("validate", "rules", "*"): {},
    ("validate", "others"): "pass",
    ("validate", "max_rejected"): None,
    ("map", "mapping", "*"): _ANY_FIELD,
    ("map", "transformers", "*"): {"type": "default"},
    ("validate", "transformers", "*"): {"type": "default"},
    ("lookups", "*"): {"query": "SELECT 1", "key": "any"},
    ("source",): _ANY_SOURCE,
    ("load",): _ANY_LOAD,
    ("start_date",): "2000-01-01",
}
_DEPENDANTS = {"map": {"load": _ANY_LOAD}, "params": {"source": _ANY_SOURCE, "load": _ANY_LOAD}}
_ROUNDS = 8  # a section's own checks run only once its keys are sound, so faults come to light in layers


def well_shaped(path: Path, document: Document, note: Callable[[ConfigError], None]) -> Config | None:
    """`note` is told of each fault of shape, those below a misspelt key too."""
    data, lines = document.data, dict(document.place.lines)
    for _ in range(_ROUNDS):
        place = replace(document.place, lines=lines)
        try:
            return Config(path, "", (), PipelineSection.model_validate(data), place)
        except ValidationError as error:
            faults = error.errors()
        unknown = [fault["loc"] for fault in faults if fault["type"] == "extra_forbidden"]
        for fault in faults:  # beside a misspelt key, the others may only be its echo
            if fault["type"] == "extra_forbidden" or not unknown:
                note(explain(fault, PipelineSection, place))
        for keys in unknown:
            data = _respelt(data, keys, lines)
        for fault in () if unknown else faults:
            data = _stood_in(data, fault["loc"])
    return None


def well_formed(config: Config) -> Config:
    """With a stand-in for each field of the rules and of the mapping that does not compile."""
    pipeline, place = config.pipeline, config.place
    clock, mapped = Clock(datetime.now(UTC), pipeline.zone), pipeline.map
    rules = {
        name: field if _compiles(Validator, {name: field}, place, clock) else RuleField.model_validate({})
        for name, field in pipeline.validation.rules.items()
    }
    if mapped:
        sound = {n: one for n, one in mapped.transformers.items() if _compiles(Mapper, {}, {n: one}, place, clock)}
        stand_in = MapField.model_validate(_ANY_FIELD)
        mapping = {
            name: field if _compiles(Mapper, {name: field}, sound, place, clock) else stand_in
            for name, field in mapped.mapping.items()
        }
        mapped = mapped.model_copy(update={"mapping": mapping, "transformers": sound})
    changes = {"validation": pipeline.validation.model_copy(update={"rules": rules}), "map": mapped}
    return replace(config, pipeline=pipeline.model_copy(update=changes))


def _compiles(compiler: Callable[..., object], *arguments: object) -> bool:
    try:
        compiler(*arguments)
    except ConfigError:
        return False
    return True


def _respelt(data: Any, keys: Keys, lines: dict[Keys, int]) -> Any:
    """Under the key that was probably meant, or else without it."""
    meant = nearest(str(keys[-1]), keys_beside(PipelineSection, keys))

    def respell(section: dict[Any, Any]) -> dict[Any, Any]:
        others = {name: value for name, value in section.items() if name != keys[-1]}
        if meant is None or meant in section:
            return others
        below = {old[len(keys) :]: line for old, line in lines.items() if old[: len(keys)] == keys}
        lines.update({(*keys[:-1], meant, *rest): line for rest, line in below.items()})
        return others | {meant: section[keys[-1]]}

    return _changed(data, keys[:-1], respell)


def _stood_in(data: Any, keys: Keys) -> Any:
    if not keys:
        return {"source": _ANY_SOURCE, "load": _ANY_LOAD}
    for pattern, stand_in in _STAND_INS.items():
        if len(keys) >= len(pattern) and all(part in ("*", key) for part, key in zip(pattern, keys, strict=False)):
            return _changed(data, keys[: len(pattern)], lambda _: stand_in)  # noqa: B023 - called at once
    return data | {keys[0]: None} | _DEPENDANTS.get(str(keys[0]), {})


def _changed(data: Any, keys: Keys, change: Callable[[Any], Any]) -> Any:
    """A copy, as aliases may share a node. What an earlier repair has removed stays so."""
    if not keys:
        return change(data)
    return data | {keys[0]: _changed(data.get(keys[0]), keys[1:], change)} if isinstance(data, dict) else data
