"""Handing a mail to the server of an Airflow SMTP connection."""

import smtplib
import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from email.message import EmailMessage
from email.utils import make_msgid, parseaddr
from typing import Any, NamedTuple, cast

from airflow.providers.smtp.hooks.smtp import SmtpHook

from rowgate.connections import ask_airflow, find_connection
from rowgate.errors import RowgateError, TransientError

_ENCRYPTION = (
    'Check its extras: port 587 needs {"disable_ssl": true}, port 465 {"disable_tls": true}, '
    "and a server with no encryption both."
)


class Undelivered(NamedTuple):
    addresses: Sequence[str] = ()
    error: RowgateError | None = None


class _Hook(SmtpHook):
    """SmtpHook connects and logs in. Its own sending has no plain-text part, and loses the refused addresses."""

    @classmethod
    def get_connection(cls, conn_id: str) -> Any:
        return ask_airflow(conn_id)

    def send(self, message: EmailMessage, recipients: Sequence[str]) -> Mapping[str, tuple[int, bytes]]:
        self.get_conn()
        message["From"] = self.from_email or (self.smtp_user if "@" in (self.smtp_user or "") else "rowgate@localhost")
        sender = parseaddr(message["From"])[1]
        message["Message-ID"] = make_msgid(domain=sender.rpartition("@")[2] or "localhost")
        try:
            return cast(smtplib.SMTP, self._smtp_client).send_message(message, sender, recipients)
        except smtplib.SMTPRecipientsRefused as error:
            # A server that hangs up after one address has taken none of the others either.
            return dict.fromkeys(recipients, next(reversed(error.recipients.values()))) | error.recipients

    def close(self) -> None:
        if self._smtp_client:
            self._smtp_client.close()


def deliver(message: EmailMessage, recipients: Sequence[str], connection_id: str) -> Undelivered:
    """Raises if the mail could not be handed over. Addresses that the server refused are for the caller to record."""
    with _connected("The report was not mailed", connection_id) as (hook, place):
        refused = hook.send(message, recipients)
    if not refused:
        return Undelivered()
    answers = "; ".join(f"{address} ({_answer(*answer)})" for address, answer in refused.items())
    others = " The others got it." if len(refused) < len(recipients) else ""
    kind = TransientError if any(code < 500 for code, _ in refused.values()) else RowgateError
    return Undelivered(list(refused), kind(f"{place} to {answers}.{others} Check `report.to`."))


def try_login(connection_id: str) -> None:
    """Connects and logs in, and sends nothing."""
    with _connected("A report cannot be mailed", connection_id) as (hook, _):
        hook.get_conn()


@contextmanager
def _connected(place: str, connection_id: str) -> Iterator[tuple[_Hook, str]]:
    try:
        connection = find_connection(connection_id)
    except RowgateError as error:
        raise RowgateError(f"{place}: {error}") from None
    place += f" through {connection.label}"
    if not connection.host:
        raise RowgateError(f"{place}: it has no host. Add one.")
    try:
        with closing(_Hook(connection_id)) as hook:
            yield hook, place
    except Exception as error:  # the hook raises plain exceptions for bad extras
        raise _explained(place, error) from None


def _explained(place: str, error: Exception) -> RowgateError:
    match error:
        case smtplib.SMTPResponseException(smtp_code=code, smtp_error=text):
            advice = {
                smtplib.SMTPAuthenticationError: " Check its login and password.",
                smtplib.SMTPSenderRefused: " Check its login and its `from_email` extra.",
            }.get(type(error), "")
            kind = TransientError if code < 500 else RowgateError
            return kind(f"{place}: the server answered {_answer(code, text)}.{advice}")
        case ssl.SSLCertVerificationError():
            return RowgateError(f"{place}: the server's certificate is not trusted: {error.verify_message}")
        case ssl.SSLError(reason=reason) if not isinstance(error, ssl.SSLEOFError):
            return RowgateError(f"{place}: encryption could not be set up ({reason}). {_ENCRYPTION}")
        case smtplib.SMTPNotSupportedError():
            return RowgateError(f"{place}: {error} {_ENCRYPTION if 'STARTTLS' in str(error) else ''}".strip())
        case UnicodeError():  # its text would quote a part of the password
            return RowgateError(f"{place}: its host, login or password has letters that SMTP cannot carry.")
        case OSError():
            return TransientError(f"{place}: {error.strerror or error}. Check its host and port, and try again.")
    kind = TransientError if "Unable to connect" in str(error) else RowgateError
    return kind(f"{place}: {' '.join(str(error).split())}")


def _answer(code: int, text: bytes | str) -> str:
    return " ".join(f"{code} {text if isinstance(text, str) else text.decode(errors='replace')}".split()).rstrip(".")
