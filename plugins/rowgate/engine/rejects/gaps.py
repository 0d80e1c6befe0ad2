"""Gaps: the windows whose run failed, and that no later run has loaded.

A run notes its window before it reads anything, so that even a killed run leaves a gap.
A load takes away what it covers.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.planning.extent import extent_of
from rowgate.engine.planning.fingerprints import params_of
from rowgate.engine.planning.plan import Plan
from rowgate.engine.ranges.window import Point, Window
from rowgate.errors import RowgateError
from rowgate.quarantine.storage.store import Store
from rowgate.report.masking import HIDDEN
from rowgate.staging import RunFolder, Summary
from rowgate.staging.summary import Bounds

FORMAT = 1

_SUFFIX = ".window.json"


class Gap(msgspec.Struct, frozen=True, kw_only=True):
    """What one run was to load, less what later runs have loaded."""

    format: int = FORMAT
    folder: str  # the name of the run's
    windows: tuple[Bounds, ...]
    params: dict[str, str]  # a digest of each that the config uses
    given: dict[str, str]  # the param values that the run was asked for
    is_masked: bool  # its bounds are values of a masked column

    @property
    def read_id(self) -> str:
        return self.folder.partition("_")[0]

    def has_params(self, params: Mapping[str, str]) -> bool:
        """A param that has been added since does not count."""
        return all(self.params.get(name, value) == value for name, value in params.items())

    def shown(self, window: Window) -> Bounds:
        start, end = (text and (HIDDEN if self.is_masked else text.replace(".000000", "")) for text in window.texts)
        return start, end

    def request(self, window: Window) -> dict[str, str]:
        """The fields of the trigger form that load this window."""
        return self.given | {name: one for name, one in zip(("from", "to"), self.shown(window), strict=True) if one}

    def flags(self, window: Window) -> str:
        """The same for the command line."""
        fields = self.request(window).items()
        pairs = (("--param", f"{name}={one}") if name in self.given else (f"--{name}", one) for name, one in fields)
        return shlex.join(word for pair in pairs for word in pair)


class Gaps:
    def __init__(self, store: Store) -> None:
        self._store = store

    def note(self, folder: RunFolder, pipeline: Pipeline, window: Window, given: Mapping[str, Any]) -> Gap:
        is_masked = any(table.has_masked_cursor for table in pipeline.tables)
        texts = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in given.items()}
        gap = Gap(
            folder=folder.name, windows=(window.texts,), params=_params(pipeline), given=texts, is_masked=is_masked
        )
        self._save(gap)
        return gap

    def of_run(self, read_id: str) -> Gap | None:
        return next((gap for gap in self._all() if gap.read_id == read_id), None)

    def listed(self) -> list[tuple[Gap, Window]]:
        """Each part of time once, with the newest run that failed at it. They are in the order of their starts."""
        found: list[tuple[Gap, Window]] = []
        for gap in reversed(self._all()):
            if not ((summary := self.summary_of(gap)) and summary.is_under_way):
                known = [window for other, window in found if other.has_params(gap.params)]
                found += [(gap, part) for bounds in gap.windows for part in Window.parse(*bounds).without(known)]
        return sorted(found, key=lambda pair: pair[1].texts[0] or "")

    def summary_of(self, gap: Gap) -> Summary | None:
        """None once the run's folder is older than `keep_days`."""
        with suppress(RowgateError):
            return RunFolder(self._store.pipeline, gap.folder).summary()
        return None

    def close(self, read_id: str, pipeline: Pipeline, plan: Plan) -> None:
        """Call this after a run has loaded every table. What it read must be newer than what the failed run read."""
        gaps = [gap for gap in self._all() if gap.read_id <= read_id]
        tables = [table for table in pipeline.tables if table.is_windowed or table.source.cursor] if gaps else []
        covered = [extent_of(table, plan.tables[table.name]).window for table in tables if table.name in plan.tables]
        for gap in gaps:
            if gap.read_id == read_id:
                self._store.remove_gap(read_id)
            elif covered and gap.has_params(_params(pipeline)):
                self._shrink(gap, _left_of(gap, covered))

    def supersede(self, gap: Gap) -> None:
        """Forget the older gaps that this one holds. Its own rejected rows are the newer reading of theirs."""
        windows = [Window.parse(*bounds) for bounds in gap.windows]
        for older in self._all():
            if older.read_id < gap.read_id and older.has_params(gap.params):
                self._shrink(older, [part for one in older.windows for part in Window.parse(*one).without(windows)])

    def dismiss(self, start: Point) -> list[Bounds]:
        """Accept the gaps that begin here, and return them."""
        chosen = [(gap, window) for gap, window in self.listed() if window.start == start]
        for gap in self._all():
            windows = [window for other, window in chosen if other.has_params(gap.params)]
            self._shrink(gap, [part for bounds in gap.windows for part in Window.parse(*bounds).without(windows)])
        return [gap.shown(window) for gap, window in chosen]

    def _shrink(self, gap: Gap, left: list[Window]) -> None:
        if not left:
            self._store.remove_gap(gap.read_id)
        elif (windows := tuple(window.texts for window in left)) != gap.windows:
            self._save(msgspec.structs.replace(gap, windows=windows))

    def _save(self, gap: Gap) -> None:
        self._store.write(f"gaps/{gap.read_id}{_SUFFIX}", msgspec.json.encode(gap))

    def _all(self) -> list[Gap]:
        """Oldest first."""
        return [gap for name in self._store.files("gaps") if name.endswith(_SUFFIX) for gap in self._load(name)]

    def _load(self, name: str) -> Iterator[Gap]:
        if (content := self._store.read(name)) is None:  # a run has just closed it
            return
        with suppress(msgspec.DecodeError):
            if (gap := msgspec.json.decode(content, type=Gap)).format <= FORMAT:
                yield gap
                return
        raise RowgateError(f"{self._store.path / name} is damaged, or was written by a newer rowgate. Delete it.")


def _params(pipeline: Pipeline) -> dict[str, str]:
    return params_of(pipeline.tables[0])


def _left_of(gap: Gap, covered: list[Window | None]) -> list[Window]:
    """The parts of a gap that any table still lacks. `covered` has what each table has loaded."""
    left: list[Window] = []
    for loaded in covered:
        for bounds in gap.windows:
            left += Window.parse(*bounds).without([*filter(None, [loaded]), *left])
    return left
