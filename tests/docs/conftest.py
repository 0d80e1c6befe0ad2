from contextlib import ExitStack

import pytest

from tests.docs.manual import Reader
from tests.docs.sftp import provider_path, sftp_server


@pytest.fixture
def reader(project, request, tmp_path):
    """Starts a server only when the page connects to one."""
    with ExitStack() as servers:

        def connection_to(kind):
            if kind == "smtp":
                return request.getfixturevalue("smtp").connection
            if kind != "sftp":
                return request.getfixturevalue(kind).uri
            (tmp_path / "served/outbox").mkdir(parents=True)
            (tmp_path / "served/outbox/monday.csv").write_text("sku,count\nMUG,120\nPOT,35\n")
            project.monkeypatch.setenv("PYTHONPATH", str(provider_path()))
            return servers.enter_context(sftp_server(tmp_path / "served", tmp_path / "sftp.log"))

        yield Reader(project, connection_to)
