"""JSONPath, JSONata and transformers, run on columns.

Each worker process imports this file on its way to `interpreter`, so the names are imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Clock", "Expression", "Given", "Mapper", "Path", "Use"]

if TYPE_CHECKING:
    from rowgate.mapping.context import Clock, Given, Use
    from rowgate.mapping.expression import Expression
    from rowgate.mapping.mapper import Mapper
    from rowgate.mapping.path import Path
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "context" if name in ("Clock", "Given", "Use") else name.lower()
        return getattr(import_module(f"{__name__}.{module}"), name)
