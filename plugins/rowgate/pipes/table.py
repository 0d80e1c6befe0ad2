"""`rowgate table`."""

import sys
from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from rowgate.pipes.streams import STDIN, piping, stdin, write


class Format(StrEnum):
    ASCII = "ascii"
    MD = "md"
    CSV = "csv"


def table(
    columns: Annotated[
        str | None, Argument(help="Such as id,name:Name,address.city,total{format:currency}. By default, all.")
    ] = None,
    format: Annotated[Format, Option(help="A boxed table, Markdown or CSV.")] = Format.ASCII,
    line_numbers: Annotated[bool, Option("--lineNumbers", help="Number the records in a first column.")] = False,
) -> None:
    """Print the records on stdin as a table."""
    from rowgate.files import JsonInput
    from rowgate.pipes.tables import draw

    with piping():
        for text in draw(JsonInput(stdin(), STDIN), columns or "", format.value, numbered=line_numbers):
            write(sys.stdout, text)
