"""A rule set as written, compiled to fields and their constraints."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from rowgate.config import Place
from rowgate.config.language import RuleField, Rules
from rowgate.data.numbers import NumberReader
from rowgate.errors import Problems, suggest
from rowgate.mapping import Clock, Expression, Path, Use
from rowgate.mapping.context import with_members
from rowgate.mapping.recipe import Recipe, path_recipe, recipe
from rowgate.rules.arguments import Argument, Check, Context
from rowgate.rules.catalogue import CHECK, RULES, SHAPES, Rule
from rowgate.rules.subject import CONVERTING, FieldReader, Reference

_ONE_RULE = r"\s*regex:/(?:\\.|\[(?:\\.|[^\]\\])*\]|[^/\\\[])*/[a-z]*\s*(?=\||$)|[^|]+"


class Constraint(NamedTuple):
    """A rule, as one field uses it."""

    name: str
    rule: Rule
    argument: Any
    message: str  # only :attribute is left to fill
    special_message: str


@dataclass(frozen=True)
class Field:
    name: str
    label: str  # its name in full, such as `contacts.*.email`
    path: Path
    reader: FieldReader
    constraints: list[Constraint]
    origins: list[Use]  # where its value comes from
    uses: list[Use]  # those, and what its rules read besides
    is_list: bool
    nested: dict[str, Field] | None
    groups: bool  # its path is `$`: it gathers fields of the record itself into an object
    has_one_message: bool
    own_recipe: Recipe

    def recipe(self) -> Recipe:
        return self.own_recipe | recipe(mapping={name: field.recipe() for name, field in (self.nested or {}).items()})

    def unchecked(self) -> Field:
        """With only the rules without which it has no value."""
        constraints = [one for one in self.constraints if one.name in (*CONVERTING, "required", "type")]
        nested = self.nested and {name: field.unchecked() for name, field in self.nested.items()}
        return replace(self, constraints=constraints, nested=nested)

    @property
    def is_row_by_row(self) -> bool:
        arguments = (c.argument.expression if c.rule is CHECK else c.argument for c in self.constraints)
        return any(getattr(part, "row_by_row", False) for part in (self.path, *arguments))


class _Level(NamedTuple):
    """The names in one mapping, and the start that they have in full, such as `contacts.*.`."""

    prefix: str
    names: frozenset[str]


def compile_fields(
    rules: Rules, place: Place, clock: Clock, outer: tuple[_Level, ...] = (), prefix: str = ""
) -> dict[str, Field]:
    """Raises one ConfigError with every problem."""
    levels = (_Level(prefix, frozenset(rules)), *outer)
    problems, fields = Problems(), {}
    for name, written in rules.items():
        with problems.caught():
            fields[name] = _FieldCompiler(name, written, place / name, clock, levels).field()
    problems.raise_any()
    return fields


def every_field(fields: dict[str, Field]) -> Iterator[Field]:
    for field in fields.values():
        yield field
        yield from every_field(field.nested or {})


def takes_any_shape(fields: dict[str, Field]) -> bool:
    """Whether a nested mapping reads its value whole or by position, so that it need not be an object."""
    return any(use.name is None for field in fields.values() for use in field.origins)


class _FieldCompiler:
    def __init__(self, name: str, written: RuleField, place: Place, clock: Clock, levels: tuple[_Level, ...]) -> None:
        self._name, self._written, self._place, self._clock, self._levels = name, written, place, clock, levels
        self._label = levels[0].prefix + name
        self._problems = Problems()
        self._other_uses: list[Use] = []
        texts = re.findall(_ONE_RULE, written.rule) if isinstance(written.rule, str) else written.rule
        parts = (text.partition(":") for text in texts if text.strip())
        self._rules = [(rule.strip(), argument.strip()) for rule, _, argument in parts]
        self._names = [rule for rule, _ in self._rules]

    def field(self) -> Field:
        written, place = self._written, self._place
        is_list = written.type == "array" or "array" in self._names
        path, nested = Path.of_field(self._name, place), None
        with self._problems.caught():
            path = path if written.path is None else Path(written.path, place / "path")
        if written.mapping is not None:
            with self._problems.caught():
                prefix = f"{self._label}.{'*.' if is_list else ''}"
                nested = compile_fields(written.mapping, place / "mapping", self._clock, self._levels, prefix)
        constraints = self._constraints(nested, is_list)
        self._problems.raise_any()

        groups = nested is not None and not is_list and (written.path or "").strip() == "$"
        inner_origins = [use for field in (nested or {}).values() for use in field.origins]
        inner_uses = [use for field in (nested or {}).values() for use in field.uses]
        origins = inner_origins if groups else with_members(path.uses, inner_origins)
        uses = (inner_uses if groups else with_members(path.uses, inner_uses)) + self._other_uses
        if "sometimes" in self._names:
            origins, uses = ([use._replace(optional=True) for use in some] for some in (origins, uses))
        date_format = next((c.argument for c in constraints if c.name == "date_format"), None)
        reader = FieldReader(NumberReader(self._label), self._names, date_format)
        has_one_message = isinstance(written.message, str)
        made = recipe(
            path=(self._name,) if written.path is None else path_recipe(written.path),
            rules=sorted(rule for rule in self._rules if rule[0] in CONVERTING),
            is_list=is_list or None,
        )
        return Field(
            self._name,
            self._label,
            path,
            reader,
            constraints,
            origins,
            uses,
            is_list,
            nested,
            groups,
            has_one_message,
            made,
        )

    def _constraints(self, nested: dict[str, Field] | None, is_list: bool) -> list[Constraint]:
        written, constraints = self._written, []
        for name, text in self._rules:
            with self._problems.caught():
                constraints.append(self._rule(name, text))
        implied = "object" if nested is not None and not is_list and not takes_any_shape(nested) else None
        if shape := written.type or implied:
            constraints.append(self._constraint("type", SHAPES[shape], Argument()))
        if written.check is not None:
            with self._problems.caught():
                constraints.append(self._constraint("check", CHECK, Argument(self._check(written.check))))
        known = [*self._names, *["type"] * bool(shape), *["check"] * (written.check is not None)]
        for key in written.message if isinstance(written.message, dict) else ():
            if key not in known:
                problem = f'{self._label}: message: "{key}" is not one of its rules. {suggest(key, known)}'
                self._problems.add((self._place / "message" / key).error(problem))
        return constraints

    def _rule(self, name: str, text: str) -> Constraint:
        place = self._place / "rule"
        if name not in RULES:
            raise place.error(f'{self._label}: unknown rule "{name}". {suggest(name, RULES)}')
        rule, example = RULES[name], RULES[name].form.example
        try:
            if bool(text) != bool(example):
                raise ValueError("it needs an argument" if example else "it takes no argument")
            argument = rule.form.read(text, Context(self._name, place, self._clock.zone, partial(self._other, place)))
        except ValueError as error:
            usage = f"{name}:{example}" if example else name
            raise place.error(f"{self._label}: {name}: {error}. For example: {usage}") from None
        return self._constraint(name, rule, Argument(argument.value, {name: text} | argument.words))

    def _constraint(self, name: str, rule: Rule, argument: Argument) -> Constraint:
        messages = self._written.message
        own = messages.get(name) if isinstance(messages, dict) else messages

        def fill(template: str) -> str:
            return re.sub(r":(\w+)", lambda match: argument.words.get(match[1], match[0]), own or template)

        return Constraint(name, rule, argument.value, fill(rule.message), fill(rule.special_message or rule.message))

    def _check(self, text: str) -> Check:
        expression = Expression(text, self._place / "check", self._clock)
        references = {}
        for use in expression.uses:
            reference = self._ruled_field(use.name) if use.name is not None else None
            if reference is None:
                self._other_uses.append(use)
            if use.name is not None:
                references[use.name] = reference or Reference(0, use.name)
        return Check(expression, references)

    def _other(self, place: Place, name: str) -> Reference:
        """A field of the rule set, from the nearest mapping outwards, or else a field of the record."""
        if not name:
            raise ValueError("a field's name is missing")
        reference = self._ruled_field(name) or self._member(name)
        if reference == Reference(0, self._name):
            raise ValueError("it must name another field")
        if "*" in (reference.name, *reference.members):
            raise ValueError(f'"{name}" names many values. A * may only stand for the list that holds this field')
        if reference.name not in self._levels[reference.up].names:
            self._other_uses.append(Use(reference.name, place, members=reference.members))
        return reference

    def _ruled_field(self, name: str) -> Reference | None:
        return next((Reference(up, name) for up, level in enumerate(self._levels) if name in level.names), None)

    def _member(self, name: str) -> Reference:
        up = next(up for up, level in enumerate(self._levels) if name.startswith(level.prefix))
        first, *members = name.removeprefix(self._levels[up].prefix).split(".")
        start = Reference(up, first) if self._levels[up].prefix else self._ruled_field(first) or Reference(0, first)
        return start._replace(members=tuple(members))
