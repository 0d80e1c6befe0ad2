"""The stated limits, and the size of a batch."""

import os
import re

from rowgate.errors import ConfigError

MB = 1024 * 1024

CONFIG_BYTES = 1 * MB
RECORD_BYTES = 16 * MB
WORKBOOK_BYTES = 1024 * MB
NESTING = 100
COLUMNS = 2000
EXPRESSION_SECONDS = 1.0
BATCH_BYTES = 4 * MB  # of rows as a database sends them

# For the garbage collector. Rows and imports make many objects and hardly a cycle.
OBJECTS_PER_COLLECTION = 1_000_000


def batch_rows(row_bytes: int = 0) -> int:
    """The most rows in one batch: fewer, if they are about this wide."""
    stated = os.environ.get("ROWGATE_BATCH_ROWS", "")
    return max(1, min(int(stated) if stated.isdecimal() else 65536, 8 * MB // max(row_bytes, 1)))


def share_one_arena() -> None:
    """Before polars is imported. Its allocator then lets one step's thread reuse what another's has freed."""
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1")


def lock_seconds() -> float:
    """How long a load waits for another one, or for any other lock."""
    return seconds("ROWGATE_LOCK_SECONDS", 600)


def stall_seconds() -> float:
    """How long a server may stay silent in mid-run."""
    return seconds("ROWGATE_STALL_SECONDS", 3600)


def connect_seconds() -> float:
    return max(min(30, stall_seconds()), 1)


def seconds(variable: str, default: float) -> float:
    stated = os.environ.get(variable, "").strip() or str(default)
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", stated):
        raise ConfigError(f'{variable} is "{stated}". Write a number of seconds, such as {default}.')
    return float(stated)
