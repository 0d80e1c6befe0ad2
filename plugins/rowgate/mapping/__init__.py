"""JSONPath, JSONata and transformers, run on columns."""

from rowgate.mapping.context import Clock, Given, Use
from rowgate.mapping.expression import Expression
from rowgate.mapping.mapper import Mapper
from rowgate.mapping.path import Path

__all__ = ["Clock", "Expression", "Given", "Mapper", "Path", "Use"]
