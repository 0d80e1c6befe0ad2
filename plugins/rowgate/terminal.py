"""What every command does with the terminal: errors, progress and text that came from data."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import typer

from rowgate.errors import RowgateError

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """The text with each character that could steer a terminal spelt out. Line feeds stay."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def inert_json(text: str) -> str:
    """`inert` for JSON on one line or more, which still means the same."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}" if match[0] >= " " else "", text)


def say(text: str, color: str | None = None, *, err: bool = False) -> None:
    typer.secho(inert(text), fg=color, err=err)


@contextmanager
def exiting_on_error() -> Iterator[None]:
    try:
        yield
    except RowgateError as error:
        say(str(error), "red", err=True)
        raise typer.Exit(error.exit_code) from None


def results_only() -> redirect_stdout[Any]:
    """Airflow, where a connection or the mail needs it, logs to stdout, which is for a command's results."""
    return redirect_stdout(sys.stderr)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[str], None]]:
    """Gives the function that sets the text beside the bar. Nothing is drawn unless stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[counts]}"),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(file=sys.stderr), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(inert(title), total=None, counts="")
        yield lambda counts: progress.update(task, counts=counts)
