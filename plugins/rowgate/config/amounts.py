"""Lengths of time, and numbers of rows, as a config writes them."""

import math
import re
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, NamedTuple

from pydantic import PlainValidator

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def duration(value: Any) -> timedelta:
    if not (match := re.fullmatch(r"(\d{1,6}) ?([smhdw])", str(value))):
        raise ValueError("write a length of time, such as 90s, 15m, 2h or 1d")
    return timedelta(seconds=int(match[1]) * _UNITS[match[2]])


class Allowance(NamedTuple):
    """A number of rows: a count, or a percentage of some whole."""

    amount: Decimal
    is_share: bool

    def of(self, whole: int) -> int:
        """The least number of rows that reaches it."""
        return math.ceil(self.amount * whole / 100 if self.is_share else self.amount)

    def is_passed_by(self, count: int, whole: int) -> bool:
        return count > (self.amount * whole / 100 if self.is_share else self.amount)

    def __str__(self) -> str:
        return f"{self.amount}%" if self.is_share else str(self.amount)


def allowance(value: Any) -> Allowance:
    if not (match := re.fullmatch(r"(\d+)|(\d+(?:\.\d+)?) ?%", str(value))):
        raise ValueError("write a count or a share, such as 0, 25 or 5%")
    return Allowance(Decimal(match[1] or match[2]), is_share=not match[1])


Duration = Annotated[timedelta, PlainValidator(duration, str)]
CountOrShare = Annotated[Allowance, PlainValidator(allowance, str | int)]
