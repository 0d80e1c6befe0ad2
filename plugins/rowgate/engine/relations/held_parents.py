"""Keeping out the rows that refer to a held table which the target does not have yet."""

from __future__ import annotations

from collections.abc import Collection

from rowgate.data import Batch, Failures
from rowgate.data.series import repeat
from rowgate.engine.pipeline.table import Table
from rowgate.engine.relations.orphans import RULE
from rowgate.engine.steps.stream import Step


def without_absent_parents(table: Table, absent: Collection[str], write: Step) -> Step:
    """Return a `write` that first rejects those rows. `absent` has the tables' names in the source."""
    references = table.found.references if table.found and table.policy.takes_foreign_keys else ()
    fields = [(one.parent, list(map(table.lineage.field_for, one.columns))) for one in references]
    waiting = [(parent, list(filter(None, names))) for parent, names in fields if parent in absent and all(names)]

    def write_others(batch: Batch) -> Batch:
        failures = Failures()
        for parent, names in waiting if len(batch.rows) else ():
            refers = repeat(True, len(batch.rows))
            for name in names:
                refers &= ~batch.rows.field(name).absent
            message = f"The {' and '.join(names)} refers to a row of {parent}, and that table is held."
            failures.add(refers, names[0], RULE, message)
        return write(batch.after("load", batch.rows, failures))

    return write_others if waiting else write
