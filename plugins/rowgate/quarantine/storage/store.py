"""The files of a pipeline's quarantine. None is changed once written, so they need no lock and suit an object store.

<staging>/<pipeline>/quarantine/<target>/
    lists/<number>_<read id>.json   the list as a run would leave it, written before that run commits
    lists/<number>_<read id>.ok     written after the commit, for readers that cannot ask the target's ledger
    rows/                           the lists' entries; a list shares the files that its run left alone
    failed/                         the rejected rows of the last failed run
    gaps/                           each window that has not loaded, and the rejected rows of its failed run
    edits/                          one file for each thing that someone did
"""

from __future__ import annotations

import io
import os
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, reduce
from pathlib import Path

import msgspec
from msgspec.structs import replace

from rowgate import storage
from rowgate.errors import RowgateError
from rowgate.lazy import pl
from rowgate.staging import Exposure
from rowgate.staging.folder import pipeline_folder

FORMAT = 1

_KEPT_LISTS = 3  # a page may still be reading an older one
_GAP_ROWS = ".rows.json"


class DamagedError(RowgateError):
    """A file of the quarantine is gone, or is not what was written."""


class Segment(msgspec.Struct, frozen=True, array_like=True):
    """A file of entries."""

    name: str
    checksum: int


class TableList(msgspec.Struct, frozen=True, kw_only=True):
    read_id: str = ""  # of the table's last load
    segments: tuple[Segment, ...] = ()
    open: int = 0
    is_complete: bool = True  # false if the list has missed some of the table's loads
    next_serial: int = 1
    rotation: int = 0  # where the next run begins to try the rows that the database refused
    keying: str = ""  # a digest of how the keys were made
    key: tuple[str, ...] = ()
    can_rewrite: bool = True  # whether a row that was loaded can be loaded again with other values
    exposure: Exposure = Exposure()
    owners: dict[str, str] | None = None  # which row has loaded under each corrected key. 0.2 did not keep this.


class _Versioned(msgspec.Struct, frozen=True):
    format: int = FORMAT


class RunList(_Versioned, frozen=True, kw_only=True):
    number: int = 0
    read_id: str = ""
    last_reading: str = ""  # the read id of the last run that read the source
    run_id: str = ""
    at: datetime | None = None
    tables: dict[str, TableList] = {}
    trend: tuple[tuple[datetime, int], ...] = ()  # the open rows after each recent run
    edits: int = 0  # how many the run knew of
    lapses: Segment | None = None  # the edits that its reading has outdated
    rerun: dict[str, str] = {}  # of a gap: the fields of the trigger form that read its rows again


@dataclass(frozen=True)
class Store:
    pipeline: str
    target: str  # a digest of the database, as the config names it

    @cached_property
    def path(self) -> Path:
        return pipeline_folder(self.pipeline) / "quarantine" / self.target

    def current(self, committed: Collection[str] = ()) -> RunList:
        """The newest list that is confirmed, or whose read id is among these from the ledger."""
        names = self._names("lists")
        for name in self._drafts(names):
            if f"{name}.ok" in names or name.partition("_")[2] in committed:
                return self._load(f"lists/{name}.json")
        return RunList()

    def newest_first(self) -> Iterator[RunList]:
        """Every list, whether or not its run committed."""
        return (self._load(f"lists/{name}.json") for name in self._drafts(self._names("lists")))

    def unconfirmed(self) -> list[str]:
        """The read ids of the runs, since the last confirmed one, that were about to commit."""
        names = self._names("lists")
        last = max((name for name in names if name.endswith(".ok")), default="")
        return [name.partition("_")[2] for name in self._drafts(names) if name > last]

    def next_number(self) -> int:
        """Ask under the target's lock, so that lists are numbered in the order of their commits."""
        return 1 + max((int(name.partition("_")[0]) for name in self._drafts(self._names("lists"))), default=0)

    def draft(self, listed: RunList) -> None:
        self.write(f"lists/{listed.number:010}_{listed.read_id}.json", msgspec.json.encode(listed))

    def confirm(self, read_id: str) -> RunList | None:
        """Mark a run's list as committed. Calling it twice is safe. Of a load's several drafts, the last counts."""
        names = self._names("lists")
        if (name := next((one for one in self._drafts(names) if one.endswith(f"_{read_id}")), None)) is None:
            return None
        listed = self._load(f"lists/{name}.json")
        if f"{name}.ok" not in names:
            if listed.lapses:
                self.write(f"edits/lapses-{name}.arrow", self._content(listed.lapses))
            self.write(f"lists/{name}.ok", b"")
            self._prune(listed)
        return listed

    def failed(self, since: RunList, run_id: str | None = None) -> RunList:
        """The rows that failed runs rejected, newest first, or only those of one run.

        A gap's stay until it loads. Any other run's stay until a later reading has loaded or failed.
        """
        lists = [self._last_failed(since), *(self._load(one) for one in self.files("gaps") if one.endswith(_GAP_ROWS))]
        lists = [listed for listed in lists if listed.read_id and run_id in (None, listed.run_id)]
        return reduce(_joined, sorted(lists, key=lambda listed: listed.read_id), RunList())

    def save_gap_rows(self, listed: RunList) -> None:
        self.write(f"gaps/{listed.read_id}{_GAP_ROWS}", msgspec.json.encode(listed))

    def remove_gap(self, read_id: str) -> None:
        # The list goes before the files that it names, and the window last.
        own = [name for name in self.files("gaps") if name.startswith(f"gaps/{read_id}")]
        for name in sorted(own, key=lambda name: (not name.endswith(_GAP_ROWS), name)):
            self.remove(name)

    def save_failed(self, listed: RunList) -> None:
        self.write("failed/list.json", msgspec.json.encode(listed))
        self._remove_all_but("failed", {"failed/list.json", *_files_of(listed)})

    def put(self, prefix: str, frame: pl.DataFrame) -> Segment:
        buffer, name = io.BytesIO(), f"{prefix}-{os.urandom(6).hex()}.arrow"
        frame.write_ipc(buffer, compression="lz4")
        self.write(name, buffer.getvalue())
        return Segment(name, zlib.crc32(buffer.getbuffer()))

    def get(self, segment: Segment) -> pl.DataFrame:
        return pl.read_ipc(self._content(segment))

    def files(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in self._names(folder)]

    def read(self, name: str) -> bytes | None:
        return storage.read(self.path / name)

    def write(self, name: str, content: bytes) -> None:
        storage.make_private_folder(self.path)
        storage.make_private_folder(self.path / name.partition("/")[0])
        storage.publish(self.path / name, content)

    def remove(self, name: str) -> None:
        with storage.explained(self.path / name):
            (self.path / name).unlink(missing_ok=True)

    def _last_failed(self, since: RunList) -> RunList:
        listed = self._load("failed/list.json")
        return listed if listed.read_id > since.last_reading else RunList()

    def _content(self, segment: Segment) -> bytes:
        if (content := self.read(segment.name)) is None or zlib.crc32(content) != segment.checksum:
            raise DamagedError(f"{self.path / segment.name} is gone or damaged. A --full run rebuilds the list.")
        return content

    def _load(self, name: str) -> RunList:
        """A damaged list counts as empty. The ledger then shows a load that no list knows of, and the run says so."""
        try:
            content = self.read(name) or b""
            if msgspec.json.decode(content, type=_Versioned).format > FORMAT:
                raise RowgateError(f"{self.path} was written by a newer rowgate. Upgrade this one.")
            return msgspec.json.decode(content, type=RunList)
        except msgspec.DecodeError:
            return RunList()

    def _names(self, folder: str) -> list[str]:
        return [child.name for child in storage.children(self.path / folder) if not child.name.startswith(".")]

    @staticmethod
    def _drafts(names: list[str]) -> list[str]:
        return [name.removesuffix(".json") for name in reversed(names) if name.endswith(".json")]

    def _prune(self, newest: RunList) -> None:
        """Remove the files of old lists. Those with a greater number stay, since a later run may be writing them."""
        names, later = self._names("lists"), f"{newest.number + 1:010}"
        kept = [name.removesuffix(".ok") for name in names if name.endswith(".ok")][-_KEPT_LISTS:]
        needed = {f"lists/{name}{suffix}" for name in kept for suffix in (".json", ".ok")}
        needed.update(file for name in kept for file in _files_of(self._load(f"lists/{name}.json")))
        for folder in ("lists", "rows"):
            self._remove_all_but(folder, needed, before=later)
        if not self._last_failed(newest).read_id:
            self._remove_all_but("failed", (), before=newest.last_reading)

    def _remove_all_but(self, folder: str, needed: Collection[str], before: str = "~") -> None:
        for name in self._names(folder):
            if name < before and f"{folder}/{name}" not in needed:
                self.remove(f"{folder}/{name}")


class ReadOnlyStore(Store):
    """For a dry run."""

    def write(self, name: str, content: bytes) -> None:
        pass


def _joined(older: RunList, newer: RunList) -> RunList:
    tables = older.tables | newer.tables
    for name in older.tables.keys() & newer.tables.keys():
        old, new = older.tables[name], newer.tables[name]
        serial = max(old.next_serial, new.next_serial)
        tables[name] = replace(new, segments=new.segments + old.segments, next_serial=serial)
    return replace(newer, tables=tables)


def _files_of(listed: RunList) -> list[str]:
    segments = [segment for table in listed.tables.values() for segment in table.segments]
    return [segment.name for segment in (*segments, listed.lapses) if segment]
