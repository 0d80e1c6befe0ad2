"""aux4's way with flags: `--tx true`, `--only-valid` for `--onlyValid`, and `--name value` for a placeholder."""

from collections import deque
from collections.abc import Iterable
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

ConfigFile = Annotated[str, Option("--configFile", metavar="FILE", help="The YAML file that holds the section.")]
ConfigKeys = Annotated[str | None, Option("--config", metavar="A.B", help="The section, below `config:` if any.")]

VALUES = "rowgate.values"  # the key in a context's `meta`

_BOOLEANS = {"true": True, "false": False}


def spelling_of(name: str, names: Iterable[str]) -> str | None:
    """The one of these names that differs from this at most in case, dashes and underscores."""
    alike = [other for other in names if _squashed(other) == _squashed(name)]
    return name if name in alike else next(iter(alike), None)


class PipeCommand(TyperCommand):
    takes_any_flag = False

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_switch = {
            flag: getattr(param, "is_flag", False)
            for param in self.get_params(ctx)
            for flag in param.opts
            if flag.startswith("--")
        }
        pending, plain = deque(args), list[str]()
        values = ctx.meta[VALUES] = {}
        while pending and pending[0] != "--":
            argument = pending.popleft()
            name, equals, value = argument.partition("=")
            flag = spelling_of(name, is_switch) if name.startswith("--") else None
            if flag and is_switch[flag]:
                if not equals:
                    value = pending.popleft() if pending and pending[0].lower() in _BOOLEANS else "true"
                if value.lower() not in _BOOLEANS:
                    ctx.fail(f"{flag} takes true or false.")
                plain = [*plain, flag] if _BOOLEANS[value.lower()] else [other for other in plain if other != flag]
            elif flag or (self.takes_any_flag and name.startswith("--")):
                if not equals and (not pending or (not flag and pending[0].startswith("--"))):
                    ctx.fail(
                        f"{name} needs a value." if flag else f"{name} is no flag of this command, and has no value."
                    )
                value = value if equals else pending.popleft()
                if flag:
                    plain.append(f"{flag}={value}")
                else:
                    values[name[2:]] = value
            else:
                plain.append(argument)
        return super().parse_args(ctx, [*plain, *pending])


class BindingCommand(PipeCommand):
    takes_any_flag = True


def _squashed(name: str) -> str:
    return name.replace("-", "").replace("_", "").lower()
