"""The ledger's record of one table's load, which gathers its details as the load goes on."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from rowgate.data import Counts
from rowgate.data.times import utc_text
from rowgate.databases import Target
from rowgate.databases.ledger import Details, FileMark, LoadRecord
from rowgate.engine.modes.base import Mode
from rowgate.engine.modes.child_table import child_tables
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.fingerprints import logic_of, origin_of, params_of
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.planning.plan import Piece
from rowgate.engine.ranges.window import Point, text_of
from rowgate.engine.run.run import Run


class RecordDraft:
    def __init__(self, run: Run, table: Table) -> None:
        self._run, self._table, self._plan = run, table, run.plan.tables[table.name]
        self._details = Details(resent=self._plan.references)

    def add(self, **details: object) -> None:
        self._details = replace(self._details, **details)

    def add_files(self, pieces: Sequence[Piece], mode: Mode) -> None:
        """Those of one delivery. A table that is replaced from all its files each time need remember none."""
        if self._plan.kind != "resend" and (self._table.source.files == "deliveries" or not mode.replaces_table):
            marks = (replace(piece.file, groups=mode.groups) for piece in pieces if piece.file)
            self.add(files=(*self._details.files, *filter(self._is_news, marks)))

    def add_children(self, target: Target, mode: Mode) -> None:
        names, changes = child_tables(self._table.load, target).values(), mode.children_changes()
        self.add(
            children={name: (one.inserted, one.updated, one.deleted) for name, one in changes.items()},
            filled_children=tuple(name for name in names if target.shape(name) and target.has_rows(name)),
        )

    def finished(self, target: Target, earlier: LoadHistory, counts: Counts, reached: Sequence[Point]) -> LoadRecord:
        run, table, plan = self._run, self._table, self._plan
        return LoadRecord(
            read_id=run.folder.read_id,
            pipeline=table.loader,
            run_id=run.plan.run_id,
            scope=plan.scope,
            logic=logic_of(table),
            kind=plan.kind,
            read_at=utc_text(run.plan.started),
            loaded_at=utc_text(datetime.now(UTC)),
            window_start=plan.window[0],
            window_end=plan.window[1],
            saved_cursor=text_of(earlier.next_cursor(plan, reached)),
            rows_read=counts.read,
            rows_loaded=counts.loaded,
            rows_rejected=counts.rejected,
            rows_skipped=counts.skipped,
            details=self._all_details(target, earlier, counts),
            position=earlier.ledger.next_position(),
        )

    def _all_details(self, target: Target, earlier: LoadHistory, counts: Counts) -> Details:
        table, plan, details, name = self._table, self._plan, self._details, self._table.target_name
        has_made_keys = counts.loaded and (details.files or not table.source.file)
        if details.whole_rows is None and earlier.last_in_scope:
            details = replace(details, whole_rows=earlier.last_in_scope.details.whole_rows)
        return replace(
            details,
            files=(*details.files, *plan.unread),
            changes=(counts.inserted, counts.updated, counts.deleted),
            warned=counts.warned,
            folder=str(table.config.folder),
            origin=origin_of(table),
            params=params_of(table),
            columns=earlier.columns(plan.columns) if table.source.cursor else "",
            mapping=plan.mapping,
            key=plan.key if has_made_keys or not earlier.last else earlier.last.details.key,
            is_alone=bool(table.load.deletes and not table.load.by and plan.kind != "resend"),
            left_rows=bool(name and (earlier.ledger.shape or target.shape(name)) and target.has_rows(name)),
        )

    def _is_news(self, mark: FileMark) -> bool:
        """Whether the ledger lacks it. One path is read by every run, and need not be noted each time."""
        return not (mark.order and self._plan.pieces[0].is_read_again and self._table.reads_one_path)
