import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from rowgate.authoring.schema import config_schema
from rowgate.cli.app import app

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text(encoding="utf-8") for path in ROOT.glob("docs/*.md")}


def commands(command, words):
    yield words, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, [*words, name])


@pytest.mark.parametrize(
    ("words", "command"), [pytest.param(*c, id=c[0][-1]) for c in commands(get_command(app), ["rowgate"])]
)
def test_each_command_and_flag_is_documented(words, command):
    pages = "\n".join(page for page in PAGES.values() if " ".join(words[:2]) in page)
    options = [one.opts for one in command.params if one.opts[0].startswith("-") and not one.hidden]
    for spellings in [[words[-1]], *options]:
        assert any(re.search(rf"(?<![\w-]){name}(?![\w-])", pages) for name in spellings), spellings


def test_each_environment_variable_is_documented():
    code = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("plugins/rowgate/**/*.py"))
    assert [name for name in set(re.findall(r"ROWGATE_[A-Z_]+", code)) if f"`{name}`" not in PAGES["cli.md"]] == []


def test_each_config_key_is_documented():
    schema = config_schema()
    keys = {key for section in (schema, *schema["definitions"].values()) for key in section["properties"]}
    assert [key for key in sorted(keys) if f"`{key}`" not in PAGES["config.md"]] == []


def test_help_imports_no_data_library():
    script = "import sys, rowgate.cli.app; print(*{'polars', 'pyarrow', 'pydantic', 'airflow'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"
