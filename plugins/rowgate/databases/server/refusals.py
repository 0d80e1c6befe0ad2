"""Finding the rows that a server refuses, when all it says is that a statement of many rows failed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from rowgate.data import Failures
from rowgate.lazy import pl


class Refusal(NamedTuple):
    reason: str
    constraint: str = ""  # unique, not null, check or foreign key
    column: str | None = None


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


def as_failures(refusals: Mapping[int, Refusal]) -> Failures:
    failures = Failures()
    if refusals:
        positions = sorted(refusals)
        reasons, constraints, columns = zip(*map(refusals.__getitem__, positions), strict=True)
        failures.add(
            pl.Series(positions),
            pl.Series([column or "_record" for column in columns]),
            pl.Series([f"database {constraint}".rstrip() for constraint in constraints]),
            pl.Series([f"The database refused the row: {reason.rstrip('.')}." for reason in reasons]),
        )
    return failures
