"""The keys that say how to read a file."""

import codecs
from typing import Literal

from pydantic import Field, field_validator

from rowgate.config.section import Names, Section


class FileOptions(Section):
    """How to read a file."""

    format: Literal["csv", "tsv", "json", "ndjson", "xml", "xlsx", "parquet"] | None = Field(
        None, description="By default, what the file's extension says."
    )
    delimiter: str | None = Field(None, description="CSV: by default, what the header line uses.")
    encoding: str = Field("utf-8", description="The encoding of a text file, such as cp1252 or utf-16.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark in cells.")
    trim: bool = Field(True, description="Whether to trim the space around a cell.")
    columns: Names | None = Field(None, description="The column names of a file that has no header.")
    root: str | None = Field(None, description="JSON and XML: the JSONPath of the records.")
    sheet: str | None = Field(None, description="xlsx: the name of the sheet.")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f'unknown encoding "{name}". Common ones are utf-8, cp1252 and utf-16') from None
        return codecs.lookup(name).name

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str) -> str:
        delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise ValueError('write one character, such as ";" or "\\t"')
        return delimiter
