"""A run that is given a corrected workbook records its corrections, and then tries the quarantine."""

from __future__ import annotations

from msgspec.structs import replace

from rowgate import storage
from rowgate.databases.ledger import FileMark
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.planning.plan import Piece, Plan
from rowgate.engine.rejects.editing import exposures_of
from rowgate.engine.rejects.replay import Replay
from rowgate.engine.rejects.row_identity import identity_of
from rowgate.errors import RowgateError, TooManyRejectedError
from rowgate.lazy import pl
from rowgate.quarantine.editing.editor import QuarantineEditor
from rowgate.quarantine.storage.store import Store
from rowgate.quarantine.workbook.format_1 import adopt
from rowgate.quarantine.workbook.returned import ReturnedWorkbook, read_returned
from rowgate.quarantine.workbook.upload import Upload, take


def read_workbook(table: Table, name: str) -> ReturnedWorkbook:
    with storage.explained(name), table.inbox.path(name).open("rb") as stream:
        return read_returned(stream, name, table.config.name)


def take_corrections(pipeline: Pipeline, plan: Plan, store: Store, name: str) -> tuple[Plan, pl.DataFrame]:
    """Record a workbook's corrections. Return the plan with notes on what was taken, and the new journal."""
    table = pipeline.tables[0]
    workbook = read_workbook(table, name)
    with Replay(pipeline) as replay:
        editor = QuarantineEditor(store, exposures_of(pipeline), replay.check, f"the run {plan.run_id}")
        if workbook.originals.format == 1:
            upload, plan = _from_format_1(editor, pipeline, plan, workbook)
        else:
            upload = take(editor, workbook)
    if upload.refused and not upload.recorded:
        raise TooManyRejectedError("\n".join([f"{name}: no correction could be taken.", *upload.notes[1:]]))
    notes = upload.notes
    if editor.failed.read_id:
        notes.append("The last run failed. Corrections to its rows apply when the source is read again.")
    own = plan.tables[table.name]
    return replace(plan, tables=plan.tables | {table.name: replace(own, notes=(*own.notes, *notes))}), editor.journal


def _from_format_1(
    editor: QuarantineEditor, pipeline: Pipeline, plan: Plan, workbook: ReturnedWorkbook
) -> tuple[Upload, Plan]:
    """For a workbook of 0.1. Those of its rows that the quarantine does not have become this run's source."""
    table, name = pipeline.tables[0], workbook.name
    own = plan.tables[table.name]
    if workbook.originals.is_of_failed_run and not table.policy.is_idempotent:
        raise RowgateError(
            f"{name}: its run loaded nothing, and running that again would append these rows a second time. "
            "Correct them in the source instead."
        )
    table.lineage.check_columns(workbook.originals.headings, name)
    with pipeline.open_target() as target:
        history = LoadHistory(target, table, plan)
        loaded, last = history.resent_references(), history.own(read_source=True, loaded_rows=True, limit=1)
    rows = [row for row in workbook.rows if row.reference not in loaded or table.load.key]
    upload, references = adopt(
        editor, table.name, identity_of(table, own.row_key), workbook._replace(rows=rows), own.params
    )
    if references:
        may_be_old = bool(table.load.key and not table.load.version and last and last[0].run_id != workbook.run_id)
        note = f"{name} may be older than the last load, so it only adds the keys that are missing."
        piece = Piece(FileMark(name, *table.inbox.version(name)), is_overtaken=may_be_old)
        own = replace(
            own, pieces=(piece,), references=tuple(references), notes=(*own.notes, note) if may_be_old else own.notes
        )
    return upload, replace(plan, tables=plan.tables | {table.name: own})
