"""What `rowgate db … execute` and `stream` print, and how they end."""

from __future__ import annotations

from typing import Any

from typer import Exit

from rowgate.data import Batch
from rowgate.data.series import join, json_string
from rowgate.data.values import to_json
from rowgate.databases import Statement
from rowgate.errors import RowgateError
from rowgate.lazy import pl
from rowgate.pipes.db.execution import Execution, check_script
from rowgate.pipes.db.inputs import connection_of, placeholder_values, statement_of, with_section
from rowgate.pipes.streams import STDIN, Framing, StoppableStdin, complaints, piping, results


def run(dialect: str, framing: Framing, flags: dict[str, Any], given: dict[str, str]) -> None:
    """`given` has each `--name value` that is no flag."""
    execution: Execution | None = None
    with piping(lambda: bool(execution and execution.is_complete and not execution.failed)), results(framing) as out:
        flags = with_section(flags)
        statement = statement_of(flags, dialect)
        check_script(statement, atomic=flags["tx"], repeats=flags["input_stream"])
        values = placeholder_values(given, statement, list(flags))
        with complaints(framing) as err, connection_of(flags, dialect) as connection:
            execution = Execution(
                connection,
                statement,
                values,
                on_rows=lambda rows: out.add(rows.to_json()),
                on_failures=lambda batch: err.add(_failure_records(batch, statement)),
            )
            if flags["input_stream"]:
                from rowgate.files import JsonInput

                stdin = StoppableStdin()
                execution.for_each(JsonInput(stdin.stream, STDIN), atomic=flags["tx"], stop_reading=stdin.stop)
            else:
                execution.once(atomic=flags["tx"])
            if execution.failed and flags["tx"] and flags["ignore"]:
                raise RowgateError("a record failed, so --tx kept nothing. To keep the others, leave --tx out.")
            has_failed = execution.failed and not flags["ignore"]
            (out.leave_open if has_failed else out.close)()
    if has_failed:
        raise Exit(RowgateError.exit_code)


def _failure_records(batch: Batch, statement: Statement) -> pl.Series:
    from rowgate.report.rejects import rejected_rows

    assert batch.failures is not None
    items = rejected_rows(batch.chunk(), batch.failures)["item"]
    reasons = batch.failures.group_by("index").agg(pl.col("message").str.join(" ")).sort("index")["message"]
    return join('{"item":', items, f',"query":{to_json(statement.text)},"error":', json_string(reasons), "}")
