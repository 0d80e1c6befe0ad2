"""Finding the rows that a server refuses, when all it says is that a statement of many rows failed."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping
from typing import NamedTuple

from rowgate.data import Failures
from rowgate.lazy import pl


class Refusal(NamedTuple):
    reason: str
    constraint: str = ""  # unique, not null, check or foreign key
    column: str | None = None
    code: int = 0  # MySQL's


def sift(
    count: int, attempt: Callable[[int, int], Refusal | None], reach: Callable[[int], int] | None = None
) -> dict[int, Refusal]:
    """Writes rows 0 to `count` in order, and gives the refusals by position.

    `attempt(start, end)` writes those rows or none of them, and `reach(start)` is the furthest end that it can take.
    A span that fails is halved. The next span is half the usual distance between refusals, so rare refusals cost
    few statements, and frequent ones little repeated work.
    """
    refusals: dict[int, Refusal] = {}
    start = failed_end = since_refusal = 0
    distance = 2 * count
    while start < count:
        size = (failed_end - start if start < failed_end else max(distance, since_refusal)) // 2
        end = min(start + max(size, 1), reach(start) if reach else count)
        refusal = attempt(start, end)
        if refusal is None:
            start, since_refusal = end, since_refusal + end - start
        elif end - start > 1:
            failed_end = end
        else:
            distance = (3 * distance + since_refusal) // 4 if refusals else since_refusal
            refusals[start] = refusal
            start, failed_end, since_refusal = end, 0, 0
    return refusals


def send_in_parts(
    texts: pl.Series, send: Callable[[list[str]], Refusal | None], known: dict[int, Refusal], room: int
) -> dict[int, Refusal]:
    """Sends each row's SQL, as many at a time as fit the room, but for the rows already known to be refused."""
    positions = [position for position in range(len(texts)) if position not in known]
    texts = texts.gather(positions) if known else texts
    rows, ends = texts.to_list(), [0, *(texts.str.len_bytes().cast(pl.Int64) + 2).cum_sum().to_list()]

    def reach(start: int) -> int:
        return max(start + 1, bisect_right(ends, ends[start] + room, start) - 1)

    found = sift(len(rows), lambda start, end: send(rows[start:end]), reach)
    return known | {positions[index]: refusal for index, refusal in found.items()}


def as_failures(refusals: Mapping[int, Refusal]) -> Failures:
    failures = Failures()
    if refusals:
        positions = sorted(refusals)
        reasons, constraints, columns, _ = zip(*map(refusals.__getitem__, positions), strict=True)
        failures.add(
            pl.Series(positions),
            pl.Series([column or "_record" for column in columns]),
            pl.Series([f"database {constraint}".rstrip() for constraint in constraints]),
            pl.Series([f"The database refused the row: {reason.rstrip('.')}." for reason in reasons]),
        )
    return failures
