"""The report step, which follows a run whether it loaded or failed."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from rowgate import report
from rowgate.config.operating import ReportSection
from rowgate.engine.rejects.editing import workbook_of
from rowgate.engine.rejects.gaps import Gaps
from rowgate.errors import RowgateError
from rowgate.quarantine.storage.store import DamagedError, Store
from rowgate.staging import RunFolder, Summary, prune


def with_gaps(folder: RunFolder, summary: Summary) -> Summary:
    """Bring the summary's gaps up to date."""
    listed = Gaps(Store(summary.pipeline, summary.quarantine)).listed() if summary.quarantine else []
    gaps = tuple(gap.shown(window) for gap, window in listed)
    return summary if gaps == summary.gaps else folder.update(gaps=gaps)


def report_on(
    settings: ReportSection,
    folder: RunFolder,
    summary: Summary,
    link: str | None,
    *,
    workbook: bool = True,
    reword: Callable[[str], str] = str,
) -> bool:
    """Write the page and the workbook, remove old runs, and send the mail. Return whether a mail went out.

    `reword` puts the mail's advice in the words of the interface that made the run.
    """
    attachment = None
    with suppress(DamagedError):  # the next run says what is wrong with the quarantine
        attachment = workbook_of(summary) if workbook and summary.rejected and summary.quarantine else None
    summary = with_gaps(folder, folder.update(send_error=None) if summary.send_error else summary)
    report.publish(folder, summary, attachment)
    prune(folder.pipeline, settings.keep_days)
    try:
        return report.send(folder, summary.reworded(reword), settings, link, attachment)
    except RowgateError as error:
        report.publish(folder, folder.update(send_error=str(error)), attachment)
        raise
