"""Reads the manual's pages, and follows them as a reader would.

A fenced block is checked in one of these ways. `test_examples.py` fails on a block that is none of them.

- After the words "Save this as `NAME`:", it is written to that file, which a command of the page must then use.
- `console` holds commands after `$ `, each with its output. They are run, and the output is compared. In the output,
  `…` stands for any part of a line, or alone on a line for any lines. A column of times may differ.
  `console exit=N` gives the exit code of the last command. `console spawn` runs each in a process of its own, as a
  command that imports Airflow must. An exported connection to a server is pointed at a test server of that kind.
- `yaml` is a config or a part of one. It is completed, and must pass `rowgate check`.
- `sh` holds commands that install or start something. Each is checked against the project, and not run.
- `text` in errors.md is a message, which `test_errors.py` provokes.
"""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from typer.testing import CliRunner

ROOT = Path(__file__).parents[2]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")])
}
FENCE = re.compile(
    r"(?:Save\sthis\sas\s`(?P<file>[^`]+)`:\n\n)?^(?P<indent> *)```(?P<info>.*)\n(?P<text>(?s:.*?))^ *```$",
    re.MULTILINE,
)
_SERVER = re.compile(r"export AIRFLOW_CONN_\w+='?(?:\{\"conn_type\": \")?(mysql|postgres|sftp|smtp)\b")
_CLOCK = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?(?=  )")


@dataclass(frozen=True)
class Block:
    language: str
    options: tuple[str, ...]
    text: str
    file: str | None

    @property
    def steps(self) -> list[tuple[str, str]]:
        """Each command of a console, with the output that the page shows. A command goes on after `\\` or `|`."""
        found = re.findall(r"^\$ ((?:.*[\\|]\n)*.*)\n((?:(?!\$ ).*\n)*)", self.text, re.MULTILINE)
        return found if self.language == "console" else []

    @property
    def exit_code(self) -> int:
        return next((int(option[5:]) for option in self.options if option.startswith("exit=")), 0)


def blocks(text: str) -> Iterator[Block]:
    for match in FENCE.finditer(text):
        language, *options = match["info"].split() or [""]
        body = re.sub(f"(?m)^{match['indent']}", "", match["text"])
        yield Block(language, tuple(options), body, match["file"])


def sections(page: str, level: str = "##") -> dict[str, str]:
    """The text under each heading. The text above the first has the empty title."""
    parts = ["", *re.split(rf"^{level} (.+)\n", PAGES[page], flags=re.MULTILINE)]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def servers(text: str) -> set[str]:
    """The kinds of server that the text's commands connect to."""
    return {kind for block in blocks(text) for command, _ in block.steps for kind in _SERVER.findall(command)}


def matches(shown: str, output: str) -> bool:
    def lines(text: str) -> list[str]:
        return [line.rstrip() for line in _CLOCK.sub("<time>", text).strip("\n").splitlines()]

    pattern = "".join(
        r"(?:.*\n)*" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + r"\n" for line in lines(shown)
    )
    return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in lines(output))))


@dataclass(frozen=True)
class Reader:
    """Works in the folder of `project`. `connection_to` gives the connection of a test server, by its kind."""

    project: Any
    connection_to: Callable[[str], str]

    def follow(self, text: str) -> None:
        for block in blocks(text):
            if block.file:
                self.project.write(block.file, block.text)
            for number, (command, shown) in enumerate(block.steps, 1):
                code, output = self.run(command, spawn="spawn" in block.options)
                assert code == (block.exit_code if number == len(block.steps) else 0), f"$ {command}\n{output}"
                assert matches(shown, output), f"$ {command}\n{output}\nThe page shows:\n{shown}"

    def run(self, command: str, *, spawn: bool = False) -> tuple[int, str]:
        """Gives the exit code, and stdout and stderr together."""
        lexer = shlex.shlex(command.replace("\\\n", " "), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = [word.replace("$PWD", str(self.project.folder)) for word in lexer]
        if words[0] == "export":
            name, _, value = words[1].partition("=")
            server = _SERVER.match(command)
            self.project.monkeypatch.setenv(name, self.connection_to(server[1]) if server else value)
            return 0, ""
        if words[0] == "rowgate" and not spawn and not any(set(word) <= set("|<>&;") for word in words):
            from rowgate.cli.app import app

            result = CliRunner().invoke(app, words[1:], catch_exceptions=False)
            return result.exit_code, result.output
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            env=os.environ | {"PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return done.returncode, done.stdout
