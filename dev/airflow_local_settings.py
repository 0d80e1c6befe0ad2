"""Makes Airflow's own SQLite wait for its write lock. Airflow imports this file from <its home>/config/.

Airflow makes each run of a backfill under a savepoint, where it reads and then writes. Outside a transaction, SQLite
starts a savepoint as a reader, and refuses its first write at once if anyone has written since. Airflow then deletes
the runs that it had made, and a scheduler that has picked them up dies.
"""

from sqlalchemy import event
from sqlalchemy.engine import Connection, Engine

__all__: list[str] = []  # Airflow copies the names listed here into its settings


@event.listens_for(Engine, "savepoint")
def _lock_first(connection: Connection, _: str | None) -> None:
    if connection.dialect.name == "sqlite" and not connection.connection.driver_connection.in_transaction:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
