import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jsonschema
import pytest
import yaml


@dataclass(frozen=True)
class Drafted:
    """The pipeline `new`, as `rowgate init` wrote it."""

    project: Any
    said: str

    @property
    def path(self) -> Path:
        return self.project.folder / "include/config/new/config.yaml"

    @property
    def config(self) -> dict[str, Any]:
        return yaml.safe_load(self.path.read_text(encoding="utf-8"))

    @property
    def rules(self) -> dict[str, str | None]:
        fields = self.config["validate"]["rules"]
        return {name: field.get("rule") if isinstance(field, dict) else field for name, field in fields.items()}

    def run(self) -> tuple[int, int, int]:
        summary = json.loads(self.project.cli("run", "new", "--json").stdout)
        assert summary["error"] is None
        return summary["read"], summary["loaded"], summary["rejected"]

    def uncomment_map(self) -> None:
        self.path.write_text(re.sub(r"(?m)^# (?=map:|  (others|mapping):|    )", "", self.path.read_text()))
        assert self.config["map"]["mapping"]

    def rows(self, columns: str = "*") -> list[tuple[Any, ...]]:
        return self.project.rows(f"SELECT {columns} FROM new", "include/config/new/new.db")


@pytest.fixture
def init(project):
    """Every config that it writes must also satisfy the schema that its first line points at."""

    def init(*args: str) -> Drafted:
        result = project.cli("init", "new", *args)
        assert result.exit == 0, result.stderr
        drafted = Drafted(project, result.stdout)
        pointer = drafted.path.read_text(encoding="utf-8").partition("\n")[0].partition("$schema=")[2]
        schema = json.loads((drafted.path.parent / pointer).read_text(encoding="utf-8"))
        jsonschema.Draft7Validator(schema).validate(drafted.config)
        return drafted

    return init
