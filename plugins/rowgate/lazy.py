"""polars, imported on first use.

Building a DAG compiles every config, and Airflow forks its tasks from that process. A child forked after
polars has computed hangs, so nothing may touch `pl` at import time or while a config compiles.
"""

from typing import TYPE_CHECKING, Any

__all__ = ["pl"]

if TYPE_CHECKING:
    import polars as pl
else:

    class _Polars:
        def __getattr__(self, name: str) -> Any:
            import polars

            return vars(self).setdefault(name, getattr(polars, name))

    pl = _Polars()
