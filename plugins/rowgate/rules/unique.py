"""The values that a run has seen, kept on disk so that memory stays flat."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rowgate.data.series import json_string
from rowgate.data.values import decoder
from rowgate.errors import TransientError
from rowgate.lazy import pl

if TYPE_CHECKING:
    import apsw

_CREATE = """
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -16384;
    CREATE TABLE seen (value TEXT PRIMARY KEY, batch INTEGER) WITHOUT ROWID;
"""
_INSERT = "INSERT OR IGNORE INTO seen SELECT value, :batch FROM json_each(:values)"
_SEEN_BEFORE = """
    SELECT json_group_array(given.key) FROM json_each(:values) AS given
    CROSS JOIN seen ON seen.value = given.value WHERE seen.batch < :batch
"""


class Seen:
    def __init__(self) -> None:
        self._database: apsw.Connection | None = None
        self._batch = 0

    def claim(self, text: pl.Series) -> pl.Series:
        """Which of these texts are the first of their kind in the run."""
        first = text.is_first_distinct()
        # In sorted order, a batch visits each page of the index once.
        claims = text.to_frame("text").with_row_index().filter(first & text.is_not_null()).sort("text")
        if claims.is_empty():
            return first
        taken = self._record(f"[{json_string(claims['text']).str.join(',').item()}]", len(claims))
        return first.scatter(claims["index"].gather(taken), False) if taken else first

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def _record(self, values: str, count: int) -> list[int]:
        """Stores a JSON array of distinct texts, and gives the positions of those that were there already."""
        import apsw

        self._batch += 1
        bindings = {"values": values, "batch": self._batch}
        try:
            if self._database is None:
                self._database = apsw.Connection("")  # a private file, which goes when the process does
                self._database.execute(_CREATE).fetchall()
            self._database.execute(_INSERT, bindings)
            if self._database.changes() == count:
                return []
            return decoder.decode(self._database.execute(_SEEN_BEFORE, bindings).get)  # type: ignore[no-any-return]
        except (apsw.FullError, apsw.IOError, apsw.CantOpenError) as error:
            raise TransientError(
                f"the unique rule cannot write its temporary file: {error}. Make room, or set TMPDIR to another folder."
            ) from None
