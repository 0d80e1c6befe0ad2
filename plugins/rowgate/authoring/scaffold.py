"""Putting a new pipeline's config on disk."""

from collections.abc import Callable
from pathlib import Path

from rowgate import storage
from rowgate.authoring.draft import Draft
from rowgate.authoring.schema import schema_text
from rowgate.config import Config
from rowgate.config.loader import config_in, configs_folder
from rowgate.engine.pipeline.pipeline import Pipeline, dag_id_of
from rowgate.errors import ConfigError

SCHEMA = "config.schema.json"  # beside the pipelines' folders, where an editor finds it however rowgate is installed


def create_pipeline(name: str, propose: Callable[[Path], Draft], target: str | None = None) -> tuple[Path, Draft]:
    """`propose` is given the folder that the config will be in. Nothing is written unless its draft compiles."""
    if name != dag_id_of(name) or name[:1] in ("", ".", "-"):
        raise ConfigError(f'"{name}" cannot name a pipeline. Use letters, digits, `_` and `-`, as in daily_orders.')
    folder = configs_folder().absolute() / name
    if existing := config_in(folder):
        raise ConfigError(f"{existing} exists already. Edit it, remove it or choose another name.")
    path, draft = folder / "config.yaml", propose(folder)
    draft.target = target
    text = draft.text(name, f"../{SCHEMA}")
    Pipeline(Config.parse(path, text)).close()
    with storage.explained(path):
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
        (folder.parent / SCHEMA).write_text(schema_text(), encoding="utf-8")
    return path, draft
