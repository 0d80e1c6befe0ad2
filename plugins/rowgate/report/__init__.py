"""What people see of a run: the rejected rows, the page, the workbook and the mail."""

from rowgate.config.operating import ReportSection
from rowgate.staging import RunFolder, Summary

__all__ = ["publish", "send"]


def publish(folder: RunFolder, summary: Summary, *, workbook: bool = True) -> None:
    """Writes the page, and the workbook if rows were rejected."""
    from rowgate.report.narrative import Report
    from rowgate.report.page import render_page
    from rowgate.report.workbook import WORKBOOK, write_workbook

    if not folder.rejects.exists():  # the run failed before its load
        folder.save(folder.rejects.name, b"")
    report = Report.of(folder, summary)
    has_workbook = workbook and report.findings.kept > 0
    if has_workbook:
        write_workbook(report)
    folder.save(folder.report.name, render_page(report, WORKBOOK if has_workbook else None).encode())


def send(folder: RunFolder, summary: Summary, settings: ReportSection, link: str | None) -> bool:
    """Mails and notifies those who should hear of this run and have not yet. Says whether a mail went out."""
    if not (settings.to or settings.notify):
        return False
    from rowgate.report.mail import mail_report

    return mail_report(folder, summary, settings, link)
