"""TLS, logins and failures to connect, on servers of these tests' own where settings must differ."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, urlsplit
from zoneinfo import ZoneInfo

import pytest

from dev.databases import Database, local_server
from dev.processes import free_port
from rowgate.connections import Connection
from rowgate.databases import Query, open_source, open_target
from rowgate.errors import RowgateError, TransientError
from tests.databases.certificates import write_certificates
from tests.databases.pipelines import Site, on_servers

PASSWORD = "hüsh:@/ %#?"


@contextmanager
def guarded_server(kind: str) -> Iterator[tuple[Database, Path]]:
    """`secure` needs TLS and a password, and `client` a certificate. The server's own zone is far from UTC."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        write_certificates(folder)
        files = f"{folder}/ca.pem", f"{folder}/server.pem", f"{folder}/server.key"
        if kind == "postgres":
            rules = ["host all postgres all trust", "hostssl all client all cert", "hostssl all secure all md5"]
            (folder / "hba").write_text("\n".join(rules))
            if os.geteuid() == 0:
                shutil.chown(files[2], "nobody")
            options = [f"--ssl_{name}_file={path}" for name, path in zip(("ca", "cert", "key"), files, strict=True)]
            options += ["--ssl=on", f"--hba_file={folder}/hba"]
            users = f"CREATE USER secure PASSWORD '{PASSWORD}'", "CREATE USER client"
        else:
            options = [f"--ssl-{name}={path}" for name, path in zip(("ca", "cert", "key"), files, strict=True)]
            options += ["--default-time-zone=-07:00", "--sql-mode=NO_BACKSLASH_ESCAPES,ANSI_QUOTES"]
            options += ["--skip-name-resolve", "--max-allowed-packet=64K", "--default-storage-engine=MyISAM"]
            users = f"CREATE USER secure IDENTIFIED BY '{PASSWORD}' REQUIRE SSL", "CREATE USER client REQUIRE X509"
        with local_server(kind, extra=options) as server:
            server.execute(*users)
            yield server, folder


@pytest.fixture(scope="session")
def guarded(share):
    servers = {}
    return lambda kind: (
        servers.get(kind) or servers.setdefault(kind, share(f"guarded-{kind}", lambda: guarded_server(kind)))
    )


def outcome(server: Database, login: str, password: str | None = PASSWORD, host: str = "127.0.0.1", **extra) -> str:
    """ "ok" if a query can be read and a target opened, or else the error."""
    uri = urlsplit(server.uri)
    schema = "postgres" if server.kind == "postgres" else None
    connection = Connection("db", uri.scheme, host, uri.port, login, password, schema, extra)
    try:
        with open_source(connection) as source, open_target(connection):
            (table,) = source.read(Query("SELECT 'ok' AS said", {}, ZoneInfo("UTC")))
    except RowgateError as error:
        assert "\n" not in str(error) and PASSWORD not in str(error)
        return f"{'transient' if isinstance(error, TransientError) else 'refused'}: {error}"
    return table.to_python()[0]["said"]


def test_mysql_tls_settings_are_honoured(guarded):
    server, folder = guarded("mariadb")
    ca, other = f"{folder}/ca.pem", f"{folder}/other.pem"
    identity = {"ca": ca, "cert": f"{folder}/client.pem", "key": f"{folder}/client.key"}
    assert outcome(server, "secure") == "ok"
    assert outcome(server, "secure", ssl_mode="REQUIRED") == "ok"
    assert outcome(server, "secure", ssl={"ca": ca}) == "ok"
    assert outcome(server, "secure", ssl_ca=ca, ssl_verify_identity=True) == "ok"
    assert outcome(server, "secure", host="localhost", ssl_ca=ca) == "ok"
    assert outcome(server, "client", None, ssl=identity) == "ok"
    for refused, why in [
        (outcome(server, "secure", ssl={"ca": other}), "certificate verify failed"),
        (outcome(server, "secure", ssl_mode="VERIFY_CA"), "certificate verify failed"),
        (outcome(server, "secure", host="localhost", ssl_ca=ca, ssl_mode="VERIFY_IDENTITY"), "mismatch"),
        (outcome(server, "secure", ssl={"ca": f"{folder}/missing.pem"}), "Check their paths"),
        (outcome(server, "secure", ssl={"crl": ca}), 'cannot honour the TLS setting "crl"'),
        (outcome(server, "secure", ssl_mode="DISABLED"), "Access denied"),
        (outcome(server, "client", None), "Access denied"),
        (outcome(server, "secure", "wrong"), "Check the user and the password"),
    ]:
        assert refused.startswith("refused") and why in refused


def test_postgres_tls_settings_are_honoured(guarded):
    server, folder = guarded("postgres")
    checked = {"sslmode": "verify-full", "sslrootcert": f"{folder}/ca.pem"}
    assert outcome(server, "secure", sslmode="require", cursor="dictcursor") == "ok"
    assert outcome(server, "secure", **checked) == "ok"
    assert outcome(server, "client", None, sslcert=f"{folder}/client.pem", sslkey=f"{folder}/client.key") == "ok"
    for refused, why in [
        (outcome(server, "secure", **checked | {"sslrootcert": f"{folder}/other.pem"}), "certificate verify failed"),
        (outcome(server, "secure", sslmode="disable"), "no encryption"),
        (outcome(server, "client", None), "client certificate"),
        (outcome(server, "secure", "wrong"), "Check the user and the password"),
        (outcome(server, "secure", sslmod="require"), 'invalid connection option "sslmod"'),
    ]:
        assert refused.startswith("refused") and why in refused


def test_tls_that_is_required_is_never_dropped(mariadb, postgres):
    if mariadb.rows("SELECT @@have_ssl") == [("YES",)] or postgres.rows("SHOW ssl") == [("on",)]:
        pytest.skip("these servers offer TLS")
    assert "requires TLS, which the server does not offer" in outcome(mariadb, "nobody", ssl_mode="REQUIRED")
    assert outcome(postgres, "nobody", sslmode="require").startswith("refused")


def test_mysql_itself_is_read_over_tls(project, mysql):
    user = mysql.name
    mysql.execute(f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}' REQUIRE SSL")
    try:
        project.connect("db", f"mysql://{user}:{quote(PASSWORD, safe='')}@{urlsplit(mysql.uri).netloc.split('@')[-1]}")
        assert Site(project, mysql).read("SELECT 1 AS n") == [{"n": 1}]
    finally:
        mysql.execute(f"DROP USER {user}")


@pytest.mark.parametrize("kind", ["mysql", "postgres"])
def test_an_unreachable_server_is_transient(kind):
    said = outcome(Database(kind, f"{kind}://127.0.0.1:{free_port()}"), "nobody")
    assert said.startswith("transient: db: ") and "Check the host" in said


@on_servers
def test_bad_sql_fails_in_one_line(site: Site):
    for query, named in [("SELECT nme FROM (SELECT 1 AS name) t", "nme"), ("SELECT 1 FROM WHERE", "syntax")]:
        run = site.run(source={"connection": "db", "query": query}, load={"database": "o.db", "table": "t", "key": "a"})
        assert run.exit == 1 and named in run.error and "\n" not in run.error


def test_a_value_past_the_packet_size_never_reads_as_null(project, guarded):
    with guarded("mariadb")[0].new_database() as server:
        server.execute(
            "CREATE TABLE t (a LONGTEXT CHARACTER SET latin1)", "INSERT INTO t VALUES (REPEAT(_latin1 x'e9', 60000))"
        )
        project.connect("db", server.uri)
        assert Site(project, server).read("SELECT a FROM t") == [{"a": "é" * 60_000}]


def test_a_mysql_servers_own_settings_change_nothing(project, guarded):
    """It is lax, takes no backslash escapes, has a small packet, another zone, and MyISAM as its default engine."""
    with guarded("mariadb")[0].new_database() as server:
        project.connect("db", server.uri)
        site = Site(project, server)
        records = [
            {"id": n, "at": "2026-07-01T08:00:00Z", "text": "\\'" * (50_000 if n == 7 else 500)} for n in range(99)
        ]
        run = site.load(records, key=["id"], version="at")
        assert list(run.errors) == [8] and "max_allowed_packet" in run.errors[8]["_record"][0]
        query = "SELECT * FROM t WHERE text = :text ORDER BY id"
        assert site.read(query, params={"text": records[0]["text"]}) == records[:7] + records[8:]
