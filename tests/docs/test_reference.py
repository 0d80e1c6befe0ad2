"""The manual names every command, flag, variable and key, and its prose names none that does not exist."""

import re
import shlex
import subprocess
import sys

import pytest

from rowgate.authoring.schema import config_schema
from tests.docs.commands import ROWGATE, check_command
from tests.docs.manual import FENCE, PAGES, ROOT

PROSE = {page: FENCE.sub("", text) for page, text in PAGES.items()}


def commands(command, words):
    yield words, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, [*words, name])


def inline_code(page):
    return [" ".join(code.replace("\\|", "|").split()) for code in re.findall(r"`([^`]+)`", PROSE[page])]


def anchors(page):
    titles = re.findall(r"^#+ (.+)", PROSE[page], re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize(("words", "command"), [pytest.param(*c, id=c[0][-1]) for c in commands(ROWGATE, ["rowgate"])])
def test_each_command_and_flag_is_documented(words, command):
    pages = "\n".join(text for page, text in PAGES.items() if page.startswith("docs/") and " ".join(words[:2]) in text)
    options = [one.opts for one in command.params if one.opts[0].startswith("-") and not one.hidden]
    for spellings in [[words[-1]], *options]:
        assert any(re.search(rf"(?<![\w-]){name}(?![\w-])", pages) for name in spellings), spellings


def test_each_environment_variable_is_documented():
    code = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("plugins/rowgate/**/*.py"))
    assert [name for name in set(re.findall(r"ROWGATE_[A-Z_]+", code)) if f"`{name}`" not in PAGES["docs/cli.md"]] == []


def test_each_config_key_is_documented():
    schema = config_schema()
    keys = {key for section in (schema, *schema["definitions"].values()) for key in section["properties"]}
    assert [key for key in sorted(keys) if f"`{key}`" not in PAGES["docs/config.md"]] == []


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_the_prose_exist(page):
    for code in inline_code(page):
        if re.match(r"(rowgate|make) [a-z-]", code) and code != "rowgate reference":  # a column of the workbook
            check_command(shlex.split(code))


def test_config_keys_in_the_prose_exist():
    schema = config_schema()
    known = {
        f"{section}.{key}"
        for section in ("source", "validate", "map", "load", "report", "airflow")
        for name in re.findall(r"definitions/(\w+)", str(schema["properties"][section]))
        for key in schema["definitions"][name]["properties"]
    }
    named = {
        match[0]
        for page in PAGES
        for code in inline_code(page)
        if (match := re.match(r"(source|validate|map|load|report|airflow)\.(?!(html|py)\b)\w+", code))
    }
    assert named and named - known == set()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", PROSE[page]):
        name, _, anchor = link.partition("#")
        path = ((ROOT / page).parent / name).resolve() if name else ROOT / page
        assert path.exists(), link
        assert not anchor or anchor in anchors(path.relative_to(ROOT.resolve()).as_posix()), link


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if page != "README.md" and f"]({page})" not in PAGES["README.md"]] == []


def test_the_figures_in_the_readme_are_those_of_the_page_on_performance():
    speed = PAGES["README.md"].partition("## Speed")[2].partition("\n## ")[0]
    figures = set(re.findall(r"\d[\d,.]*\d", speed))
    assert figures and figures <= set(re.findall(r"\d[\d,.]*\d", PAGES["docs/performance.md"]))


def test_help_imports_no_data_library():
    script = "import sys, rowgate.cli.app; print(*{'polars', 'pyarrow', 'pydantic', 'airflow'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"
