"""Which source columns each field is made from. That tells typos, the columns to read, and what a mask must hide."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple

from rowgate.config.language import MapField, RuleField
from rowgate.errors import ConfigError, Problems, RowgateError, suggest
from rowgate.mapping import Use
from rowgate.report.masking import masked_names, spellings
from rowgate.staging.summary import EVERY_COLUMN, Exposure

FILE_FIELD = "_file"


class Stage(NamedTuple):
    name: str
    uses: Sequence[Use]  # all that it reads
    origins: Mapping[str, Sequence[Use]]  # each field that it makes, with what it reads for that field
    passes_others: bool = False  # whether the fields that it does not name pass on
    hashed: Sequence[Use] = ()
    fields: Mapping[str, RuleField | MapField] = {}  # as the config states them
    replaced: Collection[str] = ()  # the input fields that do not pass on, even if others do
    wording: Mapping[str, str] = {}  # its messages, and the same by the source's names

    def passes(self, name: str) -> bool:
        return self.passes_others and name not in self.replaced


class Lineage:
    def __init__(
        self, skip_uses: Sequence[Use], stages: Sequence[Stage], mask: Sequence[str], *, is_alone: bool = True
    ) -> None:
        """`is_alone` is false if the pipeline has other tables. A mask may then be meant for one of those."""
        self._is_alone = is_alone
        self._stages = [Stage("query", skip_uses, {}, passes_others=True), *stages]
        self._mask = mask
        self._also_masked: set[str] = set()

    def check(self) -> None:
        """Raises for each name that an earlier step is known not to provide."""
        problems = Problems()
        for position, stage in enumerate(self._stages):
            for use in stage.uses:
                if use.name and not use.optional and (blocker := self._blocker(position, use.name)):
                    advice = {"validate": " A column with no rule is dropped, unless `others: pass`.", "map": ""}
                    problem = f'{stage.name}: the {blocker.name} step gives no field "{use.name}".'
                    problems.add(
                        use.place.error(f"{problem} {suggest(use.name, blocker.origins)}{advice[blocker.name]}")
                    )
        problems.raise_any()

    def check_columns(self, columns: Collection[str], source: str) -> None:
        """Raises if the source lacks a column that the config reads."""
        lacks = {
            use.name: f'{use.place}: {source} has no column "{use.name}". {suggest(use.name, columns)}'
            for use in self._source_uses
            if use.name and use.name not in (*columns, FILE_FIELD) and not use.optional
        }
        if lacks:
            raise RowgateError("\n".join(lacks.values()))
        self.check_mask(columns)

    def check_mask(self, columns: Collection[str]) -> None:
        """Raise for a mask that looks misspelt, before any row is read. UnmatchedMasks later finds the others."""
        known = {spelling for name in (*columns, *self.names) for spelling in spellings(name)}
        for name in self._mask if self._is_alone else ():
            if name.lower().split(".")[0] not in known and get_close_matches(name.lower(), known, cutoff=0.75):
                raise ConfigError(f'report.mask: there is no field "{name}". {suggest(name, known)}')

    def columns(self, *, optional: bool) -> list[str]:
        """The source columns that the config names."""
        required = [use.name for use in self._source_uses if not use.optional]
        names = [use.name for use in self._source_uses if use.name not in required] if optional else required
        return [name for name in dict.fromkeys(names) if name and name != FILE_FIELD]

    def source_columns(self, names: Iterable[str], *, with_skip_if: bool = False) -> list[str] | None:
        """The source columns behind these loaded fields. None stands for the whole record."""
        columns = [column for name in names for column in self._sources(len(self._stages) - 1, name)]
        columns += [use.name or EVERY_COLUMN for use in self._stages[0].uses if with_skip_if]
        return None if EVERY_COLUMN in columns else [one for one in dict.fromkeys(columns) if one != FILE_FIELD]

    def is_copy(self, field: str, column: str) -> bool:
        """Whether a field that the load is given is this source column, at most renamed."""
        for stage in reversed(self._stages):
            if field in stage.origins:
                stated, uses = stage.fields[field], stage.origins[field]
                is_changed = stated.model_fields_set != {"path"} if isinstance(stated, MapField) else stated.transformer
                if is_changed or len(uses) != 1 or uses[0].members:
                    return False
                field = str(uses[0].name)
        return field == column

    def copied_from(self, field: str) -> str | None:
        """The source column that a loaded field is an unchanged copy of, if there is one."""
        return next((column for column in self.source_columns([field]) or () if self.is_copy(field, column)), None)

    def field_for(self, column: str) -> str | None:
        """The name under which the load is given this source column, if it is given it unchanged."""
        names = (column, *(name for stage in reversed(self._stages) for name in stage.origins))
        given = (name for name in names if not self._blocker(len(self._stages) - 1, name))
        return next((name for name in given if self.is_copy(name, column)), None)

    @cached_property
    def reads_file_name(self) -> bool:
        return any(use.name == FILE_FIELD for use in self._source_uses)

    @property
    def passes_source_columns(self) -> bool:
        """Whether the load is given source columns that no rule or mapping names."""
        return all(stage.passes_others for stage in self._stages[:-1])

    def mask_also(self, columns: Iterable[str]) -> None:
        """Hide these source columns too. They are given in lower case."""
        self._also_masked.update(columns)

    def exposure(self) -> Exposure:
        shown = [use.name or EVERY_COLUMN for use in self._source_uses if use.name != FILE_FIELD]
        shown += [EVERY_COLUMN] if self.passes_source_columns and self._stages[-1].passes_others else []
        origins = {}
        for position, stage in enumerate(self._stages):
            made = [name for earlier in self._stages[: position + 1] for name in earlier.origins]
            origins[stage.name] = {name: tuple(self._sources(position + (stage.name != "load"), name)) for name in made}
        wording = {said: meant for stage in self._stages for said, meant in stage.wording.items()}
        return Exposure(tuple(dict.fromkeys(shown)), tuple(sorted(self._masked())), origins, wording=wording)

    def _masked(self) -> set[str]:
        masked = masked_names(self._mask)
        sources = masked | self._also_masked
        for position, stage in enumerate(self._stages):
            named = [name for name, field in stage.fields.items() if masked & _all_names({name: field})]
            uses = [use for name in named for use in stage.origins[name]]
            uses += [use for use in stage.uses if masked & {member.lower() for member in use.members}]
            for use in (*uses, *stage.hashed):
                sources |= {name.lower() for name in self._sources(position, use.name)}
        return sources

    @cached_property
    def names(self) -> set[str]:
        """Every name that the config gives a field or reads."""
        uses = [use for stage in self._stages for use in stage.uses]
        names = {name for use in uses for name in (use.name, *use.members) if name}
        return names.union(*(_all_names(stage.fields) for stage in self._stages))

    @cached_property
    def _source_uses(self) -> list[Use]:
        """The uses that read a source column, and not a field that an earlier step has made."""
        return [
            use
            for position, stage in enumerate(self._stages)
            for use in stage.uses
            if all(use.name not in s.origins and s.passes(use.name or "") for s in self._stages[:position])
        ]

    def _blocker(self, position: int, name: str) -> Stage | None:
        """The step that keeps a field from reaching the one at this position."""
        for stage in reversed(self._stages[:position]):
            if name in stage.origins:
                return None
            if not stage.passes(name):
                return stage
        return None

    def _sources(self, position: int, name: str | None) -> Iterable[str]:
        """The source columns behind a field, or the whole record, as the step at this position receives it."""
        if position == 0:
            return [name or EVERY_COLUMN]
        stage = self._stages[position - 1]
        if name is None:
            names = [use.name for uses in stage.origins.values() for use in uses] + [None] * stage.passes_others
        else:
            names = [use.name for use in stage.origins[name]] if name in stage.origins else [name]
        return dict.fromkeys(source for one in names for source in self._sources(position - 1, one))


def _all_names(fields: Mapping[str, RuleField | MapField]) -> set[str]:
    """The names of these fields and of all that are nested in them, in lower case."""
    return {name.lower() for name in fields}.union(*(_all_names(field.mapping or {}) for field in fields.values()))
