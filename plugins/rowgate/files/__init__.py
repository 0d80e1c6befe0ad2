"""Files as chunks of rows. Each format's module is imported when a file of that format is first read."""

from rowgate.files.formats import format_of, has_header
from rowgate.files.json_records import JsonInput
from rowgate.files.reader import read_file
from rowgate.files.root import check_root

__all__ = ["JsonInput", "check_root", "format_of", "has_header", "read_file"]
