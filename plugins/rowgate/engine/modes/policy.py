"""What a table's `load` section means for a run. The rest of the engine asks this, and not `mode` or `deletes`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from rowgate.config.load import VALID_FROM, VALID_TO, LoadSection
from rowgate.data import Counts
from rowgate.databases import Merge, Statement
from rowgate.databases.conditions import IsNull
from rowgate.engine.modes.delete_guard import DeleteGuard
from rowgate.engine.stored.diff import NO_CHANGES

DELETED_AT = "_deleted_at"


@dataclass(frozen=True)
class LoadPolicy:
    """A mode is a way to write good rows, and a way to treat the stored rows that a delivery lacks.

    config                     write       removal
    a key and no mode          upsert      none, or what `deletes` says
    mode: history              history     none, or follow
    mode: replace, with a key  upsert      replace
    mode: replace              insert      replace
    mode: append               insert      none
    query                      statement   none
    """

    write: Literal["insert", "upsert", "history", "statement"]
    removal: Literal["replace", "follow", "mark"] | None
    merge: Merge | None  # how a row meets a stored one of its key
    is_idempotent: bool  # loading the same rows again does no harm
    has_groups: bool  # `by` confines the removal to the groups that a delivery has
    has_version: bool
    guard: DeleteGuard
    has_old_marks: bool = False  # the table still has the column of an earlier `deletes: mark`

    @staticmethod
    def of(load: LoadSection, statement: Statement | None, *, is_found: bool) -> LoadPolicy:
        guard = DeleteGuard(load, is_found, has_default_limit=bool(load.deletes or (is_found and not load.key)))
        common = bool(load.by), bool(load.version), guard
        if statement:
            return LoadPolicy("statement", None, None, statement.may_repeat, *common)
        if load.mode == "append":
            return LoadPolicy("insert", None, None, False, *common)
        if load.mode == "history":
            merge = Merge(load.table_key, load.keep, load.touch)
            return LoadPolicy("history", load.deletes, merge, True, *common)
        if not load.key:
            return LoadPolicy("insert", "replace", None, True, *common)
        merge = Merge(load.key, load.keep, load.touch, load.version)
        return LoadPolicy("upsert", "replace" if load.mode == "replace" else load.deletes, merge, True, *common)

    def without_replacing(self) -> LoadPolicy:
        """The policy for a run that brings only some of the rows, and so must not replace the others."""
        return replace(self, removal=None) if self.replaces else self

    def allowing_deletes(self, count: int) -> LoadPolicy:
        return replace(self, guard=self.guard._replace(allowed=count))

    def with_old_marks(self) -> LoadPolicy:
        """The policy for a table that has the column of the marks. An upsert clears them, whatever `deletes` is now."""
        return replace(self, has_old_marks=self.write == "upsert")

    # What is removed.

    @property
    def replaces(self) -> bool:
        return self.removal == "replace"

    @property
    def replaces_table(self) -> bool:
        return self.replaces and not self.has_groups

    @property
    def follows_deletes(self) -> bool:
        """Whether the config has `deletes`, of either kind."""
        return self.removal in ("follow", "mark")

    @property
    def follows_all_deletes(self) -> bool:
        """Whether `deletes` applies to every stored row, and not only to some groups."""
        return self.follows_deletes and not self.has_groups

    @property
    def removes_in_groups(self) -> bool:
        return self.has_groups and self.removal is not None

    # Whether the order of deliveries matters.

    @property
    def can_fill_gaps(self) -> bool:
        """Whether an old delivery can be loaded so that it only adds the keys that the table lacks."""
        return self.merge is not None and not self.replaces

    @property
    def version_decides(self) -> bool:
        """Whether deliveries may load in any order, since the greater version wins and nothing is removed."""
        return self.has_version and self.write == "upsert" and self.removal is None

    @property
    def last_delivery_decides(self) -> bool:
        """Whether the table ends up as the last delivery has it, whatever the earlier ones held."""
        return self.write == "upsert" and self.follows_all_deletes

    @property
    def looks_ahead(self) -> bool:
        """Whether a whole delivery must be gone through before any of it is written, so that it must be staged."""
        return self.keeps_history or (self.replaces and (self.has_groups or self.merge is not None))

    # What the table looks like.

    @property
    def keeps_history(self) -> bool:
        return self.write == "history"

    @property
    def takes_foreign_keys(self) -> bool:
        """A history has many rows for one key, and what the user's own statement writes is not known."""
        return self.write in ("insert", "upsert")

    @property
    def own_columns(self) -> tuple[str, ...]:
        """The columns that rowgate adds to the table and fills itself."""
        if self.keeps_history:
            return VALID_FROM, VALID_TO
        return (DELETED_AT,) if self.clears_marks else ()

    @property
    def clears_marks(self) -> bool:
        """Whether a row that the source has again loses its mark."""
        return self.removal == "mark" or self.has_old_marks

    @property
    def revives_by_version(self) -> bool:
        """Whether a marked row's version may be greater than that of a new row which has taken its key."""
        return self.clears_marks and self.has_version

    @property
    def current_rows(self) -> tuple[IsNull, ...]:
        """The conditions for the stored rows that stand for what the source has now."""
        if self.keeps_history:
            return (IsNull(VALID_TO),)
        return (IsNull(DELETED_AT),) if self.removal == "mark" else ()

    @property
    def no_changes(self) -> Counts:
        """The counts of a load that wrote nothing. For the user's own statement they are unknown."""
        return Counts() if self.write == "statement" else NO_CHANGES
