"""What part of a table's source a run covers, and all that follows from that. Nothing else decides these things.

    extent       reads                        learns of deletes from   an open row that it did not see
    Everything   the whole query              its rows                 is gone
    PastCursor   the rows past the cursor     a scan of all keys       is gone if the scan lacks its key
    InWindow     a window of time or of ids   nothing                  is gone if its own window lies inside
    Files        the files that were chosen   its rows                 is gone if its own file was read
    NoSource     only the quarantine          nothing                  stays

Another way to read a source is another subclass. One that is told "these keys changed, and these are gone" would
read with `Source.read_keys`, and hand the keys that are gone to `KeyRemover.remove`.
"""

from __future__ import annotations

from functools import cached_property

from rowgate.data.values import decoder
from rowgate.databases import Range
from rowgate.engine.modes.policy import LoadPolicy
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.fingerprints import digest, params_of
from rowgate.engine.planning.plan import TablePlan
from rowgate.engine.planning.row_origin import file_in, place_of, window_in
from rowgate.engine.ranges.window import Window, point_of


def extent_of(table: Table, plan: TablePlan) -> Extent:
    if plan.kind == "resend":
        return NoSource(table, plan)
    if table.source.file:
        return Files(table, plan)
    if plan.kind == "window":
        return InWindow(table, plan)
    return PastCursor(table, plan) if plan.cursor_from else Everything(table, plan)


class Extent:
    reads_source = True

    def __init__(self, table: Table, plan: TablePlan) -> None:
        self._table, self._plan = table, plan

    # What is read.

    @property
    def cursor_range(self) -> Range | None:
        """The values of the cursor column that the run reads, if it leaves out any."""
        return None

    @property
    def unread_range(self) -> Range | None:
        """The rows that the run passes over as unchanged. It may read some of them again, by key."""
        return None

    @property
    def restore_range(self) -> Range | None:
        """What the run reads as well if the source has nothing past the cursor, as after a restore from backup."""
        return None

    @property
    def moves_cursor(self) -> bool:
        return bool(self._table.source.cursor) and self._plan.kind in ("cursor", "full")

    @property
    def follows_cursor(self) -> bool:
        """Whether this is an ordinary run of a table with a cursor. Its first run is one too."""
        return self._plan.kind == "cursor"

    @property
    def has_every_row(self) -> bool:
        """Whether a row that the run does not read is no longer in the source."""
        return False

    @property
    def window(self) -> Window | None:
        """The stretch of time or of ids of which the run loads every row, if there is one."""
        return Window.parse(*self._plan.window) if self._plan.kind == "window" else None

    def ranges(self, part: int = 0) -> list[Range]:
        """Those of the cursor, and of one of the query's partitions."""
        ranges, partitions = list(filter(None, [self.cursor_range])), self._table.source.partitions
        if self._plan.cuts and partitions:
            low, high = [None, *self._plan.cuts, None][part : part + 2]
            ranges.append(Range(str(partitions.column), low, high, with_unknown=part == 0))
        return ranges

    # What may be removed from the table.

    @cached_property
    def policy(self) -> LoadPolicy:
        """The table's policy for this run. Some of the rows of a group must not replace the others."""
        table, part = self._table, self.cursor_range
        policy = table.policy.allowing_deletes(self._plan.allow_deletes)
        has_whole_groups = part is None or any(table.lineage.is_copy(name, part.column) for name in table.load.by)
        return policy if has_whole_groups else policy.without_replacing()

    @property
    def shows_deletes(self) -> bool:
        """Whether `deletes` may go by this run. A window, a backfill or a single file cannot say what is gone."""
        return self._table.policy.follows_deletes and bool(self._plan.pieces) and not self._plan.is_partial

    @property
    def removes_all_it_lacks(self) -> bool:
        """Whether a source with no rows would leave the table with none."""
        return self.policy.replaces_table or (self.shows_deletes and self.policy.follows_all_deletes)

    @property
    def needs_key_scan(self) -> bool:
        """Whether the keys of all the source's rows are read beside the changed rows."""
        return self.shows_deletes and self.unread_range is not None

    # What it means for the quarantine.

    @property
    def completes_quarantine(self) -> bool:
        """Whether every row that belongs in quarantine is there afterwards, even if the list was lost before."""
        return self.has_every_row or self._plan.kind == "full" or self._table.policy.replaces_table

    @property
    def leaves_open_rows_unread(self) -> bool:
        """Whether the run follows a query, and yet has its open rows only from the quarantine."""
        return self.unread_range is not None

    @property
    def excuses_open_rows(self) -> bool:
        """Whether rows that were already open count toward no limit. A cursor run reads them again unasked."""
        return self.follows_cursor and self._plan.rests_on_loads

    def covers(self, params: str, place: str) -> int | None:
        """The last delivery that must have an open row if the source still has it. None if no delivery must.

        `params` and `place` are what the row was read with.
        """
        plan, policy = self._plan, self._table.policy
        if policy.replaces_table:
            return self._last_delivery if plan.pieces or not plan.has_files else None
        is_appended_file = file_in(place) and not policy.is_idempotent
        if not is_appended_file and self._has_other_values(params):
            return None
        if self._covers_every_place:
            return self._last_delivery
        if place in self._deliveries and not self._table.source.cursor:
            return self._deliveries[place]
        if not any(window := window_in(place)):
            return None
        own = ((window_in(one), delivery) for one, delivery in self._deliveries.items())
        holding = (at for bounds, at in own if any(bounds) and Window.parse(*bounds).holds(Window.parse(*window)))
        return max(holding, default=None)

    @property
    def _covers_every_place(self) -> bool:
        return self.has_every_row and self._table.policy.is_idempotent

    @cached_property
    def _deliveries(self) -> dict[str, int]:
        """By place. A delivery that a later one has overtaken says nothing about the source as it is now."""
        pieces = (piece for piece in self._plan.pieces if not piece.is_overtaken)
        return {place_of(self._table, self._plan, piece): piece.delivery for piece in pieces}

    @cached_property
    def _last_delivery(self) -> int:
        return max(self._deliveries.values(), default=0)

    @cached_property
    def _param_digests(self) -> dict[str, str]:
        return params_of(self._table)

    def _has_other_values(self, params: str) -> bool:
        theirs = decoder.decode(params)
        return any(digest(theirs[name]) != own for name, own in self._param_digests.items() if name in theirs)


class Everything(Extent):
    @property
    def window(self) -> Window:
        return Window()

    @property
    def has_every_row(self) -> bool:
        return bool(self._plan.pieces)  # an append may have left out all that there is to read


class PastCursor(Extent):
    @property
    def window(self) -> Window:
        return Window(point_of(self._plan.cursor_from))

    @property
    def cursor_range(self) -> Range:
        return Range(str(self._table.source.cursor), point_of(self._plan.cursor_from), None, with_unknown=True)

    @property
    def unread_range(self) -> Range:
        return Range(str(self._table.source.cursor), None, point_of(self._plan.cursor_from), with_unknown=False)

    @property
    def restore_range(self) -> Range | None:
        behind = self.unread_range._replace(low=self._table.cursor_start)
        is_whole = not self._plan.cuts  # one partition cannot tell what the others have
        return behind if is_whole and behind.low != behind.high else None


class InWindow(Extent):
    @property
    def cursor_range(self) -> Range | None:
        """With no cursor, the query itself takes the window's bounds."""
        cursor = self._table.source.cursor
        return Range(cursor, *Window.parse(*self._plan.window), with_unknown=False) if cursor else None


class Files(Extent):
    @property
    def has_every_row(self) -> bool:
        table, plan = self._table, self._plan
        is_one_set = table.source.files == "parts" and not table.is_windowed and not plan.is_one_file
        is_newest = bool(plan.pieces) and not any(piece.is_overtaken for piece in plan.pieces)
        return is_one_set and is_newest and table.policy.is_idempotent

    @property
    def completes_quarantine(self) -> bool:
        reads_its_only_file = self._table.reads_one_path and not self._plan.is_one_file
        return super().completes_quarantine or (reads_its_only_file and self._table.policy.is_idempotent)

    @property
    def _covers_every_place(self) -> bool:
        """With `deletes`, each delivery is taken to have all the source's rows."""
        return super()._covers_every_place or (self.shows_deletes and self._table.policy.follows_all_deletes)


class NoSource(Extent):
    """A run that tries the quarantine. Its only rows, if any, are those of a workbook from 0.1."""

    reads_source = False

    @cached_property
    def policy(self) -> LoadPolicy:
        return self._table.policy.without_replacing()

    @property
    def completes_quarantine(self) -> bool:
        return False

    @property
    def leaves_open_rows_unread(self) -> bool:
        return self._table.query is not None

    def covers(self, params: str, place: str) -> int | None:
        return None
