"""An SFTP server on loopback, and Airflow's SFTP provider, which rowgate itself does not install."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from dev import LOCAL, ROOT
from dev.processes import HOST, free_port, listens, run, started

PROVIDER = "apache-airflow-providers-sftp[sshfs]"
_VERSION = "7.0.0"
_USER, _PASSWORD = "reader", "password-of-the-test"


def provider_path() -> Path:
    """The folder to put on PYTHONPATH. On first use, it gets the packages that this environment lacks."""
    prefix = LOCAL / f"sftp-{_VERSION}-{sys.implementation.cache_tag}"
    LOCAL.mkdir(exist_ok=True)
    with (LOCAL / "sftp.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            pip = [sys.executable, "-m", "pip", "install", "--constraint", ROOT / "constraints.txt"]
            run([*pip, "--prefix", prefix, f"{PROVIDER}=={_VERSION}"])
            (prefix / "installed").touch()
    return next(prefix.rglob("site-packages"))


@contextmanager
def sftp_server(folder: Path, log: Path) -> Iterator[str]:
    """Serves the folder as `/`, and gives the connection."""
    port, environment = free_port(), os.environ | {"PYTHONPATH": str(provider_path())}
    with started([sys.executable, "-m", __name__, folder, str(port)], log, cwd=ROOT, env=environment) as process:
        process.wait_until(lambda: listens(port))
        host_key = log.read_text().partition("host key: ")[2].partition("\n")[0]
        yield f"sftp://{_USER}:{_PASSWORD}@{HOST}:{port}?host_key={quote(host_key, safe='')}"


async def _serve(folder: str, port: int) -> None:
    import asyncssh

    class Login(asyncssh.SSHServer):
        def password_auth_supported(self) -> bool:
            return True

        def validate_password(self, username: str, password: str) -> bool:
            print("password received", flush=True)
            return (username, password) == (_USER, _PASSWORD)

    key = asyncssh.generate_private_key("ssh-ed25519")
    print("host key:", key.export_public_key().decode().strip(), flush=True)
    server = await asyncssh.listen(
        HOST,
        port,
        server_factory=Login,
        server_host_keys=[key],
        sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=os.fsencode(folder)),
    )
    await server.wait_closed()


if __name__ == "__main__":
    import asyncio

    asyncio.run(_serve(sys.argv[1], int(sys.argv[2])))
