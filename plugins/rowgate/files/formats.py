"""The formats, and the extensions that name them."""

from pathlib import PurePosixPath

from rowgate.config.files import FileOptions
from rowgate.errors import ConfigError

READERS = {
    "csv": "delimited",
    "tsv": "delimited",
    "json": "json_records",
    "ndjson": "json_lines",
    "xml": "xml_records",
    "xlsx": "workbook",
    "parquet": "parquet",
}
# An .xls file goes to the workbook reader, which says how to convert it.
_OTHER_EXTENSIONS = {"txt": "csv", "tab": "tsv", "jsonl": "ndjson", "xlsm": "xlsx", "xls": "xlsx", "pq": "parquet"}


def format_by_extension(name: str) -> str | None:
    extension = PurePosixPath(name.lower().removesuffix(".gz")).suffix.removeprefix(".")
    return extension if extension in (*READERS, "zip") else _OTHER_EXTENSIONS.get(extension)


def format_of(name: str, options: FileOptions) -> str:
    """Of a zip, `format` describes the files inside."""
    implied = format_by_extension(name)
    if not options.format and name.lower().endswith((".db", ".sqlite", ".sqlite3")):
        raise ConfigError(f"{name}: to read a SQLite file, state it as `database`, with a `query` or `tables`.")
    if not (format := implied if implied == "zip" else options.format or implied):
        raise ConfigError(f"{name}: its extension names no known format. Set `format` to one of {', '.join(READERS)}.")
    return format


def has_header(format: str) -> bool:
    """Whether a file of this format names its columns before its first row."""
    return format in ("csv", "tsv", "xlsx", "parquet")
