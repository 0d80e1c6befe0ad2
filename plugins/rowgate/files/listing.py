"""The files that a path or a pattern stands for, and what tells their versions apart."""

import glob
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, BinaryIO

from rowgate import storage
from rowgate.errors import RowgateError, suggest

Version = tuple[int, float]  # the size, and the time of the last change
Entry = Mapping[str, Any]  # what a store says of a file or a folder

_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Inbox:
    """A place where source files arrive. A file's name is its URL, or its path from `folder` where it lies below."""

    folder: Path
    connection_id: str | None
    # What a store's listing said of each file. It saves a request for each, and holds until the file is opened.
    _listed: dict[str, Version] = field(default_factory=dict, init=False, compare=False)

    def path(self, name: str) -> Path:
        self._listed.pop(name, None)
        path = storage.open_path(name, self.connection_id)
        return self.folder / path if storage.is_local(path) else path

    def is_pattern(self, name: str) -> bool:
        return bool(_WILDCARD.search(name)) and not ("://" not in name and self.path(name).is_file())

    def matching(self, pattern: str) -> list[str]:
        """Oldest first. Hidden files, and the lock files of spreadsheet programs, are passed over."""
        base = fixed_folder(pattern)
        root, rest = self.path(base), pattern[len(base) :]
        with storage.explained(pattern):
            if storage.is_local(root):
                found = glob.glob(rest, root_dir=root, recursive=True)  # noqa: PTH207 - Path.glob matches hidden files
                names = [self.name(base + name) for name in found if (root / name).is_file()]
                if not names:
                    storage.children(root)  # glob takes a folder that it may not read for an empty one
            else:
                listed = {base + name: _version_of(entry) for name, entry in _search(root, rest).items()}
                self._listed.update(listed)
                names = list(listed)
        names = [name for name in names if not name.rpartition("/")[2].startswith((".", "~$"))]
        return sorted(names, key=lambda name: (self.version(name)[1], name))

    def files(self, location: str) -> list[str]:
        """Those of a pattern, or else the one that it names."""
        return self.matching(location) if self.is_pattern(location) else [location]

    def name(self, location: str) -> str:
        if "://" in location:
            return location
        path, folder = self.path(location).resolve(), self.folder.resolve()
        return str(path.relative_to(folder) if path.is_relative_to(folder) else path)

    def version(self, name: str) -> Version:
        if name in self._listed:
            return self._listed[name]
        path = self.path(name)
        with storage.explained(name):
            try:
                status: Any = path.stat()
            except FileNotFoundError:
                beside = [child.name for child in storage.children(path.parent)]
                raise RowgateError(
                    f"{name}: there is no such file in {path.parent.absolute()}. {suggest(path.name, beside)}"
                ) from None
        return (status.st_size, status.st_mtime) if storage.is_local(path) else _version_of(status)

    @contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        """For a file that a person has named: if it is not there, the error names the nearest that is."""
        self.version(name)
        with storage.explained(name), self.path(name).open("rb") as stream:
            yield stream

    def digest(self, name: str) -> str:
        digest = hashlib.sha256()
        with storage.explained(name), self.path(name).open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
        return digest.hexdigest()[:32]


def fixed_folder(location: str) -> str:
    """The leading folders of a path that hold no wildcard and no date, with their closing slash."""
    fixed = re.split(r"[*?\[{]", location, maxsplit=1)[0]
    return fixed[: fixed.rfind("/") + 1]


def _search(root: Any, pattern: str) -> dict[str, Entry]:
    """A store's files that fit, by their path from `root`. fsspec's own glob takes a failed request for no files."""
    start = root.path.rstrip("/")
    found = {entry["name"][len(start) + 1 :]: entry for entry in _walk(root.fs, start, pattern.split("/"))}
    if not found:
        try:
            with suppress(PermissionError):  # which shows that it exists
                root.fs.info(re.split(r"(?<=.)/", start)[0])
        except FileNotFoundError:
            raise RowgateError(f"{root}: the store has no such bucket or container. Check its name.") from None
    return found


def _walk(store: Any, folder: str, patterns: Sequence[str]) -> Iterator[Entry]:
    is_deep = patterns[0] == "**"  # then one listing of all that is below takes the fewest requests
    try:
        entries = store.find(folder, detail=True).values() if is_deep else store.ls(folder, detail=True)
    except FileNotFoundError:
        return
    for entry in entries:
        parts = entry["name"][len(folder) + 1 :].split("/")
        if entry["type"] == "file" and _fits(parts, patterns):
            yield entry
        elif entry["type"] == "directory" and not is_deep and patterns[1:] and _fits(parts[:1], patterns[:1]):
            yield from _walk(store, entry["name"].rstrip("/"), patterns[1:])


def _fits(parts: Sequence[str], patterns: Sequence[str]) -> bool:
    """As on a local disk: no wildcard stands for the dot that hides a file or a folder."""
    if not (parts and patterns):
        return not (parts or patterns)
    part, pattern = parts[0], patterns[0]
    is_seen = bool(part) and (pattern.startswith(".") or not part.startswith("."))
    if pattern == "**":
        return _fits(parts, patterns[1:] or ["*"]) or (is_seen and _fits(parts[1:], patterns))
    return is_seen and fnmatchcase(part, pattern) and _fits(parts[1:], patterns[1:])


def _version_of(entry: Entry) -> Version:
    """Each store has its own name for the time: S3 `LastModified`, Azure `last_modified`, and GCS `mtime`."""
    if time := entry.get("LastModified"):  # a listing may have fractions of a second, which the file itself lacks
        time = time.replace(microsecond=0)
    time = time or entry.get("last_modified") or entry.get("mtime") or 0
    return int(entry["size"]), time.timestamp() if isinstance(time, datetime) else float(time)
