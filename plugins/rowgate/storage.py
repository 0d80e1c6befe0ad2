"""Files on a local disk or in an object store, behind pathlib's interface."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

from rowgate.errors import RowgateError, TransientError


def open_path(location: str, connection_id: str | None = None) -> Path:
    """A URL may name its Airflow connection itself: `s3://connection@bucket/key`."""
    if "://" not in location:
        return Path(location).expanduser()
    if location.startswith("file:///"):
        return Path(location.removeprefix("file://"))
    from airflow.sdk import ObjectStoragePath

    path: Any = ObjectStoragePath(location, **({"conn_id": connection_id} if connection_id else {}))
    try:
        path.fs.invalidate_cache()  # other workers write to the store, so a listing is never reused
    except (ValueError, ImportError) as error:
        raise RowgateError(f"{path.protocol}:// cannot be opened: {error}. Install its Airflow provider.") from None
    return cast(Path, path)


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


def make_private_folder(path: Path) -> None:
    if is_local(path):
        with explained(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.mkdir(mode=0o700, exist_ok=True)


def children(folder: Path) -> list[Path]:
    """By name. A folder that does not exist has none."""
    with explained(folder), suppress(FileNotFoundError, NotADirectoryError):  # a store raises the second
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
