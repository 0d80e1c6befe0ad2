"""What people see of a run: the rejected rows, the page and the mail."""

from rowgate.config.operating import ReportSection
from rowgate.report.attachment import WORKBOOK, Attachment
from rowgate.staging import RunFolder, Summary

__all__ = ["publish", "send"]


def publish(folder: RunFolder, summary: Summary, workbook: Attachment | None = None) -> None:
    from rowgate.report.narrative import Report
    from rowgate.report.page import PageLinks, render_page

    if not folder.rejects.exists():  # the run failed before its load
        folder.save(folder.rejects.name, b"")
    if workbook:
        folder.save(WORKBOOK, workbook.content)
    page = render_page(Report.of(folder, summary, workbook), PageLinks(WORKBOOK if workbook else None))
    folder.save(folder.report.name, page.encode())


def send(
    folder: RunFolder, summary: Summary, settings: ReportSection, link: str | None, workbook: Attachment | None = None
) -> bool:
    """Mails and notifies those who should hear of this run and have not yet. Says whether a mail went out."""
    if not (settings.to or settings.notify):
        return False
    from rowgate.report.mail import mail_report
    from rowgate.report.narrative import Report

    return mail_report(Report.of(folder, summary, workbook), settings, link)
