"""How a database's readers and writers get in each other's way. Asking opens no connection."""

from rowgate.connections import Connection


def reader_blocks_writers(source: Connection) -> bool:
    """Whether an unfinished read keeps every writer out of the database, as it does in a SQLite file."""
    return source.type == "sqlite"


def may_stay_locked(target: Connection) -> bool:
    """Whether a load may hold its lock while the source is still being read. A server has other users to think of."""
    return target.type == "sqlite"


def share_one_lock(source: Connection, target: Connection) -> bool:
    """Whether the two are one SQLite file, so that the load's lock could shut the reader out."""
    return source.type == target.type == "sqlite" and source.path.resolve() == target.path.resolve()
