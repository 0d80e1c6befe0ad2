"""The list of columns: `id,name:"Full name"{width:20},address.city,items[sku,price{format:currency}]`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from rowgate import limits
from rowgate.errors import ConfigError, suggest

if TYPE_CHECKING:
    from rowgate.pipes.tables.locales import Formatter

_QUOTED = r""""(?P<double>[^"]*)"|'(?P<single>[^']*)'"""
_NAME = re.compile(rf"\s*(?:{_QUOTED}|(?P<bare>(?:[^,:\[\]{{}}]|\[\d+\])+))\s*")
_TITLE = re.compile(rf":\s*(?:{_QUOTED}|(?P<bare>[^,\[\]{{}}]*))\s*")
_OPTIONS = re.compile(r"\{([^{}]*)\}\s*")
_FORMATS = ("number", "currency", "percent", "date", "time", "datetime")
_CHOICES = {"align": ("left", "right", "center"), "format": _FORMATS, "style": ("short", "medium", "long", "full")}
_RANGES = {"width": range(1, 1001), "decimals": range(21)}
_KEYS = (*_CHOICES, *_RANGES, "currency", "locale")


@dataclass(frozen=True)
class Heading:
    name: str
    title: str
    position: int | None = None  # in the stated list, where the same name may stand twice
    is_own: bool = False  # made by the command, so that no record's field equals it
    width: int | None = None
    align: str | None = None
    formatter: Formatter | None = field(default=None, compare=False)
    members: tuple[Heading, ...] = ()
    above: tuple[str, ...] = ()  # the titles of the fields that it is a member of


def parse_columns(text: str) -> list[Heading]:
    if not text.strip():
        return []
    parser = _ColumnParser(text)
    fields = parser.fields(())
    if parser.at < len(text):
        raise parser.error("a comma")
    return fields


def leaves(fields: Iterable[Heading]) -> list[Heading]:
    return [leaf for one in fields for leaf in leaves(one.members) or [one]]


class _ColumnParser:
    def __init__(self, text: str) -> None:
        self._text, self.at = text, 0

    def fields(self, above: tuple[str, ...]) -> list[Heading]:
        if len(above) > limits.NESTING:
            raise ConfigError(f"the columns are nested over the limit of {limits.NESTING} levels.")
        fields = [self._field(above)]
        while self._take(re.compile(",")):
            fields.append(self._field(above))
        return fields

    def error(self, expected: str) -> ConfigError:
        example = 'id,name:"Full name"{width:20},items[sku,price]'
        return ConfigError(f"the columns: expected {expected} at character {self.at + 1}. Write them as '{example}'.")

    def _field(self, above: tuple[str, ...]) -> Heading:
        position = self.at
        if not (name := _text(self._take(_NAME))):
            raise self.error("a name")
        found = Heading(name, name, position, above=above)
        while True:
            if title := self._take(_TITLE):
                found = replace(found, title=_text(title))
            elif options := self._take(_OPTIONS):
                found = _with_options(found, options[1])
            elif self._take(re.compile(r"\[")):
                found = replace(found, members=tuple(self.fields((*above, name))))
                if not self._take(re.compile(r"\]\s*")):
                    raise self.error('"]"')
            else:
                return _titling_members(found, len(above))

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self.at):
            self.at = match.end()
        return match


def _text(match: re.Match[str] | None) -> str:
    return "" if match is None else match["bare"].strip() if match["bare"] else match["double"] or match["single"] or ""


def _titling_members(group: Heading, depth: int) -> Heading:
    """A title may follow the brackets, so the members learn it last."""

    def titled(member: Heading) -> Heading:
        above = (*member.above[:depth], group.title, *member.above[depth + 1 :])
        return replace(member, above=above, members=tuple(map(titled, member.members)))

    return replace(group, members=tuple(map(titled, group.members)))


def _with_options(column: Heading, text: str) -> Heading:
    options = dict(_option(column.name, part) for part in re.split("[,;]", text) if part.strip())
    formatter, align = column.formatter, column.align
    if "format" in options:
        from rowgate.pipes.tables.locales import formatter_for

        formatter, align = formatter_for(column.name, options), "right" if options["format"] in _FORMATS[:3] else align
    elif stray := sorted(options.keys() - {"width", "align"}):
        raise ConfigError(f"{column.name}: `{stray[0]}` needs a `format` beside it, such as {{format:number}}.")
    width = int(options["width"]) if "width" in options else column.width
    return replace(column, width=width, align=options.get("align", align), formatter=formatter)


def _option(column: str, text: str) -> tuple[str, str]:
    key, _, value = (part.strip().strip("\"'") for part in text.partition(":"))
    _check_choice(column, "option", key, _KEYS)
    if key in _CHOICES:
        _check_choice(column, key, value, _CHOICES[key])
    if (span := _RANGES.get(key)) and value not in map(str, span):
        raise ConfigError(f"{column}: `{key}` takes a whole number from {span[0]} to {span[-1]}.")
    return key, value


def _check_choice(column: str, what: str, given: str, valid: Sequence[str]) -> None:
    if given not in valid:
        raise ConfigError(f'{column}: unknown {what} "{given}". {suggest(given, valid)}')
