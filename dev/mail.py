"""An SMTP server that keeps each mail as a file, so that any process can read it."""

import email
import email.policy
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import EmailMessage
from pathlib import Path
from typing import Any

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, Envelope, Session

from dev.processes import HOST, free_port


@dataclass(frozen=True)
class Mailbox:
    folder: Path
    port: int

    @property
    def connection(self) -> str:
        """The value for AIRFLOW_CONN_SMTP_DEFAULT."""
        extra = {"from_email": "rowgate@example.com", "disable_ssl": True, "disable_tls": True}
        return json.dumps({"conn_type": "smtp", "host": HOST, "port": self.port, "extra": extra})

    @property
    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*.eml"))

    @property
    def messages(self) -> list[EmailMessage]:
        return [email.message_from_bytes(path.read_bytes(), policy=email.policy.default) for path in self.files]

    def to(self, address: str) -> list[EmailMessage]:
        return [message for message in self.messages if message["To"] == address]

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        partial = self.folder / f"{time.time_ns()}.partial"
        partial.write_bytes(envelope.original_content or b"")
        partial.rename(partial.with_suffix(".eml"))
        return "250 OK"


@contextmanager
def mail_server(folder: Path, **options: Any) -> Iterator[Mailbox]:
    """`options` are aiosmtpd's."""
    folder.mkdir(parents=True, exist_ok=True)
    mailbox = Mailbox(folder, free_port())
    controller = Controller(
        mailbox, hostname=HOST, port=mailbox.port, server_hostname="localhost", ready_timeout=60, **options
    )
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()
