"""Where runs keep their batches, summaries, reports and rejected rows."""

from rowgate.staging.folder import RunFolder, prune
from rowgate.staging.summary import Exposure, Summary

__all__ = ["Exposure", "RunFolder", "Summary", "prune"]
