"""The one representation of rows that every reader, step and target shares."""

from rowgate.data import types
from rowgate.data.batch import Batch, Chunk, Counts, Failures, Reading
from rowgate.data.column import Column
from rowgate.data.rows import Rows
from rowgate.data.types import Type
from rowgate.data.values import MISSING, Kind

__all__ = ["MISSING", "Batch", "Chunk", "Column", "Counts", "Failures", "Kind", "Reading", "Rows", "Type", "types"]
