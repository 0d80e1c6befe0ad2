"""A YAML file as plain data that remembers its lines and keeps what was typed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from rowgate import limits
from rowgate.errors import ConfigError

Keys = tuple[str | int, ...]

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?")
_BLANK_WITH_TAB = re.compile(r"^ *\t[ \t]*$", re.MULTILINE)  # it looks empty, but YAML refuses it
_TOO_LARGE = f"the config is over the limit of {limits.CONFIG_BYTES // limits.MB} MB, aliases expanded. Split it up."
_TOO_DEEP = f"the nesting is over the limit of {limits.NESTING} levels."


class Unquoted(str):
    """A scalar written without quotes. It stays text unless a key that takes any value asks for `typed`."""


def typed(value: Any) -> Any:
    """The value with JSON's spellings of numbers and booleans converted; `NO`, `0755` and `12:30` stay text."""
    if isinstance(value, dict):
        return {str(key): typed(member) for key, member in value.items()}
    if isinstance(value, list):
        return [typed(element) for element in value]
    if not isinstance(value, Unquoted):
        return value
    if number := _NUMBER.fullmatch(value):
        return Decimal(value) if number[2] else int(value)
    return {"true": True, "false": False}.get(value, str(value))


@dataclass(frozen=True)
class Place:
    """A position in a config, for errors: `(place / "rules" / "age").error("…")`."""

    file: str
    lines: dict[Keys, int]
    keys: Keys = ()

    def __truediv__(self, key: str | int) -> Place:
        return replace(self, keys=(*self.keys, key))

    def __str__(self) -> str:
        ancestors = (self.keys[:length] for length in range(len(self.keys), -1, -1))
        line = next((self.lines[keys] for keys in ancestors if keys in self.lines), None)
        return f"{self.file}:{line}" if line else self.file

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self}: {problem}")


@dataclass(frozen=True)
class Document:
    data: Any
    place: Place

    @staticmethod
    def parse(text: str, file: str) -> Document:
        builder = _Builder(_BLANK_WITH_TAB.sub("", text), file)
        try:
            return Document(builder.document(), Place(file, builder.lines))
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(error, text, file) from None
        except yaml.YAMLError:
            found = yaml.reader.Reader.NON_PRINTABLE.search(text)
            line = text.count("\n", 0, found.start() if found else 0) + 1
            raise ConfigError(f"{file}:{line}: it holds a control character. Save it as plain UTF-8 text.") from None


def read_text(path: Path, label: str) -> str:
    try:
        if path.stat().st_size > limits.CONFIG_BYTES:
            raise ConfigError(f"{label}: {_TOO_LARGE}")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{label}:{line}: the file's encoding is not UTF-8. Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"{label}: cannot read it: {error.strerror}.") from None


def _syntax_error(error: yaml.MarkedYAMLError, text: str, file: str) -> ConfigError:
    # An unclosed quote or bracket is noticed some lines after it.
    mark = error.context_mark if re.search("scanning a|a flow", error.context or "") else error.problem_mark
    number = mark.line if mark else 0
    lines = text.split("\n")
    for candidate in (number, error.problem_mark.line if error.problem_mark else number):
        if candidate < len(lines) and re.match(r" *\t\s*\S", lines[candidate]):
            return ConfigError(f"{file}:{candidate + 1}: this line is indented with a tab. Indent it with spaces.")
    for candidate, line in enumerate(lines[: number + 1]):
        if re.match(r"[\w -]+:\xa0", line):
            return ConfigError(f"{file}:{candidate + 1}: a no-break space follows the colon. Type a plain space.")
    advice = "Check the indentation, and put quotes around a value that holds `: `, ` #`, a bracket or a leading `@`."
    return ConfigError(f"{file}:{number + 1}: not valid YAML: {error.problem}. {advice}")


class _Builder:
    """Builds data from the parser's events, which lets it count nesting and aliases before they cost anything."""

    def __init__(self, text: str, file: str) -> None:
        self._events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
        self._file = file
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its size and its depth
        self._size = 0
        self._deepest = 0
        self.lines: dict[Keys, int] = {}

    def document(self) -> Any:
        values: list[Any] = []
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (value := self._value(event, ())) is not None:
                if values:
                    raise self._error(event, "a second YAML document starts here. Keep one in a file.")
                values.append(value)
        return values[0] if values else {}

    def _value(self, event: Any, keys: Keys) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"no anchor &{event.anchor} ends above. If this is text, put it in quotes.")
            value, size, depth = self._anchors[event.anchor]
            self._count(event, size, len(keys) + depth)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(event, "YAML tags are not supported. If this is text, put it in quotes.")
        size_before, deepest_before, self._deepest = self._size, self._deepest, 0
        self._count(event, 1 + len(getattr(event, "value", "")), len(keys))
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(keys)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._member(item, item, (*keys, n)) for n, item in enumerate(self._until(yaml.SequenceEndEvent))]
        elif event.style or event.tag:
            value = event.value
        else:
            value = None if event.value in ("", "~", "null") else Unquoted(event.value)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - size_before, self._deepest - len(keys))
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _mapping(self, keys: Keys) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self._until(yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be plain text. Put a value that holds `{` or `[` in quotes.")
            key = event.value
            if key.startswith("\N{NO-BREAK SPACE}") and not event.style:  # as in text copied from a web page
                raise self._error(event, "this line is indented with a no-break space. Indent it with plain spaces.")
            self._count(event, len(key), len(keys))
            if key in own:
                first = self.lines[(*keys, key)]
                raise self._error(event, f'the key "{key}" is repeated; it is on line {first} too. Remove one.')
            value = self._member(event, next(self._events), (*keys, key))
            if key != "<<" or event.style:
                own[key] = value
                continue
            for parent in value if isinstance(value, list) else [value]:
                if not isinstance(parent, dict):
                    raise self._error(event, "`<<` takes an alias of a mapping, as in `<<: *defaults`.")
                merged |= {name: member for name, member in parent.items() if name not in merged}
        return merged | own

    def _member(self, start: Any, event: Any, keys: Keys) -> Any:
        self.lines[keys] = start.start_mark.line + 1
        return self._value(event, keys)

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _count(self, event: Any, size: int, depth: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if self._size > limits.CONFIG_BYTES or depth > limits.NESTING:
            raise self._error(event, _TOO_DEEP if depth > limits.NESTING else _TOO_LARGE)

    def _error(self, event: Any, problem: str) -> ConfigError:
        return ConfigError(f"{self._file}:{event.start_mark.line + 1}: {problem}")
