"""`rowgate validate` and `rowgate map`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from rowgate.errors import ConfigError, TooManyRejectedError
from rowgate.pipes.flags import ConfigFile, ConfigKeys
from rowgate.pipes.streams import STDIN, Framing, Output, complaints, piping, results, stdin

if TYPE_CHECKING:
    from rowgate.data import Chunk, Failures, Reading, Rows
    from rowgate.pipes.adapter import Adapter

Streaming = Annotated[bool, Option("--stream", help="Write NDJSON, and pass each record on as it arrives.")]
Ignore = Annotated[bool, Option("--ignore", help="Exit 0 even if records were rejected.")]


def validate(
    config_file: ConfigFile = "config.yaml",
    config: ConfigKeys = None,
    rules: Annotated[str | None, Option(metavar="KEY", help="The rule set's key in the section.")] = None,
    only_valid: Annotated[bool, Option("--onlyValid", help="Print no invalid record.")] = False,
    only_invalid: Annotated[
        bool, Option("--onlyInvalid", help="Print no valid record. With --ignore, the others go to stdout.")
    ] = False,
    ignore: Ignore = False,
    silent: Annotated[bool, Option("--silent", help="Print no record: the exit code tells.")] = False,
    stream: Streaming = False,
) -> None:
    """Check the records on stdin against a rule set."""
    from rowgate.pipes.sections import Settings

    framing: Framing = "lines" if stream else "array"
    swaps = only_invalid and ignore
    with (
        piping(),
        results(framing, wanted=not silent and (swaps or not only_invalid)) as out,
        complaints(framing, wanted=not (silent or only_valid)) as err,
    ):
        if only_valid and only_invalid:
            raise ConfigError("--onlyValid and --onlyInvalid leave nothing to print. Give one, or --silent.")
        with closing(Settings(config_file, config).validator(rules)) as validator:
            good, bad = (None, out) if swaps else (out, err)
            rejected = _sort(_json_chunks(None, out, err), validator, good, bad, nulls=True)
        out.close()
    _exit(rejected, ignore=ignore)


def map_records(
    config_file: ConfigFile = "config.yaml",
    config: ConfigKeys = None,
    format: Annotated[str | None, Option(help="json, csv or xml, instead of the section's.")] = None,
    delimiter: Annotated[str | None, Option(help="CSV: instead of the section's.")] = None,
    columns: Annotated[str | None, Option(metavar="A,B", help="CSV: the names of a file with no header.")] = None,
    ignore: Ignore = False,
    stream: Streaming = False,
) -> None:
    """Reshape the JSON, CSV or XML on stdin with a mapping."""
    from rowgate.pipes.sections import Settings

    framing: Framing = "lines" if stream else "array"
    with piping(), results(framing) as out, complaints(framing) as err:
        adapter = Settings(config_file, config).adapter(format=format, delimiter=delimiter, columns=columns)
        chunks = _json_chunks(adapter.root, out, err) if adapter.reads_json else _other_chunks(adapter, out, err)
        rejected = _sort(adapter.matched(adapter.selected(chunks)), adapter.mapper, out, err, nulls=False)
        out.close()
    _exit(rejected, ignore=ignore)


def _json_chunks(root: str | None, *outputs: Output) -> Iterator[Chunk]:
    """Input of one object makes objects of the outputs that would be arrays."""
    from rowgate.files import JsonInput

    given = JsonInput(stdin(), STDIN, root)
    chunks = iter(given)
    first = list(islice(chunks, 1))
    if given.shape == "object" and outputs[0].framing == "array":
        first += islice(chunks, 1)  # a second record would make it NDJSON
        for output in outputs if given.shape == "object" else ():
            output.framing = "object"
    return chain(first, chunks)


def _other_chunks(adapter: Adapter, *outputs: Output) -> Iterator[Chunk]:
    """An XML document that is one record makes objects of them too."""
    from rowgate.files.xml_records import WholeDocument

    for chunk in adapter.read(stdin(), STDIN):
        for output in outputs if isinstance(chunk, WholeDocument) and outputs[0].framing == "array" else ():
            output.framing = "object"
        yield chunk


def _sort(
    chunks: Iterable[Chunk],
    step: Callable[[Rows, Reading], tuple[Rows, Failures]],
    good: Output | None,
    bad: Output,
    *,
    nulls: bool,
) -> int:
    """Prints what the step makes of each record, and counts those that it rejects."""
    from rowgate.data import Batch
    from rowgate.data.series import join
    from rowgate.engine.steps.stream import Stream, as_step

    rejected = 0
    for batch in Stream(lambda: map(Batch.start, chunks)).through(as_step("pipe", step)).batches():
        rejected += batch.rejected
        if good and good.is_wanted:
            good.add(batch.rows.to_json(nulls=nulls))
        if batch.failures is not None and bad.is_wanted:
            from rowgate.report.rejects import rejected_rows

            rows = rejected_rows(batch.chunk(), batch.failures)
            bad.add(join('{"item":', rows["item"], ',"errors":{', rows["errors"], "}}"))
    return rejected


def _exit(rejected: int, *, ignore: bool) -> None:
    if rejected and not ignore:
        raise Exit(TooManyRejectedError.exit_code)
