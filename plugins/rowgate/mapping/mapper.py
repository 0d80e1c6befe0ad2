"""A mapping: each field is read, then reshaped, transformed, converted and given its default."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_
from typing import Any, Literal

from rowgate.config import Place
from rowgate.config.language import MapField, Mapping, Transformer
from rowgate.data import MISSING, Column, Failures, Kind, Reading, Rows, types
from rowgate.data.nested import Record, join_lists, parse_structures, positions_in_lists
from rowgate.data.series import join
from rowgate.errors import Problems
from rowgate.lazy import pl
from rowgate.mapping.context import FILE_FIELDS, Clock, Given, Refuse, Use, with_members
from rowgate.mapping.conversions import Conversion, decimal_places, own_fractions
from rowgate.mapping.declared import literal_type, type_with_default
from rowgate.mapping.elements import element_texts
from rowgate.mapping.expression import Expression
from rowgate.mapping.lookup import Lookup, named_lookup
from rowgate.mapping.path import Path
from rowgate.mapping.recipe import Recipe, copied_field, expression_recipe, path_names, path_recipe, path_uses, recipe
from rowgate.mapping.template import Template
from rowgate.mapping.tools import Tools
from rowgate.mapping.transformers import Hash, Transform, Transformers, apply


class Mapper:
    """One instance serves one run. `place` is the section that holds `mapping` and `transformers`."""

    def __init__(
        self,
        mapping: Mapping,
        transformers: dict[str, Transformer],
        place: Place,
        clock: Clock,
        *,
        others: Literal["drop", "pass"] = "drop",
        given: Given = Given(),  # noqa: B008 - immutable
    ) -> None:
        problems = Problems()
        tools = Tools(clock, given, Transformers(clock.zone).add(transformers, place / "transformers", problems))
        with problems.caught():
            self._fields = _Fields(mapping, place / "mapping", tools)
        problems.raise_any()
        self.origins = {field.name: field.uses for field in self._fields.fields}
        self.uses, self.hashed, self.row_by_row = self._fields.uses, self._fields.hashed, self._fields.row_by_row
        self._by_name = {field.name: field for field in self._fields.fields}
        self.volatile = {field.name for field in self._fields.fields if field.volatile}
        self.passes_others = others == "pass" and all(use.name is not None for use in self.hashed)
        self.replaced = self._replaced()

    def __call__(self, rows: Rows, reading: Reading) -> tuple[Rows, Failures]:
        """A row for each of these, and the reasons to reject some."""
        made, failures = self._fields(rows, reading)
        return rows.overlaid(made, self.replaced) if self.passes_others else made, failures

    def has_fallback(self, name: str) -> bool:
        """Whether the config says what a field is when the record has nothing for it."""
        return self._by_name[name].has_fallback()

    def field(self, name: str, rows: Rows, reading: Reading) -> Column:
        """One field alone, which is null where it cannot be made."""
        failures = Failures()
        column = self._by_name[name](rows, reading, failures)
        return column.replace(~failures.passed(len(rows)), Column.constant(None, len(rows)))

    def keep_lists(self, names: Sequence[str]) -> None:
        """A list of plain values would otherwise become one text."""
        for field in self._fields.fields:
            field.joins_lists = field.name not in names

    def members(self, name: str, of_input: Callable[[Sequence[str]], Rows | None]) -> Rows | None:
        """No rows, with the columns of a field's objects, if a nested mapping here or in the input states them."""
        if (field := self._by_name.get(name)) is None:
            return of_input([name])
        return field.members(of_input(field.path_names) if field.path_names else None)

    def recipe(self, name: str) -> Recipe:
        return self._by_name[name].recipe()

    def wording(self, columns: dict[str, str]) -> dict[str, str]:
        """How the messages of each field that is one source value begin, and the same by the source's name for it."""
        paths = {field.name: field.path_names for field in self._fields.fields if field.path_names}
        sources = {name: ".".join((columns.get(first, first), *rest)) for name, (first, *rest) in paths.items()}
        return {f"The {name} ": f"The {source} " for name, source in sources.items() if source != name}

    def _replaced(self) -> dict[str, list[str]]:
        """The input fields that do not pass on, each with the fields that take its place."""
        left_out = [*self.hashed, *(use for use in self.uses if use.name in FILE_FIELDS)]
        replaced: dict[str, list[str]] = {use.name: [] for use in left_out if use.name}
        for field in self._fields.fields:
            # Most databases take `email` and `Email` for one column.
            respelt = [use.name for use in field.uses if use.name and use.name.lower() == field.name.lower()]
            for name in filter(None, (field.name, field.renames, *respelt)):
                replaced.setdefault(name, []).append(field.name)
        return replaced


class _Fields:
    """One level of a mapping."""

    def __init__(self, mapping: Mapping, place: Place, tools: Tools) -> None:
        problems = Problems()
        self.fields: list[_Field] = []
        for name, config in mapping.items():
            with problems.caught():
                self.fields.append(_Field(name, config, place / name, tools))
        problems.raise_any()
        self.uses: list[Use] = [use for field in self.fields for use in field.uses]
        self.hashed: list[Use] = [use for field in self.fields for use in field.hashed]
        self.row_by_row: list[str] = [name for field in self.fields for name in field.row_by_row]

    def __call__(self, record: Record, reading: Reading) -> tuple[Rows, Failures]:
        failures = Failures()
        return Rows({field.name: field(record, reading, failures) for field in self.fields}, len(record)), failures


class _Field:
    def __init__(self, name: str, config: MapField, place: Place, tools: Tools) -> None:
        self.name, self._config, self._transformers = name, config, tools.transformers
        self._source: Path | Expression | Template | None = None
        self._nested: _Fields | None = None
        self._transforms: list[Transform] = []
        self._lookup: tuple[Lookup, str] | None = None
        self._conversion: Conversion | None = None
        self._default: Any = config.default
        self.joins_lists = True
        problems = Problems()
        with problems.caught():
            self._source = _source(config, place, tools)
        with problems.caught():
            if config.mapping:
                self._nested = _Fields(config.mapping, place / "mapping", tools)
        with problems.caught():
            if config.transformer is not None:
                self._transforms = tools.transformers.chain(config.transformer, place / "transformer")
        with problems.caught():
            if config.lookup is not None:
                self._lookup = _lookup_of(config.lookup, name, place / "lookup", tools.given)
        with problems.caught():
            if config.type is not None:
                self._convert_to(config.type, place)
        if config.mapping and (
            self._transforms or config.lookup or config.type not in (None, "object", "array", "string")
        ):
            problems.add(place.error(f"{name}: put `transformer`, `lookup` and `type` on the fields of its `mapping`."))
        problems.raise_any()
        self._describe()

    def _convert_to(self, type: str, place: Place) -> None:
        source = self._source
        computed = isinstance(source, Expression) and source.rounds
        sequence = not isinstance(source, Path | Template) or (isinstance(source, Path) and source.searches)
        self._conversion = Conversion(type, self.name, place / "type", computed=computed, sequence=sequence)
        if self._default is not None:
            self._default = self._conversion.default(self._default, place / "default")

    def _describe(self) -> None:
        source, nested = self._source, self._nested
        self.uses = source.uses if source else []
        if isinstance(source, Path):
            self.uses = path_uses(source, str(self._config.path))
        elif nested:  # what an expression gives need not be what it reads
            self.uses = [use._replace(trails=()) for use in self.uses]
        self.hashed = self.uses if any(isinstance(transform, Hash) for transform in self._transforms) else []
        self.row_by_row = [self.name] if source and source.row_by_row else []
        self.volatile: bool = isinstance(source, Expression) and source.volatile
        self.path_names = path_names(self._config.path) if self._config.path and not self._lookup else ()
        is_path_alone = self._config.model_fields_set == {"path"}
        self.renames = copied_field({"path": path_recipe(str(self._config.path))}) if is_path_alone else None
        if nested:
            self.volatile |= any(field.volatile for field in nested.fields)
            self.hashed = with_members(self.uses, nested.hashed) if source and nested.hashed else nested.hashed
            self.uses = with_members(self.uses, nested.uses) if source else nested.uses
            self.row_by_row += [f"{self.name}.{name}" for name in nested.row_by_row]

    def recipe(self) -> Recipe:
        config = self._config
        return recipe(
            path=config.path and path_recipe(config.path),
            expr=config.expr and expression_recipe(config.expr),
            text=config.text,
            mapping=self._nested and {field.name: field.recipe() for field in self._nested.fields},
            transformers=self._transformers.recipe(config.transformer),
            lookup=self._lookup and [self._lookup[0].section.model_dump(exclude_defaults=True), self._lookup[1]],
            type=config.type and config.type.replace(" ", ""),
            default=None if self._default is None else [self._default],
        )

    def __call__(self, record: Record, reading: Reading, failures: Failures) -> Column:
        def refuse(rows: pl.Series, rule: str, problem: str) -> None:
            failures.add(rows, self.name, rule, f"The {self.name} {problem}")

        if self._source:
            column, errors = self._source.evaluate(record, reading)
            if errors is not None:
                failures.add(errors.is_not_null(), self.name, "expression", errors.drop_nulls())
            if self._nested:
                column = self._reshape(self._nested, column, reading, failures, refuse)
        elif self._nested:
            table, nested_failures = self._nested(record, reading)
            self._lift(nested_failures, failures, pl.int_range(len(record), eager=True))
            column = _unless_empty(table)
        else:
            column = Column.constant(None, len(record), literal_type(self._default))
        found = column = element_texts(column) if reading.xml and self._wants_plain_values else column
        for transform in self._transforms:
            column = apply(transform, column, refuse)
        if self._lookup:
            lookup, name = self._lookup
            column, reading = apply(lambda keys, _: lookup.values(name, keys), column, refuse), lookup.reading
        if self._conversion:
            if self._conversion.gives_numbers and reading.numbers not in ("plain", ".") and not self._lookup:
                column = self._with_own_fractions(column, found, record)
            column = self._conversion(column, reading, refuse)
        elif not self._nested and self.joins_lists:
            column = join_lists(column)
        if self._default is None:
            return column
        declared = column.type if self._conversion else type_with_default(column.type, self._default)
        return column.replace(column.empty, Column.constant(self._default, len(column))).typed(declared)

    def has_fallback(self) -> bool:
        return self._default is not None or (isinstance(self._source, Expression) and self._source.has_fallback())

    def members(self, given: Rows | None) -> Rows | None:
        if self._nested is None:
            return given
        return self._nested(Column.from_python([]) if given is None else given, Reading())[0]

    @property
    def _wants_plain_values(self) -> bool:
        has_plain_type = self._config.type not in (None, "object", "array")
        return not self._nested and bool(has_plain_type or self._transforms or self._lookup)

    def _with_own_fractions(self, column: Column, found: Column, record: Record) -> Column:
        if isinstance(self._source, Path):
            return own_fractions(column, [found]) if self._transforms else column
        return own_fractions(
            column, (record.whole if use.name is None else record.field(use.name) for use in self.uses)
        )

    def _reshape(self, nested: _Fields, column: Column, reading: Reading, failures: Failures, refuse: Refuse) -> Column:
        """The nested mapping of each object, or of each element of a list."""
        # A plain value has no fields, but in XML an element that lacks its children is still that element.
        takes_any = reading.xml or any(use.name is None for use in nested.uses)

        def reshape(values: Column, rows: pl.Series, in_list: bool) -> Column:
            fits = ~values.absent if takes_any else values.is_(Kind.OBJECT)
            refuse(rows.filter(~fits & ~values.empty).unique().sort(), "type", _NOT_OBJECTS[in_list])
            if not fits.any():
                return Column.constant(MISSING, len(values), types.JSON)
            table, found = nested(values if fits.all() else values.filter(fits), reading)
            if found:
                positions = positions_in_lists(rows) if in_list else None
                self._lift(found, failures, rows.filter(fits), None if positions is None else positions.filter(fits))
            return (_objects(table) if in_list else _unless_empty(table)).spread(fits)

        if self._conversion and self._conversion.name != "string":
            column = self._conversion(column, reading, refuse)
        elif not takes_any:
            column = parse_structures(column)
        lists = column.is_(Kind.ARRAY)
        single = column.replace(lists, Column.constant(None, len(column)))
        result = reshape(single, pl.int_range(len(column), eager=True), in_list=False)
        if not lists.any():
            return result
        elements, rows = column.elements
        return result.replace(lists, reshape(elements, rows, in_list=True).gather_arrays(rows, len(column)))

    def _lift(self, found: Failures, failures: Failures, rows: pl.Series, positions: pl.Series | None = None) -> None:
        """Adds the failures of nested values to those of the rows that hold them."""
        if found:
            index, field, rule, message = found.frame()
            position = () if positions is None else (positions.gather(index),)
            failures.add(rows.gather(index), join(self.name, *position, field, separator="."), rule, message)


_NOT_OBJECTS = {False: "must be an object.", True: "must hold only objects."}


def _source(config: MapField, place: Place, tools: Tools) -> Path | Expression | Template | None:
    if config.expr is not None:
        return tools.expression(config.expr, place / "expr", places=decimal_places(config.type))
    if config.text is not None:
        return Template(config.text, place / "text")
    is_record = config.path == "$" and config.mapping and config.type != "array"
    return None if config.path is None or is_record else Path(config.path, place / "path")


def _lookup_of(text: str, field: str, place: Place, given: Given) -> tuple[Lookup, str]:
    name, _, column = text.rpartition(".") if text.rpartition(".")[0] in given.lookups else text.partition(".")
    try:
        lookup = named_lookup(name, given.lookups)
    except ValueError as error:
        raise place.error(f"{field}: {error}") from None
    if not column:
        raise place.error(f"{field}: name the column to take too, as in {name}.price.")
    lookup.columns += [column] * (column not in lookup.columns)
    return lookup, column


def _unless_empty(table: Rows) -> Column:
    """The objects, with null in place of one that has no members."""
    is_empty = reduce(and_, (column.absent for column in table.columns.values()))
    return _objects(table).replace(is_empty, Column.constant(None, len(table)))


def _objects(table: Rows) -> Column:
    """Without their null members."""
    missing = Column.constant(MISSING, len(table))
    members = {name: column.replace(column.absent, missing) for name, column in table.columns.items()}
    return Rows(members, len(table)).whole
