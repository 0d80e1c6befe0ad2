"""A rule set as written, compiled to fields and their constraints."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from rowgate.config import Place
from rowgate.config.language import RuleField, Rules
from rowgate.data.numbers import NumberReader
from rowgate.errors import Problems, suggest
from rowgate.mapping import Path, Use
from rowgate.mapping.context import with_members
from rowgate.mapping.recipe import Recipe, path_names, path_recipe, path_uses, recipe
from rowgate.mapping.tools import Tools
from rowgate.mapping.transformers import Hash, Transform
from rowgate.rules.arguments import Argument, Check, Context
from rowgate.rules.catalogue import ANY_SHAPE, CHECK, MEASURES, RULES, SHAPES, Rule
from rowgate.rules.subject import CONVERTING, FieldReader, Reference

_ONE_RULE = r"\s*regex:/(?:\\.|\[(?:\\.|[^\]\\])*\]|[^/\\\[])*/[a-z]*\s*(?=\||$)|[^|]+"


class Constraint(NamedTuple):
    """A rule, as one field uses it."""

    name: str
    rule: Rule
    argument: Any
    message: str  # only :attribute is left to fill
    special_message: str
    list_message: str = ""  # for a value that is a list, where the usual one would be untrue
    warns: bool = False


class Cleaning(NamedTuple):
    """What is done to a value before its rules."""

    wants_plain_value: bool
    nulls: tuple[str, ...]
    transforms: list[Transform]


@dataclass(frozen=True)
class Field:
    name: str
    label: str  # its name in full, such as `contacts.*.email`
    column: str  # the same by the source's names, such as `contacts.*.mail`
    path: Path
    cleaning: Cleaning
    reader: FieldReader
    warning_reader: FieldReader  # a type's rule under `warn` bears on the other warnings, and converts nothing
    constraints: list[Constraint]
    origins: list[Use]  # where its value comes from
    uses: list[Use]  # those, and what its rules read besides
    is_list: bool
    reads_json: bool  # it must be a list or an object, which SQLite and CSV can hold only as text
    nested: dict[str, Field] | None
    groups: bool  # its path is `$`: it gathers fields of the record itself into an object
    has_one_message: bool
    own_recipe: Callable[[], Recipe]  # which may read the key of a hash

    def recipe(self) -> Recipe:
        return self.own_recipe() | recipe(mapping={name: one.recipe() for name, one in (self.nested or {}).items()})

    @property
    def is_hashed(self) -> bool:
        is_own = any(isinstance(transform, Hash) for transform in self.cleaning.transforms)
        return is_own or any(field.is_hashed for field in (self.nested or {}).values())

    def unchecked(self) -> Field:
        """With only the rules without which it has no value."""
        constraints = [
            one for one in self.constraints if one.name in (*CONVERTING, "required", "type") and not one.warns
        ]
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
    source_prefix: str


def compile_fields(
    rules: Rules,
    place: Place,
    tools: Tools,
    in_pipeline: bool,
    outer: tuple[_Level, ...] = (),
    prefix: str = "",
    source_prefix: str = "",
) -> dict[str, Field]:
    """Raises one ConfigError with every problem."""
    levels = (_Level(prefix, frozenset(rules), source_prefix), *outer)
    problems, fields = Problems(), {}
    for name, written in rules.items():
        with problems.caught():
            fields[name] = _FieldCompiler(name, written, place / name, tools, in_pipeline, levels).field()
    problems.raise_any()
    return fields


def every_field(fields: dict[str, Field]) -> Iterator[Field]:
    for field in fields.values():
        yield field
        yield from every_field(field.nested or {})


def takes_any_shape(fields: dict[str, Field]) -> bool:
    """Whether a nested mapping reads its value whole or by position, so that it need not be an object."""
    return any(use.name is None for field in fields.values() for use in field.origins)


def _split(rules: str | tuple[str, ...]) -> list[tuple[str, str]]:
    """Each rule's name and argument."""
    texts = re.findall(_ONE_RULE, rules) if isinstance(rules, str) else rules
    parts = (text.partition(":") for text in texts if text.strip())
    return [(rule.strip(), argument.strip()) for rule, _, argument in parts]


class _FieldCompiler:
    def __init__(
        self, name: str, written: RuleField, place: Place, tools: Tools, in_pipeline: bool, levels: tuple[_Level, ...]
    ) -> None:
        self._name, self._written, self._place, self._tools, self._levels = name, written, place, tools, levels
        self._in_pipeline = in_pipeline
        self._label = levels[0].prefix + name
        self._problems = Problems()
        self._other_uses: list[Use] = []
        self._rules, self._warnings = _split(written.rule), _split(written.warn)
        self._names = [rule for rule, _ in self._rules]

    def field(self) -> Field:
        written, place = self._written, self._place
        is_list = written.type == "array" or "array" in self._names
        groups = written.mapping is not None and not is_list and (written.path or "").strip() == "$"
        names = (self._name,) if written.path is None else path_names(written.path)
        column = self._levels[0].source_prefix + (".".join(names) or self._name)
        path, nested, transforms = Path.of_field(self._name, place), None, []
        with self._problems.caught():
            path = path if written.path is None else Path(written.path, place / "path")
        with self._problems.caught():
            transforms = self._transforms()
        if written.mapping is not None:
            with self._problems.caught():
                step = ".*." if is_list else "."
                prefixes = self._label + step, self._levels[0].source_prefix if groups else column + step
                nested = compile_fields(
                    written.mapping, place / "mapping", self._tools, self._in_pipeline, self._levels, *prefixes
                )
        constraints = self._constraints(nested, is_list)
        self._problems.raise_any()

        origins, uses = self._uses(path, nested or {}, groups)
        has_plain_rule = any(constraint.name not in ANY_SHAPE for constraint in constraints)
        is_plain = nested is None and written.type != "object" and bool(has_plain_rule or transforms or written.nulls)
        reader = self._reader([one for one in constraints if not one.warns])
        warns_of_type = any(one.warns and one.name in CONVERTING for one in constraints)
        return Field(
            name=self._name,
            label=self._label,
            column=column,
            path=path,
            cleaning=Cleaning(is_plain, written.nulls, transforms),
            reader=reader,
            warning_reader=self._reader(constraints) if warns_of_type else reader,
            constraints=constraints,
            origins=origins,
            uses=uses,
            is_list=is_list,
            reads_json=self._in_pipeline and any(one.name in ("type", "array") for one in constraints),
            nested=nested,
            groups=groups,
            has_one_message=isinstance(written.message, str),
            own_recipe=partial(self._recipe, is_list),
        )

    def _transforms(self) -> list[Transform]:
        written, place = self._written, self._place / "transformer"
        if written.transformer is not None and written.mapping is not None:
            raise place.error(f"{self._label}: put `transformer` on the fields of its `mapping`.")
        return [] if written.transformer is None else self._tools.transformers.chain(written.transformer, place)

    def _uses(self, path: Path, nested: dict[str, Field], groups: bool) -> tuple[list[Use], list[Use]]:
        """Where its value comes from, and all that it reads."""
        text = self._written.path
        own = [use._replace(trails=((),)) for use in path.uses] if text is None else path_uses(path, text)
        inner_origins = [use for field in nested.values() for use in field.origins]
        inner_uses = [use for field in nested.values() for use in field.uses]
        origins = inner_origins if groups else with_members(own, inner_origins)
        uses = (inner_uses if groups else with_members(own, inner_uses)) + self._other_uses
        if "sometimes" in self._names:
            origins, uses = ([use._replace(optional=True) for use in some] for some in (origins, uses))
        return origins, uses

    def _reader(self, constraints: list[Constraint]) -> FieldReader:
        arguments = {constraint.name: constraint.argument for constraint in reversed(constraints)}
        return FieldReader(NumberReader(self._label), arguments, self._in_pipeline)

    def _recipe(self, is_list: bool) -> Recipe:
        written = self._written
        return recipe(
            path=(self._name,) if written.path is None else path_recipe(written.path),
            nulls=sorted(written.nulls),
            transformers=self._tools.transformers.recipe(written.transformer),
            rules=sorted(rule for rule in self._rules if rule[0] in CONVERTING),
            is_list=is_list or None,
        )

    def _constraints(self, nested: dict[str, Field] | None, is_list: bool) -> list[Constraint]:
        written, constraints = self._written, []
        for key, rules in (("rule", self._rules), ("warn", self._warnings)):
            for name, text in rules:
                with self._problems.caught():
                    constraints.append(self._rule(name, text, self._place / key)._replace(warns=key == "warn"))
        if {"money", "percent"} <= {constraint.name for constraint in constraints}:
            self._problems.add(self._place.error(f"{self._label}: it cannot be both `money` and `percent`. Keep one."))
        implied = "object" if nested is not None and not is_list and not takes_any_shape(nested) else None
        if shape := written.type or implied:
            constraints.append(self._constraint("type", SHAPES[shape], Argument()))
        if written.check is not None:
            with self._problems.caught():
                constraints.append(self._constraint("check", CHECK, Argument(self._check(written.check))))
        known = [name for name, _ in (*self._rules, *self._warnings)]
        known += ["type"] * bool(shape) + ["check"] * (written.check is not None)
        for key in written.message if isinstance(written.message, dict) else ():
            if key not in known:
                problem = f'{self._label}: message: "{key}" is not one of its rules. {suggest(key, known)}'
                self._problems.add((self._place / "message" / key).error(problem))
        return constraints

    def _rule(self, name: str, text: str, place: Place) -> Constraint:
        if name not in RULES:
            raise place.error(f'{self._label}: unknown rule "{name}". {suggest(name, RULES)}')
        rule, example, tools = RULES[name], RULES[name].form.example, self._tools
        try:
            if bool(text) != bool(example) and not rule.form.is_optional:
                raise ValueError("it needs an argument" if example else "it takes no argument")
            context = Context(self._name, place, tools.clock.zone, partial(self._other, place), tools.given.lookups)
            argument = rule.form.read(text, context)
        except ValueError as error:
            usage = f"{name}:{example}" if example else name
            advice = "" if str(error).endswith((".", "?")) else f". For example: {usage}"
            raise place.error(f"{self._label}: {name}: {error}{advice}") from None
        if rule.clearer_message and (self._in_pipeline or text):  # validatorjs has no boolean:yes,no
            rule = rule._replace(message=rule.clearer_message)
        return self._constraint(name, rule, Argument(argument.value, {name: text} | argument.words))

    def _constraint(self, name: str, rule: Rule, argument: Argument) -> Constraint:
        messages = self._written.message
        own = messages.get(name) if isinstance(messages, dict) else messages

        def fill(template: str) -> str:
            return re.sub(r":(\w+)", lambda match: argument.words.get(match[1], match[0]), own or template)

        of_list = re.sub("The :attribute( field)?", "The number of elements in :attribute", rule.message)
        list_message = fill(of_list) if self._in_pipeline and name in MEASURES else ""
        special_message = fill(rule.special_message or rule.message)
        return Constraint(name, rule, argument.value, fill(rule.message), special_message, list_message)

    def _check(self, text: str) -> Check:
        expression = self._tools.expression(text, self._place / "check")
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
