"""Loads the good rows and explains the bad ones.

Airflow imports this file while its own configuration is still loading, so each name is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from rowgate.errors import ConfigError, HeldError, RowgateError, TooManyRejectedError, TransientError

__all__ = ["ConfigError", "HeldError", "Outcome", "Preview", "RowgateError", "TooManyRejectedError", "TransientError"]
__all__ += ["check", "preview", "run", "verify"]

if TYPE_CHECKING:
    from rowgate.api import Outcome, Preview, check, preview, run, verify
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'rowgate' has no attribute {name!r}")
        return getattr(import_module("rowgate.api"), name)
