"""What a column is declared to hold. It comes from the source or the config, never from the values."""

from typing import NamedTuple


class Type(NamedTuple):
    name: str
    precision: int = 0
    scale: int = 0

    @property
    def is_number(self) -> bool:
        return self.name in ("integer", "unsigned", "float", "number", "decimal")

    @property
    def is_time(self) -> bool:
        return self.name in ("date", "datetime", "timestamp")


UNKNOWN = Type("unknown")
TEXT = Type("text")
BOOLEAN = Type("boolean")
BYTES = Type("bytes")
JSON = Type("json")

INTEGER = Type("integer")  # 64 bits, signed
UNSIGNED = Type("unsigned")  # 64 bits
FLOAT = Type("float")
NUMBER = Type("number")  # any digits

# These hold ISO 8601 text.
DATE = Type("date")
DATETIME = Type("datetime")  # with no offset
TIMESTAMP = Type("timestamp")  # with `Z` or an offset


def decimal(precision: int, scale: int) -> Type:
    return Type("decimal", precision, scale)


def common(first: Type, second: Type) -> Type:
    """Of a column that is filled from two places."""
    if first == second:
        return first
    if first.is_number and second.is_number:
        return NUMBER
    return TEXT if all(one.is_time or one == TEXT for one in (first, second)) else UNKNOWN
