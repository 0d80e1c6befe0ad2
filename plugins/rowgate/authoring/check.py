"""All that can be said of a config without running it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from rowgate.authoring.salvage import well_formed, well_shaped
from rowgate.config import Config
from rowgate.config.loader import config_in, configs_folder, find_configs, locate, pipeline_name, read_document
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.errors import ConfigError, RowgateError


@dataclass
class Diagnosis:
    name: str
    exit_code: int = 0
    notes: list[str] = field(default_factory=list)
    _problems: list[str] = field(default_factory=list)

    @property
    def problems(self) -> list[str]:
        """Each once, in the order of the config's lines."""
        return sorted(dict.fromkeys(self._problems), key=_line)

    def add(self, error: RowgateError) -> None:
        self._problems += str(error).split("\n")
        self.exit_code = max(self.exit_code, error.exit_code)

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except RowgateError as error:
            self.add(error)


def every_pipeline(given: Sequence[str]) -> list[str]:
    """With none given, all that there are. A folder of pipelines stands for each of them."""
    if not given and (own := config_in(Path.cwd())):
        return [str(own)]
    if not given and not any(find_configs(configs_folder())):
        raise ConfigError(f"there is no pipeline in {configs_folder()}. `rowgate init` writes one.")
    names = []
    for name in given or [str(configs_folder())]:
        names += [name] if config_in(Path(name)) else list(map(str, find_configs(Path(name)))) or [name]
    return names


def check_pipeline(pipeline: str, *, connect: bool = False, overrides: Sequence[str] = ()) -> Diagnosis:
    diagnosis = Diagnosis(pipeline)
    with diagnosis.noting_errors():
        path = locate(pipeline)
        diagnosis.name = pipeline_name(path)
        config = _read(path, overrides, diagnosis)
        with closing(_compile(config, diagnosis)) as compiled:
            is_sound = not diagnosis.problems
            with diagnosis.noting_errors():
                compiled.check_schedulable()
            if is_sound:
                diagnosis.notes += [note for table in compiled.tables for note in _notes(table)]
            if is_sound and connect:
                from rowgate.authoring.probe import probe

                diagnosis.notes += probe(compiled, diagnosis.noting_errors)
    return diagnosis


def _read(path: Path, overrides: Sequence[str], diagnosis: Diagnosis) -> Config:
    try:
        return Config.read(path, overrides)
    except ConfigError:
        if (rest := well_shaped(path, read_document(path, overrides), diagnosis.add)) is None:
            raise
        return rest


def _compile(config: Config, diagnosis: Diagnosis) -> Pipeline:
    with diagnosis.noting_errors():
        return Pipeline(config)
    return Pipeline(well_formed(config))


def _notes(table: Table) -> Iterator[str]:
    if fields := table.steps.row_by_row:
        yield f"These run row by row, which is many times slower: {', '.join(fields)}."
    if not table.policy.is_idempotent and table.query and not table.is_windowed and table.steps.volatile:
        yield "The query has no window and its rows take the time of the run, so each run appends all of them."


def _line(problem: str) -> float:
    found = re.match(r"[^:]+\.ya?ml:(\d+): ", problem)
    return int(found[1]) if found else float("inf")
