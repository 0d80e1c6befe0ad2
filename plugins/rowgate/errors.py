"""What went wrong and where. The class decides the exit code and whether a retry can help."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class RowgateError(Exception):
    """An expected failure that a retry cannot mend. Its text gives the place, the problem and the fix."""

    exit_code = 1
    step: str | None = None  # set where steps overlap and the error passes through a later one
    table: str | None = None  # the name of the one table that it is about, if any
    outcome: Any = None  # the Outcome of the run that `rowgate.run` or `rowgate.preview` had begun
    foreign = ""  # the part of the text that a database wrote, which may quote a row


class TransientError(RowgateError):
    """A failure that may pass by itself, such as a lost connection or a lock timeout."""


class StaleReadError(RowgateError):
    """The target changed since these rows were read, so they must be read again."""


class LimitError(RowgateError):
    """A limit that stops the whole run, and not only one table."""


class TooManyRejectedError(LimitError):
    exit_code = 40


class HeldError(RowgateError):
    """Some tables are held. The run has committed the others."""

    exit_code = 3


class ConfigError(RowgateError):
    """A bad config or command line, with one problem on each line."""

    exit_code = 2


def database_error(
    label: str, said: str, advice: str, *, is_transient: bool = False, is_limit: bool = False
) -> RowgateError:
    """What a database said, on one line, between its connection's label and the fix."""
    said = " ".join(said.split()).rstrip(".")
    error = (TransientError if is_transient else LimitError if is_limit else RowgateError)(f"{label}: {said}. {advice}")
    error.foreign = said
    return error


class Problems:
    """Gathers config errors, so that people see all of them at once."""

    def __init__(self) -> None:
        self._found: list[ConfigError] = []

    def add(self, error: ConfigError) -> None:
        self._found.append(error)

    @contextmanager
    def caught(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            self.add(error)

    def raise_any(self) -> None:
        if self._found:
            raise ConfigError("\n".join(dict.fromkeys(map(str, self._found))))


def nearest(name: str, valid: Iterable[str]) -> str | None:
    names = {candidate.casefold(): candidate for candidate in (sorted(valid) if isinstance(valid, set) else valid)}
    return next((names[near] for near in difflib.get_close_matches(name.casefold(), names, n=1)), None)


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid name, or lists them if none is near."""
    listed = list(dict.fromkeys(valid))
    if (meant := nearest(name, listed)) is not None:
        return f'Did you mean "{meant}"?'
    return f"Choose from: {', '.join(listed[:12])}{', …' if len(listed) > 12 else '.'}" if listed else "There are none."
