"""The arguments that several commands take."""

from typing import Annotated

from typer import Argument, Option

from rowgate.errors import ConfigError

PipelineName = Annotated[str, Argument(help="A name under include/config, a folder or a file.", show_default=False)]
PipelineNames = Annotated[
    list[str] | None, Argument(metavar="[PIPELINE]...", help="Names, folders or files. By default, all.")
]
Params = Annotated[list[str] | None, Option("--param", metavar="K=V", help="A value for one of `params`.")]


def param_values(given: list[str] | None) -> dict[str, str]:
    return pairs(given, "--param {}: write name=value.")


def set_values(given: list[str] | None) -> dict[str, str]:
    return pairs(given, "--set {}: write key=value, such as load.database=test.db.")


def pairs(given: list[str] | None, problem: str) -> dict[str, str]:
    for pair in given or ():
        if "=" not in pair[1:]:
            raise ConfigError(problem.format(pair))
    return dict(pair.split("=", 1) for pair in given or ())
