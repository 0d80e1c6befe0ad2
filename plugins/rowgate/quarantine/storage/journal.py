"""Who corrected or dismissed what, and when. Each edit adds a file, so two people at once lose nothing."""

from __future__ import annotations

import time
from datetime import UTC, datetime
from typing import Any

from rowgate.lazy import pl
from rowgate.quarantine.storage.store import DamagedError, Store

CORRECT, WITHDRAW, DISMISS, REOPEN, LAPSE = "correct", "withdraw", "dismiss", "reopen", "lapse"
SUBJECT = ("table", "ident", "column", "old")  # a later edit with the same of these replaces an earlier one

_FOLDER = "edits"  # of format 1
_LOOSE_FILES = 20


def _schema() -> dict[str, Any]:
    """A dismissal has no column, and the whole content of the row as `old`."""
    texts = dict.fromkeys((*SUBJECT, "action", "new", "key", "by", "via"), pl.String)
    return texts | {"kind": pl.UInt8, "serial": pl.Int64, "order": pl.Int64, "at": pl.Datetime("us", "UTC")}


def no_edits() -> pl.DataFrame:
    return pl.DataFrame(schema=_schema())


def read_journal(store: Store, *, tidies: bool = False) -> pl.DataFrame:
    """Every edit, oldest first. `tidies` merges the files once they are many."""
    contents: list[bytes | None] = [None]
    while None in contents:  # a run may merge the files meanwhile
        names = store.files(_FOLDER)
        contents = [store.read(name) for name in names]
    frames = [no_edits()]
    for name, content in zip(names, contents, strict=True):
        try:
            frames.append(pl.read_ipc(content or b""))
        except (pl.exceptions.PolarsError, OSError):
            raise DamagedError(
                f"{store.path / name} is damaged. Restore it, or delete it and make its corrections again."
            ) from None
    edits = _in_order(frames) if names else frames[0]
    if tidies and len(names) > _LOOSE_FILES:
        store.put(f"{_FOLDER}/merged", edits)
        for name in names:
            store.remove(name)
    return edits


def record(store: Store, journal: pl.DataFrame, edits: pl.DataFrame, by: str, via: str) -> pl.DataFrame:
    """Save these edits, and return the journal with them. They come last, even if this machine's clock is behind."""
    order = max(time.time_ns(), int(str(journal["order"].max() or 0)) + 2)
    stamped = edits.with_columns(order=order, at=datetime.now(UTC), by=pl.lit(by), via=pl.lit(via))
    store.put(f"{_FOLDER}/{order}", _conformed(stamped))
    return pl.concat([journal, _conformed(stamped)])


def carry_over(store: Store, journal: pl.DataFrame, old: str, new: str) -> pl.DataFrame:
    """Copy a table's edits to its new name, and return the journal with them. Doing it twice is safe."""
    copies = journal.filter(table=old).with_columns(table=pl.lit(new))
    if copies.is_empty():
        return journal
    store.put(f"{_FOLDER}/renamed", copies)
    return _in_order([journal, copies])


def lapses(edits: pl.DataFrame) -> pl.DataFrame:
    """Make a lapse for each edit. It sorts right after that edit, so a newer edit by someone else stays in force."""
    return _conformed(
        edits.select(*SUBJECT, "key", "serial", action=pl.lit(LAPSE), order=pl.col("order") + 1, at=datetime.now(UTC))
    )


def _in_order(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames).unique([*SUBJECT, "order", "action"]).sort("order", "action")


def _conformed(edits: pl.DataFrame) -> pl.DataFrame:
    return edits.select(
        (pl.col(name) if name in edits.columns else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in _schema().items()
    )
