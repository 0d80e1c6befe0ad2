"""How a field is made, as plain data that is the same however the config spells it."""

import re
from typing import Any

from rowgate.data.nested import PathStep
from rowgate.mapping.context import Use
from rowgate.mapping.path import QUOTED, Path, read_steps

Recipe = dict[str, Any]


def recipe(**parts: Any) -> Recipe:
    return {name: part for name, part in parts.items() if part not in (None, [], {}, ())}


def path_recipe(text: str) -> tuple[PathStep, ...] | str:
    text = text.strip()
    return read_steps(text if text.startswith("$") else f"$.{text}") or text


def path_names(text: str) -> tuple[str, ...]:
    """The names along a plain path, without its positions. Any other path has none."""
    steps = path_recipe(text)
    if isinstance(steps, str) or not isinstance(steps[0], str):
        return ()
    return tuple(step for step in steps if isinstance(step, str))


def path_uses(path: Path, text: str) -> list[Use]:
    names = path_names(text)
    return [use._replace(trails=(names[1:],)) for use in path.uses] if names else path.uses


def expression_recipe(text: str) -> list[str]:
    """Its words and signs, without the space between them."""
    return re.findall(rf"{QUOTED}|`[^`]*`|/[^/]*/|\w+|\S", text)


def copied_field(made: Recipe) -> str | None:
    """The input field that this recipe only hands on."""
    steps = made.get("path")
    is_copy = made.keys() == {"path"} and isinstance(steps, tuple) and len(steps) == 1 and isinstance(steps[0], str)
    return made["path"][0] if is_copy else None
