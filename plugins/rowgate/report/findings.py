"""findings.json: what the load step learned about its rejected rows, so that no report has to read them all."""

from typing import NamedTuple

import msgspec

from rowgate.data import Reading, Type
from rowgate.errors import RowgateError
from rowgate.staging import RunFolder

FORMAT = 1
FINDINGS = "findings.json"
FINGERPRINTS = "fingerprints.u64"  # of a run with a cursor: eight bytes for each rejected row
RAW = "_raw"  # the one member of an unparsed record's item
WHOLE_RECORD = "_record"  # the field of a failure that belongs to none


class Reject(msgspec.Struct, frozen=True):
    """A line of rejects.ndjson. Each value stays JSON, so that no digit of it changes."""

    row: int
    step: str
    item: dict[str, msgspec.Raw]
    errors: dict[str, list[str]]
    file: str | None = None
    line: int | None = None

    @property
    def is_unparsed(self) -> bool:
        return self.step == "query" and WHOLE_RECORD in self.errors and RAW in self.item


class Sample(msgspec.Struct, frozen=True):
    """A rejected row as the page shows it: masked, and cut short."""

    row: int
    file: str | None
    line: int | None
    cells: dict[str, str | None]
    bad: tuple[str, ...]
    message: str
    key: dict[str, str] = {}  # the source columns that make its key


class Cause(NamedTuple):
    step: str
    field: str  # with `*` for each position in a list
    rule: str


class Problem(msgspec.Struct):
    cause: Cause
    rows: int = 0
    samples: list[Sample] = []
    table: str = ""


class Layout(msgspec.Struct, frozen=True):
    reading: Reading
    types: dict[str, Type]


class Findings(msgspec.Struct):
    format: int = FORMAT
    rejected: int = 0
    problems: list[Problem] = []
    warnings: list[Problem] = []  # of rows that loaded


def load_findings(folder: RunFolder) -> Findings | None:
    """None if the run never came to its load."""
    findings = folder.load(FINDINGS, Findings)
    if findings and findings.format > FORMAT:
        raise RowgateError(f"{folder.path} was written by a newer rowgate. Upgrade this one.")
    return findings
