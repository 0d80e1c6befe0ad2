"""The oldest servers that rowgate works with."""

import re

from rowgate.errors import RowgateError

_OLDEST = {"MySQL": (5, 7), "MariaDB": (10, 3), "PostgreSQL": (12,)}


def check_version(label: str, product: str, said: str) -> tuple[int, ...]:
    """The numbers of the version that a server gave, unless it is too old."""
    number = re.split(r"[^0-9.]", said)[0]
    version, oldest = tuple(map(int, re.findall(r"[0-9]+", number))), _OLDEST[product]
    if version < oldest:
        needed = ".".join(map(str, oldest))
        raise RowgateError(f"{label}: the server is {product} {number}. rowgate needs {product} {needed} or newer.")
    return version
