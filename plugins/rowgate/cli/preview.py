"""What `rowgate run --dry-run` prints."""

from rowgate.cli.console import say
from rowgate.data.values import to_json
from rowgate.steps.preview import Preview


def print_preview(name: str, preview: Preview) -> None:
    tally = preview.tally
    for record in (*preview.rows, *preview.rejects):
        say(to_json(record))
    for note in preview.notes:
        say(note)
    say(f"{name}: {tally.read:,} read, {tally.passed:,} would load, {tally.rejected:,} rejected. Nothing was changed.")
