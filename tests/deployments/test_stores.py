"""An inbox in each kind of object store, through its real client. `make test-cluster` runs this."""

import json
import os
import re
import socket
import socketserver
import subprocess
import threading
from contextlib import closing, contextmanager, nullcontext, suppress
from urllib.parse import urlsplit

import pytest

from dev.processes import HOST, run
from dev.stores import BUCKET, NO_CLOUD, PROGRAMS, azure_server, gcs_server, s3_server
from tests.conftest import Run

# Azure's and Google's providers are very large, and all that they do here is make this filesystem.
ATTACHED = """
import json, os, fsspec
from airflow.sdk.io import attach
protocol, options = json.loads(os.environ["STORE"])
store = attach(protocol, "store", fs=fsspec.filesystem(protocol, **options) if options else None)
"""
PUT = f"""{ATTACHED}
import sys, time
time.sleep(1.1)  # S3 and Azure count whole seconds
for name, text in json.loads(sys.argv[1]).items():
    store.fs.pipe_file("{BUCKET}/" + name, text.encode())
"""


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as connection:
        yield json.loads(connection)


@pytest.fixture
def inbox(project, s3):
    class Inbox:
        protocol = "s3"

        def use(self, protocol, options=None):
            self.protocol = protocol
            project.monkeypatch.setenv("STORE", json.dumps([protocol, options]))

        def connect(self, **extra):
            project.connect("store", json.dumps(s3 | {"extra": s3["extra"] | extra}))

        def put(self, files):
            run([PROGRAMS / "python", "-c", PUT, json.dumps(files)])

        def run(self, pattern, connection="store"):
            source = f"source: {{file: '{self.protocol}://{pattern}', connection: {connection}}}"
            project.config(f"{source}\nload: {{database: out.db, table: t, key: [id]}}")
            script = f"{ATTACHED}from rowgate.cli import main; main()"
            done = subprocess.run(
                [PROGRAMS / "python", "-c", script, "run", ".", "--json"], capture_output=True, text=True
            )
            assert "Traceback" not in done.stderr
            return Run(
                done.returncode, done.stdout.splitlines()[-1], done.stderr
            )  # Airflow, imported first, logs there

    # The machine's own credentials open the same store, so a run that fell back on them would pass.
    ambient = {"AWS_ACCESS_KEY_ID": s3["login"], "AWS_SECRET_ACCESS_KEY": s3["password"]}
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
        project.monkeypatch.delenv(name)
    for name, value in (NO_CLOUD | ambient | {"AWS_ENDPOINT_URL": s3["extra"]["endpoint_url"]}).items():
        project.monkeypatch.setenv(name, value)
    inbox = Inbox()
    inbox.use("s3")
    inbox.connect()
    return inbox


@pytest.mark.parametrize(("protocol", "server"), [("s3", None), ("abfs", azure_server), ("gs", gcs_server)])
def test_new_and_overwritten_files_are_loaded_and_hidden_ones_are_not(project, inbox, tmp_path, protocol, server):
    with server(tmp_path) if server else nullcontext() as options:
        inbox.use(protocol, options)
        inbox.put({"in/a b.csv": "id,n\n1,old\n", "in/x/y/b.csv": "id,n\n2,old\n", "in/.draft/c.csv": "id,n\n3,old\n"})
        assert inbox.run(f"{BUCKET}/in/**/*.csv").counts == (2, 2, 0)

        inbox.put({"in/a b.csv": "id,n\n1,new\n"})  # of the same size
        assert inbox.run(f"{BUCKET}/in/**/*.csv").counts == (1, 1, 0)
        assert project.rows("SELECT * FROM t ORDER BY id") == [("1", "new"), ("2", "old")]

        assert "no such bucket or container" in inbox.run("mistyped/in/*.csv").error
        assert inbox.run(f"{BUCKET}/not_yet/*.csv").counts == (0, 0, 0)


def test_a_mistyped_connection_a_wrong_key_and_an_outage_each_fail_in_one_line(project, inbox, s3):
    inbox.put({"faults/a.csv": "id\n1\n"})
    pattern = f"{BUCKET}/faults/*.csv"

    assert 'connection "stoer" is not defined' in inbox.run(pattern, "stoer").error

    project.connect("store", json.dumps(s3 | {"password": "wrong"}))
    assert "permissions" in inbox.run(pattern).error

    with socket.socket() as dead:
        dead.bind((HOST, 0))
        endpoint = f"http://{HOST}:{dead.getsockname()[1]}"
        inbox.connect(endpoint_url=endpoint, config_kwargs={"retries": {"max_attempts": 0}})
        assert "Check that the store is up, and try again." in inbox.run(pattern).error


def test_the_command_line_uses_a_connection_that_was_saved_in_the_ui(project, inbox, s3):
    inbox.put({"saved/a.csv": "id\n1\n"})
    project.monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    run([PROGRAMS / "airflow", "db", "migrate"])
    run([PROGRAMS / "airflow", "connections", "add", "saved", "--conn-json", json.dumps(s3)])

    assert inbox.run(f"{BUCKET}/saved/*.csv", "saved").counts == (1, 1, 0)


def test_an_idle_run_makes_one_request_however_many_files_there_are(inbox, s3):
    inbox.put({f"many/{number}.csv": f"id\n{number}\n" for number in range(20)})
    assert inbox.run(f"{BUCKET}/many/*.csv").counts == (20, 20, 0)

    with listening_in(urlsplit(s3["extra"]["endpoint_url"]).port) as (port, sent):
        inbox.connect(endpoint_url=f"http://{HOST}:{port}")
        assert inbox.run(f"{BUCKET}/many/*.csv").counts == (0, 0, 0)

    assert len(re.findall(rb" HTTP/1.1\r\n", b"".join(sent))) == 1


def test_a_folder_is_listed_anew_after_another_client_has_changed_it(inbox):
    """The quarantine lists its edits again until it can read each of them."""
    inbox.use("s3", {"use_listings_cache": True})
    script = f"""{ATTACHED}
from rowgate import storage
other = type(store.fs)(skip_instance_cache=True)
other.pipe_file("{BUCKET}/edits/loose", b"1")
folder = storage.open_path("s3://{BUCKET}/edits", "store")
before = [child.name for child in storage.children(folder)]
other.pipe_file("{BUCKET}/edits/merged", b"1")
other.rm_file("{BUCKET}/edits/loose")
print(before, [child.name for child in storage.children(folder)])
"""
    assert run([PROGRAMS / "python", "-c", script]).splitlines()[-1] == "['loose'] ['merged']"


@contextmanager
def listening_in(port):
    """A proxy, and what its clients have sent."""
    sent = []

    def copy(source, target, kept):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                kept.append(data)
                target.sendall(data)

    def relay(client, *_):
        with closing(socket.create_connection((HOST, port))) as store:
            threading.Thread(target=copy, args=(store, client, []), daemon=True).start()
            copy(client, store, sent)

    with socketserver.ThreadingTCPServer((HOST, 0), relay) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield proxy.server_address[1], sent
        finally:
            proxy.shutdown()
