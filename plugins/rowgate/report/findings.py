"""findings.json: what the load step learned about its rejected rows, so that no report has to read them all."""

import hashlib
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
    reference: str | None = None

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


class Cause(NamedTuple):
    step: str
    field: str  # with `*` for each position in a list
    rule: str


class Problem(msgspec.Struct):
    cause: Cause
    rows: int = 0
    samples: list[Sample] = []


class Layout(msgspec.Struct, frozen=True):
    reading: Reading
    types: dict[str, Type]  # of the columns that people may see


class Findings(msgspec.Struct):
    format: int = FORMAT
    rejected: int = 0
    problems: list[Problem] = []
    # The rest is about the first `kept` rejected rows, which fit in the workbook. A position counts among those.
    kept: int = 0
    layouts: dict[int, Layout] = {}  # each holds from its position on
    rules: list[tuple[str, str]] = []  # the `message_key` of each message, with a rule that gave it
    binary: dict[str, list[int]] = {}  # by column, the positions whose text is the base64 of bytes


def message_key(message: str) -> str:
    """A message may quote a masked value, which only rejects.ndjson may hold."""
    return hashlib.sha256(message.encode()).hexdigest()[:16]


def load_findings(folder: RunFolder) -> Findings | None:
    """None if the run never came to its load."""
    findings = folder.load(FINDINGS, Findings)
    if findings and findings.format > FORMAT:
        raise RowgateError(f"{folder.path} was written by a newer rowgate. Upgrade this one.")
    return findings
