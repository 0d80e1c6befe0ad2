"""Finding a pipeline's config and reading it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rowgate.config.document import Document, Place, Unquoted, read_text
from rowgate.config.pipeline import PipelineSection
from rowgate.config.section import build
from rowgate.connections import airflow_home
from rowgate.errors import ConfigError, suggest

_FILE_NAMES = ("config.yaml", "config.yml")
_RIVALS = {"database": "connection", "connection": "database"}


@dataclass(frozen=True)
class Config:
    """A pipeline, with all that it takes to build it again: a run keeps that, so an edit cannot reach it."""

    path: Path
    text: str
    overrides: tuple[str, ...]
    pipeline: PipelineSection
    place: Place

    @staticmethod
    def read(path: Path, overrides: Sequence[str] = ()) -> Config:
        path = _absolute(path)
        return Config.parse(path, read_text(path, _label(path)), overrides)

    @staticmethod
    def parse(path: Path, text: str, overrides: Sequence[str] = ()) -> Config:
        document = Document.parse(text, _label(path))
        data = overridden(document.data, overrides)
        return Config(path, text, tuple(overrides), build(PipelineSection, data, document.place), document.place)

    @property
    def name(self) -> str:
        return pipeline_name(self.path)

    @property
    def folder(self) -> Path:
        return self.path.parent


def read_document(path: Path, overrides: Sequence[str] = ()) -> Document:
    document = Document.parse(read_text(path, _label(path)), _label(path))
    return Document(overridden(document.data, overrides), document.place)


def overridden(data: Any, overrides: Sequence[str]) -> Any:
    for override in overrides:
        keys, equals, value = override.partition("=")
        if not equals or not keys:
            raise ConfigError(f"--set {override}: write key=value, such as load.database=test.db.")
        data = _with(data, keys.split("."), _override_value(value))
    return data


def pipeline_name(path: Path) -> str:
    return _absolute(path).parent.name if path.name in _FILE_NAMES else path.stem


def configs_folder() -> Path:
    """Where names are looked up: ROWGATE_CONFIGS, or include/config here, above here or in Airflow's home.

    As in the DAG file, one inside the DAGs folder comes before one beside it.
    """
    if stated := os.environ.get("ROWGATE_CONFIGS"):
        return Path(stated)
    roots = [Path.cwd(), *Path.cwd().parents, airflow_home()]
    folders = (root / below for root in roots for below in ("dags/include/config", "include/config"))
    return next((folder for folder in folders if folder.is_dir()), roots[0] / "include/config")


def find_configs(folder: Path) -> Iterator[Path]:
    """The config of each pipeline folder, by name."""
    for child in sorted(folder.iterdir()) if folder.is_dir() else ():
        if not child.name.startswith(".") and (path := config_in(child)):
            yield path


def config_in(folder: Path) -> Path | None:
    return next((path for name in _FILE_NAMES if (path := folder / name).is_file()), None)


def locate(pipeline: str) -> Path:
    """The config that a name, a folder or a file stands for."""
    given = Path(pipeline)
    if path := given if given.is_file() else config_in(given) or config_in(configs_folder() / pipeline):
        return _absolute(path)  # `.` has no name to give the pipeline
    if given.is_dir():
        raise ConfigError(f"{pipeline}: this folder has no config.yaml. `rowgate init` writes one.")
    names = [pipeline_name(path) for path in find_configs(configs_folder())]
    advice = suggest(pipeline, names) if names else "`rowgate init` writes one."
    raise ConfigError(f'no pipeline "{pipeline}" in {configs_folder()}. {advice}')


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - a link's target must not rename the pipeline


def _label(path: Path) -> str:
    return f"{path.parent.name}/{path.name}"


def _override_value(text: str) -> Any:
    if text.startswith(("[", "{")):
        return Document.parse(text, "--set").data
    return None if text in ("", "null") else Unquoted(text)


def _with(data: Any, keys: Sequence[str], value: Any) -> dict[str, Any]:
    """A copy of the data with one value set. Aliases may share a node, so nothing is changed in place."""
    members = dict(data) if isinstance(data, dict) else {}
    members[keys[0]] = _with(members.get(keys[0]), keys[1:], value) if keys[1:] else value
    if keys[0] in ("source", "load") and len(keys) == 2 and keys[1] in _RIVALS and value is not None:
        members[keys[0]].pop(_RIVALS[keys[1]], None)
    return members
