"""The workbook that goes with a report."""

from typing import NamedTuple

from rowgate import limits

WORKBOOK = "rejected.xlsx"
MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

# With its hidden copy and a mail's base64, a workbook this full stays under the 10 MB that most servers accept.
ATTACHED_ROWS = 10_000
ATTACHED_BYTES = 4 * limits.MB


class Attachment(NamedTuple):
    content: bytes
    rows: int
    total: int  # of the rows that there are to mend
