"""The commands that read stdin and write stdout, with aux4's flags, config files and formats."""

from typer import Typer

from rowgate.pipes import db, records
from rowgate.pipes.flags import PipeCommand
from rowgate.pipes.table import table


def register(app: Typer) -> None:
    app.command("validate", cls=PipeCommand)(records.validate)
    app.command("map", cls=PipeCommand)(records.map_records)
    app.command("table", cls=PipeCommand)(table)
    app.add_typer(db.app, name="db")
