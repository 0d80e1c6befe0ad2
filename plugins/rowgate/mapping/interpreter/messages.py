"""What a run and its worker processes say to each other."""

from typing import IO, Any

import msgspec

from rowgate.mapping.interpreter.exact import is_number

TOO_SLOW = "too slow"


class Formula(msgspec.Struct, frozen=True):
    language: str  # "jsonata", "jsonpath" or "jsonpath over XML"
    text: str
    clocks: tuple[tuple[str, str | int], ...] = ()
    params: str = "{}"  # JSON, of those that it reads
    exact: bool = False  # whether fractions are decimals, and not doubles
    numbers: str = "plain"  # as in a Reading

    def is_exact(self, *values: Any) -> bool:
        """Whether arithmetic on these keeps every digit."""
        return all(type(value) is int or (self.exact and is_number(value)) for value in values)


class Question(msgspec.Struct):
    formula: Formula
    rows: list[str]  # JSON
    seconds: float  # of CPU, for each row
    size: int  # the most bytes in one result
    patience: int  # how many rows may run out of time before the rest are given up


class Reply(msgspec.Struct):
    values: list[str | None]  # JSON; a path gives the list of its matches
    errors: list[str | None]


def send(stream: IO[bytes], message: Question | Reply) -> None:
    body = msgspec.msgpack.encode(message)
    stream.writelines((len(body).to_bytes(8), body))
    stream.flush()


def receive(stream: IO[bytes]) -> bytes:
    """The next message, which is empty once the other side has gone."""
    return stream.read(int.from_bytes(stream.read(8)))
