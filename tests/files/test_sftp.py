"""Logging in to a real SFTP server."""

import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.docs.sftp import provider_path, sftp_server

pytestmark = [pytest.mark.server, pytest.mark.slow]

ANOTHER_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 42 + "B"


@pytest.fixture
def server(project, tmp_path):
    (tmp_path / "served").mkdir()
    (tmp_path / "served/in.csv").write_text("id\n1\n")
    project.monkeypatch.setenv("PYTHONPATH", str(provider_path()), prepend=":")
    project.monkeypatch.setenv("HOME", str(project.folder))
    project.monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    project.config("source: {file: 'sftp:///in.csv', connection: s}\nload: {database: out.db, table: t, key: [id]}")
    with sftp_server(tmp_path / "served", tmp_path / "sftp.log") as uri:
        yield urlsplit(uri)


def run(project, server, password=None, **extra):
    login = {"host": server.hostname, "port": server.port, "login": server.username}
    login |= {"conn_type": "sftp", "password": password or server.password, "extra": extra}
    project.connect("s", json.dumps(login))
    return project.run(spawn=True)


@pytest.mark.parametrize("extra", [{}, {"host_key": ANOTHER_KEY}])
def test_an_unknown_server_gets_no_password_until_its_key_is_stated(project, server, tmp_path, extra):
    error = run(project, server, **extra).error
    assert "password received" not in (tmp_path / "sftp.log").read_text()
    key = re.search(r"whether it is (.*)\. If so, put that in the connection's extra `host_key`", error)[1]
    assert run(project, server, host_key=key).counts == (1, 1, 0)
    assert "password received" in (tmp_path / "sftp.log").read_text()


def test_known_hosts_and_no_host_key_check_are_honoured(project, server):
    assert run(project, server, no_host_key_check=True).counts == (1, 1, 0)
    project.write(".ssh/known_hosts", f"[{server.hostname}]:{server.port} {parse_qs(server.query)['host_key'][0]}\n")
    assert run(project, server).counts == (1, 1, 0)


def test_a_wrong_password_and_a_mistyped_key_name_the_connection(project, server):
    refused = run(project, server, "wrong", no_host_key_check="true").error
    assert 'connection "s": the server refused the login. Check the connection\'s login' in refused
    assert "`host_key` is no public key" in run(project, server, host_key="SHA256:abc").error
