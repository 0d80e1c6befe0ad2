"""Making the ledger's record of one table's load."""

from __future__ import annotations

from datetime import UTC, datetime

from msgspec.structs import replace

from rowgate.data.times import utc_text
from rowgate.databases import Target
from rowgate.databases.ledger import Details, FileMark, LoadRecord
from rowgate.engine.load.job import TableJob
from rowgate.engine.modes.base import Changes
from rowgate.engine.planning.fingerprints import logic_of, origin_of, params_of
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.ranges.window import text_of
from rowgate.engine.stored.diff import NO_CHANGES


def ledger_record(
    job: TableJob, target: Target, history: LoadHistory, changes: Changes, details: Details
) -> LoadRecord:
    """`details` has what the phases of the load have learned. The rest follows from the config and the plan."""
    run, table, plan, counts = job.run, job.table, job.plan, job.counts
    return LoadRecord(
        read_id=run.folder.read_id,
        pipeline=table.ledger_name,
        run_id=run.plan.run_id,
        scope=plan.scope,
        logic=logic_of(table),
        kind=plan.kind,
        read_at=utc_text(run.plan.started),
        loaded_at=utc_text(datetime.now(UTC)),
        window_start=plan.window[0],
        window_end=plan.window[1],
        saved_cursor=text_of(history.next_cursor(plan, job.batches.stream.reached())),
        rows_read=counts.read,
        rows_loaded=counts.loaded,
        rows_rejected=counts.rejected,
        rows_skipped=counts.skipped,
        details=_all_details(job, target, history, changes, details),
        position=history.ledger.next_position(),
    )


def _all_details(job: TableJob, target: Target, history: LoadHistory, changes: Changes, details: Details) -> Details:
    table, plan, name = job.table, job.plan, job.table.target
    files = tuple(mark for mark in details.files if _is_worth_remembering(job, mark))
    has_made_keys = job.counts.loaded and (files or not table.source.file)
    children = dict.fromkeys(table.load.children, NO_CHANGES) | dict(changes.children)
    if details.whole_rows is None and history.last_in_scope:
        details = replace(details, whole_rows=history.last_in_scope.details.whole_rows)
    return replace(
        details,
        files=(*files, *plan.unread),
        resent=plan.references,
        changes=(changes.counts.inserted, changes.counts.updated, changes.counts.deleted),
        children={child: (one.inserted, one.updated, one.deleted) for child, one in children.items()},
        filled_children=history.filled_children(),
        warned=job.counts.warned,
        folder=str(table.config.folder),
        origin=origin_of(table),
        params=params_of(table),
        columns=history.columns_digest(plan) if table.source.cursor else "",
        read_all_at=history.read_all_at(plan) if table.source.cursor else None,
        cursor_start=(text_of(table.cursor_start) or "") if table.source.cursor else None,
        mapping=plan.mapping,
        key=plan.key if has_made_keys or not history.last else history.last.details.key,
        is_alone=job.extent.reads_source and (table.policy.follows_all_deletes or table.policy.replaces_table),
        left_rows=bool(
            name and (history.ledger.table_schema or target.catalog.describe(name)) and target.has_rows(name)
        ),
    )


def _is_worth_remembering(job: TableJob, mark: FileMark) -> bool:
    """Not if the table is replaced from all its files each time, nor if its one path has been read like this before."""
    table = job.table
    is_always_read = table.policy.replaces_table and table.source.files != "deliveries"
    is_known = mark.order and job.plan.pieces[0].is_read_again and table.reads_one_path
    return job.extent.reads_source and not is_always_read and not is_known
