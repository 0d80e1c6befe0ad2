"""What `verify` finds for one table, and the hashes of rows that it finds it from."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from typing import Any

import msgspec

from rowgate.data import Rows
from rowgate.data.spool import KeyedHashes, Spool
from rowgate.engine.pipeline.table import Table
from rowgate.engine.stored.keys import among
from rowgate.lazy import pl
from rowgate.report.masking import mask_record

KINDS = ("missing", "extra", "different")


class Side(IntEnum):
    """Where a row was seen."""

    STORED = 0
    GOOD = 1
    REJECTED = 2
    QUARANTINED = 3


class Comparison(msgspec.Struct, kw_only=True):
    """A row is listed by its key, or whole if the table has no key. Masks apply."""

    table: str
    rows: int = 0  # that the source has
    missing: int = 0
    extra: int = 0
    different: int = 0
    newer: int = 0  # of the different rows, those whose `version` is greater in the table, so that no run changes them
    keys: dict[str, list[dict[str, Any]]] = msgspec.field(default_factory=lambda: {kind: [] for kind in KINDS})
    notes: list[str] = msgspec.field(default_factory=list)

    @property
    def differences(self) -> int:
        return self.missing + self.extra + self.different


class HashedRows(KeyedHashes):
    """Entries under the hashes of their keys. The keys themselves are kept too, so that differences can be shown."""

    def __init__(self, table: Table) -> None:
        super().__init__()
        self._exposure, self._keys = table.lineage.exposure(), Spool[tuple["pl.Series", Rows]]()

    def __exit__(self, *raised: object) -> None:
        with self._keys:
            super().__exit__(*raised)

    def keep_keys(self, hashes: pl.Series, keys: Rows) -> None:
        self._keys.park((hashes, keys))

    def count(
        self, result: Comparison, verdicts: Iterator[pl.DataFrame], limit: int, *, with_extra: bool
    ) -> list[tuple[str, dict[str, Any], dict[str, Any]]]:
        """Add the verdicts to the result. Return up to `limit` of each kind, each with its kind and masked key."""
        shown: dict[str, pl.DataFrame] = {}
        for part in verdicts:
            for kind in KINDS if with_extra else ("missing", "different"):
                setattr(result, kind, getattr(result, kind) + int(part[kind].sum()))
                if (found := part.filter(pl.col(kind) > 0)).height:
                    shown[kind] = pl.concat([shown.get(kind, found.clear()), found.head(limit)]).head(limit)
        return list(self._with_keys(shown))

    def _with_keys(self, shown: dict[str, pl.DataFrame]) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
        for hashes, rows in self._keys if shown else ():
            firsts = hashes.to_frame("key").with_row_index().filter(hashes.is_first_distinct())
            for kind, verdicts in shown.items():
                found = firsts.join(verdicts, on="key").sort(pl.all())
                for key, verdict in zip(rows.take(found["index"]).to_python(), found.to_dicts(), strict=True):
                    yield kind, mask_record(key, self._exposure, "load"), verdict
                shown[kind] = verdicts.filter(~among(verdicts["key"], hashes))
