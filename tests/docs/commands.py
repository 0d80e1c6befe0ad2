"""Checks a command line without running it."""

import re

from typer.main import get_command

from rowgate.cli.app import app
from tests.docs.manual import ROOT

ROWGATE = get_command(app)


def check_command(words):
    """The make target must exist, or rowgate's subcommands and flags. Arguments may be placeholders."""
    program, *rest = words
    if program == "make":
        assert re.search(rf"^{re.escape(rest[0])}:", (ROOT / "Makefile").read_text(), re.MULTILINE), words
        return
    command = ROWGATE
    while rest and not rest[0].startswith("-") and hasattr(command, "commands"):
        names = rest.pop(0).split("|")
        assert set(names) <= command.commands.keys(), words
        command = command.commands[names[0]]
    flags = {flag for param in command.params for flag in param.opts} | {"--help"}
    assert {word.partition("=")[0] for word in rest if word.startswith("--")} <= flags, words
