"""Refusing a SQLite target that each worker of a distributed executor would have its own copy of."""

from airflow.configuration import conf

from rowgate.config import Config
from rowgate.connections import find_connection

_ON_ONE_MACHINE = ("LocalExecutor", "SequentialExecutor")


def check_placement(config: Config, queue: str) -> None:
    load = config.pipeline.load
    executor = (conf.get("core", "executor", fallback="") or "").split(",")[0].strip()
    is_pinned = config.pipeline.airflow.queue or queue != conf.get("operators", "default_queue", fallback="default")
    if executor.endswith(_ON_ONE_MACHINE) or load.shared or is_pinned:
        return
    if load.database or find_connection(str(load.connection)).type == "sqlite":
        raise (config.place / "load").error(
            f"under {executor}, each worker would load a SQLite file of its own. Set airflow.queue to a queue "
            "that one machine serves, or set load.shared: true if every worker sees this same file."
        )
