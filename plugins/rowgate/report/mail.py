"""Whether a run deserves a mail, and what the mail holds."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.message import EmailMessage
from functools import partial

import msgspec

from rowgate import limits, storage
from rowgate.config.operating import ReportSection
from rowgate.errors import RowgateError, TransientError
from rowgate.report.attachment import MEDIA_TYPE, WORKBOOK
from rowgate.report.findings import FINGERPRINTS
from rowgate.report.narrative import Report
from rowgate.report.notify import notify
from rowgate.report.page import render
from rowgate.staging import RunFolder

_RECEIPT = "mail.json"
_ATTACHED_BYTES = 7 * limits.MB  # 10 MB in base64
_FAILED_ADVICE = "The table is as it was before the run. Whoever runs the pipeline can mend this and run it again."
_HELD_ADVICE = (
    "A held table is as it was before the run. Every run tries it again, and loads it once the cause is mended."
)


class _Receipt(msgspec.Struct):
    accepted: dict[str, list[str]] = {}  # for each outcome, the addresses that the server took
    is_told: bool = False  # everyone knows of these rejected rows, from this run's mail or an earlier one


def mail_report(report: Report, settings: ReportSection, link: str | None) -> bool:
    folder, summary = report.folder, report.summary
    has_failed = summary.status in ("failed", "partial")
    if not has_failed and (not summary.rejected or summary.trigger == "backfill"):
        return False
    receipt = folder.load(_RECEIPT, _Receipt) or _Receipt()
    accepted = receipt.accepted.setdefault(f"{summary.status} {summary.failed_step or ''}".strip(), [])
    waiting = [address for address in dict.fromkeys(settings.to) if address not in accepted]
    chats = [name for name in dict.fromkeys(settings.notify) if f"notify:{name}" not in accepted]
    if not (waiting or chats):
        return False
    if not has_failed and not accepted and summary.kind == "cursor" and not _has_news(report):
        folder.save(_RECEIPT, msgspec.structs.replace(receipt, is_told=True))
        return False
    errors, told_before = [], len(accepted)
    try:
        if waiting:
            from rowgate.report.smtp import deliver

            refusal = deliver(compose(report, settings, link), waiting, settings.connection)
            accepted += [address for address in waiting if address not in refusal.addresses]
            errors += [refusal.error] if refusal.error else []
    except RowgateError as error:  # one way of telling must not cut off the others
        errors.append(error)
    for name in chats:
        try:
            notify(report, name, link)
            accepted.append(f"notify:{name}")
        except RowgateError as error:
            errors.append(error)
    # A failed run's mail asks for another remedy, and is followed by a reading of the same rows.
    if len(accepted) > told_before:
        folder.save(_RECEIPT, msgspec.structs.replace(receipt, is_told=not has_failed))
    if errors:
        kind = TransientError if any(isinstance(error, TransientError) for error in errors) else RowgateError
        raise kind(" ".join(map(str, errors)))
    return bool(waiting)


def compose(report: Report, settings: ReportSection, link: str | None) -> EmailMessage:
    """All of the mail but its sender."""
    workbook = report.workbook.content if report.workbook and not report.summary.exposure.masked else b""
    is_attached = 0 < len(workbook) <= _ATTACHED_BYTES
    message = EmailMessage()
    message["Subject"] = report.subject
    message["To"] = ", ".join(settings.to)
    message["Date"] = datetime.now(UTC)
    message["Auto-Submitted"] = "auto-generated"
    link = link if link and link.startswith(("http://", "https://")) else None
    body = partial(
        render, report=report, link=link, advice=_advice(report, is_attached=is_attached, has_link=bool(link))
    )
    message.set_content(body("mail.txt"), cte="quoted-printable")
    message.add_alternative(body("mail.html"), subtype="html", cte="quoted-printable")
    if is_attached:
        maintype, subtype = MEDIA_TYPE.split("/")
        message.add_attachment(workbook, maintype=maintype, subtype=subtype, filename=WORKBOOK)
    return message


def _advice(report: Report, *, is_attached: bool, has_link: bool) -> list[str]:
    held = [_HELD_ADVICE] if report.mood == "partial" else []
    if not report.summary.rejected:
        return held or [_FAILED_ADVICE]
    ways = ["in the source", *["in the quarantine, which the report links to"] * has_link]
    ways += [f"in the red cells of the attached {WORKBOOK}, and send that back"] * is_attached
    advice = f"Correct the rows {', or '.join(ways)}."
    advice += f" {report.next_step}"
    if report.workbook and not is_attached:
        why = "some values are private" if report.summary.exposure.masked else "the rows are too large"
        advice += f" Nothing is attached, because {why}."
    return [*held, advice, *([report.cut] if is_attached and report.cut else [])]


def _has_news(report: Report) -> bool:
    """Whether a row was rejected that the last mail did not tell of. A lookback reads the same rows again."""
    for folder, run in report.earlier():
        with suppress(RowgateError):  # better one mail too many than none
            receipt = folder.load(_RECEIPT, _Receipt) if run.rejected else None
            if receipt and receipt.is_told and (folder.path / FINGERPRINTS).exists():
                return not _are_all_in(report.folder, folder)
    return True


def _are_all_in(folder: RunFolder, earlier: RunFolder) -> bool:
    for block in _fingerprints(folder):
        unknown = set(block)
        for known in _fingerprints(earlier):
            unknown.difference_update(known)
        if unknown:
            return False
    return True


def _fingerprints(folder: RunFolder) -> Iterator[memoryview]:
    path = folder.path / FINGERPRINTS
    with storage.explained(path), path.open("rb") as file:
        for block in iter(partial(file.read, limits.MB), b""):
            yield memoryview(block).cast("Q")
