"""`root`: the JSONPath of the records in a JSON or XML document."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from rowgate.config import Place
from rowgate.data.nested import QUOTED, respell_quotes, unquote
from rowgate.errors import ConfigError, RowgateError, suggest
from rowgate.files.file import File

_STEP = re.compile(rf"""\.?\[\s*({QUOTED})\s*\]|\.({QUOTED})|\.(?P<word>[^.\[\]*'"|()]+)""")


class Root:
    """A path in two parts: plain leading `steps`, which a reader streams along, and the `rest`."""

    def __init__(self, path: str | None) -> None:
        self.path = path
        text = (path or "$").strip()
        text = text[1:] if text.startswith("$") else text if text.startswith((".", "[")) else f".{text}"
        self.steps: list[str] = []
        try:
            text = respell_quotes(text)
        except ValueError as error:
            raise ConfigError(f"`root` {path} is not a JSONPath: {error}.") from None
        while step := _STEP.match(text):
            self.steps.append(step["word"] or unquote(step[1] or step[2]))
            text = text[step.end() :]
        self.rest = "" if text in ("[*]", ".[*]", ".") else text
        # Such a rest can be given a long list a part at a time.
        self.takes_each_element = not self.rest or self.rest.startswith(("[*]", "[?"))
        self._rest = self._parse_rest() if self.rest else None

    def records(self, value: Any) -> list[Any]:
        """The records in the value that the steps lead to."""
        try:
            found = [match.value for match in self._rest.find(value)] if self._rest else [value]
        except (TypeError, LookupError, ValueError, AttributeError, NotImplementedError):
            raise RowgateError(f"`root` {self.path} does not fit the document's values. Check it.") from None
        return [record for one in found if one is not None for record in (one if isinstance(one, list) else [one])]

    def not_found(self, file: File, reached: int = -1, names: Sequence[str] = ()) -> RowgateError:
        """`names` are what the document has in place of the step after those `reached`."""
        advice = "Check the path against the file."
        if names:
            advice = f'There is no "{self.steps[reached]}". {suggest(self.steps[reached], names)}'
        return file.error(f"`root` {self.path} matches nothing. {advice}")

    def _parse_rest(self) -> Any:
        from jsonpath_ng.exceptions import JSONPathError
        from jsonpath_ng.ext.parser import parse

        try:
            return parse(f"${self.rest}")
        except JSONPathError:
            raise ConfigError(f"`root` {self.path} is not a JSONPath. Write one such as $.orders[*].") from None


def check_root(path: str | None, place: Place) -> None:
    try:
        Root(path)
    except ConfigError as error:
        raise (place / "root").error(str(error)) from None


def refuse_wrapper(file: File, only_record: Any, path: str, *, xml: bool = False) -> None:
    """A file's only record may be a wrapper, with the fields that the config reads in a list inside it."""
    if not isinstance(only_record, dict):
        return
    missing = set(file.wanted) - set(only_record)
    if file.options.root and len(missing) < len(file.wanted):
        return
    for name, member in only_record.items():
        # A member that the config reads belongs to the record.
        if name not in file.wanted and (inner := next(_holders(member, missing, f"{path}.{name}", xml), None)):
            raise file.error(f"the records seem to be further in. Set `root: {inner}`.")


def _holders(value: Any, names: set[str], path: str, xml: bool) -> Iterator[str]:
    records = value if isinstance(value, list) else [value] if xml else []
    if any(isinstance(record, dict) and not names.isdisjoint(record) for record in records):
        yield path
    elif isinstance(value, dict):
        for name, member in value.items():
            yield from _holders(member, names, f"{path}.{name}", xml)
