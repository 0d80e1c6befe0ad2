"""The base of every config section, and pydantic's errors in this project's words."""

import os
import re
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from rowgate.config.document import Place, typed
from rowgate.errors import ConfigError, Problems, suggest

AnyValue = Annotated[Any, BeforeValidator(typed)]
Names = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, str | list[str]),
]

# Paths, connection ids, tables and addresses. In SQL or an expression, a variable's text would become code.
_KEYS_WITH_VARIABLES = ("file", "database", "connection", "table", "schema", "to", "notify")
VARIABLE = re.compile(r"\$\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?P<default>(?:[^{}]|\{[^{}]*\})*))?\}")

_EXPECTED = {
    "string_type": "takes text. Put the value in quotes",
    "dict_type": "takes keys with values. Check the indentation below it",
    "model_type": "takes keys with values. Check the indentation below it",
    "list_type": "takes a list, such as [a, b]",
    "tuple_type": "takes a list, such as [a, b]",
    "int_parsing": "takes a whole number",
    "bool_parsing": "takes true or false",
    "too_short": "is empty. Fill it in or remove it",
    "string_too_short": "is empty. Fill it in or remove it",
}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_means_unset(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in _keys(cls)}

    @field_validator("*", mode="before")
    @classmethod
    def _with_variables(cls, value: Any, info: ValidationInfo) -> Any:
        name = str(info.field_name)
        if (cls.model_fields[name].alias or name) not in _KEYS_WITH_VARIABLES:
            return value
        return list(map(_filled, value)) if isinstance(value, list) else _filled(value)

    def _refuse_stated(self, keys: set[str], problem: str) -> None:
        if stated := keys & self.model_fields_set:
            raise ValueError(f"`{min(stated)}` {problem}")


def shorthand(key: str, takes: Any) -> BeforeValidator:
    """Lets a value stand for the section that has only this key. `takes` is for the JSON Schema."""
    return BeforeValidator(lambda value: value if isinstance(value, dict) else {key: value}, takes)


def _filled(text: Any) -> Any:
    if not isinstance(text, str) or "${" not in text:
        return text
    if "${" in VARIABLE.sub(lambda found: found["default"] or "", text):
        raise ValueError("write a variable as ${NAME} or ${NAME:-default}, and not one within another")

    def value_of(found: re.Match[str]) -> str:
        name = found["name"]
        if (value := os.environ.get(name) or found["default"]) is None:
            raise ValueError(f"the variable {name} is not set, or is empty. Set it, or write ${{{name}:-default}}")
        return value

    return VARIABLE.sub(value_of, text)


S = TypeVar("S", bound=Section)


def build(model: type[S], data: Any, place: Place) -> S:
    """The section that `data` describes, or a ConfigError with every problem in it."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = Problems()
        for details in error.errors():
            problems.add(explain(details, model, place))
        problems.raise_any()
        raise


def explain(details: ErrorDetails, model: type[Section], place: Place) -> ConfigError:
    keys, kind = details["loc"], details["type"]
    place = Place(place.file, place.lines, place.keys + keys)
    name = ".".join(map(str, keys)) or "the config"
    if kind == "extra_forbidden":
        return place.error(f'unknown key "{keys[-1]}". {suggest(str(keys[-1]), keys_beside(model, keys))}')
    if kind == "missing":
        return place.error(f"{name} is missing. Add it.")
    if kind == "literal_error":
        valid = details["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return place.error(f'{name}: unknown value "{details["input"]}". {suggest(str(details["input"]), valid)}')
    if kind in _EXPECTED:
        return place.error(f"{name} {_EXPECTED[kind]}.")
    return place.error(f"{name}: {details['msg'].removeprefix('Value error, ').rstrip('.')}.")


def keys_beside(model: type[Section], keys: tuple[str | int, ...]) -> list[str]:
    """The valid keys of the section that holds the last of these."""
    return list(_keys(_owner(model, keys)))


def _keys(model: type[Section]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _owner(model: type[Section], keys: tuple[str | int, ...]) -> type[Section]:
    """The section that holds the last of these keys."""
    model.model_rebuild()  # resolves the names in its annotations
    if len(keys) == 1:
        return model
    annotation, rest = _keys(model)[str(keys[0])], keys[1:]
    while not (isinstance(annotation, type) and issubclass(annotation, Section)):
        arguments = get_args(annotation)
        is_dict = getattr(annotation, "__origin__", None) is dict
        annotation, rest = (arguments[1], rest[1:]) if is_dict else (arguments[0], rest)
    return _owner(annotation, rest)
