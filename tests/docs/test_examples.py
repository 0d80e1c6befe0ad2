"""Every fenced block of the manual is run or checked. `manual.py` says how to write one."""

import re
import shlex
import shutil
import tomllib
from pathlib import PurePosixPath

import pytest
import yaml

import rowgate
from tests.docs.commands import check_command
from tests.docs.manual import FENCE, PAGES, ROOT, blocks, matches, sections, servers
from tests.docs.sftp import PROVIDER

# Other tests run these under Airflow: test_tutorial.py, and the one of hand-written DAGs.
TUTORIAL, OWN_DAG = "docs/tutorial.md", ("docs/deployment.md", "Your own DAG")


def walks():
    """What a reader may follow: the top of a page, and then any one of its sections."""
    for page in PAGES:
        parts = sections(page)
        for title, text in parts.items():
            if page != TUTORIAL and any(block.steps for block in blocks(text)):
                walk = parts[""] + text if title else text
                marks = [pytest.mark.server] * bool(servers(walk))
                yield pytest.param(page, walk, id=f"{PurePosixPath(page).stem}: {title or 'top'}", marks=marks)


def unsaved(language):
    for page, text in PAGES.items():
        found = (block for block in blocks(text) if block.language == language and not block.file)
        for number, block in enumerate(found, 1):
            yield pytest.param(block.text, id=f"{PurePosixPath(page).stem} {number}")


def unchecked(page, title, text):
    """The blocks of a section that no test would run or check."""
    reach = PAGES[page] if page == TUTORIAL or not title else text
    commands = " ".join(command for block in blocks(reach) for command, _ in block.steps)
    for block in blocks(text):
        if block.file:  # a command names the file or its pipeline
            parts = PurePosixPath(block.file.removeprefix("include/config/")).parts
            is_checked = re.search(rf"(?<![\w-]){re.escape(parts[0])}(?![\w-])", commands)
        elif block.language == "console":
            is_checked = block.text.startswith("$ ")
        else:
            special = {"text": page == "docs/errors.md", "python": (page, title) == OWN_DAG}
            is_checked = block.language in ("yaml", "sh") or special.get(block.language)
        if not is_checked:
            yield block.text


@pytest.mark.parametrize("page", PAGES)
def test_no_block_goes_unchecked(page):
    assert [text for title, part in sections(page).items() for text in unchecked(page, title, part)] == []
    prose = FENCE.sub("", PAGES[page])
    assert re.findall(r"^ *(?:```|~~~).*|<pre\b", prose, re.MULTILINE) == []
    # An indented block may be a drawing, but no command or config.
    assert re.findall(r"\n\n {4,}(?:\$ |rowgate |make |pip |\w+:).*", prose) == []


@pytest.mark.parametrize(
    "text",
    [
        "```text\n$ rowgate run orders\n```\n",
        "```\nsource: {file: a.csv}\n```\n",
        "```console\nrowgate run orders\n```\n",
        "Save this as `orders/config.yaml`:\n\n```yaml\nsource: {file: a.csv}\n```\n",
    ],
)
def test_an_unchecked_block_is_noticed(text):
    assert list(unchecked("docs/config.md", "A new section", text))


@pytest.mark.parametrize(
    ("shown", "is_same"),
    [("a in … s\n…", True), ("a …\nb\nc", True), ("a …\nc", False), ("a in 0.1 s\nb", False), ("", False)],
)
def test_output_may_differ_only_where_the_page_says_so(shown, is_same):
    assert matches(shown, "a in 0.1 s\nb\nc\n") is is_same


@pytest.mark.parametrize(("page", "text"), list(walks()))
def test_commands_print_what_the_page_shows(reader, page, text):
    if page == "README.md":  # its reader works in a clone
        shutil.copytree(ROOT / "include/config/customers", "include/config/customers")
    reader.follow(text)


@pytest.mark.parametrize("text", list(unsaved("yaml")))
def test_a_config_passes_check(project, text):
    stated = yaml.safe_load(text)
    rest = {"source": "source: {file: rows.csv}", "load": "load: {database: out.db, table: t, mode: append}"}
    project.write("configs/shown/config.yaml", text + "\n".join(rest[key] for key in rest if key not in stated))
    for name in stated.get("after", ()):
        project.write(f"configs/{name}/config.yaml", "\n".join(rest.values()))
    for name in re.findall(r"\$\{(\w+)\}", text):
        project.monkeypatch.setenv(name, "any")
    assert rowgate.check("configs/shown") == []


@pytest.mark.parametrize("text", list(unsaved("sh")))
def test_a_command_that_installs_or_starts_something_fits_the_project(text):
    pins = (ROOT / "constraints.txt").read_text().split()
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for line in text.splitlines():
        match shlex.split(line, comments=True):
            case ["make" | "rowgate", *_] as words:
                check_command(words)
            case [".", ".venv/bin/activate"]:
                assert "BIN := .venv/bin" in (ROOT / "Makefile").read_text()
            case ["export", "AIRFLOW_HOME=$PWD/.local/airflow"]:  # test_tutorial.py runs Airflow with that home
                assert 'LOCAL / "airflow"' in "".join(path.read_text() for path in ROOT.glob("dev/**/*.py"))
            case ["pip", "wheel", "--no-deps", "--wheel-dir", "dist", "."]:  # `make test-wheel` builds and installs it
                assert "build-system" in tomllib.loads((ROOT / "pyproject.toml").read_text())
            case ["pip", "install", *wanted]:
                for one in wanted:  # the wheel, a version that the tests run on, or what the SFTP test installs
                    wheel = re.fullmatch(r"(?:dist/rowgate-\*\.whl|\.)(?:\[(\w+)\])?", one)
                    assert (wheel and wheel[1] in (None, *extras)) or one in (*pins, PROVIDER), one
            case ["AIRFLOW_UID=$(id", "-u)", "docker", "compose", "up", "--build", "--detach"]:
                assert "${AIRFLOW_UID" in (ROOT / "docker-compose.yaml").read_text()
            case _:
                pytest.fail(f"Nothing checks `{line}`. Put it in a console block, or add a case for it here.")
