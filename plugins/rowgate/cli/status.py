"""`rowgate status`."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from rowgate.cli.arguments import PipelineNames
from rowgate.cli.grid import one_line
from rowgate.errors import ConfigError, RowgateError
from rowgate.terminal import exiting_on_error, results_only, say

if TYPE_CHECKING:
    from rowgate.engine.commands.status import PipelineStatus


def status(
    pipelines: PipelineNames = None,
    as_json: Annotated[bool, Option("--json", help="Print the pipelines as a JSON array.")] = False,
    dismiss: Annotated[str | None, Option(metavar="FROM", help="Accept the gap that begins here.")] = None,
) -> None:
    """Say which pipelines need attention, and why."""
    import msgspec

    from rowgate.authoring.check import every_pipeline

    with exiting_on_error(), results_only():
        names = every_pipeline(pipelines or [])
        if dismiss is not None:
            _dismiss(names, dismiss)
        statuses = list(map(_status, names))
    if as_json:
        print(msgspec.json.encode(statuses).decode())
    for one in () if as_json else statuses:
        _print(one)
    raise Exit(int(dismiss is None and not all(one.ok for one in statuses)))


def _status(name: str) -> PipelineStatus:
    from rowgate.authoring.check import check_pipeline
    from rowgate.config.loader import locate, pipeline_name
    from rowgate.engine.commands.status import status_of
    from rowgate.engine.rejects.editing import staged_editor, store_of_config

    path = locate(name)
    open_rows, store = None, store_of_config(path)
    with suppress(RowgateError), staged_editor(pipeline_name(path), compiles=False) as editor:
        open_rows = editor.known_open if editor.store == store else None
    return status_of(store, open_rows, check_pipeline(name).problems)


def _dismiss(names: list[str], start: str) -> None:
    from rowgate.config import Config, locate
    from rowgate.engine.ranges.window import point_of
    from rowgate.engine.rejects.editing import store_of_config
    from rowgate.engine.rejects.gaps import Gaps

    if len(names) != 1:
        raise ConfigError("--dismiss takes the gap of one pipeline. Give that pipeline's name.")
    config = Config.read(locate(names[0]))
    point = point_of(start, config.pipeline.zone)
    if point is None or not (dismissed := Gaps(store_of_config(config.path)).dismiss(point)):
        raise ConfigError(f"{config.name} has no gap that begins at {start}. `rowgate status` shows where each begins.")
    for begins, ends in dismissed:
        say(f"The gap from {begins} to {ends or 'the end'} is dismissed.", "green")


def _print(one: PipelineStatus) -> None:
    loaded = (
        f"last loaded {one.last_loaded.astimezone(UTC):%Y-%m-%d %H:%M} UTC" if one.last_loaded else "no recent load"
    )
    facts = ["ok" if one.ok else "needs attention", loaded, *[f"{one.open or 0:,} in quarantine"] * bool(one.open)]
    say(f"{one.pipeline}: {', '.join(facts)}", "green" if one.ok else "red")
    for problem in one.problems:
        say(f"  {one_line(problem)}")
    if one.gaps:
        say(f"  To accept a gap instead: rowgate status {one.pipeline} --dismiss {one.gaps[0][0]}")
