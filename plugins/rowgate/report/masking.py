"""What people may see of a row: the columns that the config reads, less the values that it masks."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rowgate.data.nested import parse_structure
from rowgate.data.values import to_json
from rowgate.errors import RowgateError
from rowgate.report.findings import RAW
from rowgate.staging import Exposure
from rowgate.staging.summary import EVERY_COLUMN

HIDDEN = "•••"

_POSITION = re.compile(r"\.\d+(?=\.|$)")
_POSITION_IN_TEXT = re.compile(r"(?<=\.)\d+(?=[. ])")
_SUBJECT = re.compile(r"The .+? (?=must |is ambiguous)")  # of the mapping's messages
_REPEAT = re.compile(r"[_.:][0-9]+$")
_REFUSALS = {
    "database unique": "another row already has this value",
    "database not null": "a value that it needs is empty",
    "database check": "a value fails one of the table's checks",
    "database foreign key": "it refers to a row that does not exist",
}
# A value may hold quotes itself, so it is taken to run to the last one, or to the end of a text that was cut.
_QUOTED = re.compile(
    r"""(?P<name>\b(?:column|connection|constraint|field|key|mean|relation|sheet|table)
        \ (?P<mark>['"])[\w. -]+(?P=mark))
    | (?<!\w)(?P<quote>['"])(?:.*(?P=quote)|.*)
    | (?:(?<==)|(?<=contains\ ))\((?:.*\)|.*)""",
    re.DOTALL | re.VERBOSE,
)


def is_shown(column: str, exposure: Exposure) -> bool:
    return column in exposure.shown or EVERY_COLUMN in exposure.shown


def is_masked(name: str, exposure: Exposure) -> bool:
    return not spellings(name).isdisjoint(exposure.masked) or EVERY_COLUMN in exposure.masked


def spellings(name: str) -> set[str]:
    """The masks that hide a column. A repeat of `ssn` is called `ssn_2` in a file, and `b.ssn` or `ssn.3` in a join."""
    forms = (name.lower(), _REPEAT.sub("", name.lower()))
    return {spelling for form in forms for spelling in (form, form.rpartition(".")[2])}


def masked_names(mask: Iterable[str]) -> set[str]:
    """What `report.mask` adds to `Exposure.masked` by itself, without the columns behind the fields that it names."""
    return {part.lower() for name in mask for part in (name, *name.split("."))}


def without_positions(step: str, field: str, exposure: Exposure) -> str:
    """`contacts.*.email` for `contacts.0.email`. A column that is really named `Q.1` keeps its name."""
    is_a_name = field in exposure.origins.get(step, {}) or field in exposure.shown
    return field if is_a_name else _POSITION.sub(".*", field)


def origins(step: str, field: str, exposure: Exposure) -> tuple[str, ...]:
    """The source's columns from which a step's field was made."""
    known, outermost = exposure.origins.get(step, {}), field.partition(".")[0]
    for name in (field, without_positions(step, field, exposure), outermost):
        if name in known:
            return known[name]
    return field, outermost


def mask_value(name: str, value: Any, exposure: Exposure) -> Any:
    """The value of a column or member, with masked members hidden at any depth. That it is empty is no secret."""
    if not exposure.masked or value is None or value == "":
        return value
    if is_masked(name, exposure):
        return HIDDEN
    if isinstance(value, str):
        return _mask_json_text(name, value, exposure)
    if isinstance(value, dict):
        return {member: mask_value(member, inner, exposure) for member, inner in value.items()}
    return [mask_value(name, element, exposure) for element in value] if isinstance(value, list) else value


def _mask_json_text(name: str, text: str, exposure: Exposure) -> str:
    if not text.lstrip().startswith(("{", "[")):
        return text
    try:
        value = parse_structure(text)
    except ValueError:  # cut short, perhaps, so that a member's end cannot be told
        return HIDDEN if any(masked in text.lower() for masked in exposure.masked) else text
    masked = mask_value(name, value, exposure)
    return text if masked == value else to_json(masked)


def mask_record(record: Mapping[str, Any], exposure: Exposure, step: str | None = None) -> dict[str, Any]:
    """A record as it was read, or as `step` made it, in the form that people may see."""
    if step is None:
        if record.keys() == {RAW}:
            return {RAW: HIDDEN} if exposure.masked else dict(record)
        return {name: mask_value(name, value, exposure) for name, value in record.items() if is_shown(name, exposure)}

    def masked_name(field: str) -> str:
        columns = origins(step, field, exposure)
        columns = exposure.masked if EVERY_COLUMN in columns else columns
        return next((column for column in columns if is_masked(column, exposure)), field)

    return {field: mask_value(masked_name(field), value, exposure) for field, value in record.items()}


def mask_message(rule: str, message: str, exposure: Exposure) -> str:
    """A failure's message as people see it, which names the source's column.

    Those of expressions and databases may quote the row, so any mask replaces them.
    """
    if exposure.masked and rule == "expression":
        return "A formula in the config cannot be worked out from this row's values."
    if exposure.masked and rule.startswith("database"):
        return f"The database refused the row: {_REFUSALS.get(rule, 'a value does not suit the table')}."
    return _by_column(message, exposure.wording) if exposure.wording else message


def _by_column(message: str, wording: Mapping[str, str]) -> str:
    if message in wording:
        return wording[message]
    if general := wording.get(_POSITION_IN_TEXT.sub("*", message)):
        positions = iter(_POSITION_IN_TEXT.findall(message))
        return re.sub(r"(?<=\.)\*", lambda star: next(positions, star[0]), general)
    return _SUBJECT.sub(lambda subject: wording.get(subject[0], subject[0]), message, count=1)


def scrub(text: str, exposure: Exposure) -> str:
    """A run's error. With any mask, it loses the values that a database quoted."""
    return _QUOTED.sub(lambda found: found["name"] or HIDDEN, text) if exposure.masked else text


def scrubbed(error: RowgateError, exposure: Exposure) -> str:
    """The error's text, without the values that a database quoted."""
    return str(error).replace(error.foreign, scrub(error.foreign, exposure))


@contextmanager
def scrubbing(exposure: Exposure) -> Iterator[None]:
    """An error that passes through loses the values that a database quoted."""
    try:
        yield
    except RowgateError as error:
        error.args = (scrubbed(error, exposure),)
        raise
