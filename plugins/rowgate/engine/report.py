"""The report step, which follows a run whether it loaded or failed."""

from rowgate import report
from rowgate.config.pipeline import ReportSection
from rowgate.staging import RunFolder, Summary, prune


def report_on(
    folder: RunFolder, summary: Summary, settings: ReportSection, link: str | None, *, workbook: bool = True
) -> bool:
    """Whether a mail went out."""
    report.publish(folder, summary, workbook=workbook)
    prune(folder.pipeline, settings.keep_days)
    return report.send(folder, summary, settings, link)
