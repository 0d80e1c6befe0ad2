"""The commands. Each imports the engine only when it runs, so that --help is quick."""

from typing import Annotated

import typer

from rowgate import pipes
from rowgate.cli import check, history, init, rejects, run, status, test, verify

app = typer.Typer(
    name="rowgate",
    help="Load the good rows and explain the bad ones.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"rowgate {version('rowgate')}")
        raise typer.Exit


@app.callback()
def _commands(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


app.command("init")(init.init)
app.command("check")(check.check)
app.command("test")(test.test)
app.command("run")(run.run)
app.command("verify")(verify.verify)
app.command("status")(status.status)
app.command("history")(history.history)
app.add_typer(rejects.app, name="rejects")
pipes.register(app)
