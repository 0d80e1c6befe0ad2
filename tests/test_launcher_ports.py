"""Two launchers that start at the same moment."""

import socket
import sys

import pytest

from dev import serve
from dev.processes import HOST, claimed_port, free_port, locked, started


def test_only_one_launcher_gets_the_preferred_port():
    preferred = free_port()
    with claimed_port(preferred) as first, claimed_port(preferred) as second:
        assert first == preferred != second
    with claimed_port(preferred) as later:
        assert later == preferred


def test_anothers_server_is_not_taken_for_ours(tmp_path):
    own = free_port()
    script = f"import signal, socket; server = socket.create_server(({HOST!r}, {own})); signal.pause()"
    with socket.create_server((HOST, 0)) as other, started([sys.executable, "-c", script], tmp_path / "log") as process:
        process.wait_until(lambda: process.listens(own))
        assert not process.listens(other.getsockname()[1])


def test_one_checkout_runs_one_airflow(tmp_path, monkeypatch):
    monkeypatch.setattr(serve, "LOCAL", tmp_path)
    monkeypatch.setattr(serve, "_serve", lambda: None)
    with locked(tmp_path / "airflow.lock"), pytest.raises(SystemExit, match="already running"):
        serve.main()
    serve.main()
