"""Logging in to an SFTP server. Airflow's provider accepts any host key for a path, though its hooks do not."""

from typing import Any

from rowgate.connections import Connection
from rowgate.errors import RowgateError

PROTOCOLS = ("sftp", "ssh")


def log_in(protocol: str, connection_id: str, connection: Connection) -> Any:
    """The provider's filesystem. No password is sent to a server whose key the connection does not trust."""
    import asyncssh
    from airflow.sdk.io import get_fs

    offered: list[str] = []

    class Client(asyncssh.SSHClient):  # type: ignore[misc]
        def validate_host_public_key(self, host: str, address: str, port: int, key: Any) -> bool:
            """asyncssh asks only about a key that is not among the known ones."""
            offered.append(" ".join(key.export_public_key().decode().split()[:2]))
            return False

    options: dict[str, Any] = {"known_hosts": _known_hosts(connection), "client_factory": Client}
    try:
        return get_fs(protocol, connection_id, options)
    except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed) as error:
        if not offered:  # it has no key of the type that is known for it, or shares no cipher
            raise RowgateError(
                f"{connection.label}: the server cannot be verified: {error.reason}. "
                "Ask its owner for its host key, and put that in the connection's extra `host_key`."
            ) from None
        raise RowgateError(
            f"{connection.label}: the server's host key is unknown or has changed. Ask the server's owner whether "
            f"it is {offered[-1]}. If so, put that in the connection's extra `host_key`."
        ) from None
    except PermissionError as error:
        if error.errno:  # from this machine's disk, as for a key file
            raise
        raise RowgateError(
            f"{connection.label}: the server refused the login. "
            "Check the connection's login, and its password or its extra `key_file`."
        ) from None


def _known_hosts(connection: Connection) -> bytes | str | tuple[()] | None:
    """As asyncssh takes them: None trusts any server, and () stands for ~/.ssh/known_hosts."""
    import asyncssh

    if stated := str(connection.extra.get("host_key") or "").split():
        key = " ".join(stated[:2] if stated[1:] else ["ssh-rsa", *stated])  # to Airflow, a bare key is RSA
        try:
            asyncssh.import_public_key(key)
        except ValueError:
            raise RowgateError(
                f"{connection.label}: its extra `host_key` is no public key. Write it as `ssh-ed25519 AAAA…`."
            ) from None
        return f"* {key}\n".encode()
    if str(connection.extra.get("no_host_key_check")).lower() == "true":
        return None
    return connection.extra.get("known_hosts") or ()
