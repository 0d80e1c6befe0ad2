"""A proposed config, and its text. Every name reaches the YAML through `scalar`, and no row's value does."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rowgate.data.nested import quote

Setting = str | bool | Sequence[str] | Mapping[str, "Setting"]

_PLAIN = re.compile(r"(?!\d)[\w$][\w$./|-]*(:[\w./|-]+)*|\.\./[\w./-]+")
_TYPED_WORDS = {"true", "false", "null", "yes", "no", "on", "off", "y", "n"}
_NAME_BYTES = 56  # a server's limit is 63, and a number may follow


class DraftField(NamedTuple):
    name: str
    steps: tuple[str, ...]  # the column that it is read from, and the members below that
    rules: tuple[str, ...] = ()
    remark: str = ""
    needs_decision: bool = False  # the remark is worth printing too
    is_mixed: bool = False  # it holds numbers among its texts, which the mapping makes text
    may_be_list: bool = False  # which a mapping would join into one text
    nulls: tuple[str, ...] = ()
    warn: str | None = None


@dataclass
class Draft:
    source: dict[str, Setting]
    fields: list[DraftField]
    key: Sequence[str] = ()
    mode: str = "replace"  # if there is no key
    cursor: str | None = None
    unruled: Sequence[str] = ()  # columns that no rule can name
    notes: list[str] = field(default_factory=list)
    target: str | None = None  # a connection's id; with none, a SQLite file beside the config

    def summary(self) -> str:
        key = f"the key {', '.join(self.key)}" if self.key else f"no key, so its mode is {self.mode}"
        return f"{len(self.fields)} field{'s' * (len(self.fields) != 1)} and {key}"

    def text(self, name: str, schema: str) -> str:
        head = [f"# yaml-language-server: $schema={schema}", *(f"# {_escaped(note)}" for note in self.notes)]
        head += [
            f"description: {scalar(f'Loads {name}')}",
            '# schedule: "@daily" # or a cron line; with none, it runs on demand',
        ]
        report = ["# report:", "#   to: [you@example.com] # mailed through the connection smtp_default"]
        parts = (head, *self._middle(name), report)
        return "\n\n".join(map("\n".join, parts)) + "\n"

    def _middle(self, name: str) -> list[Iterator[str]]:
        return [self._source(), self._validate(), self._map(), self._load(name)]

    def _source(self) -> Iterator[str]:
        yield "source: # a relative path starts at this file's folder"
        for key, value in self.source.items():
            lines = value.split("\n") if key == "query" and isinstance(value, str) else []
            if lines and all(line.isprintable() for line in lines):
                yield from ("  query: |", *(f"    {line}" for line in lines))
            else:
                yield f"  {key}: {_value(value)}"
        if self.cursor:
            yield f"  # cursor: {scalar(self.cursor)} # read only the rows that changed since the last run"

    def _validate(self) -> Iterator[str]:
        yield "validate:"
        yield "  rules: # a row that breaks a rule goes to the quarantine, with its reasons"
        yield from (_remarked(f"    {scalar(one.name)}: {_rule(one)}".rstrip(), one.remark) for one in self.fields)
        if self.unruled:
            yield f"  others: pass # keeps {_value(self.unruled)}, whose names in the header are repeated"
        else:
            yield "  others: drop # or pass, to load the columns that are not listed above"
        yield "  # max_rejected: 5% # with more bad rows than this, nothing is loaded"

    def _map(self) -> Iterator[str]:
        off = "" if any(one.is_mixed for one in self.fields) else "# "
        yield f"{off}map: # reshapes the good rows"
        yield f"{off}  others: pass # or drop, to load only the fields that are listed below"
        yield f"{off}  mapping:"
        for one in (one for one in self.fields if not one.may_be_list):
            path = scalar(path_of([one.name]))
            yield f"{off}    {scalar(one.name)}: {f'{{path: {path}, type: string}}' if one.is_mixed else path}"
        yield f'{off}    # {new_name("loaded_at", [one.name for one in self.fields])}: {{expr: "utc()"}}'

    def _target(self, name: str) -> Iterator[str]:
        yield "load:"
        if self.target:
            yield f"  connection: {scalar(self.target)}"
        else:
            yield f"  database: {scalar(f'{name}.db')} # a SQLite file; or `connection:` with an Airflow connection"

    def _load(self, name: str) -> Iterator[str]:
        yield from self._target(name)
        yield f"  table: {scalar(new_name(name, ()))} # created if missing"
        if self.key:
            yield f"  key: {_value(self.key)} # a rerun updates the row that has this key"
        else:
            effect = "each run swaps the table's rows" if self.mode == "replace" else "each new file adds its rows"
            yield f"  mode: {self.mode} # {effect}; to update rows instead, put `key: [column]` here"


def scalar(text: str) -> str:
    """The text as YAML that any parser reads back as that text, on one line, inside braces too."""
    if _PLAIN.fullmatch(text) and text.lower() not in _TYPED_WORDS:
        return text
    return '"' + _escaped(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def path_of(steps: Sequence[str]) -> str:
    def step(name: str) -> str:
        return f".{name}" if name.isidentifier() else f"[{quote(name)}]"

    return "$" + "".join(map(step, steps))


def new_name(text: str, taken: Collection[str]) -> str:
    """A name that SQL needs no quotes for, in the text's own script: `Unit Price (€)` becomes `unit_price`."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID\b)", " ", unicodedata.normalize("NFC", text))
    text = text.lower().replace("%", " percent ").replace("#", " no ")
    words = "".join(letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in text).split()
    stem = "_".join(words).encode()[:_NAME_BYTES].decode(errors="ignore") or "column"
    used = {name.lower() for name in taken}
    return next(name for name in (stem, *(f"{stem}_{n}" for n in range(2, len(used) + 2))) if name not in used)


def _rule(one: DraftField) -> str:
    path = None if one.steps == (one.name,) else path_of(one.steps)
    keys = {"path": path, "rule": "|".join(one.rules), "warn": one.warn, "nulls": one.nulls}
    stated = {key: value for key, value in keys.items() if value}
    return _value(stated.get("rule", "") if stated.keys() == {"rule"} else stated) if stated else ""


def _value(value: Setting) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{scalar(key)}: {_value(member)}" for key, member in value.items()) + "}"
    if isinstance(value, bool):
        return str(value).lower()
    return scalar(value) if isinstance(value, str) else f"[{', '.join(map(scalar, value))}]"


def _remarked(line: str, remark: str) -> str:
    return f"{line} # {_escaped(remark)}" if remark else line


def _escaped(text: str) -> str:
    """Whatever could end a line or a comment, or hide in one, in YAML's escapes."""

    def escape(letter: str) -> str:
        return {"\n": "\\n", "\t": "\\t"}.get(letter) or ("\\u%04x" if letter <= "\uffff" else "\\U%08x") % ord(letter)

    return "".join(letter if letter.isprintable() else escape(letter) for letter in text)
