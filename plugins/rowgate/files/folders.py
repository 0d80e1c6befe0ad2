"""What a file's path says about its rows: `_path`, and the columns of folders such as `country=SE`."""

import re
from collections.abc import Collection
from itertools import takewhile
from urllib.parse import unquote

from rowgate.files.header import fold

_PATH_FIELD = "_path"

_PARTITION = re.compile(r"([^\W\d][\w -]*)=(.*)")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"  # how Hive, Spark and Arrow name the folder of null


def _partition_columns(path: str) -> dict[str, str]:
    """The columns that the folders of this path supply. The folder of null gives the empty text."""
    found = filter(None, map(_PARTITION.fullmatch, path.split("/")[:-1]))
    return {match[1]: "" if match[2] == _NO_VALUE else unquote(match[2]) for match in found}


def _path_from(start: str, name: str) -> str:
    """A file's path below a folder. A file that lies elsewhere keeps only the partition folders just above it."""
    prefix = "" if start in ("", ".") else start.rstrip("/") + "/"
    if name.startswith(prefix) and (prefix or not name.startswith("/")):
        return name.removeprefix(prefix)
    *folders, file = name.split("/")
    return "/".join([*reversed(list(takewhile(_PARTITION.fullmatch, reversed(folders)))), file])


def supplied_columns(start: str, name: str, read: Collection[str], member: str = "") -> dict[str, str]:
    """`_path`, and the folders in the start that every file shares, are columns only if the config reads them."""
    path, spellings = _path_from(start, name) + member, {fold(column): column for column in read}
    shared = {column: value for column, value in _partition_columns(name).items() if fold(column) in spellings}
    columns = {
        spellings.get(fold(column), column): value for column, value in (shared | _partition_columns(path)).items()
    }
    return columns | ({_PATH_FIELD: path} if _PATH_FIELD in read else {})
