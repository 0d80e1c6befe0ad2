"""Mail through a server that wants encryption and a login."""

import json
import ssl

import pytest
from aiosmtpd.smtp import AuthResult

from dev.mail import mail_server
from tests.databases.certificates import write_certificates

pytestmark = [pytest.mark.server, pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH")]


@pytest.mark.parametrize(
    ("is_starttls", "authority", "password", "error"),
    [
        (True, "ca", "s3cret pw", None),
        (False, "ca", "s3cret pw", None),
        (True, "ca", "s3cret typo", "535"),
        (True, "other", "s3cret pw", "the server's certificate is not trusted"),
    ],
    ids=["STARTTLS", "TLS", "wrong password", "unknown authority"],
)
def test_the_login_goes_only_to_a_trusted_server(project, tmp_path, is_starttls, authority, password, error):
    write_certificates(tmp_path)
    context, logins = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")

    def authenticator(server, session, envelope, mechanism, given):
        logins.append(given)
        return AuthResult(success=given == (b"loader", b"s3cret pw"), handled=False)

    tls = (
        {"tls_context": context, "require_starttls": True}
        if is_starttls
        else {"ssl_context": context, "auth_require_tls": False}
    )
    project.write("in.csv", "id,name\n1,a\n,b\n")
    project.config("source: {file: in.csv}\nload: {database: out.db, table: t, key: [id]}\nreport: {to: a@example.com}")
    project.monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / f"{authority}.pem"))
    with mail_server(tmp_path / "mail", authenticator=authenticator, auth_required=True, **tls) as mailbox:
        extra = {"from_email": "loader@example.com", "disable_ssl" if is_starttls else "disable_tls": True}
        login = {"login": "loader", "password": password, "extra": extra}
        project.connect("smtp_default", json.dumps(json.loads(mailbox.connection) | login))
        result = project.spawn("run", ".")

    assert (result.exit, len(mailbox.messages)) == ((1, 0) if error else (0, 1)), result.stderr
    assert (error or "") in " ".join(result.stderr.split())
    assert "s3cret" not in result.stdout + result.stderr
    assert bool(logins) == (authority == "ca")
