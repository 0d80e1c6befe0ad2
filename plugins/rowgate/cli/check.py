"""`rowgate check`."""

from typing import Annotated

from typer import Exit, Option

from rowgate.cli.arguments import PipelineNames
from rowgate.terminal import exiting_on_error, results_only, say


def check(
    pipelines: PipelineNames = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="K=V", help="Override a config key, as `rowgate run` would.")
    ] = None,
    connect: Annotated[bool, Option("--connect", help="Also try the connections, the columns and the key.")] = False,
) -> None:
    """Find every mistake in configs, and change nothing."""
    from rowgate.authoring.check import check_pipeline, every_pipeline

    with exiting_on_error():
        exit_code = 0
        for name in every_pipeline(pipelines or []):
            with results_only():
                diagnosis = check_pipeline(name, connect=connect, overrides=overrides or ())
            count = len(diagnosis.problems)
            outcome = f"{count} problem{'s' * (count > 1)}" if count else "ok"
            say(f"{diagnosis.name}: {outcome}", "red" if count else "green")
            for problem in diagnosis.problems:
                say(f"  {problem}", err=True)
            for note in diagnosis.notes:
                say(f"  {note}")
            exit_code = max(exit_code, diagnosis.exit_code)
    raise Exit(exit_code)
