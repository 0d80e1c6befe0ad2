"""Files as chunks of rows. Each format's module is imported when a file of that format is first read."""

from rowgate.files.formats import format_of, has_header, read_file
from rowgate.files.json_records import JsonInput

__all__ = ["JsonInput", "format_of", "has_header", "read_file"]
