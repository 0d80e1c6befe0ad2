"""The folders of one reading of a source. A run that is cleared reads again, into new ones.

<staging>/<pipeline>/runs/<read id>_<run id>/      the plan, summary, report and rejected rows
<staging>/<pipeline>/batches/<read id>_<run id>/   rows between steps
"""

import hashlib
import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from rowgate import storage
from rowgate.connections import airflow_home
from rowgate.errors import RowgateError, StaleReadError
from rowgate.staging.summary import FORMAT, Summary

_BATCH_DAYS = 7
_STAMP = "%Y%m%dT%H%M%S.%f"
_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}-[0-9a-f]{6}_[\w.-]+")

T = TypeVar("T")


@dataclass(frozen=True)
class RunFolder:
    pipeline: str
    name: str

    @classmethod
    def new(cls, pipeline: str, run_id: str, started: datetime) -> Self:
        """Names the folders. `create` makes them."""
        return cls(pipeline, f"{started.astimezone(UTC):{_STAMP}}-{os.urandom(3).hex()}_{_slug(run_id)}")

    @classmethod
    def find(cls, pipeline: str, run_id: str | None = None) -> list[Self]:
        """Those of a pipeline, or of one of its runs, newest first."""
        names = [child.name for child in reversed(storage.children(pipeline_folder(pipeline) / "runs"))]
        folders = [cls(pipeline, name) for name in names if _NAME.fullmatch(name)]
        return [folder for folder in folders if run_id is None or folder.name.partition("_")[2] == _slug(run_id)]

    @property
    def read_id(self) -> str:
        return self.name.partition("_")[0]

    @cached_property
    def path(self) -> Path:
        return pipeline_folder(self.pipeline) / "runs" / self.name

    @cached_property
    def batches(self) -> Path:
        return pipeline_folder(self.pipeline) / "batches" / self.name

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def rejects(self) -> Path:
        return self.path / "rejects.ndjson"

    def create(self) -> None:
        storage.make_private_folder(self.path)

    def save(self, name: str, content: object) -> None:
        storage.publish(self.path / name, content if isinstance(content, bytes) else msgspec.json.encode(content))

    def load(self, name: str, type: type[T]) -> T | None:
        """The JSON that `save` wrote, or None if there is no such file."""
        content = storage.read(path := self.path / name)
        try:
            return None if content is None else msgspec.json.decode(content, type=type)
        except msgspec.DecodeError:
            raise RowgateError(f"{path} is damaged, or was written by a newer rowgate.") from None

    def summary(self) -> Summary | None:
        summary = self.load("summary.json", Summary)
        if summary and summary.format > FORMAT:
            raise RowgateError(f"{self.path} was written by a newer rowgate. Upgrade this one.")
        return summary

    def own_summary(self) -> Summary:
        """For the run itself, which has written it."""
        if (summary := self.summary()) is None:
            raise StaleReadError(f"{self.path} is gone, or this worker does not share ROWGATE_STAGING.")
        return summary

    def update(self, **changes: object) -> Summary:
        return self.save_summary(msgspec.structs.replace(self.own_summary(), **changes))

    def save_summary(self, summary: Summary) -> Summary:
        self.save("summary.json", summary)
        return summary

    def remove_batches(self) -> None:
        storage.remove_folder(self.batches)


def prune(pipeline: str, keep_days: int) -> None:
    """Removes the batches that failed runs left a week ago, and the runs that are older than `keep_days`."""
    for part, days in (("batches", _BATCH_DAYS), ("runs", keep_days)):
        oldest = f"{datetime.now(UTC) - timedelta(days=min(days, 36500)):{_STAMP}}"
        for child in storage.children(pipeline_folder(pipeline) / part):
            if _NAME.fullmatch(child.name) and child.name < oldest:
                storage.remove_folder(child)


def pipeline_folder(pipeline: str) -> Path:
    root = storage.open_path(os.environ.get("ROWGATE_STAGING") or str(airflow_home() / "rowgate"))
    return (root.absolute() if storage.is_local(root) else root) / _slug(pipeline)


def _slug(text: str) -> str:
    """A safe file name that no other text shares."""
    safe = re.sub(r"[^A-Za-z0-9_.-]|^\.", "-", text)[:80]
    return safe if safe == text else f"{safe}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"
