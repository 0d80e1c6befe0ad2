"""Files on a local disk or in an object store, behind pathlib's interface."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, cast
from urllib.parse import urlsplit

from rowgate import sftp
from rowgate.connections import ask_airflow, find_connection, variable_of
from rowgate.errors import ConfigError, RowgateError, TransientError

# Their errors are no OSErrors, and none of them need be installed.
_STORE_LIBRARIES = ("aiobotocore", "aiohttp", "asyncssh", "azure", "botocore", "gcsfs", "google")
_PROVIDERS = {"s3": "amazon[s3fs]", "gs": "google", "abfs": "microsoft-azure", "sftp": "sftp[sshfs]"}
_OTHER_PROTOCOLS = {"s3a": "s3", "gcs": "gs", "abfss": "abfs", "adl": "abfs", "ssh": "sftp"}
_WEB_PROTOCOLS = ("http", "https", "ftp", "ftps")


def open_path(location: str, connection_id: str | None = None) -> Path:
    """A URL may name its Airflow connection itself: `s3://connection@bucket/key`."""
    if "://" not in location:
        return Path(location).expanduser()
    if location.startswith("file:///"):
        return Path(location.removeprefix("file://"))
    check_url(location)
    from airflow.sdk import ObjectStoragePath

    url = urlsplit(location)
    connection_id = connection_id or url.netloc.rpartition("@")[0] or None
    with explained(f"{url.scheme}://{url.hostname}"):
        _attached(url.scheme, connection_id).invalidate_cache()  # others write to the store, so no listing is reused
    return cast(Path, ObjectStoragePath(location, conn_id=connection_id))


def check_url(location: str) -> None:
    """Refuses a URL that no store could open. It may hold a secret, so the error does not repeat it."""
    protocol, is_url, rest = location.partition("://")
    if is_url and protocol.lower() in _WEB_PROTOCOLS:
        from airflow.sdk.io import has_fs

        if not has_fs(protocol):
            raise ConfigError(
                f"rowgate does not read {protocol}:// addresses. Download the file first, and give its path instead."
            )
    if re.match("[^/@]*:[^/]*@", rest):  # which would be taken for a connection's id
        raise ConfigError(
            "the URL holds a password. Put the login in an Airflow connection, and name that connection instead."
        )


@cache
def _attached(protocol: str, connection_id: str | None) -> Any:
    """The store's filesystem, which Airflow keeps for all paths with this connection."""
    from airflow.sdk.io import attach, has_fs

    try:
        with _lent(connection_id) if connection_id else nullcontext():
            if protocol not in sftp.PROTOCOLS:
                return attach(protocol, connection_id).fs
            if not connection_id:
                raise RowgateError(f"{protocol}:// takes its server and its login from a connection. Name one.")
            filesystem = sftp.log_in(protocol, connection_id, find_connection(connection_id))
            return attach(protocol, connection_id, fs=filesystem).fs
    except (ValueError, ImportError) as error:
        if has_fs(protocol) and isinstance(error, ValueError):
            advice = "Check the store's connection."
        elif provider := _PROVIDERS.get(_OTHER_PROTOCOLS.get(protocol, protocol)):
            advice = f'Install its Airflow provider: pip install "apache-airflow-providers-{provider}"'
        else:
            advice = f"Give a path, or a URL that starts with one of {', '.join(f'{one}://' for one in _PROVIDERS)}."
        raise RowgateError(f"{protocol}:// cannot be opened: {str(error).rstrip('.')}. {advice}") from None


@contextmanager
def _lent(connection_id: str) -> Iterator[None]:
    """A provider that does not find its connection uses the machine's own credentials, and perhaps another store.

    So it must exist. Outside a task the provider cannot see one that was saved in the UI, and is lent it.
    """
    connection, variable = find_connection(connection_id), variable_of(connection_id)
    if connection.type in ("mysql", "postgres", "sqlite", "smtp"):
        raise RowgateError(f"{connection.label} has the type {connection.type}. Name that of an object store.")
    with ExitStack() as undo:
        if variable not in os.environ:
            os.environ[variable] = ask_airflow(connection_id).as_json()
            undo.callback(os.environ.pop, variable, None)
        yield


def is_local(path: Path) -> bool:
    return not hasattr(path, "fs")


@contextmanager
def explained(place: object) -> Iterator[None]:
    """Turns the operating system's errors, and an object store's, into rowgate's."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
        raise RowgateError(f"{place}: {error.strerror or error}. Check the path and its permissions.") from None
    except OSError as error:
        raise TransientError(
            f"{place}: {error.strerror or error}. Check the disk or the store, and try again."
        ) from None
    except Exception as error:
        if type(error).__module__.partition(".")[0] not in _STORE_LIBRARIES:
            raise
        said = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        said = re.sub(r"(?<=\S)\?[^\s\"']+", "", said)  # a URL's query may hold a token
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
        if status in (400, 401, 403, 404) or re.search("Credential|Auth|Validation", type(error).__name__):
            raise RowgateError(f"{place}: {said}. Check the path and the store's connection.") from None
        raise TransientError(f"{place}: {said}. Check that the store is up, and try again.") from None


@contextmanager
def publishing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which appears under its name only when it is whole and durable."""
    folder = path.parent if is_local(path) else None
    with explained(path):
        descriptor, draft = tempfile.mkstemp(prefix=".draft-", dir=folder)
    try:
        with explained(path), open(descriptor, "w+b") as file:  # noqa: PTH123 - a descriptor
            yield file
            file.flush()
            if folder is None:
                remote: Any = path
                remote.fs.put_file(draft, remote.path)
                return
            os.fsync(descriptor)
            Path(draft).replace(path)
            _sync_folder(folder)
    finally:
        Path(draft).unlink(missing_ok=True)


def publish(path: Path, content: bytes) -> None:
    with publishing(path) as file:
        file.write(content)


def read(path: Path) -> bytes | None:
    """None if there is no such file."""
    with explained(path), suppress(FileNotFoundError):
        return path.read_bytes()
    return None


def make_private_folder(path: Path) -> None:
    if is_local(path):
        with explained(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.mkdir(mode=0o700, exist_ok=True)


def children(folder: Path) -> list[Path]:
    """By name. A folder that does not exist has none."""
    with explained(folder), suppress(FileNotFoundError, NotADirectoryError):  # a store raises the second
        if not is_local(folder):
            cast(Any, folder).fs.invalidate_cache()  # others may have written or removed files since the last listing
        return sorted(folder.iterdir(), key=lambda child: child.name)
    return []


def remove_folder(path: Path) -> None:
    if is_local(path):
        shutil.rmtree(path, ignore_errors=True)
        return
    remote: Any = path
    with explained(path), suppress(FileNotFoundError):
        remote.fs.rm(remote.path, recursive=True)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
